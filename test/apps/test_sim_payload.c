/* SPDX-License-Identifier: BSD-3-Clause */
/* The simulator's check of every byte catches each way in which a byte can be wrong. */
#include <string.h>

#include "sim/payload.h"
#include "support/check.h"

enum { SHORT_BYTES = 10001, LONG_BYTES = (9 << 20) + 3, PACKET_BYTES = 4096 };

static struct region pattern, arena;

static struct landing
arrive(uint64_t size, uint64_t window)
{
	struct landing landing = { arena.base, pattern_window(&pattern, window), size, 0 };

	memcpy(landing.slot, landing.expected, size);
	return landing;
}

static void
any_missing_byte_is_caught(void **state)
{
	(void)state;
	for (uint64_t at = 0; at < SHORT_BYTES; at++) {
		struct landing landing = arrive(SHORT_BYTES, 0);

		landing.slot[at] = 0;
		assert_false(landing_finish(&landing, true));
	}
}

static void
a_misplaced_packet_or_another_message_is_caught(void **state)
{
	struct landing landing = arrive(SHORT_BYTES, 1);

	(void)state;
	memcpy(landing.slot + PACKET_BYTES, landing.expected, PACKET_BYTES);
	assert_false(landing_finish(&landing, true));
	arrive(SHORT_BYTES, 2);
	assert_false(landing_finish(&landing, true));
}

static void
bytes_left_by_an_earlier_message_do_not_pass(void **state)
{
	static const uint64_t sizes[] = { 1, SHORT_BYTES, LONG_BYTES };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
		struct landing landing = arrive(sizes[i], 3);

		assert_true(landing_finish(&landing, true));
		assert_false(landing_finish(&landing, true));
	}
}

static void
a_sweep_stops_at_a_hole_and_goes_on_once_it_fills(void **state)
{
	static const uint64_t hole = (5 << 20) + 17;
	struct landing landing = arrive(LONG_BYTES, 4);

	(void)state;
	landing.slot[hole] = 0;
	landing_sweep(&landing);
	assert_int_equal(landing.swept, 4 << 20);
	landing.slot[hole] = landing.expected[hole];
	landing_sweep(&landing);
	assert_int_equal(landing.swept, 8 << 20);
	assert_true(landing_finish(&landing, true));
}

static void
a_stray_store_behind_the_sweep_is_caught(void **state)
{
	static const uint64_t stray = (3 << 20) + 5;
	struct landing landing = arrive(LONG_BYTES, 5);

	(void)state;
	landing_sweep(&landing);
	assert_true(landing.swept > stray);
	landing.slot[stray] = landing.expected[stray] ^ 2;
	assert_false(landing_finish(&landing, true));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_missing_byte_is_caught),
		cmocka_unit_test(a_misplaced_packet_or_another_message_is_caught),
		cmocka_unit_test(bytes_left_by_an_earlier_message_do_not_pass),
		cmocka_unit_test(a_sweep_stops_at_a_hole_and_goes_on_once_it_fills),
		cmocka_unit_test(a_stray_store_behind_the_sweep_is_caught),
	};
	int failures;

	MUST(pattern_create(&pattern, LONG_BYTES, 1));
	MUST(region_map(&arena, landing_stride(LONG_BYTES)));
	failures = cmocka_run_group_tests(tests, NULL, NULL);
	region_unmap(&arena);
	region_unmap(&pattern);
	return failures;
}
