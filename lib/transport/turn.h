/* SPDX-License-Identifier: BSD-3-Clause */
/* One turn of an RC requester. request.c decides what goes, and span.c builds the frames. */
#ifndef SPW_TRANSPORT_TURN_H
#define SPW_TRANSPORT_TURN_H

#include "transport/message.h"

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

static inline bool
turn_block(struct turn *turn, uint64_t wake_ns)
{
	turn->blocked = true;
	if (wake_ns != NEVER)
		requester_wake_at(turn->qp, wake_ns);
	return false;
}

static ALWAYS_INLINE void
requester_number_receive(struct requester *requester, struct send_wqe *wqe)
{
	wqe->receive = requester->receives;
	requester->receives += wqe->opcode != SPW_OP_WRITE;
}

static ALWAYS_INLINE bool
turn_start_request(struct turn *turn, struct send_wqe *wqe)
{
	struct qp *qp = turn->qp;
	struct requester *requester = &qp->requester;

	if (UNLIKELY(qp_state(qp) != SPW_QP_RTS || ((wqe->flags & SPW_SEND_FENCE) &&
						    requester->oldest_psn < requester->asked_psn)))
		return turn_block(turn, NEVER);
	requester->started = true;
	if (UNLIKELY(!message_start(qp, wqe, requester->next_psn, requester->mtu))) {
		requester_doom(qp, wqe, SPW_LOCAL_PROTECTION_ERROR);
		return turn_block(turn, NEVER);
	}
	if (wqe_direction(wqe) == INBOUND)
		requester->asked_psn = wqe->end_psn;
	else
		requester_number_receive(requester, wqe);
	if (UNLIKELY(wqe_is_atomic(wqe) || wqe->opcode == SPW_OP_SEND_INV))
		requester->barrier_psn = wqe->end_psn;
	return true;
}

/* Returns how many PSNs it sent. Zero ends the turn. */
uint32_t send_span(struct turn *turn, const struct span *span);

#endif
