/* SPDX-License-Identifier: BSD-3-Clause */
/* A requester's turn: repeats first, then new packets, as far as its rate allows. */
#include "transport/hello.h"
#include "transport/qp.h"

/* How soon to look again for a next hop's MAC, or for a free page. */
#define RETRY_NS USEC(200)

struct turn {
	struct qp *qp;
	unsigned int budget; /* frames */
	unsigned int frames;
	unsigned int packets; /* a READ request counts as the packets that it asks for */
	bool blocked;	      /* only feedback or the timer will let it go on */
	uint64_t allowance[DIRECTIONS];
	uint64_t bytes[DIRECTIONS];
	uint64_t payload_bytes;
};

/* One frame's worth of PSNs, from one request. */
struct span {
	struct send_wqe *wqe;
	uint32_t wqe_index;
	uint32_t packets; /* going in, the most that may be covered */
	uint64_t psn;
	uint8_t attempt;
};

static bool
block(struct turn *turn, uint64_t wake_ns)
{
	turn->blocked = true;
	if (wake_ns != NEVER)
		requester_wake_at(turn->qp, wake_ns);
	return false;
}

static ALWAYS_INLINE bool
rate_allows(struct turn *turn, enum direction direction)
{
	struct flow *flow = &turn->qp->requester.flows[direction];
	uint64_t wake_ns = NEVER;

	if (turn->bytes[direction] < turn->allowance[direction])
		return true;
	/* A spent allowance ends the turn. The next asks again, having told the controller. */
	if (turn->bytes[direction] > 0)
		return false;
	turn->allowance[direction] =
		cc_allowance(&flow->cc, flow->inflight_bytes, turn->qp->shard->now_ns, &wake_ns);
	return turn->allowance[direction] > 0 || block(turn, wake_ns);
}

static ALWAYS_INLINE void
record_flight(struct turn *turn, const struct span *span, uint64_t psn, uint8_t path,
	      uint32_t payload_len)
{
	struct requester *requester = &turn->qp->requester;
	struct flight_page *page = flight_page(requester, psn);
	enum direction direction = wqe_direction(span->wqe);
	uint16_t bytes = (uint16_t)(payload_len + CC_PACKET_OVERHEAD);
	uint64_t bit = psn_bit(psn);

	requester->last_sent_ns = max_u64(turn->qp->shard->now_ns, requester->last_sent_ns + 1);
	page->flights[page_index(psn)] = (struct flight){ .sent_ns = requester->last_sent_ns,
							  .wqe = span->wqe_index,
							  .bytes = bytes,
							  .path = path,
							  .attempt = span->attempt };
	page->flying |= bit;
	page->untimed |= bit;
	page->lost &= ~bit;
	if (direction == INBOUND)
		page->inbound |= bit;
	requester->flows[direction].inflight_bytes += bytes;
	turn->bytes[direction] += bytes;
	turn->packets++;
}

/* Chooses the packet's path and fills in its spray header, if it has one. */
static ALWAYS_INLINE uint8_t
spray(struct qp *qp, const struct span *span, struct packet *packet)
{
	struct requester *requester = &qp->requester;
	struct path_set *paths = &requester->flows[wqe_direction(span->wqe)].paths;

	if (requester->format != SPW_FORMAT_SPRAYED)
		return 0;

	uint8_t path = path_pick(paths, qp->shard->now_ns);

	packet->entropy = path_entropy(paths, path);
	packet->tag = spray_tag(requester->nonce, span->psn);
	packet->spray_flags = span->attempt;
	if (max_u64(requester->executed_psn, requester->oldest_psn) < requester->barrier_psn)
		packet->spray_flags |= SPRAY_ORDERED;
	return path;
}

/* A sprayed responder acknowledges soon anyway; this asks for it at once. */
static ALWAYS_INLINE bool
wants_ack(const struct turn *turn, const struct span *span, uint32_t payload_len)
{
	const struct requester *requester = &turn->qp->requester;
	bool sprayed = requester->format == SPW_FORMAT_SPRAYED;
	uint32_t batch = sprayed ? requester->flows[OUTBOUND].batch : TURN_PACKETS;

	if (span->psn + 1 == span->wqe->end_psn &&
	    (!sprayed || (span->wqe->flags & SPW_SEND_SIGNALED)))
		return true;
	return requester->since_ack_request + 1 >= batch || span->attempt != 0 ||
	       turn->packets + 1 >= TURN_PACKETS ||
	       flow_fills_window(&requester->flows[OUTBOUND], payload_len + CC_PACKET_OVERHEAD);
}

static ALWAYS_INLINE bool
build_data(struct turn *turn, struct span *span, uint8_t *frame, struct packet *packet)
{
	struct qp *qp = turn->qp;
	struct requester *requester = &qp->requester;
	struct send_wqe *wqe = span->wqe;

	if (UNLIKELY(!message_packet(qp, wqe, span->psn, format_service(requester->format), frame,
				     packet))) {
		requester_doom(qp, wqe, SPW_LOCAL_PROTECTION_ERROR);
		return block(turn, NEVER);
	}

	uint8_t path = spray(qp, span, packet);

	packet->aux = wqe->receive;
	if (wqe->length - packet->offset - packet->payload_len < TAIL_BYTES)
		packet->spray_flags |= SPRAY_HAS_TAIL;
	if (wants_ack(turn, span, packet->payload_len)) {
		packet->flags |= PACKET_ACK_REQUEST;
		requester->since_ack_request = 0;
	} else {
		requester->since_ack_request++;
	}
	span->packets = 1;
	turn->payload_bytes += packet->payload_len;
	record_flight(turn, span, span->psn, path, packet->payload_len);
	return true;
}

/*
 * A standard READ is cut at fixed places, so that a repeat never crosses the end of the request
 * that the responder remembers. A sprayed responder remembers none.
 */
static uint32_t
read_packets(const struct turn *turn, const struct span *span)
{
	const struct requester *requester = &turn->qp->requester;
	uint32_t index = (uint32_t)(span->psn - span->wqe->first_psn);
	uint32_t most = MAX_READ_PACKETS - index % MAX_READ_PACKETS;

	if (requester->format == SPW_FORMAT_SPRAYED)
		most = flow_read_packets(&requester->flows[INBOUND],
					 turn->allowance[INBOUND] - turn->bytes[INBOUND],
					 requester->mtu);
	return min_u32(min_u32(most, span->packets), (uint32_t)(span->wqe->end_psn - span->psn));
}

/* A READ request or an atomic. */
static void
build_ask(struct turn *turn, const struct span *span, struct packet *packet)
{
	struct qp *qp = turn->qp;
	const struct send_wqe *wqe = span->wqe;
	uint32_t mtu = qp->requester.mtu;
	uint32_t offset = (uint32_t)(span->psn - wqe->first_psn) * mtu;
	uint8_t operation = wqe->opcode == SPW_OP_READ	      ? OP_READ_REQUEST
			    : wqe->opcode == SPW_OP_FETCH_ADD ? OP_FETCH_ADD
							      : OP_COMPARE_SWAP;

	*packet = (struct packet){ .qpn = qp->attr.remote_qpn,
				   .psn = (uint32_t)span->psn,
				   .entropy = qp->entropy,
				   .opcode = format_service(qp->requester.format) | operation,
				   .flags = PACKET_ACK_REQUEST,
				   .offset = offset,
				   .rkey = wqe->remote_key,
				   .va = wqe->remote_addr + offset,
				   .length = min_u32(span->packets * mtu, wqe->length - offset) };
	if (wqe_is_atomic(wqe)) {
		packet->operand = wqe->atomic.operand;
		packet->compare = wqe->opcode == SPW_OP_COMPARE_SWAP ? wqe->atomic.compare : 0;
	}

	uint8_t path = spray(qp, span, packet);

	for (uint32_t i = 0; i < span->packets; i++)
		record_flight(turn, span, span->psn + i, path,
			      min_u32(mtu, packet->length - i * mtu));
}

static ALWAYS_INLINE bool
ensure_page(struct turn *turn, uint64_t psn)
{
	struct requester *requester = &turn->qp->requester;
	struct shard *shard = turn->qp->shard;

	if (UNLIKELY(psn >= ring_limit(requester->oldest_psn)))
		return block(turn, NEVER);
	if (LIKELY(flight_page(requester, psn) != NULL))
		return true;

	struct flight_page *page =
		(struct flight_page *)ring_borrow(&requester->ring, &shard->flight_pages, psn);

	if (UNLIKELY(page == NULL))
		return block(turn, shard->now_ns + RETRY_NS);
	page->flying = 0;
	page->lost = 0;
	page->inbound = 0;
	page->untimed = 0;
	return true;
}

/* Sends one frame, and sets span->packets to the PSNs that it covered. False ends the turn. */
static ALWAYS_INLINE bool
send_span(struct turn *turn, struct span *span)
{
	struct txq *txq = &turn->qp->shard->txq;
	enum direction direction = wqe_direction(span->wqe);
	struct packet packet;

	if (!rate_allows(turn, direction) || !ensure_page(turn, span->psn))
		return false;

	uint8_t *frame = txq_buffer(txq);

	if (UNLIKELY(frame == NULL))
		return false;
	if (direction == INBOUND) {
		span->packets = read_packets(turn, span);
		if (!ensure_page(turn, span->psn + span->packets - 1))
			return false;
		build_ask(turn, span, &packet);
	} else if (!build_data(turn, span, frame, &packet)) {
		return false;
	}
	txq_commit(txq, packet_build(frame, &turn->qp->route, &packet));
	turn->frames++;
	return true;
}

static bool
turn_has_room(const struct turn *turn)
{
	return turn->frames < turn->budget && turn->packets < TURN_PACKETS;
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
			return block(turn, NEVER);

		const struct flight *flight =
			&flight_page(requester, psn)->flights[page_index(psn)];
		/* Zero is kept for first attempts. */
		struct span span = { .wqe = work_queue_at(&qp->sq, flight->wqe),
				     .wqe_index = flight->wqe,
				     .packets = lost_run_length(requester, psn),
				     .psn = psn,
				     .attempt = flight->attempt % SPRAY_ATTEMPT_MASK + 1 };

		if (!send_span(turn, &span))
			return false;
		requester->lost_count -= span.packets;
		counter_add(&qp->counters.retransmits, span.packets);
	}
	return true;
}

static ALWAYS_INLINE bool
start_request(struct turn *turn, struct send_wqe *wqe)
{
	struct qp *qp = turn->qp;
	struct requester *requester = &qp->requester;

	if (UNLIKELY(qp_state(qp) != SPW_QP_RTS || ((wqe->flags & SPW_SEND_FENCE) &&
						    requester->oldest_psn < requester->asked_psn)))
		return block(turn, NEVER);
	requester->started = true;
	if (UNLIKELY(!message_start(qp, wqe, requester->next_psn, requester->mtu))) {
		requester_doom(qp, wqe, SPW_LOCAL_PROTECTION_ERROR);
		return block(turn, NEVER);
	}
	if (wqe_direction(wqe) == INBOUND) {
		requester->asked_psn = wqe->end_psn;
	} else {
		wqe->receive = requester->receives;
		requester->receives += wqe->opcode != SPW_OP_WRITE;
	}
	if (UNLIKELY(wqe_is_atomic(wqe) || wqe->opcode == SPW_OP_SEND_INV))
		requester->barrier_psn = wqe->end_psn;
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
	       requester->limited_psns[requester->limited_first] <= requester->oldest_psn) {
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

	if (!requester->started && !start_request(turn, span.wqe))
		return false;

	bool limited = wqe_is_atomic(span.wqe) || (span.wqe->opcode == SPW_OP_READ &&
						   requester->format == SPW_FORMAT_STANDARD);

	if (limited && !responder_has_resources(qp))
		return block(turn, NEVER);
	if (!send_span(turn, &span))
		return false;
	requester->next_psn += span.packets;
	if (limited)
		requester->limited_psns[(requester->limited_first + requester->limited_count++) %
					SPW_MAX_RD_ATOMIC] = requester->next_psn;
	if (requester->next_psn == span.wqe->end_psn) {
		requester->sending++;
		requester->started = false;
	}
	return true;
}

static void
send_new(struct turn *turn)
{
	struct requester *requester = &turn->qp->requester;

	if (UNLIKELY(requester_pause_psn(requester) != NEVER)) {
		block(turn, NEVER);
		return;
	}
	while (turn_has_room(turn) && work_queue_has(&turn->qp->sq, requester->sending) &&
	       send_next(turn)) {
	}
}

static void
account(const struct turn *turn, bool was_idle)
{
	struct qp *qp = turn->qp;
	struct requester *requester = &qp->requester;
	uint64_t now_ns = qp->shard->now_ns;

	for (enum direction direction = OUTBOUND; direction < DIRECTIONS; direction++) {
		if (turn->bytes[direction] > 0)
			cc_on_send(&requester->flows[direction].cc, turn->bytes[direction], now_ns);
	}
	requester->peer_charge += turn->packets;
	qp->peer->inflight += turn->packets;
	counter_add(&qp->counters.packets, turn->packets);
	counter_add(&qp->counters.bytes_sent, turn->payload_bytes);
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
	switch (qp_resolve(qp, false)) {
	case NEIGHBOUR_READY:
		hello_step(qp);
		break;
	case NEIGHBOUR_PENDING:
		requester_wake_at(qp, qp->shard->now_ns + RETRY_NS);
		break;
	case NEIGHBOUR_SILENT:
		if (work_queue_has(&qp->sq, qp->sq.done))
			recovery_give_up(qp, (struct failure){ .cause = FAILURE_NO_NEIGHBOUR });
		break;
	}
	return qp->requester.format != SPW_FORMAT_UNDECIDED;
}

unsigned int
request_turn(struct sender *sender, unsigned int budget)
{
	struct qp *qp = CONTAINER_OF(sender, struct qp, requester.sender);
	struct requester *requester = &qp->requester;
	struct turn turn = { .qp = qp, .budget = budget };
	bool was_idle = requester->oldest_psn == requester->next_psn;

	/* Until its format is settled, a QP has never been in line for its peer. */
	if (UNLIKELY(requester->format == SPW_FORMAT_UNDECIDED) && !prepare(qp))
		return 0;
	if (!peer_admit(qp->peer, sender, requester_is_prompt(qp)))
		return 0;
	if (LIKELY(requester->lost_count == 0) || send_repeats(&turn))
		send_new(&turn);
	if (turn.packets > 0)
		account(&turn, was_idle);
	peer_invite(&qp->shard->scheduler, qp->peer);
	if (!turn.blocked)
		requester_schedule(qp);
	return turn.frames;
}
