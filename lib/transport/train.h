/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Header prediction. A sprayed frame is often followed, in its burst, by others of the same length
 * for the same QP. What they repeat of its headers has been checked, so it is only compared.
 * A frame that is not taken as a follower, for whatever reason, goes the general way.
 */
#ifndef SPW_TRANSPORT_TRAIN_H
#define SPW_TRANSPORT_TRAIN_H

#include "port/port.h"
#include "wire/packet_parse.h"

struct train {
	struct envelope leader;
	uint32_t frame_len;
	const struct icrc_kernel *icrc;
	const struct frame *next; /* the rest of the burst */
	const struct frame *end;
};

static inline bool
train_may_go_on(const struct train *train)
{
	return train->next != train->end && train->next->len == train->frame_len;
}

/*
 * Decodes the next frame, if it is of the leader's kind and goes on with `psn` under `tag`.
 * `headers` are those of the leader's opcode; the more of them is constant, the less code is left.
 */
static ALWAYS_INLINE bool
train_peek(const struct train *train, const struct packet *leader, unsigned int headers,
	   uint64_t psn, uint32_t tag, struct packet *packet)
{
	if (!train_may_go_on(train))
		return false;
	if (train->next + 1 != train->end)
		__builtin_prefetch(train->next[1].data);
	return packet_parse_follower(train->next->data, &train->leader, leader, headers, packet) &&
	       packet->psn == (psn & PSN_MASK) && packet->tag == tag;
}

/* Checks the ICRC of the frame that train_peek() has decoded. */
static ALWAYS_INLINE bool
train_intact(const struct train *train, uintptr_t likely_store)
{
	const struct envelope *leader = &train->leader;
	const struct envelope follower = { .ip = train->next->data + (leader->ip - leader->frame),
					   .icrc_offset = leader->icrc_offset,
					   .ipv6 = leader->ipv6 };

	return packet_icrc_ok(train->icrc, &follower, likely_store);
}

#endif
