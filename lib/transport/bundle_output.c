/* SPDX-License-Identifier: BSD-3-Clause */
/* Sends short requests that are waiting together in one frame. Each is repeated on its own. */
#include "transport/turn.h"
#include "wire/bundle.h"

/* Fewer save little, and a loss would take them all. */
#define MIN_WAITING 4

bool
bundle_is_due(struct qp *qp)
{
	uint32_t first = qp->requester.sending;

	if (!work_queue_has(&qp->sq, first + MIN_WAITING - 1))
		return false;
	for (uint32_t i = 1; i < MIN_WAITING; i++) {
		if (!bundle_takes(qp, work_queue_at(&qp->sq, first + i)))
			return false;
	}
	return true;
}

/* Returns the end of the request's record, or NULL if a local key is bad. */
static ALWAYS_INLINE uint8_t *
add_record(const struct qp *qp, const struct send_wqe *wqe, uint8_t *at)
{
	const struct packet packet = {
		.opcode = SERVICE_SPRAYED | message_operations[wqe->opcode][POS_ONLY],
		.flags = message_solicits(wqe) ? PACKET_SOLICITED : 0,
		.payload_len = wqe->length,
		.va = wqe->remote_addr,
		.rkey = wqe->remote_key,
		.length = wqe->length,
		.imm = wqe->imm,
	};
	uint8_t *to = record_build(at, &packet);
	const uint8_t *from = message_bytes(qp, wqe, 0, packet.payload_len, to);

	if (UNLIKELY(from == NULL))
		return NULL;
	if (from != to)
		memcpy(to, from, packet.payload_len);
	return to + record_padded(packet.payload_len);
}

/* The next request, started, if it can join the bundle in `room` bytes. */
static ALWAYS_INLINE struct send_wqe *
next_rider(struct turn *turn, size_t room)
{
	struct qp *qp = turn->qp;
	struct send_wqe *wqe = work_queue_at(&qp->sq, qp->requester.sending);

	return work_queue_has(&qp->sq, qp->requester.sending) && bundle_takes(qp, wqe) &&
			       RECORD_MAX_HEADER_BYTES + record_padded(wqe->length) <= room &&
			       turn_start_request(turn, wqe)
		       ? wqe
		       : NULL;
}

uint32_t
bundle_send(struct turn *turn, const struct span *span, struct flight_page *page)
{
	struct qp *qp = turn->qp;
	struct requester *requester = &qp->requester;
	const struct flow *flow = &requester->flows[OUTBOUND];
	uint8_t *frame = txq_buffer(&qp->shard->txq);

	if (frame == NULL)
		return 0;

	struct packet bundle = blank_packet;
	uint8_t path = turn_spray(qp, OUTBOUND, span->psn, 0, &bundle);
	uint8_t *start = packet_payload_at(frame, &qp->route, SERVICE_SPRAYED | OP_BUNDLE);
	uint64_t allowance = turn->allowance[OUTBOUND] - turn->bytes[OUTBOUND];
	uint64_t end =
		min_u64(span->psn + TURN_PACKETS - turn->packets, page_base(span->psn) + PAGE_PSNS);
	uint64_t sent_ns = requester_stamp(requester, qp->shard->now_ns);
	uint64_t psn = span->psn;
	uint8_t *at = start;
	unsigned int flags = 0;

	for (struct send_wqe *wqe = span->wqe; wqe != NULL;
	     wqe = next_rider(turn, requester->mtu - (size_t)(at - start))) {
		uint8_t *next = add_record(qp, wqe, at);

		if (UNLIKELY(next == NULL)) {
			requester_doom(qp, wqe, SPW_LOCAL_PROTECTION_ERROR);
			turn_block(turn, NEVER);
			break;
		}
		page->flights[page_index(psn++)] = (struct flight){ .sent_ns = sent_ns++,
								    .wqe = requester->sending,
								    .bytes = (uint16_t)(next - at),
								    .path = path };
		flags |= wqe->flags;
		turn->payload_bytes += wqe->length;
		at = next;
		(void)requester_pass_new(requester, wqe, psn);
		if (psn == end || (uint64_t)(at - start) + CC_PACKET_OVERHEAD >= allowance)
			break;
	}
	if (UNLIKELY(psn == span->psn))
		return 0;

	uint64_t bytes = (uint64_t)(at - start) + CC_PACKET_OVERHEAD;

	if ((flags & SPW_SEND_SIGNALED) || psn > requester->ack_psn ||
	    bytes >= flow_window_room(flow, true)) {
		bundle.flags = PACKET_ACK_REQUEST;
		requester->ack_psn = psn - 1 + flow->batch;
	}
	bundle.opcode = SERVICE_SPRAYED | OP_BUNDLE;
	bundle.psn = (uint32_t)span->psn;
	bundle.aux = span->wqe->receive;
	bundle.payload = start;
	bundle.payload_len = (uint32_t)(at - start);
	bundle.qpn = qp->attr.remote_qpn;
	txq_commit(&qp->shard->txq, packet_build(frame, &qp->route, &bundle));
	requester->last_sent_ns = sent_ns - 1;
	page->flights[page_index(span->psn)].bytes += CC_PACKET_OVERHEAD;
	turn_take_off(turn, OUTBOUND, span->psn, psn, bytes);
	/* It is one frame, so only its first packet speaks for the path. */
	page->untimed &= ~page_range(page_base(span->psn), span->psn, psn) | psn_bit(span->psn);
	turn->frames++;
	return (uint32_t)(psn - span->psn);
}
