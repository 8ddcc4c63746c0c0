/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The ring allreduce. The vector is cut into one segment per rank. In step s, rank r sends segment
 * r - s to the next rank and receives segment r - s - 1: for ranks - 1 steps it adds what comes,
 * and for as many again it keeps it. Segments travel in chunks, and a chunk is passed on as soon
 * as it is ready, so the steps overlap.
 */
#include "ring.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
	SERVICE_PORT = 18522,
	CHUNK_ELEMENTS = 32768,
	WINDOW = 16, /* chunks in flight to a rank */
	PROBE_PERIOD_MS = 500,
	START_WAIT_S = 60, /* for a neighbour to be started */
	RETRY_US = 100000,
	FAREWELL_WAIT_MS = 10000,
};

/* Work request ids */
enum { TO_NEXT, FROM_PREVIOUS, PROBE };

/* Ranks that disagreed on this would add up the wrong elements. */
struct greeting {
	uint32_t rank;
	uint32_t ranks;
	uint64_t elements;
};

/* Messages are numbered step by step, and chunk by chunk within a step. */
struct progress {
	uint64_t total;
	uint64_t reducing; /* the first so many are added; the rest are kept */
	uint64_t sends_posted;
	uint64_t sends_done;
	uint64_t receives_posted;
	uint64_t receives_done;
};

void
ring_fail(const struct ring *ring, const char *what, const char *why)
{
	fprintf(stderr, "allreduce: rank %u: %s: %s\n", ring->rank, what, why);
	if (ring->device != NULL)
		spw_device_close(ring->device);
	exit(EXIT_FAILURE);
}

static void
check(const struct ring *ring, const char *what, int rc)
{
	if (rc < 0)
		ring_fail(ring, what, spw_last_error());
}

static void
create_queues(struct ring *ring, struct spw_pd *pd)
{
	/* One more than the window, for a probe. */
	struct spw_cq_attr cq_attr = { .size = sizeof(cq_attr), .depth = 2 * WINDOW + 1 };
	struct spw_qp_init_attr qp_attr = { .size = sizeof(qp_attr),
					    .send_depth = WINDOW + 1,
					    .recv_depth = WINDOW,
					    .signal_all = true };

	check(ring, "CQ", spw_cq_create(ring->device, &cq_attr, &ring->cq));
	qp_attr.send_cq = qp_attr.recv_cq = ring->cq;
	check(ring, "QP", spw_qp_create(pd, &qp_attr, &ring->to_next));
	check(ring, "QP", spw_qp_create(pd, &qp_attr, &ring->from_previous));
}

void
ring_open(struct ring *ring)
{
	size_t bytes = (ring->elements + (size_t)WINDOW * CHUNK_ELEMENTS) * sizeof(uint32_t);
	uint64_t longest_segment = (ring->elements + ring->ranks - 1) / ring->ranks;
	struct spw_device_attr attr = { .size = sizeof(attr) };
	struct spw_pd *pd;
	struct spw_mr *mr;

	ring->chunks = (longest_segment + CHUNK_ELEMENTS - 1) / CHUNK_ELEMENTS;
	ring->vector = malloc(bytes);
	if (ring->vector == NULL)
		ring_fail(ring, "vector", "out of memory; lower --elements");
	ring->staging = ring->vector + ring->elements;
	check(ring, "device", spw_device_open(NULL, &ring->device));
	check(ring, "device", spw_device_query(ring->device, &attr));
	ring->address = attr.gid;
	check(ring, "PD", spw_pd_create(ring->device, &pd));
	check(ring, "region",
	      spw_mr_register(pd, ring->vector, bytes, SPW_ACCESS_LOCAL_WRITE, &mr));
	ring->key = spw_mr_key(mr);
	create_queues(ring, pd);
	check(ring, "listen", spw_conn_listen(ring->device, SERVICE_PORT, NULL, &ring->listener));
}

static void
connect_next(struct ring *ring, const struct spw_gid *next)
{
	struct greeting greeting = { ring->rank, ring->ranks, ring->elements };
	struct spw_conn_attr attr = { .size = sizeof(attr),
				      .data = &greeting,
				      .data_len = sizeof(greeting) };
	time_t deadline = time(NULL) + START_WAIT_S;
	int rc;

	while ((rc = spw_conn_connect(ring->device, ring->to_next, next, SERVICE_PORT, &attr,
				      &ring->next_conn)) < 0) {
		bool may_start_yet = rc == -ECONNREFUSED || rc == -EHOSTUNREACH || rc == -ETIMEDOUT;

		if (!may_start_yet || time(NULL) > deadline)
			ring_fail(ring, "cannot reach the next rank", spw_last_error());
		usleep(RETRY_US);
	}
}

static void
accept_previous(struct ring *ring)
{
	struct greeting due = { (ring->rank + ring->ranks - 1) % ring->ranks, ring->ranks,
				ring->elements };
	struct spw_conn_info info = { .size = sizeof(info) };
	struct spw_conn *conn;

	check(ring, "the previous rank never called",
	      spw_conn_next(ring->listener, &conn, START_WAIT_S * 1000));
	check(ring, "accept", spw_conn_query(conn, &info));
	check(ring, "accept", spw_conn_accept(conn, ring->from_previous, NULL));
	if (memcmp(info.data, &due, sizeof(due)) != 0)
		ring_fail(ring, "the caller is not the previous rank of the same job",
			  "give every rank the same addresses and --elements");
}

void
ring_connect(struct ring *ring, const struct spw_gid *next)
{
	/* Both calls block, so one rank must start the chain. */
	if (ring->rank == 0)
		connect_next(ring, next);
	accept_previous(ring);
	if (ring->rank != 0)
		connect_next(ring, next);
}

/* The part of the vector in message `number`: sent with `lag` 0, or received with `lag` 1. */
static uint32_t *
chunk_of(const struct ring *ring, uint64_t number, uint32_t lag, uint32_t *elements)
{
	uint64_t step = number / ring->chunks;
	uint64_t chunk = number % ring->chunks;
	uint64_t segment = (ring->rank + 2 * (uint64_t)ring->ranks - step - lag) % ring->ranks;
	uint64_t start = ring->elements * segment / ring->ranks;
	uint64_t length = ring->elements * (segment + 1) / ring->ranks - start;
	uint64_t first = length * chunk / ring->chunks;

	*elements = (uint32_t)(length * (chunk + 1) / ring->chunks - first);
	return ring->vector + start + first;
}

static uint32_t *
staging_of(const struct ring *ring, uint64_t number)
{
	return ring->staging + number % WINDOW * CHUNK_ELEMENTS;
}

static void
post_receives(struct ring *ring, struct progress *at)
{
	/*
	 * A final sum overwrites the chunk that left `reducing` messages before, so wait for that.
	 */
	while (at->receives_posted < at->total &&
	       at->receives_posted < at->receives_done + WINDOW &&
	       at->receives_posted < at->sends_done + at->reducing) {
		uint64_t number = at->receives_posted++;
		uint32_t elements;
		uint32_t *chunk = chunk_of(ring, number, 1, &elements);
		struct spw_sge sge = { (uintptr_t)(number < at->reducing ? staging_of(ring, number)
									 : chunk),
				       elements * sizeof(uint32_t), ring->key };
		struct spw_recv_wr wr = { .id = FROM_PREVIOUS, .sges = &sge, .num_sge = 1 };

		check(ring, "receive", spw_qp_post_recv(ring->from_previous, &wr, 1));
	}
}

static void
post_sends(struct ring *ring, struct progress *at)
{
	/* After the first step, each message passes on the chunk that came one step earlier. */
	while (at->sends_posted < at->total && at->sends_posted < at->sends_done + WINDOW &&
	       at->sends_posted < at->receives_done + ring->chunks) {
		uint32_t elements;
		uint32_t *chunk = chunk_of(ring, at->sends_posted++, 0, &elements);
		struct spw_sge sge = { (uintptr_t)chunk, elements * sizeof(uint32_t), ring->key };
		struct spw_send_wr wr = {
			.id = TO_NEXT, .opcode = SPW_OP_SEND, .sges = &sge, .num_sge = 1
		};

		check(ring, "send", spw_qp_post_send(ring->to_next, &wr, 1));
	}
}

/* In blocks of fixed length, which compilers turn into vector instructions even at -O2. */
static void
add(uint32_t *restrict sum, const uint32_t *restrict part, size_t elements)
{
	enum { BLOCK = 16 };

	for (; elements >= BLOCK; elements -= BLOCK, sum += BLOCK, part += BLOCK) {
		for (size_t i = 0; i < BLOCK; i++)
			sum[i] += part[i];
	}
	for (size_t i = 0; i < elements; i++)
		sum[i] += part[i];
}

static void
take_completion(struct ring *ring, struct progress *at, const struct spw_wc *wc)
{
	bool incoming = wc->id == FROM_PREVIOUS;

	if (wc->status != SPW_OK) {
		const char *why = spw_qp_failure(incoming ? ring->from_previous : ring->to_next);

		ring_fail(ring, incoming ? "lost the previous rank" : "lost the next rank",
			  why != NULL ? why : spw_status_name(wc->status));
	}
	if (wc->id == PROBE) {
		ring->probing = false;
	} else if (!incoming) {
		at->sends_done++;
	} else {
		uint64_t number = at->receives_done++;
		uint32_t elements;
		uint32_t *chunk = chunk_of(ring, number, 1, &elements);

		if (number < at->reducing)
			add(chunk, staging_of(ring, number), elements);
	}
}

/* A QP that sends nothing never learns that its peer has died; an empty WRITE finds out. */
static void
probe_next(struct ring *ring)
{
	struct spw_send_wr wr = { .id = PROBE, .opcode = SPW_OP_WRITE };

	if (!ring->probing)
		check(ring, "send", spw_qp_post_send(ring->to_next, &wr, 1));
	ring->probing = true;
}

void
ring_allreduce(struct ring *ring)
{
	struct progress at = { .reducing = (ring->ranks - 1) * ring->chunks };
	struct spw_wc wcs[WINDOW];

	at.total = 2 * at.reducing;
	while (at.sends_done < at.total || at.receives_done < at.total) {
		int count;

		post_receives(ring, &at);
		post_sends(ring, &at);
		count = spw_cq_wait(ring->cq, wcs, WINDOW, PROBE_PERIOD_MS);
		if (count == 0)
			probe_next(ring);
		for (int i = 0; i < count; i++)
			take_completion(ring, &at, &wcs[i]);
	}
}

void
ring_close(struct ring *ring)
{
	struct spw_wc wc = { .id = PROBE };

	/* The previous rank may still need an acknowledgement, so stay until it hangs up. */
	spw_conn_disconnect(ring->next_conn);
	spw_qp_post_recv(ring->from_previous, &(struct spw_recv_wr){ .id = FROM_PREVIOUS }, 1);
	while (wc.id != FROM_PREVIOUS && spw_cq_wait(ring->cq, &wc, 1, FAREWELL_WAIT_MS) == 1)
		;
	spw_device_close(ring->device);
	free(ring->vector);
}
