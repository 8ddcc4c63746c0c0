/* SPDX-License-Identifier: BSD-3-Clause */
/* What leaves and spines do with a frame: routing, random loss and faults. */
#include "sim/model.h"

static struct cable *
hashed_uplink(struct fabric *fabric, uint32_t leaf, const struct parcel *parcel)
{
	uint64_t hash = parcel->flow_hash ^ rand_mix(fabric->salt + leaf);

	return &fabric_trunk(fabric, leaf, rand_below(&hash, fabric->config.spines))->up;
}

static uint64_t
backlog_bytes(const struct cable *cable)
{
	return cable->waiting_bytes + (cable->sending != NULL ? cable->sending->len : 0);
}

/* The search starts at a random spine, which breaks ties. */
static struct cable *
shortest_uplink(struct fabric *fabric, uint32_t leaf)
{
	uint32_t spines = fabric->config.spines;
	uint32_t spine = rand_below(&fabric->rand, spines);
	struct cable *best = &fabric_trunk(fabric, leaf, spine)->up;

	for (uint32_t i = 1; i < spines && backlog_bytes(best) > 0; i++) {
		struct cable *cable = &fabric_trunk(fabric, leaf, (spine + i) % spines)->up;

		if (backlog_bytes(cable) < backlog_bytes(best))
			best = cable;
	}
	return best;
}

static struct cable *
next_cable(struct fabric *fabric, const struct parcel *parcel)
{
	const struct cable *input = parcel->cable;
	struct cable *last = &fabric->hosts[parcel->to_host].down;

	if (input->kind == LEAF_TO_SPINE)
		return &fabric_trunk(fabric, last->leaf, input->end)->down;
	if (input->leaf == last->leaf)
		return last;
	if (fabric->config.routing == FABRIC_ADAPTIVE)
		return shortest_uplink(fabric, input->leaf);
	return hashed_uplink(fabric, input->leaf, parcel);
}

void
switch_receive(struct fabric *fabric, struct parcel *parcel)
{
	const struct cable *input = parcel->cable;

	if (input->kind == HOST_TO_LEAF && fabric->started && fabric->config.loss > 0 &&
	    fabric_chance(fabric) < fabric->config.loss)
		parcel_drop(fabric, parcel, &fabric->stats.random_drops);
	else if (input->kind == LEAF_TO_SPINE && fabric->spine_dead[input->end])
		parcel_drop(fabric, parcel, &fabric->stats.fault_drops);
	else
		cable_enqueue(next_cable(fabric, parcel), parcel);
}

static void
apply_faults_to_spine(struct fabric *fabric, uint32_t spine, uint64_t elapsed_ns)
{
	double share = 1;

	fabric->spine_dead[spine] = false;
	for (unsigned int i = 0; i < fabric->config.fault_count; i++) {
		const struct fabric_fault *fault = &fabric->config.faults[i];

		if (!fault->spines[spine] || elapsed_ns < fault->at_ns ||
		    elapsed_ns >= fault->until_ns)
			continue;
		if (fault->kind == FABRIC_FAULT_DROP)
			fabric->spine_dead[spine] = true;
		else if (fault->rate < share)
			share = fault->rate;
	}
	for (uint32_t leaf = 0; leaf < fabric->config.leaves; leaf++) {
		fabric_trunk(fabric, leaf, spine)->up.share = share;
		fabric_trunk(fabric, leaf, spine)->down.share = share;
	}
}

void
switch_apply_faults(struct timer *timer, uint64_t now_ps)
{
	struct fabric *fabric = CONTAINER_OF(timer, struct fabric, fault_change);
	uint64_t elapsed_ns = now_ps / PS_PER_NS - fabric->start_ns;
	uint64_t next_ns = NEVER;

	for (uint32_t spine = 0; spine < fabric->config.spines; spine++)
		apply_faults_to_spine(fabric, spine, elapsed_ns);
	for (unsigned int i = 0; i < fabric->config.fault_count; i++) {
		const struct fabric_fault *fault = &fabric->config.faults[i];
		uint64_t change_ns = fault->at_ns > elapsed_ns ? fault->at_ns : fault->until_ns;

		if (change_ns > elapsed_ns)
			next_ns = min_u64(next_ns, change_ns);
	}
	if (next_ns < FABRIC_MAX_TIME_NS)
		timer_set(&fabric->timers, timer, (fabric->start_ns + next_ns) * PS_PER_NS);
}
