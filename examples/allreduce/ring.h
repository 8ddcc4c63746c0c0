/* SPDX-License-Identifier: BSD-3-Clause */
/* One rank of a ring that sums a vector of 32-bit integers over all its ranks. */
#ifndef ALLREDUCE_RING_H
#define ALLREDUCE_RING_H

#include <spillway.h>

struct ring {
	/* Set by the caller; the same at every rank, but for `rank`. */
	uint32_t rank;
	uint32_t ranks;
	uint64_t elements;

	uint32_t *vector; /* the input and the result */
	struct spw_gid address;

	uint32_t *staging; /* where partial sums arrive */
	uint64_t chunks;   /* in each of the `ranks` segments of the vector */
	uint32_t key;
	bool probing;
	struct spw_device *device;
	struct spw_cq *cq;
	struct spw_conn *listener;
	struct spw_conn *next_conn;
	struct spw_qp *to_next;
	struct spw_qp *from_previous;
};

/* Any failure is reported, and ends the process; the neighbours then notice and end too. */
_Noreturn void ring_fail(const struct ring *ring, const char *what, const char *why);

/* Opens the device and listens for the previous rank. */
void ring_open(struct ring *ring);
void ring_connect(struct ring *ring, const struct spw_gid *next);
/* Replaces ring->vector by its sum over all ranks. */
void ring_allreduce(struct ring *ring);
void ring_close(struct ring *ring);

#endif
