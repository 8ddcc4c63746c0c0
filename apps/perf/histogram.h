/* SPDX-License-Identifier: BSD-3-Clause */
/* Percentiles of any number of samples, in fixed space, to within 0.2%. */
#ifndef SPW_PERF_HISTOGRAM_H
#define SPW_PERF_HISTOGRAM_H

#include "plan.h"

/* Each doubling of the value is cut into 2^HISTOGRAM_BITS buckets. */
#define HISTOGRAM_BITS 9

/* Starts zeroed. */
struct histogram {
	uint64_t samples;
	uint64_t min;
	uint64_t max;
	uint64_t buckets[(64 - HISTOGRAM_BITS + 1) << HISTOGRAM_BITS];
};

void histogram_add(struct histogram *histogram, uint64_t value);
struct latency histogram_summary(const struct histogram *histogram);

#endif
