/* SPDX-License-Identifier: BSD-3-Clause */
/* Cuts a SEND or WRITE into packets, for every type of QP. */
#ifndef SPW_TRANSPORT_MESSAGE_H
#define SPW_TRANSPORT_MESSAGE_H

#include "transport/qp.h"

/* By work request opcode and position. */
extern const uint8_t message_operations[SPW_OP_WRITE_IMM + 1][POS_ONLY + 1];

bool message_keys_valid(const struct qp *qp, const struct send_wqe *wqe);
/* Where those bytes are: in the program's memory, or gathered at `to`. NULL if a key is bad. */
const uint8_t *message_gather(const struct qp *qp, const struct send_wqe *wqe, uint32_t offset,
			      uint32_t length, uint8_t *to);

/* Gives a request its PSNs. False if a local key is bad. */
static ALWAYS_INLINE bool
message_start(struct qp *qp, struct send_wqe *wqe, uint64_t psn, uint32_t mtu)
{
	wqe->first_psn = psn;
	wqe->end_psn = psn + 1;
	/* No part of a request with a bad key may leave. Building a lone packet checks it. */
	if (wqe->length <= mtu && wqe_direction(wqe) == OUTBOUND)
		return true;
	wqe->end_psn = psn + packets_for(wqe->length, mtu);
	return message_keys_valid(qp, wqe);
}

/* message_gather(), quick for a request in one piece. */
static ALWAYS_INLINE const uint8_t *
message_bytes(const struct qp *qp, const struct send_wqe *wqe, uint32_t offset, uint32_t length,
	      uint8_t *to)
{
	if (wqe->flags & SPW_SEND_INLINE)
		return (const uint8_t *)wqe->sges + offset;
	if (LIKELY(wqe->num_sge == 1 && length > 0))
		return mr_resolve(qp->shard->config.mrs, qp->config.pd, wqe->sges[0].key,
				  wqe->sges[0].addr + offset, length, 0);
	return message_gather(qp, wqe, offset, length, to);
}

static ALWAYS_INLINE bool
message_solicits(const struct send_wqe *wqe)
{
	return UNLIKELY(wqe->flags & SPW_SEND_SOLICITED) && wqe->opcode != SPW_OP_WRITE;
}

/* Fills in the packet at `psn`, but for path and spray fields. False if a local key is bad. */
static ALWAYS_INLINE bool
message_packet(struct qp *qp, const struct send_wqe *wqe, uint64_t psn, uint8_t service,
	       uint8_t *frame, struct packet *packet)
{
	uint32_t mtu = qp->requester.mtu;
	uint32_t offset = (uint32_t)(psn - wqe->first_psn) * mtu;
	bool last = psn + 1 == wqe->end_psn;
	uint32_t length = last ? wqe->length - offset : mtu;
	unsigned int position = (offset == 0 ? POS_FIRST : 0) | (last ? POS_LAST : 0);
	uint8_t opcode = service | message_operations[wqe->opcode][position];
	const uint8_t *payload = message_bytes(qp, wqe, offset, length,
					       packet_payload_at(frame, &qp->route, opcode));

	*packet = (struct packet){ .payload = payload,
				   .payload_len = length,
				   .qpn = qp->attr.remote_qpn,
				   .psn = (uint32_t)psn,
				   .entropy = qp->entropy,
				   .opcode = opcode,
				   .flags = message_solicits(wqe) && last ? PACKET_SOLICITED : 0,
				   .offset = offset,
				   .rkey = wqe->remote_key,
				   .va = wqe->remote_addr,
				   .length = wqe->length,
				   .imm = wqe->imm,
				   .ahead = icrc_ahead(wqe->length - offset - length) };
	return payload != NULL;
}

#endif
