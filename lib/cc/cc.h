/* SPDX-License-Identifier: BSD-3-Clause */
/* Rate control for one direction of a QP. Bytes are payload plus CC_PACKET_OVERHEAD. */
#ifndef SPW_CC_CC_H
#define SPW_CC_CC_H

#include "cc/feedback.h"

/* Headers, ICRC, FCS, preamble and gap of a sprayed WRITE over IPv4. */
#define CC_PACKET_OVERHEAD 110

enum cc_kind { CC_HYBRID, CC_DCQCN, CC_NONE };

struct cc_params {
	enum cc_kind kind;
	uint64_t link_bps; /* zero if unknown */
	uint32_t mtu;
	bool sprayed; /* marks come as feedback, not as CNPs */
	uint64_t seed;
};

struct cc {
	uint64_t window_bytes;
};

void cc_init(struct cc *cc, const struct cc_params *params);

/*
 * How many bytes may start now; the packet that crosses the figure still goes whole. If zero,
 * *wake_ns is when pacing allows more, or NEVER if only feedback will.
 */
uint64_t cc_allowance(struct cc *cc, uint64_t inflight_bytes, uint64_t now_ns, uint64_t *wake_ns);

/* Once for each run of packets sent. */
void cc_on_send(struct cc *cc, uint64_t bytes, uint64_t now_ns);
void cc_on_feedback(struct cc *cc, const struct feedback *feedback);
void cc_on_loss(struct cc *cc, uint32_t bytes, uint64_t sent_ns, uint64_t now_ns);
void cc_on_cnp(struct cc *cc, uint64_t now_ns);

#endif
