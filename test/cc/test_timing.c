/* SPDX-License-Identifier: BSD-3-Clause */
/* What a QP learns from its hello, and how long it waits when an incast shuts it out. */
#include "support/story.h"
#include "transport/loss.h"
#include "wire/mad.h"

#define ASKS	((struct match){ .from = HOST(0), .qpn = MAD_QPN })
#define ANSWERS ((struct match){ .from = HOST(1), .qpn = MAD_QPN })
#define DATA	((struct match){ .from = HOST(0), .kinds = KIND(WRITE) })

enum { LONG_WINDOW_BYTES = 100 * MTU };

static uint64_t
window_after_writing(struct story *s)
{
	for (int i = 0; i < 16; i++)
		post_write(&s->a, 0, 128 * MTU);
	expect_sends(&s->a, 16);
	return side_stats(&s->a).window_bytes;
}

static void
delay_that_follows_the_hello_is_a_queue(struct story *s)
{
	s->f->delay_ns = USEC(10);
	story_begin(s);
	s->f->delay_ns = USEC(15);
	assert_true(window_after_writing(s) < LONG_WINDOW_BYTES);
}

static void
late_answer_is_not_timed_from_the_repeat(struct story *s)
{
	s->f->delay_ns = USEC(6);
	fabric_rule(s->f, HOLD, ANSWERS, 1);
	story_open(s);
	side_connect(&s->a, &s->b);
	side_connect(&s->b, &s->a);
	post_write(&s->a, 0, MTU);
	while (fabric_count(s->f, ASKS) < 2)
		run(s, A_MOMENT);
	assert_int_equal(fabric_release(s->f, ANSWERS), 1);
	expect_send(&s->a, SPW_OK);
	assert_true(window_after_writing(s) > LONG_WINDOW_BYTES);
}

static void
run_of_losses_costs_little_while_probes_are_answered(struct story *s)
{
	story_begin(s);

	uint64_t start_ns = s->f->now_ns;

	fabric_rule(s->f, DROP, DATA, 12);
	post_write(&s->a, 0, MTU);
	expect_send(&s->a, SPW_OK);
	assert_int_equal(side_stats(&s->a).retransmits, 12);
	assert_in_range(s->f->now_ns - start_ns, 0, MSEC(6));
}

static void
first_probes_of_a_crowd_are_spread_out(struct story *s)
{
	uint64_t earliest_ns = NEVER;
	uint64_t latest_ns = 0;

	(void)s;
	for (uint64_t seed = 0; seed < 100; seed++) {
		struct loss loss;

		loss_init(&loss, seed);
		earliest_ns = min_u64(earliest_ns, loss_probe_wait_ns(&loss));
		latest_ns = max_u64(latest_ns, loss_probe_wait_ns(&loss));
	}
	assert_in_range(earliest_ns, USEC(40), USEC(42));
	assert_in_range(latest_ns, USEC(58), USEC(60));
}

int
main(int argc, char **argv)
{
	static const struct story_test tests[] = {
		SPRAYED_STORY(delay_that_follows_the_hello_is_a_queue),
		SPRAYED_STORY(late_answer_is_not_timed_from_the_repeat),
		SPRAYED_STORY(run_of_losses_costs_little_while_probes_are_answered),
		SPRAYED_STORY(first_probes_of_a_crowd_are_spread_out),
	};

	return STORIES_RUN(tests, argc, argv);
}
