/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a fuzzer's input as steps in a story. */
#include "tamper.h"

#define MAX_STEPS     200
#define RECENT_FRAMES 32
#define MOST_EDITS    4

uint32_t
take(struct input *in, unsigned int bytes)
{
	uint32_t value = 0;

	for (unsigned int i = 0; i < bytes && in->left > 0; i++, in->left--)
		value |= (uint32_t)*in->data++ << (8 * i);
	return value;
}

struct story *
tamper_create(struct input *in)
{
	uint32_t choices = take(in, 1);
	struct story *s = story_create(!(choices & 1), choices & 2);

	for (unsigned int i = 0; i < ARRAY_LEN(s->config); i++) {
		s->config[i].mtu = MIN_MTU;
		s->config[i].strict_order = choices & 4;
		s->plan[i].own_srq = choices & 8;
		s->plan[i].cq_depth = choices & 16 ? 2 : s->plan[i].cq_depth;
		s->plan[i].memory_bytes = FUZZ_MEMORY_BYTES;
	}
	return s;
}

/* Whatever has arrived, each request ends exactly once and in order. */
static void
check_completions(struct story *s, struct spw_cq *cq, uint64_t posted, bool all)
{
	uint64_t next = 1;
	struct spw_wc wc;

	for (run(s, 0); spw_cq_poll(cq, &wc, 1) == 1; run(s, 0))
		CHECK(wc.id == next++);
	CHECK(all ? next == posted + 1 : next <= posted + 1);
}

void
tamper_play(struct story *s, struct input *in, step_fn *const *steps, size_t count)
{
	struct side *sides[] = { &s->a, &s->b };

	for (unsigned int i = 0; i < MAX_STEPS && in->left > 0; i++) {
		steps[take(in, 1) % count](s, in);
		run(s, 0);
	}
	run(s, USEC(200));
	for (size_t i = 0; i < ARRAY_LEN(sides); i++) {
		struct side *side = sides[i];

		MUST(side_set_state(side, SPW_QP_ERROR));
		check_completions(s, side->send_cq, side->sends_posted, true);
		check_completions(s, side->recv_cq, side->receives_posted, side->srq == NULL);
	}
	story_destroy(s);
}

const struct flight *
pick_frame(struct story *s, struct input *in, struct match match)
{
	unsigned int skip = take(in, 1) % RECENT_FRAMES;
	const struct flight *picked = NULL;

	for (struct link *link = s->f->record.prev; link != &s->f->record; link = link->prev) {
		const struct flight *flight = CONTAINER_OF(link, struct flight, link);

		if (!flight_matches(flight, &match))
			continue;
		picked = flight;
		if (skip-- == 0)
			break;
	}
	return picked;
}

void
alter_buffer(uint8_t *bytes, uint32_t length, struct input *in)
{
	for (uint32_t edits = take(in, 1) % MOST_EDITS; edits > 0 && length > 0; edits--) {
		uint32_t at = take(in, 1) % length;

		bytes[at] ^= take(in, 1);
	}
}

struct flight *
alter_bytes(const struct flight *flight, struct input *in)
{
	uint8_t bytes[MAX_FRAME_BYTES + INT8_MAX] = { 0 };
	int32_t growth = take(in, 1) % 4 == 1 ? (int8_t)take(in, 1) : 0;
	int32_t len = (int32_t)flight->len + growth;

	memcpy(bytes, flight->data, flight->len);
	alter_buffer(bytes, flight->len, in);

	struct flight *altered = flight_create(bytes, len > 0 ? len : 0);

	altered->from = flight->from;
	altered->to = !flight->from;
	return altered;
}

void
deliver_like(struct story *s, const struct flight *like, struct packet packet)
{
	/* The tag counts the turns of the PSN. */
	packet.tag += (uint32_t)(psn_expand(packet.psn, BIT64(24) + like->packet.psn) >> 24) - 1;
	packet.psn &= PSN_MASK;
	if (like->to < FABRIC_MAX_HOSTS && op_table[packet.opcode].name != NULL)
		fabric_forge(s->f, like, &packet);
}

void
step_post(struct story *s, struct input *in)
{
	uint32_t choices = take(in, 1);
	struct side *side = choices & 1 ? &s->b : &s->a;
	bool bundled = choices & 64;
	uint32_t length = take(in, 2) % (bundled ? MTU / 8 : FUZZ_MEMORY_BYTES / 2);
	uint32_t offset = FUZZ_MEMORY_BYTES - sizeof(uint64_t) * (1 + length / sizeof(uint64_t));
	struct work work = { (choices >> 1) % SPW_OP_RECV, offset, offset, length,
			     .flags = choices & 16 ? SPW_SEND_FENCE : 0 };

	if ((choices & 32) && side->peer->receives_posted < s->plan[0].qp.recv_depth)
		post_recv(side->peer, FUZZ_MEMORY_BYTES / 2, FUZZ_MEMORY_BYTES / 2);
	if (side->attr.qkey != 0)
		MUST(spw_ah_create(side->pd, &side->attr.route, (struct spw_ah **)&work.ah));
	for (int copies = bundled ? 6 : 1; copies > 0; copies--)
		(void)try_post(side, work);
}

void
step_wait(struct story *s, struct input *in)
{
	run(s, UINT64_C(500) << take(in, 1) % 16);
}

void
step_lose(struct story *s, struct input *in)
{
	uint32_t choices = take(in, 1);

	fabric_clear_rules(s->f);
	fabric_rule(s->f, choices & 2 ? MARK : DROP, (struct match){ .from = HOST(choices & 1) },
		    choices >> 2);
}
