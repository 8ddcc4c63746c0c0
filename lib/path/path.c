/* SPDX-License-Identifier: BSD-3-Clause */
/* Reuses the paths that deliver promptly, rests the congested, retires and probes the silent. */
#include "path/path.h"

#include "util/rand.h"
#include "wire/packet.h"

#define SOURCE_PORTS	(UINT16_MAX + 1 - ROCE_SOURCE_PORT_BASE)
#define EXPLORE_GAP	32
#define RETIRING_LOSSES 2
#define CONGESTED_REST	1
#define LOSS_REST	2
#define MIN_PROBE_GAP	16
#define MAX_PROBE_GAP	1024
/* Bounds the cost of a pick when most paths are out of use. */
#define MAX_SKIPS 32

_Static_assert(sizeof(struct path_set) <= 700, "two of these count against an idle QP's 4 KiB");
_Static_assert(PATH_COUNT == UINT8_MAX + 1, "the cursors wrap by overflowing");

void
path_set_init(struct path_set *set, uint64_t seed)
{
	*set = (struct path_set){
		.first_port = (uint16_t)(ROCE_SOURCE_PORT_BASE +
					 rand_below(&seed, SOURCE_PORTS - PATH_COUNT + 1)),
		.probe_gap = MIN_PROBE_GAP,
		.until_probe = MIN_PROBE_GAP,
		.until_explore = EXPLORE_GAP,
	};
}

static bool
is_retired(const struct path_set *set, uint8_t path)
{
	return set->paths[path].losses == RETIRING_LOSSES;
}

/* The next path in turn that is neither resting nor retired. */
static uint8_t
explore(struct path_set *set)
{
	uint8_t path = set->cursor++;

	for (unsigned int skips = 0; skips < MAX_SKIPS; skips++, path = set->cursor++) {
		if (set->paths[path].rest > 0)
			set->paths[path].rest--;
		else if (!is_retired(set, path))
			break;
	}
	set->used += !set->paths[path].used;
	set->paths[path].used = true;
	return path;
}

/* The next retired path in turn. There must be one. */
static uint8_t
probe(struct path_set *set)
{
	do
		set->probe_cursor++;
	while (!is_retired(set, set->probe_cursor));
	set->probe_gap = (uint16_t)min_u32(2 * set->probe_gap, MAX_PROBE_GAP);
	set->until_probe = set->probe_gap;
	return set->probe_cursor;
}

uint8_t
path_pick(struct path_set *set, uint64_t now_ns)
{
	(void)now_ns;
	if (UNLIKELY(set->retired > 0) && --set->until_probe == 0)
		return probe(set);
	if (set->reuse_count == 0)
		return explore(set);

	uint8_t path = set->reuse[set->reuse_head++ % PATH_REUSE_SLOTS];

	set->reuse_count--;
	if (UNLIKELY(--set->until_explore == 0)) {
		set->until_explore = EXPLORE_GAP;
		return explore(set);
	}
	return LIKELY(set->paths[path].losses == 0) ? path : explore(set);
}

uint16_t
path_entropy(const struct path_set *set, uint8_t path)
{
	return (uint16_t)(set->first_port + path);
}

void
path_on_feedback(struct path_set *set, uint8_t path, const struct feedback *feedback)
{
	struct path_state *state = &set->paths[path];

	if (UNLIKELY(state->losses > 0)) {
		if (is_retired(set, path)) {
			/* What healed this one has probably healed others. */
			set->retired--;
			set->probe_gap = MIN_PROBE_GAP;
			set->until_probe = MIN_PROBE_GAP;
		}
		state->losses = 0;
	}
	if (feedback->marked) {
		state->rest = CONGESTED_REST;
		return;
	}
	state->rest = 0;
	if (set->reuse_count == PATH_REUSE_SLOTS) {
		set->reuse_head++;
		set->reuse_count--;
	}
	set->reuse[(set->reuse_head + set->reuse_count++) % PATH_REUSE_SLOTS] = path;
}

void
path_on_loss(struct path_set *set, uint8_t path, uint64_t now_ns)
{
	(void)now_ns;
	if (is_retired(set, path))
		return;
	set->paths[path].rest = LOSS_REST;
	set->paths[path].losses++;
	set->retired += is_retired(set, path);
}

static enum path_health
health_of(const struct path_set *set, uint8_t path)
{
	if (is_retired(set, path))
		return PATH_RETIRED;
	if (set->paths[path].rest > 0)
		return PATH_RESTING;
	return set->paths[path].used ? PATH_ACTIVE : PATH_UNUSED;
}

struct path_info
path_describe(const struct path_set *set, uint8_t path)
{
	return (struct path_info){
		.health = health_of(set, path),
		.source_port = path_entropy(set, path),
		.losses = set->paths[path].losses,
	};
}

unsigned int
path_count_used(const struct path_set *set)
{
	return set->used;
}

unsigned int
path_count_retired(const struct path_set *set)
{
	return set->retired;
}
