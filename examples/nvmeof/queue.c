/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The RDMA transport: a command arrives by SEND, its data moves by READ or WRITE, a SEND ends it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "target.h"

/* A host may reuse an entry once it has the completion, which is before we hear that it has. */
static uint32_t
request_count(const struct queue *queue)
{
	return 2 * queue->entries;
}

static struct spw_sge
sge_of(const struct queue *queue, const void *start, uint32_t length)
{
	return (struct spw_sge){ (uintptr_t)start, length, spw_mr_key(queue->mr) };
}

static int
await_command(struct queue *queue, struct request *request)
{
	struct spw_sge sge = sge_of(queue, &request->command, sizeof(request->command));
	struct spw_recv_wr wr = { .id = request - queue->requests, .sges = &sge, .num_sge = 1 };

	memset(&request->command, 0, sizeof(request->command));
	return spw_qp_post_recv(queue->qp, &wr, 1);
}

/* A WRITE needs no completion of its own, since the SEND that follows it implies one. */
static int
move_data(struct queue *queue, struct request *request, enum spw_opcode opcode)
{
	struct spw_sge sge = sge_of(queue, request->data, request->command.sgl.length);
	struct spw_send_wr wr = { .id = request - queue->requests,
				  .sges = &sge,
				  .num_sge = 1,
				  .opcode = opcode,
				  .flags = opcode == SPW_OP_READ ? SPW_SEND_SIGNALED : 0,
				  .remote_addr = request->command.sgl.address,
				  .remote_key = request->command.sgl.key };

	return spw_qp_post_send(queue->qp, &wr, 1);
}

static int
complete(struct queue *queue, struct request *request, uint16_t status)
{
	const struct nvme_command *command = &request->command;
	bool invalidates = command->sgl.type == NVME_SGL_KEYED_INVALIDATE;
	struct spw_sge sge = sge_of(queue, &request->completion, sizeof(request->completion));
	struct spw_send_wr wr = { .id = request - queue->requests,
				  .sges = &sge,
				  .num_sge = 1,
				  .opcode = invalidates ? SPW_OP_SEND_INV : SPW_OP_SEND,
				  .flags = SPW_SEND_SIGNALED,
				  .remote_key = command->sgl.key };

	request->completion.queue_head = queue->head;
	request->completion.queue_id = queue->id;
	request->completion.command_id = command->id;
	request->completion.status = status == NVME_SUCCESS ? 0 : (status | NVME_DO_NOT_RETRY) << 1;
	return spw_qp_post_send(queue->qp, &wr, 1);
}

static enum nvme_direction
direction_of(const struct nvme_command *command)
{
	if (command->sgl.length == 0)
		return NVME_NO_DATA;
	return (command->opcode == NVME_FABRICS ? command->fabrics_type : command->opcode) &
	       NVME_DIRECTION_MASK;
}

static int
execute(struct queue *queue, struct request *request)
{
	uint16_t status = controller_execute(queue, request);
	int err = 0;

	if (status == STATUS_NO_ANSWER)
		return await_command(queue, request);
	if (status == NVME_SUCCESS && direction_of(&request->command) == NVME_TO_HOST)
		err = move_data(queue, request, SPW_OP_WRITE);
	return err < 0 ? err : complete(queue, request, status);
}

static uint16_t
check_capsule(const struct nvme_command *command, uint32_t length)
{
	if (length != sizeof(*command) || (command->flags & NVME_FLAGS_FUSED) != 0)
		return NVME_INVALID_FIELD;
	if (command->sgl.length == 0)
		return NVME_SUCCESS;
	if ((command->flags & NVME_FLAGS_POINTER) != NVME_FLAGS_SGL)
		return NVME_INVALID_FIELD;
	if (command->sgl.type != NVME_SGL_KEYED && command->sgl.type != NVME_SGL_KEYED_INVALIDATE)
		return NVME_SGL_TYPE_INVALID;
	return command->sgl.length > MAX_TRANSFER_BYTES ? NVME_SGL_LENGTH_INVALID : NVME_SUCCESS;
}

static int
on_command(struct queue *queue, struct request *request, uint32_t length)
{
	uint16_t status = check_capsule(&request->command, length);

	queue->head = (queue->head + 1) % queue->entries;
	queue->heard_ms = queue->target->now_ms;
	request->completion = (struct nvme_completion){ 0 };
	if (status != NVME_SUCCESS)
		return complete(queue, request, status);
	if (direction_of(&request->command) == NVME_FROM_HOST)
		return move_data(queue, request, SPW_OP_READ);
	return execute(queue, request);
}

static int
on_completion(struct queue *queue, const struct spw_wc *wc)
{
	struct request *request = &queue->requests[wc->id];

	if (wc->opcode == SPW_OP_RECV || wc->opcode == SPW_OP_RECV_WRITE_IMM)
		return on_command(queue, request, wc->opcode == SPW_OP_RECV ? wc->length : 0);
	return wc->opcode == SPW_OP_READ ? execute(queue, request) : await_command(queue, request);
}

/*
 * Each request has one completion waiting at most, so one poll takes all that came before the
 * arming. Later ones raise another event, and so a busy queue starves no other.
 */
void
queue_poll(struct queue *queue)
{
	struct spw_wc wcs[2 * MAX_QUEUE_ENTRIES];
	int count;

	spw_cq_arm(queue->cq, false);
	count = spw_cq_poll(queue->cq, wcs, request_count(queue));
	for (int i = 0; i < count; i++) {
		if (wcs[i].status != SPW_OK) {
			queue_close(queue, spw_qp_failure(queue->qp) ?: "disconnected");
			return;
		}
		if (on_completion(queue, &wcs[i]) < 0) {
			queue_close(queue, spw_last_error());
			return;
		}
	}
}

static void
release(struct queue *queue)
{
	spw_conn_destroy(queue->conn);
	if (queue->qp != NULL)
		spw_qp_destroy(queue->qp);
	if (queue->cq != NULL)
		spw_cq_destroy(queue->cq);
	if (queue->mr != NULL)
		spw_mr_deregister(queue->mr);
	if (queue->pd != NULL)
		spw_pd_destroy(queue->pd);
	LIST_REMOVE(queue, link);
	queue->target->queue_count--;
	free(queue->requests);
	free(queue);
}

void
queue_close(struct queue *queue, const char *why)
{
	struct queue *next;

	if (queue->controller != NULL)
		printf("controller %u queue %u: %s\n", queue->controller->id, queue->id, why);
	for (struct queue *other = LIST_FIRST(&queue->target->queues); other != NULL;
	     other = next) {
		next = LIST_NEXT(other, link);
		if (other != queue && other->controller == &queue->own_controller)
			release(other);
	}
	release(queue);
}

/* The region has no remote rights: only we move data, so a host can touch none of our memory. */
static bool
furnish(struct queue *queue)
{
	struct target *target = queue->target;
	uint32_t count = request_count(queue);
	size_t bytes = count * sizeof(struct request);
	struct spw_cq_attr cq = {
		.size = sizeof(cq), .depth = count, .channel = target->channel, .context = queue
	};
	struct spw_qp_init_attr qp = { .size = sizeof(qp),
				       .send_depth = 2 * count,
				       .recv_depth = count };

	queue->requests = aligned_alloc(_Alignof(struct request), bytes);
	if (queue->requests == NULL || spw_pd_create(target->device, &queue->pd) < 0 ||
	    spw_mr_register(queue->pd, queue->requests, bytes, SPW_ACCESS_LOCAL_WRITE, &queue->mr) <
		    0 ||
	    spw_cq_create(target->device, &cq, &queue->cq) < 0)
		return false;
	qp.send_cq = qp.recv_cq = queue->cq;
	if (spw_qp_create(queue->pd, &qp, &queue->qp) < 0)
		return false;
	for (uint32_t i = 0; i < count; i++) {
		if (await_command(queue, &queue->requests[i]) < 0)
			return false;
	}
	return spw_cq_arm(queue->cq, false) == 0;
}

/* Zero if there is no reason to refuse. */
static uint16_t
check_request(const struct target *target, const struct nvme_rdma_request *asked)
{
	if (asked->format != 0)
		return NVME_RDMA_BAD_FORMAT;
	if (asked->queue_id > MAX_IO_QUEUES)
		return NVME_RDMA_BAD_QUEUE_ID;
	if (asked->host_last_send_entry == 0 || asked->host_last_send_entry >= MAX_QUEUE_ENTRIES)
		return NVME_RDMA_BAD_QUEUE_SIZE;
	return target->queue_count == MAX_QUEUES ? NVME_RDMA_NO_RESOURCES : 0;
}

static void
refuse(struct spw_conn *conn, uint16_t reason)
{
	struct nvme_rdma_answer answer = { .value = reason };

	spw_conn_reject(conn, &answer, sizeof(answer));
}

void
queue_accept(struct target *target, struct spw_conn *conn)
{
	struct spw_conn_info info = { .size = sizeof(info) };
	struct nvme_rdma_answer answer = { 0 };
	struct spw_conn_attr attr = { .size = sizeof(attr),
				      .data = &answer,
				      .data_len = sizeof(answer) };
	struct nvme_rdma_request asked;
	struct queue *queue = NULL;
	uint16_t refusal;

	spw_conn_query(conn, &info);
	memcpy(&asked, info.data, sizeof(asked));
	refusal = check_request(target, &asked);
	if (refusal == 0)
		queue = calloc(1, sizeof(*queue));
	if (queue == NULL) {
		refuse(conn, refusal != 0 ? refusal : NVME_RDMA_NO_RESOURCES);
		spw_conn_destroy(conn);
		return;
	}
	*queue = (struct queue){ .target = target,
				 .conn = conn,
				 .id = asked.queue_id,
				 .entries = asked.host_last_send_entry + 1,
				 .heard_ms = target->now_ms };
	LIST_INSERT_HEAD(&target->queues, queue, link);
	target->queue_count++;
	answer.value = queue->entries;
	spw_conn_redirect(conn, target->channel, queue);
	if (!furnish(queue) || spw_conn_accept(conn, queue->qp, &attr) < 0) {
		fprintf(stderr, "nvmeof: refused a queue: %s\n",
			queue->requests ? spw_last_error() : "out of memory");
		refuse(conn, NVME_RDMA_NO_RESOURCES);
		release(queue);
	}
}
