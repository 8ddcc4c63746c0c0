/* SPDX-License-Identifier: BSD-3-Clause */
/* The state of a DCQCN reaction point. Rates are in bytes per nanosecond. */
#ifndef SPW_CC_DCQCN_H
#define SPW_CC_DCQCN_H

#include "cc/pacer.h"

/* A notification point sends a QP at most one CNP in this long. */
#define DCQCN_CNP_GAP_NS USEC(50)

struct dcqcn {
	struct pacer pacer;
	uint64_t period_ns;	/* when the running period of both timers began */
	uint64_t next_mark_ns;	/* an earlier mark would have drawn no CNP */
	uint64_t counted_bytes; /* towards the byte counter's next event */
	uint32_t timer_events;
	uint32_t byte_events;
	float line_rate; /* where the link's is unknown, the fastest that the QP has sent */
	float current_rate;
	float target_rate;
	float alpha;
	bool link_known;
	bool limited; /* false at line rate, when no timer runs */
};

#endif
