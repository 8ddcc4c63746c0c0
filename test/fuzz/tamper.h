/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reads a fuzzer's input as steps in a story: the programs work, time passes, and altered copies of
 * real frames arrive. The copies get good checksums and tags, or few would get past the first
 * check.
 */
#ifndef SPW_FUZZ_TAMPER_H
#define SPW_FUZZ_TAMPER_H

#include "support/story.h"
#include "target.h"

#define FUZZ_MEMORY_BYTES (32U * MIN_MTU)

struct input {
	const uint8_t *data;
	size_t left;
};

/* The next so many bytes, up to four, as a number. Zeros follow the end. */
uint32_t take(struct input *in, unsigned int bytes);

typedef void step_fn(struct story *s, struct input *in);

/* A story with small packets and little memory, not yet open. The input picks its settings. */
struct story *tamper_create(struct input *in);
/* Takes steps until the input ends, checks that all work completes once, and frees the story. */
void tamper_play(struct story *s, struct input *in, step_fn *const *steps, size_t count);

/* One of the latest such frames that were sent to a host; NULL if there is none. */
const struct flight *pick_frame(struct story *s, struct input *in, struct match match);
/* A copy with some bytes changed, perhaps of another length. */
struct flight *alter_bytes(const struct flight *flight, struct input *in);
/* Changes some bytes of a buffer. */
void alter_buffer(uint8_t *bytes, uint32_t length, struct input *in);
/* Delivers `packet` as if it were `like`, whose PSN it is near, with the tag that suits it. */
void deliver_like(struct story *s, const struct flight *like, struct packet packet);

step_fn step_post;
step_fn step_wait;
step_fn step_lose;

#endif
