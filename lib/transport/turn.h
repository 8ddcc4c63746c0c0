/* SPDX-License-Identifier: BSD-3-Clause */
/* One turn of an RC requester. request.c decides what goes, span.c and bundle_output.c how. */
#ifndef SPW_TRANSPORT_TURN_H
#define SPW_TRANSPORT_TURN_H

#include "transport/message.h"

/* A request is short if so many of it would fit in a packet. */
#define BUNDLE_MTU_SHARES 8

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
requester_pass_new(struct requester *requester, const struct send_wqe *wqe, uint64_t next_psn)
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
turn_take_off(struct turn *turn, enum direction direction, uint64_t from, uint64_t to,
	      uint64_t bytes)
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
turn_spray(struct qp *qp, enum direction direction, uint64_t psn, uint8_t attempt,
	   struct packet *packet)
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

/* span.c */

/* Returns how many PSNs it sent. Zero ends the turn. */
uint32_t send_span(struct turn *turn, const struct span *span);

/* bundle_output.c */

static ALWAYS_INLINE bool
bundle_takes(const struct qp *qp, const struct send_wqe *wqe)
{
	/* An invalidate would change the flags of the packets after it. */
	return wqe->length <= qp->requester.mtu / BUNDLE_MTU_SHARES &&
	       wqe_direction(wqe) == OUTBOUND && wqe->opcode != SPW_OP_SEND_INV;
}

/* Whether enough requests that a bundle takes are waiting behind the next. */
bool bundle_is_due(struct qp *qp);
/* send_span(), for new requests. The first is one that a bundle takes, and `page` is its page. */
uint32_t bundle_send(struct turn *turn, const struct span *span, struct flight_page *page);

#endif
