/* SPDX-License-Identifier: BSD-3-Clause */
/* Builds the frames for a run of PSNs, as far as the rate allows, and records their flights. */
#include "transport/turn.h"
#include "wire/packet_build.h"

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
	return turn->allowance[direction] > 0 || turn_block(turn, wake_ns);
}

/* The page for `psn`; NULL ends the turn. */
static ALWAYS_INLINE struct flight_page *
ensure_page(struct turn *turn, uint64_t psn)
{
	struct requester *requester = &turn->qp->requester;
	struct shard *shard = turn->qp->shard;
	struct flight_page *page = flight_page(requester, psn);

	if (UNLIKELY(psn >= ring_limit(requester->oldest_psn))) {
		turn_block(turn, NEVER);
		return NULL;
	}
	if (LIKELY(page != NULL))
		return page;
	page = (struct flight_page *)ring_borrow(&requester->ring, &shard->flight_pages, psn);
	if (UNLIKELY(page == NULL)) {
		turn_block(turn, shard->now_ns + RETRY_NS);
		return NULL;
	}
	page->flying = 0;
	page->lost = 0;
	page->inbound = 0;
	page->parked = 0;
	page->untimed = 0;
	return page;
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
		path = turn_spray(qp, OUTBOUND, burst->psn, burst->attempt, &packet);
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

/* The next request, started, if it is posted and is another SEND or WRITE to send alone. */
static ALWAYS_INLINE struct send_wqe *
next_outbound(struct turn *turn, bool sprayed)
{
	struct qp *qp = turn->qp;
	struct send_wqe *wqe = work_queue_at(&qp->sq, qp->requester.sending);

	if (!work_queue_has(&qp->sq, qp->requester.sending) || wqe_direction(wqe) != OUTBOUND)
		return NULL;
	if (sprayed && bundle_takes(qp, wqe) && bundle_is_due(qp))
		return NULL;
	return turn_start_request(turn, wqe) ? wqe : NULL;
}

/* The hot loop. New packets run on into the following requests, as far as the end of the page. */
static ALWAYS_INLINE uint32_t
send_data(struct turn *turn, const struct span *span, struct flight_page *page, bool sprayed)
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
		.flight = &page->flights[page_index(span->psn)],
		.psn = span->psn,
		.ack_psn = span->attempt == 0 ? requester->ack_psn : 0,
		.ack_bytes = flow_window_room(flow, sprayed),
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
			turn_block(turn, NEVER);
			break;
		}

		bool finished = burst.attempt == 0 && requester_pass_new(requester, wqe, burst.psn);

		if (burst.psn == end || burst.bytes >= allowance)
			break;
		if (finished) {
			wqe = next_outbound(turn, sprayed);
			wqe_index++;
		}
	}

	uint32_t packets = (uint32_t)(burst.psn - span->psn);

	if (UNLIKELY(packets == 0))
		return 0;
	if (span->attempt == 0)
		requester->ack_psn = burst.ack_psn;
	requester->last_sent_ns = burst.sent_ns;
	turn_take_off(turn, OUTBOUND, span->psn, burst.psn, burst.bytes);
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

	if (ensure_page(turn, span->psn + packets - 1) == NULL ||
	    txq_buffer(&qp->shard->txq) == NULL)
		return 0;
	if (requester->format == SPW_FORMAT_SPRAYED)
		path = turn_spray(qp, INBOUND, span->psn, span->attempt, &packet);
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
		turn_take_off(turn, INBOUND, psn, psn + 1, bytes);
	}
	if (span->attempt == 0)
		(void)requester_pass_new(requester, span->wqe, span->psn + packets);
	return packets;
}

uint32_t
send_span(struct turn *turn, const struct span *span)
{
	enum direction direction = wqe_direction(span->wqe);
	struct flight_page *page =
		rate_allows(turn, direction) ? ensure_page(turn, span->psn) : NULL;

	if (page == NULL)
		return 0;
	if (direction == INBOUND)
		return send_ask(turn, span);
	if (turn->qp->requester.format != SPW_FORMAT_SPRAYED)
		return send_data(turn, span, page, false);
	if (span->attempt == 0 && bundle_takes(turn->qp, span->wqe) && bundle_is_due(turn->qp))
		return bundle_send(turn, span, page);
	return send_data(turn, span, page, true);
}
