/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the driver tests share: a scratch directory, stations on a port in it, and a peer process.
 */
#ifndef SPW_TEST_DRIVERS_FIXTURE_H
#define SPW_TEST_DRIVERS_FIXTURE_H

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "station.h"

#include <cmocka.h>

#define PATIENCE_MS 60000

struct fixture {
	char directory[64];
	char port[128];
	const char *path; /* the part of `port` after the colon */
	struct station a;
	struct station b;
	pid_t peer;
	uint8_t peer_mac[MAC_BYTES];
};

int fixture_setup(void **state);
int fixture_teardown(void **state);
/* `kind` is "local" or "memif". */
#define PORT_TEST(kind, test)                                                                      \
	{                                                                                          \
		kind ": " #test, test, fixture_setup, fixture_teardown, kind                       \
	}

void open_station(struct fixture *f, struct station *station, unsigned int queues);
/* Asserts that the port does not open, and that the message has `words` in it. */
void assert_refused(struct port_config config, int err, const char *words);

/* Moves `count` more frames from one station to another, and asserts that they are intact. */
void transfer(struct station *from, unsigned int queue, struct station *to, uint32_t count);

void start_peer(struct fixture *f);
void kill_peer(struct fixture *f);
/* Keeps the peer busy until `count` frames have come back. */
void bounce(struct fixture *f, uint32_t count);

unsigned int open_descriptors(void);

/* Fails the test if the condition does not come true; it is evaluated over and over. */
#define AWAIT(condition)                                                                           \
	for (uint64_t end_ns = station_now_ns() + MSEC(PATIENCE_MS); !(condition); sched_yield())  \
	assert_true(station_now_ns() < end_ns)

#endif
