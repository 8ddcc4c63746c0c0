/* SPDX-License-Identifier: BSD-3-Clause */
/* A requester's turn: repeats first, then new packets, as far as its rate allows. */
#include "transport/hello.h"
#include "transport/message.h"
#include "wire/packet_build.h"

/* How soon to look again for a next hop's MAC, or for a free page. */
#define RETRY_NS USEC(200)
/* A host's silence may date from before this QP began to look for it; it may since have started. */
#define MIN_SEARCH_NS SEC(1)

struct turn {
	struct qp *qp;
	unsigned int budget; /* frames */
	unsigned int frames;
	unsigned int packets; /* a READ request counts as the packets that it asks for */
	bool blocked;	      /* only feedback or the timer will let it go on */
	bool crowded;	      /* it may have to wait in line for its next turn */
	uint64_t allowance[DIRECTIONS];
	uint64_t bytes[DIRECTIONS];
	uint64_t payload_bytes;
};

/* Consecutive PSNs to send in one direction, and the request that the first belongs to. */
struct span {
	struct send_wqe *wqe;
	uint32_t wqe_index;
	uint32_t packets; /* at most */
	uint64_t psn;
	uint8_t attempt; /* zero for new packets */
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
	page->parked = 0;
	page->untimed = 0;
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

/* Moves past new packets. True if they were the last of their request. */
static ALWAYS_INLINE bool
pass_new(struct requester *requester, const struct send_wqe *wqe, uint64_t next_psn)
{
	requester->next_psn = next_psn;
	if (next_psn != wqe->end_psn)
		return false;
	requester->sending++;
	requester->started = false;
	return true;
}

/* Books the PSNs in [from, to), of one page, as flying. Their flights have been filled in. */
static ALWAYS_INLINE void
take_off(struct turn *turn, enum direction direction, uint64_t from, uint64_t to, uint64_t bytes)
{
	struct requester *requester = &turn->qp->requester;
	struct flight_page *page = flight_page(requester, from);
	uint64_t mask = page_range(page_base(from), from, to);

	page->flying |= mask;
	page->untimed |= mask;
	page->lost &= ~mask;
	if (direction == INBOUND)
		page->inbound |= mask;
	requester->flows[direction].inflight_bytes += bytes;
	turn->bytes[direction] += bytes;
	turn->packets += (unsigned int)(to - from);
}

/* Chooses the packet's path and fills in its spray header. */
static ALWAYS_INLINE uint8_t
spray(struct qp *qp, enum direction direction, uint64_t psn, uint8_t attempt, struct packet *packet)
{
	struct requester *requester = &qp->requester;
	struct path_set *paths = &requester->flows[direction].paths;
	uint8_t path = path_pick(paths);

	packet->entropy = path_entropy(paths, path);
	packet->tag = spray_tag(requester->nonce, psn);
	packet->spray_flags = attempt;
	if (UNLIKELY(requester->oldest_psn < requester->barrier_psn) &&
	    requester->executed_psn < requester->barrier_psn)
		packet->spray_flags |= SPRAY_ORDERED;
	return path;
}

/* What the packets of one send_data() have in common, and their running totals. */
struct data_burst {
	struct flight *flight;
	uint64_t psn;
	uint64_t ack_psn;   /* the next packet that asks for an ACK whatever else holds */
	uint64_t ack_bytes; /* at this many bytes the window is full, so each packet asks */
	uint64_t bytes;
	uint64_t sent_ns;
	uint32_t batch;
	uint8_t attempt;
};

static ALWAYS_INLINE bool
send_data_packet(struct qp *qp, struct data_burst *burst, struct send_wqe *wqe, uint32_t wqe_index,
		 uint8_t *frame, bool sprayed)
{
	struct packet packet;
	uint8_t path = 0;

	if (UNLIKELY(!message_packet(qp, wqe, burst->psn, sprayed ? SERVICE_SPRAYED : SERVICE_RC,
				     frame, &packet)))
		return false;
	if (sprayed) {
		path = spray(qp, OUTBOUND, burst->psn, burst->attempt, &packet);
		packet.aux = wqe->receive;
		if (packet.length - packet.offset - packet.payload_len < TAIL_BYTES)
			packet.spray_flags |= SPRAY_HAS_TAIL;
	}

	uint16_t bytes = (uint16_t)(packet.payload_len + CC_PACKET_OVERHEAD);

	burst->bytes += bytes;
	/* A sprayed responder acknowledges soon anyway; this asks for it at once. */
	if (burst->psn >= burst->ack_psn || burst->bytes >= burst->ack_bytes ||
	    (burst->psn + 1 == wqe->end_psn && (!sprayed || (wqe->flags & SPW_SEND_SIGNALED)))) {
		packet.flags |= PACKET_ACK_REQUEST;
		burst->ack_psn = burst->psn + burst->batch;
	}
	*burst->flight++ = (struct flight){ .sent_ns = ++burst->sent_ns,
					    .wqe = wqe_index,
					    .bytes = bytes,
					    .path = path,
					    .attempt = burst->attempt };
	burst->psn++;
	txq_commit(&qp->shard->txq,
		   packet_build_inline(frame, &qp->route, &packet,
				       (sprayed ? HDR_SPRAY : 0) | HDR_RETH | HDR_IMM | HDR_IETH));
	return true;
}

/* The next request, started, if it is posted and is another SEND or WRITE. */
static ALWAYS_INLINE struct send_wqe *
next_outbound(struct turn *turn)
{
	struct qp *qp = turn->qp;
	struct send_wqe *wqe = work_queue_at(&qp->sq, qp->requester.sending);

	if (!work_queue_has(&qp->sq, qp->requester.sending) || wqe_direction(wqe) != OUTBOUND)
		return NULL;
	return start_request(turn, wqe) ? wqe : NULL;
}

/* The hot loop. New packets run on into the following requests, as far as the end of the page. */
static ALWAYS_INLINE uint32_t
send_data(struct turn *turn, const struct span *span, bool sprayed)
{
	struct qp *qp = turn->qp;
	struct requester *requester = &qp->requester;
	const struct flow *flow = &requester->flows[OUTBOUND];
	struct send_wqe *wqe = span->wqe;
	uint32_t wqe_index = span->wqe_index;
	uint32_t room = min_u32(turn->budget - turn->frames, TURN_PACKETS - turn->packets);
	uint64_t end =
		min_u64(span->psn + min_u32(room, span->packets), page_base(span->psn) + PAGE_PSNS);
	uint64_t allowance = turn->allowance[OUTBOUND] - turn->bytes[OUTBOUND];
	struct data_burst burst = {
		.flight = &flight_page(requester, span->psn)->flights[page_index(span->psn)],
		.psn = span->psn,
		.ack_psn = span->attempt == 0 ? requester->ack_psn : 0,
		.ack_bytes = flow_window_room(flow),
		.sent_ns = max_u64(excess_u64(qp->shard->now_ns, 1), requester->last_sent_ns),
		.batch = sprayed ? flow->batch : TURN_PACKETS,
		.attempt = span->attempt,
	};
	uint8_t *frame;

	/* Nothing else would free the peer's window of what a short turn leaves in it. */
	if (!sprayed && turn->crowded) {
		burst.ack_psn = min_u64(burst.ack_psn, span->psn + room - 1);
		burst.ack_bytes = min_u64(burst.ack_bytes, allowance);
	}
	while (wqe != NULL && (frame = txq_buffer(&qp->shard->txq)) != NULL) {
		if (UNLIKELY(!send_data_packet(qp, &burst, wqe, wqe_index, frame, sprayed))) {
			requester_doom(qp, wqe, SPW_LOCAL_PROTECTION_ERROR);
			block(turn, NEVER);
			break;
		}

		bool finished = burst.attempt == 0 && pass_new(requester, wqe, burst.psn);

		if (burst.psn == end || burst.bytes >= allowance)
			break;
		if (finished) {
			wqe = next_outbound(turn);
			wqe_index++;
		}
	}

	uint32_t packets = (uint32_t)(burst.psn - span->psn);

	if (UNLIKELY(packets == 0))
		return 0;
	if (span->attempt == 0)
		requester->ack_psn = burst.ack_psn;
	requester->last_sent_ns = burst.sent_ns;
	take_off(turn, OUTBOUND, span->psn, burst.psn, burst.bytes);
	turn->frames += packets;
	turn->payload_bytes += burst.bytes - (uint64_t)packets * CC_PACKET_OVERHEAD;
	return packets;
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

static struct packet
ask_packet(const struct qp *qp, const struct send_wqe *wqe, uint64_t psn, uint32_t packets)
{
	uint32_t offset = (uint32_t)(psn - wqe->first_psn) * qp->requester.mtu;
	uint8_t operation = wqe->opcode == SPW_OP_READ	      ? OP_READ_REQUEST
			    : wqe->opcode == SPW_OP_FETCH_ADD ? OP_FETCH_ADD
							      : OP_COMPARE_SWAP;

	return (struct packet){
		.psn = (uint32_t)psn,
		.entropy = qp->entropy,
		.opcode = format_service(qp->requester.format) | operation,
		.flags = PACKET_ACK_REQUEST,
		.offset = offset,
		.aux = qp->requester.read_floor,
		.rkey = wqe->remote_key,
		.va = wqe->remote_addr + offset,
		.length = min_u32(packets * qp->requester.mtu, wqe->length - offset),
		.operand = wqe_is_atomic(wqe) ? wqe->atomic.operand : 0,
		.compare = wqe->opcode == SPW_OP_COMPARE_SWAP ? wqe->atomic.compare : 0
	};
}

/* Sends one READ request or atomic, and returns how many packets it asks for. */
static uint32_t
send_ask(struct turn *turn, const struct span *span)
{
	struct qp *qp = turn->qp;
	struct requester *requester = &qp->requester;
	uint32_t packets = read_packets(turn, span);
	struct packet packet = ask_packet(qp, span->wqe, span->psn, packets);
	uint8_t path = 0;

	if (!ensure_page(turn, span->psn + packets - 1) || txq_buffer(&qp->shard->txq) == NULL)
		return 0;
	if (requester->format == SPW_FORMAT_SPRAYED)
		path = spray(qp, INBOUND, span->psn, span->attempt, &packet);
	(void)qp_send(qp, &packet);
	turn->frames++;
	for (uint32_t i = 0; i < packets; i++) {
		uint64_t psn = span->psn + i;
		uint32_t bytes = min_u32(requester->mtu, packet.length - i * requester->mtu) +
				 CC_PACKET_OVERHEAD;

		flight_page(requester, psn)->flights[page_index(psn)] =
			(struct flight){ .sent_ns = requester_stamp(requester, qp->shard->now_ns),
					 .wqe = span->wqe_index,
					 .bytes = (uint16_t)bytes,
					 .path = path,
					 .attempt = span->attempt };
		take_off(turn, INBOUND, psn, psn + 1, bytes);
	}
	if (span->attempt == 0)
		(void)pass_new(requester, span->wqe, span->psn + packets);
	return packets;
}

/* Returns how many PSNs it sent. Zero ends the turn. */
static uint32_t
send_span(struct turn *turn, const struct span *span)
{
	enum direction direction = wqe_direction(span->wqe);

	if (!rate_allows(turn, direction) || !ensure_page(turn, span->psn))
		return 0;
	if (direction == INBOUND)
		return send_ask(turn, span);
	if (turn->qp->requester.format == SPW_FORMAT_SPRAYED)
		return send_data(turn, span, true);
	return send_data(turn, span, false);
}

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
			return block(turn, NEVER);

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
			/* The window may be full of READs that wait for this very one. */
			if (flights_any_parked(requester))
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
	if (send_span(turn, &span) == 0)
		return false;
	if (limited)
		requester->limited_psns[(requester->limited_first + requester->limited_count++) %
					SPW_MAX_RD_ATOMIC] = requester->next_psn;
	return true;
}

static void
send_new(struct turn *turn)
{
	struct requester *requester = &turn->qp->requester;

	if (UNLIKELY(requester_pause_psn(requester) != NEVER || requester->unanswered)) {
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
	peer_charge_turn(qp->peer, turn->packets);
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
		account(&turn, was_idle);
	peer_invite(&qp->shard->scheduler, qp->peer);
	if (!turn.blocked)
		requester_schedule(qp);
	return turn.frames;
}
