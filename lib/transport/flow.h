/* SPDX-License-Identifier: BSD-3-Clause */
/* One direction of a requester's data: its rate, its paths and its timing. */
#ifndef SPW_TRANSPORT_FLOW_H
#define SPW_TRANSPORT_FLOW_H

#include "cc/cc.h"
#include "path/path.h"
#include "transport/loss.h"

/* SENDs and WRITEs flow out, confirmed by ACKs. READs and atomics flow in, by their responses. */
enum direction { OUTBOUND, INBOUND, DIRECTIONS };

struct flow {
	uint64_t inflight_bytes;
	struct loss loss;
	struct cc cc;
	uint32_t batch; /* the most packets for one ACK, or for one sprayed READ request */
	struct path_set paths;
};

void flow_init(struct flow *flow, const struct cc_params *params);

/* How many more bytes may be in flight before the flow has to wait for feedback. */
static inline uint64_t
flow_window_room(const struct flow *flow)
{
	return excess_u64(flow->cc.window_bytes, flow->inflight_bytes);
}

/* How many packets the next sprayed READ request may ask for; `allowance` is not zero. */
uint32_t flow_read_packets(const struct flow *flow, uint64_t allowance, uint32_t mtu);

#endif
