/* SPDX-License-Identifier: BSD-3-Clause */
/* A local port that no other program is on, for tests of the preload library. */
#ifndef SPW_TEST_PRIVATE_PORT_H
#define SPW_TEST_PRIVATE_PORT_H

#include <ftw.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char private_port[] = "local:/tmp/spillway-test-XXXXXX";

static inline bool
private_port_begin(void)
{
	return mkdtemp(strchr(private_port, '/')) != NULL &&
	       setenv("SPILLWAY_PORT", private_port, 1) == 0;
}

static inline int
remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

static inline void
private_port_end(void)
{
	nftw(strchr(private_port, '/'), remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}

#endif
