/* SPDX-License-Identifier: BSD-3-Clause */
/* A requester's turn: repeats first, then new packets, as far as its rate allows. */
#include "transport/hello.h"
#include "transport/turn.h"

/* A host's silence may date from before this QP began to look for it; it may since have started. */
#define MIN_SEARCH_NS SEC(1)

static bool
turn_has_room(const struct turn *turn)
{
	return !turn->blocked && turn->frames < turn->budget && turn->packets < TURN_PACKETS;
}

static uint32_t
lost_run_length(const struct requester *requester, uint64_t psn)
{
	uint32_t length = 1;

	while (length < MAX_READ_PACKETS && psn + length < requester->next_psn &&
	       (flight_page(requester, psn + length)->lost & psn_bit(psn + length)))
		length++;
	return length;
}

/* True if new packets may follow. */
static NOINLINE bool
send_repeats(struct turn *turn)
{
	struct qp *qp = turn->qp;
	struct requester *requester = &qp->requester;

	while (requester->lost_count > 0 && turn_has_room(turn)) {
		uint64_t psn = flights_first_lost(requester);

		if (psn >= requester_pause_psn(requester))
			return turn_block(turn, NEVER);

		const struct flight *flight =
			&flight_page(requester, psn)->flights[page_index(psn)];
		/* Zero is kept for first attempts. */
		struct span span = { .wqe = work_queue_at(&qp->sq, flight->wqe),
				     .wqe_index = flight->wqe,
				     .packets = 1,
				     .psn = psn,
				     .attempt = flight->attempt % SPRAY_ATTEMPT_MASK + 1 };

		if (wqe_direction(span.wqe) == INBOUND) {
			span.packets = lost_run_length(requester, psn);
			/* The window may be full of READs that wait for this one, or are paused. */
			if (requester_pause_psn(requester) != NEVER ||
			    flights_any_parked(requester))
				turn->allowance[INBOUND] =
					turn->bytes[INBOUND] +
					requester->flows[INBOUND].cc.window_bytes;
		}

		uint32_t sent = send_span(turn, &span);

		if (sent == 0)
			return false;
		requester->lost_count -= sent;
		counter_add(&qp->counters.retransmits, sent);
	}
	return true;
}

/*
 * The responder keeps only so many results. They are counted from the oldest that is unfinished,
 * not by how many are, or later ones could evict a result whose response was lost.
 */
static bool
responder_has_resources(struct qp *qp)
{
	struct requester *requester = &qp->requester;

	while (requester->limited_count > 0 &&
	       !requester_in_flight(
		       requester, psn_expand(requester->limited_psns[requester->limited_first] - 1,
					     requester->oldest_psn))) {
		requester->limited_first = (requester->limited_first + 1) % SPW_MAX_RD_ATOMIC;
		requester->limited_count--;
	}
	return requester->limited_count < max_u32(qp->attr.max_rd_atomic, 1);
}

static ALWAYS_INLINE bool
send_next(struct turn *turn)
{
	struct qp *qp = turn->qp;
	struct requester *requester = &qp->requester;
	struct span span = { .wqe = work_queue_at(&qp->sq, requester->sending),
			     .wqe_index = requester->sending,
			     .packets = MAX_READ_PACKETS,
			     .psn = requester->next_psn };

	if (!requester->started && !turn_start_request(turn, span.wqe))
		return false;

	bool limited = wqe_is_atomic(span.wqe) || (span.wqe->opcode == SPW_OP_READ &&
						   requester->format == SPW_FORMAT_STANDARD);

	if (limited && !responder_has_resources(qp))
		return turn_block(turn, NEVER);
	if (send_span(turn, &span) == 0)
		return false;
	if (limited)
		requester->limited_psns[(requester->limited_first + requester->limited_count++) %
					SPW_MAX_RD_ATOMIC] = (uint32_t)requester->next_psn;
	return true;
}

static void
send_new(struct turn *turn)
{
	struct requester *requester = &turn->qp->requester;

	if (UNLIKELY(requester_pause_psn(requester) != NEVER || requester->unanswered)) {
		turn_block(turn, NEVER);
		return;
	}
	while (turn_has_room(turn) && work_queue_has(&turn->qp->sq, requester->sending) &&
	       send_next(turn)) {
	}
}

/* Whether a standard responder already owes an answer, which more packets would not hasten. */
static bool
answer_is_owed(const struct qp *qp)
{
	return qp->requester.format == SPW_FORMAT_STANDARD && qp->requester.lost_count == 0 &&
	       qp->sq.done != qp->requester.sending;
}

static void
account(const struct turn *turn, bool was_idle, bool was_owed)
{
	struct qp *qp = turn->qp;
	struct requester *requester = &qp->requester;
	uint64_t now_ns = qp->shard->now_ns;

	for (enum direction direction = OUTBOUND; direction < DIRECTIONS; direction++) {
		if (turn->bytes[direction] > 0)
			cc_on_send(&requester->flows[direction].cc, turn->bytes[direction], now_ns);
	}
	requester->peer_charge += turn->packets;
	peer_charge_turn(qp->peer, turn->packets);
	counter_add(&qp->counters.packets, turn->packets);
	counter_add(&qp->counters.bytes_sent, turn->payload_bytes);
	if (!was_owed)
		requester->quiet_ns = now_ns;
	if (was_idle) {
		requester->progress_ns = now_ns;
		timer_hasten(&qp->shard->timers, &requester->timer, recovery_deadline_ns(qp));
	}
}

/* Before the first request come the next hop's MAC and the hello. True once both are settled. */
static NOINLINE bool
prepare(struct qp *qp)
{
	struct requester *requester = &qp->requester;
	enum neighbour_state state = qp_resolve(qp, false);
	uint64_t now_ns = qp->shard->now_ns;

	if (requester->progress_ns == 0)
		requester->progress_ns = now_ns;
	if (state == NEIGHBOUR_READY)
		hello_step(qp);
	else if (state == NEIGHBOUR_PENDING || now_ns - requester->progress_ns < MIN_SEARCH_NS)
		requester_wake_at(qp, now_ns + RETRY_NS);
	else if (work_queue_has(&qp->sq, qp->sq.done))
		recovery_give_up(qp, (struct failure){ .cause = FAILURE_NO_NEIGHBOUR });
	return requester->format != SPW_FORMAT_UNDECIDED;
}

/* Until a silent peer answers, one repeat stands in for the standard format's lack of a probe. */
static void
limit_to_a_probe(struct turn *turn)
{
	const struct flow *flows = turn->qp->requester.flows;

	turn->blocked = flows[OUTBOUND].inflight_bytes + flows[INBOUND].inflight_bytes > 0;
	turn->budget = !turn->blocked;
}

unsigned int
request_turn(struct sender *sender, unsigned int budget)
{
	struct qp *qp = CONTAINER_OF(sender, struct qp, requester.sender);
	struct requester *requester = &qp->requester;
	struct turn turn = { .qp = qp, .budget = budget };
	bool was_idle = requester->oldest_psn == requester->next_psn;
	bool was_owed = answer_is_owed(qp);

	/* Until its format is settled, a QP has never been in line for its peer. */
	if (UNLIKELY(requester->format == SPW_FORMAT_UNDECIDED) && !prepare(qp))
		return 0;
	if (!peer_admit(qp->peer, sender, requester_is_prompt(qp)))
		return 0;
	turn.crowded = peer_is_crowded(qp->peer);
	if (UNLIKELY(requester->unanswered) && requester->format == SPW_FORMAT_STANDARD)
		limit_to_a_probe(&turn);
	/* Ahead of the first data, a probe times the path before an incast can fill it. */
	if (UNLIKELY(requester->last_sent_ns == 0) && requester->format == SPW_FORMAT_SPRAYED &&
	    qp->shard->config.port->link_bps != 0 && qp->peer->inflight == 0)
		recovery_probe(qp);
	if (LIKELY(requester->lost_count == 0) || send_repeats(&turn))
		send_new(&turn);
	if (turn.packets > 0)
		account(&turn, was_idle, was_owed);
	peer_invite(&qp->shard->scheduler, qp->peer);
	if (!turn.blocked)
		requester_schedule(qp);
	return turn.frames;
}
