/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tests told as stories about two connected QPs, `a` on host 0 and `b` on host 1. Each story runs
 * over IPv4 and IPv6, in each wire format that it names. A program's argument is a pattern that
 * picks stories by name.
 */
#ifndef SPW_TEST_STORY_H
#define SPW_TEST_STORY_H

#include <errno.h>

#include "support/side.h"

#define MTU 1024U
/* Time for a few packets to cross the fabric, but not for anything to be thought lost. */
#define A_MOMENT USEC(2)
/* Time for any recovery that can succeed. */
#define A_WHILE MSEC(20)
/* How long expect_send() and its like wait. */
#define PATIENCE SEC(60)

#define STORY_MAX_EXTRAS 256

struct story {
	struct fabric *f;
	bool sprayed;
	/* Change these, and the fabric, before story_open() or story_begin(). */
	struct config config[2];
	struct side_plan plan[2];
	struct side a;
	struct side b;
	struct side *extras[STORY_MAX_EXTRAS];
	unsigned int extra_count;
};

enum story_formats { IN_SPRAYED = 1, IN_STANDARD = 2, IN_BOTH = IN_SPRAYED | IN_STANDARD };

struct story_test {
	const char *name;
	void (*tell)(struct story *s);
	enum story_formats formats;
};

/* clang-format off */
#define STORY(name)	     { #name, name, IN_BOTH }
#define SPRAYED_STORY(name)  { #name, name, IN_SPRAYED }
#define STANDARD_STORY(name) { #name, name, IN_STANDARD }
/* clang-format on */

#define STORIES_RUN(tests, argc, argv)                                                             \
	stories_run(tests, ARRAY_LEN(tests), (argc) > 1 ? (argv)[1] : NULL)
int stories_run(const struct story_test *tests, size_t count, const char *pattern);

/* For telling a story outside stories_run(). */
struct story *story_create(bool sprayed, bool ipv6);
void story_destroy(struct story *s);

/* Starts both hosts and makes both QPs, in INIT. No byte of a's memory equals any of b's. */
void story_open(struct story *s);
/* Connects two sides, lets their hellos finish, and empties the fabric's record. */
void story_connect(struct story *s, struct side *one, struct side *other);
/* story_open() and story_connect(). */
void story_begin(struct story *s);
/* Another QP, in INIT, in the PD of `beside` and with memory like its. The story frees it. */
struct side *story_add(struct story *s, const struct side *beside, const struct side_plan *plan);

static inline void
run(struct story *s, uint64_t duration_ns)
{
	fabric_run(s->f, duration_ns);
}

/* Frames, by their distance from FIRST_PSN. */

static inline struct match
request(uint32_t nth)
{
	return (struct match){ .from = HOST(0),
			       .kinds = KINDS_REQUEST,
			       .psn = PSN(FIRST_PSN + nth) };
}

static inline struct match
response(uint32_t nth)
{
	return (struct match){ .from = HOST(1),
			       .kinds = KINDS_RESPONSE,
			       .psn = PSN(FIRST_PSN + nth) };
}

#define REQUESTS  ((struct match){ .from = HOST(0), .kinds = KINDS_REQUEST })
#define RESPONSES ((struct match){ .from = HOST(1), .kinds = KINDS_RESPONSE })
#define ACKS	  ((struct match){ .from = HOST(1), .kinds = KINDS_ACK })

/* Work. Offsets are into the side's memory, and its peer's. */

struct work {
	enum spw_opcode opcode;
	uint32_t local;
	uint32_t remote;
	uint32_t length; /* an atomic's is implied */
	unsigned int flags;
	uint32_t imm;
	uint64_t operand;
	uint64_t compare;
	uint32_t local_key;  /* zero: the side's */
	uint32_t remote_key; /* zero: the peer's */
	const struct spw_ah *ah;
	/* If not NULL, these replace `local` and `length`. */
	const struct spw_sge *sges;
	uint32_t num_sge;
};

/* Returns what spw_qp_post_send() does. */
int try_post(struct side *side, struct work work);
void post(struct side *side, struct work work);
/* These use the same offset at both ends. */
void post_write(struct side *side, uint32_t offset, uint32_t length);
void post_read(struct side *side, uint32_t offset, uint32_t length);
void post_send(struct side *side, uint32_t offset, uint32_t length);
void post_recv(struct side *side, uint32_t offset, uint32_t length);
void post_fetch_add(struct side *side, uint32_t local, uint32_t remote, uint64_t operand);

/* Outcomes. */

/* Runs the fabric until the CQ has a completion, which must have this status. */
#define expect_send(side, status) expect_wc(side, (side)->send_cq, status, __FILE__, __LINE__)
#define expect_recv(side, status) expect_wc(side, (side)->recv_cq, status, __FILE__, __LINE__)
struct spw_wc expect_wc(struct side *side, struct spw_cq *cq, enum spw_status status,
			const char *file, int line);
/* So many successes. */
void expect_sends(struct side *side, unsigned int count);
/* Whether both CQs are empty now. */
bool no_completions(struct side *side);
/* Takes the device's waiting events; returns a bit for each type among them. */
unsigned int take_events(struct side *side);

/* Whether `side` holds at `offset` what `origin` began with at `origin_offset`. */
bool holds(const struct side *side, uint32_t offset, const struct side *origin,
	   uint32_t origin_offset, uint32_t length);
/* Whether the range holds what the peer's began with. */
bool landed(const struct side *side, uint32_t offset, uint32_t length);
bool untouched(const struct side *side, uint32_t offset, uint32_t length);
bool all_untouched(const struct side *side);
uint64_t word_at(const struct side *side, uint32_t offset);
void set_word(struct side *side, uint32_t offset, uint64_t value);
/* A further region over some of the side's memory. */
struct spw_mr *register_part(struct side *side, uint32_t offset, uint32_t length,
			     unsigned int access);

#endif
