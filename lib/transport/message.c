/* SPDX-License-Identifier: BSD-3-Clause */
/* Cuts a SEND or WRITE into packets, for every type of QP. */
#include "transport/qp.h"

/* clang-format off */
static const uint8_t operations[][POS_ONLY + 1] = {
	/*                     middle           first           last               only */
	[SPW_OP_SEND]      = { OP_SEND_MIDDLE,  OP_SEND_FIRST,  OP_SEND_LAST,      OP_SEND_ONLY },
	[SPW_OP_SEND_IMM]  = { OP_SEND_MIDDLE,  OP_SEND_FIRST,  OP_SEND_LAST_IMM,  OP_SEND_ONLY_IMM },
	[SPW_OP_SEND_INV]  = { OP_SEND_MIDDLE,  OP_SEND_FIRST,  OP_SEND_LAST_INV,  OP_SEND_ONLY_INV },
	[SPW_OP_WRITE]     = { OP_WRITE_MIDDLE, OP_WRITE_FIRST, OP_WRITE_LAST,     OP_WRITE_ONLY },
	[SPW_OP_WRITE_IMM] = { OP_WRITE_MIDDLE, OP_WRITE_FIRST, OP_WRITE_LAST_IMM, OP_WRITE_ONLY_IMM },
};
/* clang-format on */

bool
message_start(struct qp *qp, struct send_wqe *wqe, uint64_t psn, uint32_t mtu)
{
	bool inbound = wqe_direction(wqe) == INBOUND;
	struct pieces pieces;

	wqe->first_psn = psn;
	wqe->end_psn = psn + packets_for(wqe->length, mtu);
	/* No part of a request with a bad key may leave. A lone packet is checked as it is built.
	 */
	if ((wqe->flags & SPW_SEND_INLINE) || (!inbound && wqe->length <= mtu))
		return true;
	return pieces_resolve(&pieces, qp->shard->config.mrs, qp->config.pd, wqe->sges, 0,
			      wqe->length, inbound ? SPW_ACCESS_LOCAL_WRITE : 0);
}

/* Points the packet at its payload: in the program's memory, or gathered into the frame. */
static bool
find_payload(struct qp *qp, const struct send_wqe *wqe, uint8_t *frame, struct packet *packet)
{
	struct pieces pieces;

	if (wqe->flags & SPW_SEND_INLINE) {
		packet->payload = (const uint8_t *)wqe->sges + packet->offset;
		return true;
	}
	if (UNLIKELY(!pieces_resolve(&pieces, qp->shard->config.mrs, qp->config.pd, wqe->sges,
				     packet->offset, packet->payload_len, 0)))
		return false;
	if (LIKELY(pieces.count == 1)) {
		packet->payload = pieces.piece[0].at;
		return true;
	}

	uint8_t *to = packet_payload_at(frame, &qp->route, packet->opcode);

	packet->payload = to;
	for (unsigned int i = 0; i < pieces.count; i++)
		to = mempcpy(to, pieces.piece[i].at, pieces.piece[i].length);
	return true;
}

bool
message_packet(struct qp *qp, const struct send_wqe *wqe, uint64_t psn, uint8_t service,
	       uint8_t *frame, struct packet *packet)
{
	uint32_t mtu = qp->requester.mtu;
	uint32_t offset = (uint32_t)(psn - wqe->first_psn) * mtu;
	bool last = psn + 1 == wqe->end_psn;
	unsigned int position = (offset == 0 ? POS_FIRST : 0) | (last ? POS_LAST : 0);
	bool solicited = last && (wqe->flags & SPW_SEND_SOLICITED) && wqe->opcode != SPW_OP_WRITE;

	*packet = (struct packet){ .payload_len = last ? wqe->length - offset : mtu,
				   .qpn = qp->attr.remote_qpn,
				   .psn = (uint32_t)psn,
				   .entropy = qp->entropy,
				   .opcode = service | operations[wqe->opcode][position],
				   .flags = solicited ? PACKET_SOLICITED : 0,
				   .offset = offset,
				   .rkey = wqe->remote_key,
				   .va = wqe->remote_addr,
				   .length = wqe->length,
				   .imm = wqe->imm };
	return find_payload(qp, wqe, frame, packet);
}
