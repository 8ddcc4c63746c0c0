/* SPDX-License-Identifier: BSD-3-Clause */
/* A program that starts DPDK itself, as SPDK does, keeps its lcores and its devices. */
#include <rte_eal.h>
#include <rte_ethdev.h>

#include "fixture.h"
#include "port/address.h"

enum { FRAMES = 3000, DESCRIPTORS = 64 };

static int
start_eal(void)
{
	static char lcores[32];
	static char *argv[] = { "test",
				lcores,
				"--no-huge",
				"-m128",
				"--no-pci",
				"--no-shconf",
				"--no-telemetry",
				"--vdev=net_ring0",
				"--vdev=net_null0",
				"--log-level=*:error" };

	(void)snprintf(lcores, sizeof(lcores), "--lcores=0@%d", sched_getcpu());
	return rte_eal_init(ARRAY_LEN(argv), argv) < 0;
}

static void
memif_runs_on_the_programs_lcore(void **state)
{
	struct fixture *f = *state;

	open_station(f, &f->a, 1);
	open_station(f, &f->b, 1);
	transfer(&f->a, 0, &f->b, FRAMES);
	assert_int_equal(rte_lcore_id(), rte_get_main_lcore());
}

static void
a_device_that_the_program_probed_is_lent_and_given_back(void **state)
{
	struct fixture *f = *state;
	struct port_config config = { .name = "net_ring0", .address.gid = address_loopback(1) };
	uint16_t available = rte_eth_dev_count_avail();

	for (int round = 0; round < 2; round++) {
		assert_int_equal(station_open(&f->a, config), 0);
		assert_int_equal(rte_eth_dev_count_avail(), available - 1);
		transfer(&f->a, 0, &f->a, FRAMES);
		station_close(&f->a);
		assert_int_equal(rte_eth_dev_count_avail(), available);
	}
}

static void
a_device_that_the_program_has_started_is_left_running(void **state)
{
	struct rte_mempool *pool = rte_pktmbuf_pool_create(
		"own", DESCRIPTORS, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
	struct rte_mbuf *mbuf;
	uint16_t id;

	(void)state;
	assert_int_equal(rte_eth_dev_get_port_by_name("net_null0", &id), 0);
	assert_int_equal(rte_eth_dev_configure(id, 1, 1, &(struct rte_eth_conf){ 0 }), 0);
	assert_int_equal(rte_eth_rx_queue_setup(id, 0, DESCRIPTORS, 0, NULL, pool), 0);
	assert_int_equal(rte_eth_tx_queue_setup(id, 0, DESCRIPTORS, 0, NULL), 0);
	assert_int_equal(rte_eth_dev_start(id), 0);
	assert_refused(
		(struct port_config){ .name = "net_null0", .address.gid = address_loopback(1) },
		-EBUSY, "stop it first");
	assert_int_equal(rte_eth_rx_burst(id, 0, &mbuf, 1), 1);
	rte_pktmbuf_free(mbuf);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		PORT_TEST("memif", memif_runs_on_the_programs_lcore),
		PORT_TEST("memif", a_device_that_the_program_probed_is_lent_and_given_back),
		PORT_TEST("memif", a_device_that_the_program_has_started_is_left_running),
	};

	return start_eal() != 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
