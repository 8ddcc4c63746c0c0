/* SPDX-License-Identifier: BSD-3-Clause */
/* Controllers: the fabrics commands that make and enable one, and its admin commands. */
#include <stdio.h>
#include <string.h>

#include "target.h"

enum {
	/*
	 * For a queue's Connect, for a discovery host to finish, and on top of any keep-alive time.
	 */
	GRACE_MS = 30000,
	LAST_CONTROLLER_ID = 0xffef,
	READY_HALF_SECONDS = 30,
	NOT_ABORTED = 1,
};

/* Queue size, "queues must be contiguous", the time to get ready, and the NVM command set. */
#define CAPABILITIES                                                                               \
	((MAX_QUEUE_ENTRIES - 1) | 1 << 16 | READY_HALF_SECONDS << 24 | UINT64_C(1) << 37)

static struct queue *
find_queue(struct target *target, uint16_t controller_id, uint16_t queue_id)
{
	struct queue *queue;

	LIST_FOREACH(queue, &target->queues, link)
	{
		if (queue->controller != NULL && queue->controller->id == controller_id &&
		    queue->id == queue_id)
			return queue;
	}
	return NULL;
}

static bool
is_ready(const struct controller *controller)
{
	return controller->status == NVME_CSTS_READY;
}

static struct controller *
create_controller(struct queue *queue, const struct nvme_connect_data *data, uint32_t keep_alive_ms)
{
	struct controller *controller = &queue->own_controller;
	struct target *target = queue->target;

	if (data->controller_id != NVME_ANY_CONTROLLER)
		return NULL;
	do
		target->last_controller_id = target->last_controller_id % LAST_CONTROLLER_ID + 1;
	while (find_queue(target, target->last_controller_id, 0) != NULL);
	controller->id = target->last_controller_id;
	controller->discovery = strcmp(data->subsystem_nqn, NVME_DISCOVERY_NQN) == 0;
	controller->keep_alive_ms = keep_alive_ms;
	memcpy(controller->host_nqn, data->host_nqn, NVME_NQN_BYTES);
	return controller;
}

static struct controller *
join_controller(struct queue *queue, const struct nvme_connect_data *data)
{
	struct queue *admin = find_queue(queue->target, data->controller_id, 0);

	if (admin == NULL || admin->controller->discovery || !is_ready(admin->controller) ||
	    strcmp(admin->controller->host_nqn, data->host_nqn) != 0 ||
	    find_queue(queue->target, data->controller_id, queue->id) != NULL)
		return NULL;
	return admin->controller;
}

static uint16_t
connect_queue(struct queue *queue, struct request *request)
{
	const struct nvme_command *command = &request->command;
	struct nvme_connect_data data;

	if (queue->controller != NULL)
		return NVME_SEQUENCE_ERROR;
	if (command->sgl.length != sizeof(data))
		return NVME_SGL_LENGTH_INVALID;
	if (command->connect.format != 0)
		return NVME_CONNECT_FORMAT;
	memcpy(&data, request->data, sizeof(data));
	data.subsystem_nqn[NVME_NQN_BYTES - 1] = data.host_nqn[NVME_NQN_BYTES - 1] = '\0';
	if (command->connect.queue_id != queue->id || command->connect.last_entry == 0 ||
	    command->connect.last_entry >= queue->entries ||
	    (strcmp(data.subsystem_nqn, queue->target->nqn) != 0 &&
	     strcmp(data.subsystem_nqn, NVME_DISCOVERY_NQN) != 0))
		return NVME_CONNECT_INVALID;
	queue->controller =
		queue->id == 0 ? create_controller(queue, &data, command->connect.keep_alive_ms)
			       : join_controller(queue, &data);
	if (queue->controller == NULL)
		return NVME_CONNECT_INVALID;
	printf("controller %u queue %u: connected\n", queue->controller->id, queue->id);
	request->completion.result = queue->controller->id;
	return NVME_SUCCESS;
}

static uint16_t
get_property(const struct controller *controller, struct request *request)
{
	uint64_t *result = &request->completion.result;

	switch (request->command.property.offset) {
	case NVME_PROPERTY_CAP:
		*result = CAPABILITIES;
		return NVME_SUCCESS;
	case NVME_PROPERTY_VS:
		*result = NVME_VERSION;
		return NVME_SUCCESS;
	case NVME_PROPERTY_CC:
		*result = controller->configuration;
		return NVME_SUCCESS;
	case NVME_PROPERTY_CSTS:
		*result = controller->status;
		return NVME_SUCCESS;
	default:
		return NVME_INVALID_FIELD;
	}
}

static uint16_t
set_property(struct queue *queue, const struct nvme_command *command)
{
	struct controller *controller = queue->controller;

	if (command->property.offset != NVME_PROPERTY_CC)
		return NVME_INVALID_FIELD;
	controller->configuration = (uint32_t)command->property.value;
	controller->status = controller->configuration & NVME_CC_ENABLE ? NVME_CSTS_READY : 0;
	if (controller->configuration & NVME_CC_SHUTDOWN)
		controller->status |= disk_flush(queue->target) == NVME_SUCCESS
					      ? NVME_CSTS_SHUT_DOWN
					      : NVME_CSTS_FATAL;
	return NVME_SUCCESS;
}

static uint16_t
use_feature(struct controller *controller, struct request *request)
{
	const struct nvme_command *command = &request->command;
	bool sets = command->opcode == NVME_ADMIN_SET_FEATURES;
	uint32_t *setting;

	switch (command->feature.id) {
	case NVME_FEATURE_QUEUES:
		request->completion.result = (MAX_IO_QUEUES - 1) << 16 | (MAX_IO_QUEUES - 1);
		return NVME_SUCCESS;
	case NVME_FEATURE_WRITE_CACHE: /* always on */
		request->completion.result = 1;
		return sets && command->feature.value != 1 ? NVME_INVALID_FIELD : NVME_SUCCESS;
	case NVME_FEATURE_EVENTS:
		setting = &controller->event_mask;
		break;
	case NVME_FEATURE_KEEP_ALIVE:
		setting = &controller->keep_alive_ms;
		break;
	default:
		return NVME_INVALID_FIELD;
	}
	if (sets)
		*setting = command->feature.value;
	request->completion.result = *setting;
	return NVME_SUCCESS;
}

static uint16_t
execute_admin(struct queue *queue, struct request *request)
{
	struct controller *controller = queue->controller;

	if (request->command.opcode == NVME_ADMIN_IDENTIFY)
		return describe_identity(queue, request);
	if (request->command.opcode == NVME_ADMIN_GET_LOG)
		return describe_log(queue, request);
	/* Success would otherwise send the host whatever the buffer last held. */
	memset(request->data, 0, request->command.sgl.length);
	switch (request->command.opcode) {
	case NVME_ADMIN_SET_FEATURES:
	case NVME_ADMIN_GET_FEATURES:
		return use_feature(controller, request);
	case NVME_ADMIN_KEEP_ALIVE:
		return NVME_SUCCESS;
	case NVME_ADMIN_ABORT:
		request->completion.result = NOT_ABORTED;
		return NVME_SUCCESS;
	case NVME_ADMIN_ASYNC_EVENT: /* nothing ever changes, so it stays outstanding */
		if (controller->event_requested)
			return NVME_ASYNC_LIMIT;
		controller->event_requested = true;
		return STATUS_NO_ANSWER;
	default:
		return NVME_INVALID_OPCODE;
	}
}

uint16_t
controller_execute(struct queue *queue, struct request *request)
{
	const struct nvme_command *command = &request->command;
	bool fabrics = command->opcode == NVME_FABRICS;

	if (fabrics && command->fabrics_type == NVME_CONNECT)
		return connect_queue(queue, request);
	if (queue->controller == NULL || (!fabrics && !is_ready(queue->controller)))
		return NVME_SEQUENCE_ERROR;
	if (!fabrics)
		return queue->id == 0 ? execute_admin(queue, request)
				      : disk_execute(queue->target, request);
	if (queue->id == 0 && command->fabrics_type == NVME_PROPERTY_GET)
		return get_property(queue->controller, request);
	if (queue->id == 0 && command->fabrics_type == NVME_PROPERTY_SET)
		return set_property(queue, command);
	return NVME_INVALID_OPCODE;
}

bool
controller_expired(const struct queue *queue)
{
	const struct controller *controller = queue->controller;
	uint64_t silent_ms = queue->target->now_ms - queue->heard_ms;

	if (controller == NULL)
		return silent_ms > GRACE_MS;
	if (queue->id != 0 || (controller->keep_alive_ms == 0 && !controller->discovery))
		return false;
	return silent_ms > (uint64_t)controller->keep_alive_ms + GRACE_MS;
}
