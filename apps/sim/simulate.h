/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a scenario from start to finish. */
#ifndef SPW_APPS_SIM_SIMULATE_H
#define SPW_APPS_SIM_SIMULATE_H

#include "result.h"

/* Called often. `done` is an estimate from 0 to 1. */
typedef void progress_fn(void *arg, uint64_t virtual_ns, double done);

/*
 * A run in which QPs fail, or nothing moves any more, still succeeds: its result says so.
 * `progress` may be NULL.
 */
int simulate(const struct scenario *scenario, progress_fn *progress, void *arg,
	     struct result *result);

#endif
