/* SPDX-License-Identifier: BSD-3-Clause */
/* The pages in which the target describes itself: Identify, and the logs. */
#include <stdio.h>
#include <string.h>

#include "target.h"

/* Byte offsets in each page. */
enum {
	CONTROLLER_SERIAL = 4,
	CONTROLLER_MODEL = 24,
	CONTROLLER_FIRMWARE = 64,
	CONTROLLER_FIRMWARE_END = 72,
	CONTROLLER_SHARING = 76,
	CONTROLLER_MAX_TRANSFER = 77,
	CONTROLLER_ID = 78,
	CONTROLLER_VERSION = 80,
	CONTROLLER_LOG_ATTRIBUTES = 261,
	CONTROLLER_KEEP_ALIVE_UNIT = 320,
	CONTROLLER_COMMAND_SIZES = 512,
	CONTROLLER_COMPLETION_SIZES = 513,
	CONTROLLER_MAX_COMMANDS = 514,
	CONTROLLER_NAMESPACES = 516,
	CONTROLLER_WRITE_CACHE = 525,
	CONTROLLER_SGL_SUPPORT = 536,
	CONTROLLER_NQN = 768,
	CONTROLLER_COMMAND_CAPSULE = 1792,
	CONTROLLER_RESPONSE_CAPSULE = 1796,
	CONTROLLER_MAX_SGLS = 1803,

	NAMESPACE_SIZE = 0,
	NAMESPACE_CAPACITY = 8,
	NAMESPACE_USED = 16,
	NAMESPACE_SHARING = 30,
	NAMESPACE_BLOCK_SHIFT = 130,

	DISCOVERY_RECORDS = 8,
	DISCOVERY_ENTRY = 1024,
	DISCOVERY_BYTES = 2048,
	ENTRY_TRANSPORT = 0,
	ENTRY_FAMILY = 1,
	ENTRY_KIND = 2,
	ENTRY_CONTROLLER_ID = 6,
	ENTRY_ADMIN_ENTRIES = 8,
	ENTRY_PORT = 32,
	ENTRY_PORT_END = 64,
	ENTRY_NQN = 256,
	ENTRY_ADDRESS = 512,
	ENTRY_RDMA = 768,
};

/* What goes there. */
enum {
	PAGE_SHIFT = 12,
	CAPSULE_UNIT = 16,
	SEVERAL_CONTROLLERS = 1 << 1,
	LOGS_TAKE_OFFSETS = 1 << 2,
	KEYED_SGLS = 1 << 0 | 1 << 2,
	ONE_SECOND = 10,
	ONLY_64_BYTES = 0x66,
	ONLY_16_BYTES = 0x44,
	ID_UUID = 3,
	ID_VALUE = 4,
	UUID_BYTES = 16,
	TRANSPORT_RDMA = 1,
	FAMILY_IPV4 = 1,
	FAMILY_IPV6 = 2,
	KIND_SUBSYSTEM = 2,
};

static const uint8_t reliable_rocev2_by_rdma_cm[] = { 1, 4, 1 };

#define PUT(page, offset, type, value) memcpy((page) + (offset), &(type){ (value) }, sizeof(type))

/* Text fields are padded with spaces, but NQNs with zeros. */
static void
put_text(uint8_t *page, size_t offset, size_t end, const char *text)
{
	memset(page + offset, ' ', end - offset);
	memcpy(page + offset, text, strnlen(text, end - offset));
}

/* FNV-1a. Identifiers follow from the NQN, so that a host knows a restarted target again. */
static uint64_t
hash_of(const char *text, uint64_t salt)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325) ^ salt;

	for (; *text != '\0'; text++)
		hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
	return hash;
}

static void
describe_controller(const struct queue *queue, uint8_t *page)
{
	bool discovery = queue->controller->discovery;
	char serial[CONTROLLER_MODEL - CONTROLLER_SERIAL];

	snprintf(serial, sizeof(serial), "%016llx",
		 (unsigned long long)hash_of(queue->target->nqn, 0));
	put_text(page, CONTROLLER_SERIAL, CONTROLLER_MODEL, serial);
	put_text(page, CONTROLLER_MODEL, CONTROLLER_FIRMWARE, "Spillway NVMe-oF example");
	put_text(page, CONTROLLER_FIRMWARE, CONTROLLER_FIRMWARE_END, spw_version());
	snprintf((char *)page + CONTROLLER_NQN, NVME_NQN_BYTES, "%s",
		 discovery ? NVME_DISCOVERY_NQN : queue->target->nqn);
	page[CONTROLLER_SHARING] = SEVERAL_CONTROLLERS;
	page[CONTROLLER_MAX_TRANSFER] = MAX_TRANSFER_SHIFT - PAGE_SHIFT;
	page[CONTROLLER_LOG_ATTRIBUTES] = LOGS_TAKE_OFFSETS;
	page[CONTROLLER_COMMAND_SIZES] = ONLY_64_BYTES;
	page[CONTROLLER_COMPLETION_SIZES] = ONLY_16_BYTES;
	page[CONTROLLER_WRITE_CACHE] = 1;
	page[CONTROLLER_MAX_SGLS] = 1;
	PUT(page, CONTROLLER_ID, uint16_t, queue->controller->id);
	PUT(page, CONTROLLER_VERSION, uint32_t, NVME_VERSION);
	PUT(page, CONTROLLER_KEEP_ALIVE_UNIT, uint16_t, ONE_SECOND);
	PUT(page, CONTROLLER_MAX_COMMANDS, uint16_t, MAX_QUEUE_ENTRIES);
	PUT(page, CONTROLLER_NAMESPACES, uint32_t, discovery ? 0 : NAMESPACE_ID);
	PUT(page, CONTROLLER_SGL_SUPPORT, uint32_t, KEYED_SGLS);
	PUT(page, CONTROLLER_COMMAND_CAPSULE, uint32_t, sizeof(struct nvme_command) / CAPSULE_UNIT);
	PUT(page, CONTROLLER_RESPONSE_CAPSULE, uint32_t,
	    sizeof(struct nvme_completion) / CAPSULE_UNIT);
}

static void
describe_namespace(const struct target *target, uint8_t what, uint8_t *page)
{
	if (what == NVME_CNS_NAMESPACE_IDS) {
		page[0] = ID_UUID;
		page[1] = UUID_BYTES;
		PUT(page, ID_VALUE, uint64_t, hash_of(target->nqn, 1));
		PUT(page, ID_VALUE + sizeof(uint64_t), uint64_t, hash_of(target->nqn, 2));
		return;
	}
	PUT(page, NAMESPACE_SIZE, uint64_t, target->blocks);
	PUT(page, NAMESPACE_CAPACITY, uint64_t, target->blocks);
	PUT(page, NAMESPACE_USED, uint64_t, target->blocks);
	page[NAMESPACE_SHARING] = 1;
	page[NAMESPACE_BLOCK_SHIFT] = BLOCK_SHIFT;
}

uint16_t
describe_identity(const struct queue *queue, struct request *request)
{
	const struct nvme_command *command = &request->command;
	uint8_t what = command->identify_what;

	if (command->sgl.length != NVME_IDENTIFY_BYTES)
		return NVME_SGL_LENGTH_INVALID;
	memset(request->data, 0, NVME_IDENTIFY_BYTES);
	if (what == NVME_CNS_CONTROLLER)
		describe_controller(queue, request->data);
	else if (what > NVME_CNS_NAMESPACE_IDS || queue->controller->discovery)
		return NVME_INVALID_FIELD;
	else if (what == NVME_CNS_NAMESPACE_LIST) /* of those above the one named */
		PUT(request->data, 0, uint32_t,
		    command->namespace_id < NAMESPACE_ID ? NAMESPACE_ID : 0);
	else if (command->namespace_id == NAMESPACE_ID)
		describe_namespace(queue->target, what, request->data);
	else
		return NVME_INVALID_NAMESPACE;
	return NVME_SUCCESS;
}

static void
describe_subsystem(const struct target *target, uint8_t *page)
{
	uint8_t *entry = page + DISCOVERY_ENTRY;
	char text[SPW_GID_TEXT_BYTES];

	PUT(page, DISCOVERY_RECORDS, uint64_t, 1);
	put_text(entry, ENTRY_ADDRESS, ENTRY_RDMA, spw_gid_format(&target->address, text));
	entry[ENTRY_FAMILY] = strchr(text, ':') != NULL ? FAMILY_IPV6 : FAMILY_IPV4;
	snprintf(text, sizeof(text), "%u", target->port);
	put_text(entry, ENTRY_PORT, ENTRY_PORT_END, text);
	snprintf((char *)entry + ENTRY_NQN, NVME_NQN_BYTES, "%s", target->nqn);
	entry[ENTRY_TRANSPORT] = TRANSPORT_RDMA;
	entry[ENTRY_KIND] = KIND_SUBSYSTEM;
	PUT(entry, ENTRY_CONTROLLER_ID, uint16_t, NVME_ANY_CONTROLLER);
	PUT(entry, ENTRY_ADMIN_ENTRIES, uint16_t, MAX_QUEUE_ENTRIES);
	memcpy(entry + ENTRY_RDMA, reliable_rocev2_by_rdma_cm, sizeof(reliable_rocev2_by_rdma_cm));
}

/* The logs that every controller must have are all zeros here: no errors, nothing measured. */
uint16_t
describe_log(const struct queue *queue, struct request *request)
{
	const struct nvme_command *command = &request->command;
	uint64_t offset = command->log.offset;
	uint32_t length = command->sgl.length;
	uint8_t page[DISCOVERY_BYTES] = { 0 };

	if (length != (command->log.more_dwords + UINT64_C(1)) * sizeof(uint32_t))
		return NVME_SGL_LENGTH_INVALID;
	if (offset > sizeof(page))
		return NVME_INVALID_FIELD;
	if (queue->controller->discovery && command->log.page == NVME_LOG_DISCOVERY)
		describe_subsystem(queue->target, page);
	else if (command->log.page < NVME_LOG_ERRORS || command->log.page > NVME_LOG_FIRMWARE)
		return NVME_INVALID_LOG_PAGE;
	memset(request->data, 0, length);
	memcpy(request->data, page + offset,
	       length < sizeof(page) - offset ? length : sizeof(page) - offset);
	return NVME_SUCCESS;
}
