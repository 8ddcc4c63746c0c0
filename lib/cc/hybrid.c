/* SPDX-License-Identifier: BSD-3-Clause */
/* The hybrid controller: a window steered by queueing delay, marks and loss. */
#include "cc/cc.h"

#define ASSUMED_RTT_NS		 12000.0F
#define UNKNOWN_LINK_UNIT_NS	 100000.0F
#define UNKNOWN_LINK_PACKETS	 64
#define TARGET_UNITS		 20
#define TARGET_UNITS_PER_HALVING 6
#define GAIN			 0.5F
#define MAX_CUT			 0.5F
#define PACED_PACKETS		 8
#define MIN_WINDOW_PACKETS	 (1.0F / 64)
#define MAX_WINDOW_BYTES	 1e9F

static inline float
min_f(float a, float b)
{
	return a < b ? a : b;
}

static inline float
max_f(float a, float b)
{
	return a > b ? a : b;
}

static void
set_window(struct cc *cc, float window)
{
	struct hybrid *h = &cc->hybrid;
	float least = h->packet_bytes * (h->link_rate > 0 ? MIN_WINDOW_PACKETS : 2);

	h->window = min_f(max_f(window, least), MAX_WINDOW_BYTES);
	cc->window_bytes = (uint32_t)h->window;
}

static void
hybrid_init(struct cc *cc, const struct cc_params *params)
{
	struct hybrid *h = &cc->hybrid;

	*h = (struct hybrid){
		.link_rate = (float)params->link_bps / BPS_PER_BYTE_PER_NS,
		.packet_bytes = (float)(params->mtu + CC_PACKET_OVERHEAD),
		.unit_ns = UNKNOWN_LINK_UNIT_NS,
		.rtt_ns = ASSUMED_RTT_NS,
	};
	if (h->link_rate == 0) {
		set_window(cc, UNKNOWN_LINK_PACKETS * h->packet_bytes);
		return;
	}
	h->unit_ns = h->packet_bytes / h->link_rate;
	set_window(cc, max_f(h->link_rate * ASSUMED_RTT_NS, PACED_PACKETS * h->packet_bytes));
}

static bool
paced(const struct hybrid *h)
{
	return h->link_rate > 0 && h->window < PACED_PACKETS * h->packet_bytes;
}

static uint64_t
hybrid_allowance(struct cc *cc, uint64_t inflight_bytes, uint64_t now_ns, uint64_t *wake_ns)
{
	struct hybrid *h = &cc->hybrid;

	if (!paced(h))
		return excess_u64(cc->window_bytes, inflight_bytes);
	if ((float)inflight_bytes >= h->window + h->packet_bytes)
		return 0;
	return pacer_allowance(&h->pacer, h->window / h->rtt_ns, now_ns, wake_ns);
}

static void
hybrid_on_send(struct cc *cc, uint64_t bytes, uint64_t now_ns)
{
	struct hybrid *h = &cc->hybrid;

	if (paced(h))
		pacer_charge(&h->pacer, h->window / h->rtt_ns, bytes, now_ns);
}

static float
target_ns(const struct hybrid *h)
{
	float halvings = 0;

	if (h->link_rate > 0)
		halvings = max_f(__builtin_log2f(h->link_rate * h->rtt_ns / h->window), 0);
	return h->unit_ns * (TARGET_UNITS + TARGET_UNITS_PER_HALVING * halvings);
}

static void
hybrid_on_feedback(struct cc *cc, const struct feedback *feedback)
{
	struct hybrid *h = &cc->hybrid;

	if (feedback->rtt_ns == 0)
		return;

	bool marked = feedback->marked || feedback->now_ns < h->cnp_until_ns;
	float bytes = min_f((float)feedback->bytes, h->window);
	float share = bytes / h->window;
	float rtt_ns = (float)feedback->rtt_ns;
	float network_ns = (float)excess_u64(feedback->rtt_ns, feedback->host_ns);

	if (h->base_ns == 0 || network_ns < h->base_ns)
		h->base_ns = max_f(network_ns, 1);

	float delay_ns = network_ns - h->base_ns;

	h->rtt_ns += min_f(2 * share, 1) * (rtt_ns - h->rtt_ns);
	h->alpha += share / 2 * ((float)marked - h->alpha);
	h->delay_ns +=
		min_f(share * (delay_ns < h->delay_ns ? 8 : 2), 1) * (delay_ns - h->delay_ns);

	float target = target_ns(h);
	float change = max_f(GAIN * (target - h->delay_ns) / h->rtt_ns, -MAX_CUT);

	h->calm_bytes = !marked && delay_ns < target / 4 ? h->calm_bytes + bytes : 0;
	if (h->calm_bytes >= h->window)
		change = 1;
	if (change > 0 && 2 * (float)feedback->inflight_bytes < h->window)
		return;
	set_window(cc, h->window + bytes * min_f(change, 1));
}

static void
hybrid_on_loss(struct cc *cc, uint32_t bytes, uint64_t sent_ns, uint64_t now_ns)
{
	struct hybrid *h = &cc->hybrid;

	(void)sent_ns;
	(void)now_ns;
	set_window(cc, h->window - min_f((float)bytes, h->window * MAX_CUT));
}

static void
hybrid_on_cnp(struct cc *cc, uint64_t now_ns)
{
	cc->hybrid.cnp_until_ns = now_ns + DCQCN_CNP_GAP_NS;
}

const struct cc_ops hybrid_ops = {
	.init = hybrid_init,
	.allowance = hybrid_allowance,
	.on_send = hybrid_on_send,
	.on_feedback = hybrid_on_feedback,
	.on_loss = hybrid_on_loss,
	.on_cnp = hybrid_on_cnp,
};
