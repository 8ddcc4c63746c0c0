/* SPDX-License-Identifier: BSD-3-Clause */
/* What both shared-memory ports promise. */
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"

enum {
	MANY_RINGS = 5000,
	KILLS = 8,
	REOPENS = 40,
	PINGS = 300,
	QUIET_MS = 20,
	SMALL_FILE_BYTES = 1 << 20
};

static struct fixture *
open_both(void **state, unsigned int a_queues, unsigned int b_queues)
{
	struct fixture *f = *state;

	open_station(f, &f->a, a_queues);
	open_station(f, &f->b, b_queues);
	return f;
}

static void
frames_of_every_length_arrive_in_order_both_ways(void **state)
{
	struct fixture *f = open_both(state, 1, 1);

	assert_int_equal(f->a.port->address.gid.raw[15], 1);
	assert_int_equal(f->b.port->address.gid.raw[15], 2);
	transfer(&f->a, 0, &f->b, MANY_RINGS);
	transfer(&f->b, 0, &f->a, MANY_RINGS);
	assert_int_equal(f->a.skipped + f->b.skipped, 0);
}

static void
a_full_ring_pushes_back_and_loses_nothing(void **state)
{
	struct fixture *f = open_both(state, 1, 1);

	while (station_send(&f->b, 0, f->a.port->mac, PORT_BURST) == PORT_BURST)
		assert_true(f->b.sent < MANY_RINGS);
	assert_true(f->b.sent >= f->a.port->rx_depth);
	AWAIT((station_receive(&f->a), f->a.received == f->b.sent));
	assert_int_equal(f->a.skipped + f->a.damaged, 0);
}

static void
the_ends_may_have_different_numbers_of_queues(void **state)
{
	static const unsigned int queues[][2] = { { 4, 4 }, { 1, 3 }, { 3, 1 }, { 3, 2 } };

	for (size_t i = 0; i < ARRAY_LEN(queues); i++) {
		struct fixture *f = open_both(state, queues[i][0], queues[i][1]);

		for (unsigned int queue = 0; queue < queues[i][0]; queue++)
			transfer(&f->a, queue, &f->b, MANY_RINGS / 2);
		for (unsigned int queue = 0; queue < queues[i][1]; queue++)
			transfer(&f->b, queue, &f->a, MANY_RINGS / 2);
		assert_int_equal(f->a.skipped + f->b.skipped, 0);
		station_close(&f->a);
		station_close(&f->b);
	}
}

static void
a_sleeper_is_woken_by_each_frame_and_by_nothing_else(void **state)
{
	struct fixture *f = *state;

	open_station(f, &f->a, 1);
	start_peer(f);
	for (uint32_t ping = 1; ping <= PINGS; ping++) {
		AWAIT(station_send(&f->a, 0, f->peer_mac, 1) == 1);
		while (station_receive(&f->a) == 0)
			assert_true(station_sleep(&f->a, PATIENCE_MS));
	}
	/* The last wake-up may have come after its frame was taken. */
	AWAIT((station_receive(&f->a), !station_sleep(&f->a, QUIET_MS)));
	assert_int_equal(f->a.received, PINGS);
}

static void
a_sleeper_still_wakes_when_another_thread_has_polled(void **state)
{
	struct fixture *f = open_both(state, 1, 1);
	struct port *port = f->a.port;

	transfer(&f->b, 0, &f->a, 1);
	AWAIT((station_receive(&f->a), !station_sleep(&f->a, 0)));

	struct pollfd sleeper = { port->ops->rx_arm(port, 0), POLLIN, 0 };

	assert_true(sleeper.fd >= 0);
	transfer(&f->b, 0, &f->a, 1);
	usleep(QUIET_MS * 1000);
	station_receive(&f->a);
	assert_int_equal(station_send(&f->b, 0, port->mac, 1), 1);
	assert_int_equal(poll(&sleeper, 1, PATIENCE_MS), 1);
	port->ops->rx_disarm(port, 0);
	assert_int_equal(port->ops->rx_arm(port, 0), -EAGAIN);
	assert_int_equal(station_receive(&f->a), 1);
}

static void
kill_and_restart(struct fixture *f)
{
	for (int round = 0; round < KILLS; round++) {
		uint8_t mac[MAC_BYTES];

		memcpy(mac, f->peer_mac, MAC_BYTES);
		bounce(f, MANY_RINGS / 2);
		kill_peer(f);
		start_peer(f);
		assert_memory_equal(mac, f->peer_mac, MAC_BYTES);
	}
	bounce(f, MANY_RINGS / 2);
}

static void
the_first_to_come_outlives_kills_under_traffic(void **state)
{
	struct fixture *f = *state;

	open_station(f, &f->a, 1);
	start_peer(f);
	kill_and_restart(f);
}

static void
the_second_to_come_outlives_kills_under_traffic(void **state)
{
	struct fixture *f = *state;

	start_peer(f);
	open_station(f, &f->a, 1);
	kill_and_restart(f);
}

static void
frames_for_nobody_are_dropped_and_leak_no_buffer(void **state)
{
	struct fixture *f = *state;
	const uint8_t nobody[MAC_BYTES] = { 2, 9, 9, 9, 9, 9 };

	open_station(f, &f->a, 1);
	while (f->a.sent < 2 * MANY_RINGS)
		assert_int_equal(station_send(&f->a, 0, nobody, PORT_BURST), PORT_BURST);
	assert_int_equal(min_u64(station_counter(&f->a, "port_tx_no_peer"),
				 station_counter(&f->a, "port_tx_link_down")),
			 f->a.sent);
}

static void
reopening_leaks_no_descriptor(void **state)
{
	unsigned int before = 0;

	for (int round = 0; round < REOPENS; round++) {
		struct fixture *f = open_both(state, 1, 1);

		transfer(&f->a, 0, &f->b, PORT_BURST);
		transfer(&f->b, 0, &f->a, PORT_BURST);
		station_close(round % 2 ? &f->a : &f->b);
		station_close(round % 2 ? &f->b : &f->a);
		if (round == 0)
			before = open_descriptors();
	}
	/* DPDK's interrupt thread keeps replacing one of its own. */
	AWAIT(open_descriptors() <= before + 1);
}

static void
a_forked_child_neither_harms_nor_holds_the_port(void **state)
{
	struct fixture *f = open_both(state, 1, 1);
	struct spw_gid address = f->a.port->address.gid;
	int status;

	transfer(&f->a, 0, &f->b, PORT_BURST);
	f->peer = fork();
	if (f->peer == 0) {
		(void)raise(SIGSTOP);
		_exit(0);
	}
	assert_int_equal(waitpid(f->peer, &status, WUNTRACED), f->peer);
	transfer(&f->a, 0, &f->b, MANY_RINGS);
	station_close(&f->a);
	open_station(f, &f->a, 1);
	assert_memory_equal(&f->a.port->address.gid, &address, sizeof(address));
	transfer(&f->a, 0, &f->b, MANY_RINGS);
	transfer(&f->b, 0, &f->a, MANY_RINGS);
}

static void
a_limit_on_file_size_is_an_error_and_not_a_signal(void **state)
{
	struct fixture *f = *state;
	struct rlimit limit;

	assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
	assert_int_equal(
		setrlimit(RLIMIT_FSIZE, &(struct rlimit){ SMALL_FILE_BYTES, limit.rlim_max }), 0);

	int err = station_open(&f->a, (struct port_config){ .name = f->port });

	assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
	assert_int_equal(err, -EFBIG);
	assert_non_null(strstr(spw_last_error(), "ulimit -f"));
}

#define ON_BOTH(test) PORT_TEST("local", test), PORT_TEST("memif", test)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ON_BOTH(frames_of_every_length_arrive_in_order_both_ways),
		ON_BOTH(a_full_ring_pushes_back_and_loses_nothing),
		ON_BOTH(the_ends_may_have_different_numbers_of_queues),
		ON_BOTH(a_sleeper_is_woken_by_each_frame_and_by_nothing_else),
		ON_BOTH(a_sleeper_still_wakes_when_another_thread_has_polled),
		ON_BOTH(the_first_to_come_outlives_kills_under_traffic),
		ON_BOTH(the_second_to_come_outlives_kills_under_traffic),
		ON_BOTH(frames_for_nobody_are_dropped_and_leak_no_buffer),
		ON_BOTH(a_limit_on_file_size_is_an_error_and_not_a_signal),
		ON_BOTH(reopening_leaks_no_descriptor),
		ON_BOTH(a_forked_child_neither_harms_nor_holds_the_port),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
