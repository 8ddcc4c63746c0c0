/* SPDX-License-Identifier: BSD-3-Clause */
/* The state of the hybrid controller. */
#ifndef SPW_CC_HYBRID_H
#define SPW_CC_HYBRID_H

#include "cc/pacer.h"

struct hybrid {
	struct pacer pacer;
	uint64_t cnp_until_ns; /* feedback before this counts as marked */
	float link_rate;       /* bytes per nanosecond; zero if unknown */
	float packet_bytes;
	float unit_ns; /* queueing targets are multiples of this */
	float window;
	float base_ns; /* the round trip with empty queues; zero before the first sample */
	float rtt_ns;
	float delay_ns;	  /* queueing that every path has in common */
	float alpha;	  /* the marked share of recent packets */
	float calm_bytes; /* confirmed since the last sign of a queue */
};

#endif
