/* SPDX-License-Identifier: BSD-3-Clause */
/* The DPDK driver: manners towards the program, memif's socket, other PMDs and bad settings. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rte_version.h>

#include "fixture.h"
#include "port/address.h"

enum { FRAMES = 3000 };

/* DPDK starts once in a process, so these need one of their own. It must print nothing. */
static void
in_a_fresh_process(struct fixture *f, bool (*passes)(struct fixture *))
{
	int output[2];
	int status;
	char byte;

	assert_int_equal(pipe(output), 0);
	(void)fflush(stdout);

	pid_t child = fork();

	if (child == 0) {
		dup2(output[1], STDOUT_FILENO);
		status = !passes(f);
		(void)fflush(stdout);
		_exit(status);
	}
	close(output[1]);
	assert_int_equal(read(output[0], &byte, 1), 0);
	close(output[0]);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static bool
opens_and_leaves_the_caller_as_it_was(struct fixture *f)
{
	cpu_set_t cpus[2];
	sigset_t signals;

	optind = 7;
	sched_getaffinity(0, sizeof(cpus[0]), &cpus[0]);
	if (station_open(&f->a, (struct port_config){ .name = f->port }) != 0)
		return false;
	sched_getaffinity(0, sizeof(cpus[1]), &cpus[1]);
	/* If any of DPDK's threads took this signal, it would end the process. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	kill(getpid(), SIGUSR1);
	return sigwaitinfo(&signals, NULL) == SIGUSR1 && optind == 7 &&
	       CPU_EQUAL(&cpus[0], &cpus[1]);
}

static void
starting_dpdk_disturbs_nothing(void **state)
{
	in_a_fresh_process(*state, opens_and_leaves_the_caller_as_it_was);
}

static bool
refuses_a_bad_eal_argument(struct fixture *f)
{
	struct port_config config = { .name = f->port, .eal = "--no-such-flag" };

	close(STDERR_FILENO);
	(void)open("/dev/null", O_WRONLY);
	return station_open(&f->a, config) == -EINVAL &&
	       strstr(spw_last_error(), config.eal) != NULL;
}

static void
a_bad_eal_argument_is_an_error_and_not_a_page_of_usage(void **state)
{
	/* Later releases end the process themselves. */
	if (RTE_VERSION >= RTE_VERSION_NUM(25, 11, 0, 0))
		skip();
	in_a_fresh_process(*state, refuses_a_bad_eal_argument);
}

static void
what_is_no_port_is_refused_by_name(void **state)
{
	struct port_config config = { .address.gid = address_loopback(1) };
	static const struct {
		const char *name;
		int err;
		const char *words;
	} cases[] = {
		{ "memif:", -EINVAL, "file path" },
		{ "memif:/no/such/socket", -ENOENT, "/no/such/socket" },
		{ "af_packet:nosuch0", -ENODEV, "nosuch0" },
		{ "af_xdp:a-name-too-long-for-any-interface", -ENODEV, "too-long" },
		{ "af_packet:lo", -EINVAL, "not an Ethernet" },
		{ "lo", -EINVAL, "af_packet:lo" },
		{ "memiff", -EINVAL, "memif:PATH" },
		{ "net_nosuch0", -ENODEV, "net_nosuch0" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		config.name = cases[i].name;
		assert_refused(config, cases[i].err, cases[i].words);
	}
	assert_refused((struct port_config){ .name = "net_null0" }, -EADDRNOTAVAIL, "set addr");
}

static void
a_third_process_is_refused_and_the_two_go_on(void **state)
{
	struct fixture *f = *state;

	open_station(f, &f->a, 1);
	open_station(f, &f->b, 1);
	assert_refused((struct port_config){ .name = f->port }, -EADDRINUSE, "both ends");
	transfer(&f->a, 0, &f->b, FRAMES);
}

static void
a_file_at_the_path_is_left_alone(void **state)
{
	struct fixture *f = *state;

	assert_int_equal(close(creat(f->path, S_IRUSR)), 0);
	assert_refused((struct port_config){ .name = f->port }, -EEXIST, "not a socket");
	assert_int_equal(access(f->path, F_OK), 0);
}

static void
the_link_follows_the_peer(void **state)
{
	struct fixture *f = *state;

	open_station(f, &f->a, 1);
	assert_false(f->a.port->ops->link_up(f->a.port));
	open_station(f, &f->b, 1);
	assert_true(f->a.port->ops->link_up(f->a.port) && f->b.port->ops->link_up(f->b.port));
	station_close(&f->b);
	AWAIT(!f->a.port->ops->link_up(f->a.port));
}

static void
any_device_string_works_once_at_a_time(void **state)
{
	struct fixture *f = *state;
	struct port_config config = { .name = "net_ring0", .address.gid = address_loopback(1) };

	for (int round = 0; round < 2; round++) {
		assert_int_equal(station_open(&f->a, config), 0);
		assert_refused(config, -EBUSY, "net_ring0");
		transfer(&f->a, 0, &f->a, FRAMES);
		assert_int_equal(f->a.port->ops->rx_arm(f->a.port, 0), -ENOTSUP);
		station_close(&f->a);
	}
}

static bool
is_told_about_the_fork(struct fixture *f)
{
	return station_open(&f->b, (struct port_config){ .name = f->port }) == -ENOTSUP &&
	       strstr(spw_last_error(), "fork") != NULL;
}

static void
a_forked_child_is_told_that_dpdk_is_its_parents(void **state)
{
	struct fixture *f = *state;

	open_station(f, &f->a, 1);
	in_a_fresh_process(f, is_told_about_the_fork);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		/* These two come first, before this process starts DPDK. */
		PORT_TEST("memif", starting_dpdk_disturbs_nothing),
		PORT_TEST("memif", a_bad_eal_argument_is_an_error_and_not_a_page_of_usage),
		PORT_TEST("memif", what_is_no_port_is_refused_by_name),
		PORT_TEST("memif", a_third_process_is_refused_and_the_two_go_on),
		PORT_TEST("memif", a_file_at_the_path_is_left_alone),
		PORT_TEST("memif", the_link_follows_the_peer),
		PORT_TEST("memif", any_device_string_works_once_at_a_time),
		PORT_TEST("memif", a_forked_child_is_told_that_dpdk_is_its_parents),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
