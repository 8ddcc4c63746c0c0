/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells late from lost. */
#include "transport/loss.h"

#define MIN_ALLOWANCE_NS    USEC(10)
#define MAX_SLIP_NS	    MSEC(50)
#define MIN_PROBE_WAIT_NS   USEC(25)
#define FIRST_PROBE_WAIT_NS USEC(100)
#define DECAY_PERIOD_RTTS   64

void
loss_on_echo(struct loss *loss, uint64_t sent_ns, uint64_t now_ns)
{
	if (sent_ns > loss->newest_sent_ns) {
		loss->newest_sent_ns = sent_ns;
		loss->newest_rtt_ns = excess_u64(now_ns, sent_ns);
	}
}

void
loss_on_arrival(struct loss *loss, uint64_t sent_ns, uint64_t now_ns)
{
	uint64_t rtt_ns = max_u64(excess_u64(now_ns, sent_ns), 1);

	if (loss->smooth_rtt_ns == 0)
		loss->smooth_rtt_ns = rtt_ns;
	loss->smooth_rtt_ns = max_u64((7 * loss->smooth_rtt_ns + rtt_ns) / 8, 1);
	if (now_ns >= loss->decay_at_ns) {
		loss->slip_ns -= loss->slip_ns / 4;
		loss->decay_at_ns = now_ns + DECAY_PERIOD_RTTS * loss->smooth_rtt_ns;
	}
	if (sent_ns < loss->newest_sent_ns)
		loss->slip_ns = clamp_u64(excess_u64(rtt_ns, loss->newest_rtt_ns), loss->slip_ns,
					  MAX_SLIP_NS);
	loss_on_echo(loss, sent_ns, now_ns);
}

void
loss_on_mistake(struct loss *loss)
{
	/* Bounded by the round trip, since one stall can cause many mistakes at once. */
	loss->slip_ns =
		max_u64(loss->slip_ns, min_u64(loss_allowance_ns(loss),
					       min_u64(2 * loss->smooth_rtt_ns, MAX_SLIP_NS)));
}

uint64_t
loss_allowance_ns(const struct loss *loss)
{
	return max_u64(max_u64(loss->smooth_rtt_ns, MIN_ALLOWANCE_NS), 3 * loss->slip_ns / 2);
}

uint64_t
loss_probe_wait_ns(const struct loss *loss)
{
	if (loss->smooth_rtt_ns == 0)
		return FIRST_PROBE_WAIT_NS;
	return max_u64(2 * loss->smooth_rtt_ns, MIN_PROBE_WAIT_NS);
}
