/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of spillway perf on which its figures and its verdict rest. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "perf/histogram.h"
#include "perf/workset.h"

enum { LANES = 3, DEPTH = 4, SIZE = 5001 };

static const struct plan verified_plan = {
	.magic = PLAN_MAGIC, .flags = PLAN_VERIFY, .size = SIZE, .qps = LANES, .depth = DEPTH
};

static void
percentiles_are_close_and_never_too_low_at_any_scale(void **state)
{
	(void)state;
	for (uint64_t unit = 1; unit < BIT64(52); unit *= 7) {
		struct histogram *histogram = test_calloc(1, sizeof(*histogram));
		struct latency got;

		for (uint64_t i = 1000; i > 0; i--)
			histogram_add(histogram, i * unit);
		got = histogram_summary(histogram);
		assert_int_equal(got.min_ns, unit);
		assert_in_range(got.p50_ns, 500 * unit, 501 * unit);
		assert_in_range(got.p99_ns, 990 * unit, 992 * unit);
		assert_in_range(got.p999_ns, 999 * unit, 1000 * unit);
		assert_int_equal(got.max_ns, 1000 * unit);
		test_free(histogram);
	}
}

static uint8_t *
deliver(struct workset *set, uint32_t lane, uint64_t seq)
{
	struct placement at = workset_place_verified(set, lane, seq);

	return memcpy(set->base + at.sink, set->base + at.source, SIZE);
}

static void
verification_finds_one_wrong_bit_anywhere(void **state)
{
	struct workset set;
	uint8_t *message;

	(void)state;
	assert_int_equal(workset_open(&set, &verified_plan, WORKSET_SINK), 0);
	message = deliver(&set, 2, 9);
	for (size_t i = 0; i < SIZE; i++) {
		message[i] ^= 1;
		assert_int_equal(workset_verify(&set, 2, 9, SIZE), -EBADMSG);
		message[i] ^= 1;
	}
	assert_non_null(strstr(spw_last_error(), "message 9 of QP 2: byte 5000"));
	assert_int_equal(workset_verify(&set, 2, 9, SIZE), 0);
	workset_close(&set);
}

static void
messages_in_flight_keep_apart_and_stale_ones_do_not_pass(void **state)
{
	struct workset set;

	(void)state;
	assert_int_equal(workset_open(&set, &verified_plan, WORKSET_SINK), 0);
	for (uint64_t lap = 0; lap < 100; lap++) {
		for (uint32_t i = 0; i < LANES * DEPTH; i++) {
			uint64_t seq = lap * DEPTH + i / LANES;

			assert_int_equal(workset_verify(&set, i % LANES, seq, SIZE), -EBADMSG);
			deliver(&set, i % LANES, seq);
		}
		for (uint32_t i = 0; i < LANES * DEPTH; i++)
			assert_int_equal(
				workset_verify(&set, i % LANES, lap * DEPTH + i / LANES, SIZE), 0);
	}
	workset_close(&set);
}

static void
a_server_refuses_a_plan_with_any_member_out_of_range(void **state)
{
	struct plan own = verified_plan;

	(void)state;
	assert_int_equal(plan_adopt(&own, &verified_plan), 0);
	for (size_t offset = 0; offset < sizeof(own); offset += sizeof(uint64_t)) {
		struct plan asked = verified_plan;

		own = verified_plan;
		memset((char *)&asked + offset, UINT8_MAX, sizeof(uint64_t));
		assert_true(plan_adopt(&own, &asked) < 0);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(percentiles_are_close_and_never_too_low_at_any_scale),
		cmocka_unit_test(verification_finds_one_wrong_bit_anywhere),
		cmocka_unit_test(messages_in_flight_keep_apart_and_stale_ones_do_not_pass),
		cmocka_unit_test(a_server_refuses_a_plan_with_any_member_out_of_range),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
