/* SPDX-License-Identifier: BSD-3-Clause */
/* One direction of a requester's data. */
#include "transport/flow.h"

/* On a wire, quick feedback is worth its bytes. Between processes, every frame costs CPU time. */
#define WIRE_BATCH     4
#define SOFTWARE_BATCH 16

/* A window is spread over at least this many READ requests, and so as many paths. */
#define READS_PER_WINDOW 4

void
flow_init(struct flow *flow, const struct cc_params *params)
{
	*flow = (struct flow){ .batch = params->link_bps != 0 ? WIRE_BATCH : SOFTWARE_BATCH };
	cc_init(&flow->cc, params);
	path_set_init(&flow->paths, params->seed);
}

uint32_t
flow_read_packets(const struct flow *flow, uint64_t allowance, uint32_t mtu)
{
	uint64_t window_packets = (flow->inflight_bytes + allowance) / mtu;

	return (uint32_t)clamp_u64(window_packets / READS_PER_WINDOW, 1, flow->batch);
}
