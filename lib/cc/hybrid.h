/* SPDX-License-Identifier: BSD-3-Clause */
/* The state of the hybrid controller. */
#ifndef SPW_CC_HYBRID_H
#define SPW_CC_HYBRID_H

#include "cc/gauge.h"
#include "cc/pacer.h"

/* The losses among the packets that were in flight together. */
struct episode {
	uint64_t end_ns; /* it covers what was sent before this */
	float window;
	float lost_bytes;
	bool collapsed; /* so much was lost that the window started afresh */
};

struct hybrid {
	struct pacer pacer;
	struct gauge gauge;
	struct episode episode;
	uint64_t resume_ns; /* the end of a pause */
	uint64_t collapsed_ns;
	uint64_t cnp_until_ns; /* feedback before this counts as marked */
	float link_rate;       /* bytes per nanosecond; zero if unknown */
	float packet_bytes;
	float window;
	float rtt_ns;
	float full_rtt_ns;     /* through the queue that caused the latest collapse */
	float alpha;	       /* the marked share of recent packets */
	float loss;	       /* the lost share */
	float headroom;	       /* scales the target down to fit shallow buffers */
	float calm_bytes;      /* confirmed since the last sign of a queue */
	float checked_base_ns; /* the base when it last paused */
	float queued_rounds;
	float lasting_error_ns; /* how far under target the delay has been, over many rounds */
	uint8_t starved_samples;
	bool opening; /* it has seen neither a queue nor half a window confirmed */
	bool pulled;
};

#endif
