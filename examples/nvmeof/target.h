/* SPDX-License-Identifier: BSD-3-Clause */
/* One subsystem with one namespace, its controllers, and their queues. One thread runs them all. */
#ifndef NVMEOF_TARGET_H
#define NVMEOF_TARGET_H

#include <spillway.h>
#include <sys/queue.h>

#include "nvme.h"

enum {
	BLOCK_SHIFT = 9,
	NAMESPACE_ID = 1,
	MAX_TRANSFER_SHIFT = 16,
	MAX_TRANSFER_BYTES = 1 << MAX_TRANSFER_SHIFT,
	MAX_QUEUE_ENTRIES = 64,
	MAX_IO_QUEUES = 16, /* of one controller */
	MAX_QUEUES = 256,   /* in all */
};

struct target {
	struct spw_device *device;
	struct spw_channel *channel; /* for connections and CQs alike */
	struct spw_gid address;
	uint16_t port;
	const char *nqn;
	int file;
	uint64_t blocks;
	bool flush_failed;
	uint64_t now_ms;
	LIST_HEAD(, queue) queues;
	unsigned int queue_count;
	uint16_t last_controller_id;
};

/* A host's association with the subsystem. It lives in its admin queue, and ends with it. */
struct controller {
	uint16_t id;
	bool discovery;
	bool event_requested;
	uint32_t configuration; /* the CC property */
	uint32_t status;	/* CSTS */
	uint32_t keep_alive_ms;
	uint32_t event_mask;
	char host_nqn[NVME_NQN_BYTES];
};

/* A command from its arrival until its completion has been delivered. */
struct request {
	struct nvme_command command;
	struct nvme_completion completion;
	_Alignas(64) uint8_t data[MAX_TRANSFER_BYTES];
};

/* An NVMe queue pair, on one RDMA connection. */
struct queue {
	struct target *target;
	LIST_ENTRY(queue) link;
	struct spw_conn *conn;
	struct spw_pd *pd;
	struct spw_mr *mr;
	struct spw_cq *cq;
	struct spw_qp *qp;
	struct request *requests;
	uint16_t id;
	uint16_t entries;
	uint16_t head;
	uint64_t heard_ms;
	struct controller *controller; /* NULL until Connect */
	struct controller own_controller;
};

/* queue.c: everything that touches RDMA. */
void queue_accept(struct target *target, struct spw_conn *conn);
void queue_poll(struct queue *queue);
/* An admin queue takes its controller's I/O queues with it. */
void queue_close(struct queue *queue, const char *why);

/*
 * The rest only turn commands into statuses. Data from the host is already in the request, and data
 * for it is left there; `command.sgl.length` says how much, and is at most MAX_TRANSFER_BYTES.
 */
#define STATUS_NO_ANSWER UINT16_MAX

uint16_t controller_execute(struct queue *queue, struct request *request);
/* Whether the queue's host has been silent for longer than it promised. */
bool controller_expired(const struct queue *queue);
uint16_t describe_identity(const struct queue *queue, struct request *request);
uint16_t describe_log(const struct queue *queue, struct request *request);
uint16_t disk_execute(struct target *target, struct request *request);
uint16_t disk_flush(struct target *target);
/* Prints its own error. */
bool disk_open(struct target *target, const char *path);

#endif
