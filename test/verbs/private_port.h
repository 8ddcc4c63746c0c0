/* SPDX-License-Identifier: BSD-3-Clause */
/* A local port that no other program is on, for tests of the preload library. */
#ifndef SPW_TEST_PRIVATE_PORT_H
#define SPW_TEST_PRIVATE_PORT_H

#include <ftw.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char private_port[] = "local:/tmp/spillway-test-XXXXXX";

static inline int
remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

/* These two are a cmocka group's set-up and tear-down. */

static inline int
private_port_begin(void **state)
{
	(void)state;
	return mkdtemp(strchr(private_port, '/')) != NULL ? setenv("SPILLWAY_PORT", private_port, 1)
							  : -1;
}

static inline int
private_port_end(void **state)
{
	(void)state;
	return nftw(strchr(private_port, '/'), remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}

static inline struct ibv_context *
open_context(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = ibv_open_device(devices[0]);

	ibv_free_device_list(devices);
	return context;
}

#endif
