/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of NVMe 1.3 and NVMe over Fabrics 1.0 that the target uses. All is little-endian. */
#ifndef NVMEOF_NVME_H
#define NVMEOF_NVME_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "these structs are used as they are");

#define NVME_RDMA_PORT	    4420
#define NVME_VERSION	    0x10300
#define NVME_DISCOVERY_NQN  "nqn.2014-08.org.nvmexpress.discovery"
#define NVME_NQN_BYTES	    256
#define NVME_MAX_NQN_LENGTH 223
#define NVME_ANY_CONTROLLER 0xffff
#define NVME_ALL_NAMESPACES 0xffffffff
#define NVME_IDENTIFY_BYTES 4096

enum nvme_opcode {
	NVME_IO_FLUSH = 0x00,
	NVME_IO_WRITE = 0x01,
	NVME_IO_READ = 0x02,
	NVME_ADMIN_GET_LOG = 0x02,
	NVME_ADMIN_IDENTIFY = 0x06,
	NVME_ADMIN_ABORT = 0x08,
	NVME_ADMIN_SET_FEATURES = 0x09,
	NVME_ADMIN_GET_FEATURES = 0x0a,
	NVME_ADMIN_ASYNC_EVENT = 0x0c,
	NVME_ADMIN_KEEP_ALIVE = 0x18,
	NVME_FABRICS = 0x7f,
};

enum nvme_fabrics_type { NVME_PROPERTY_SET = 0, NVME_CONNECT = 1, NVME_PROPERTY_GET = 4 };

/* The low two bits of an opcode, or of a fabrics type. */
enum nvme_direction { NVME_NO_DATA, NVME_FROM_HOST, NVME_TO_HOST, NVME_DIRECTION_MASK };

enum nvme_status {
	NVME_SUCCESS = 0x00,
	NVME_INVALID_OPCODE = 0x01,
	NVME_INVALID_FIELD = 0x02,
	NVME_INVALID_NAMESPACE = 0x0b,
	NVME_SEQUENCE_ERROR = 0x0c,
	NVME_SGL_LENGTH_INVALID = 0x0f,
	NVME_SGL_TYPE_INVALID = 0x11,
	NVME_LBA_OUT_OF_RANGE = 0x80,
	NVME_CAPACITY_EXCEEDED = 0x81,
	NVME_ASYNC_LIMIT = 0x105,
	NVME_INVALID_LOG_PAGE = 0x109,
	NVME_CONNECT_FORMAT = 0x180,
	NVME_CONNECT_INVALID = 0x182,
	NVME_WRITE_FAULT = 0x280,
	NVME_READ_ERROR = 0x281,
	NVME_DO_NOT_RETRY = 0x4000,
};

enum {
	NVME_FLAGS_FUSED = 0x03,
	NVME_FLAGS_POINTER = 0xc0,
	NVME_FLAGS_SGL = 0x40,
	NVME_SGL_KEYED = 0x40,
	NVME_SGL_KEYED_INVALIDATE = 0x4f,
	NVME_FORCE_UNIT_ACCESS = 1 << 14,
};

enum {
	NVME_PROPERTY_CAP = 0x00,
	NVME_PROPERTY_VS = 0x08,
	NVME_PROPERTY_CC = 0x14,
	NVME_PROPERTY_CSTS = 0x1c
};
enum {
	NVME_CC_ENABLE = 1,
	NVME_CC_SHUTDOWN = 3 << 14,
	NVME_CSTS_READY = 1,
	NVME_CSTS_FATAL = 2,
	NVME_CSTS_SHUT_DOWN = 2 << 2
};
enum {
	NVME_FEATURE_WRITE_CACHE = 0x06,
	NVME_FEATURE_QUEUES = 0x07,
	NVME_FEATURE_EVENTS = 0x0b,
	NVME_FEATURE_KEEP_ALIVE = 0x0f
};
enum { NVME_LOG_ERRORS = 1, NVME_LOG_HEALTH = 2, NVME_LOG_FIRMWARE = 3, NVME_LOG_DISCOVERY = 0x70 };
enum { NVME_CNS_NAMESPACE, NVME_CNS_CONTROLLER, NVME_CNS_NAMESPACE_LIST, NVME_CNS_NAMESPACE_IDS };

struct __attribute__((packed)) nvme_command {
	uint8_t opcode;
	uint8_t flags;
	uint16_t id;
	union {
		uint32_t namespace_id;
		uint8_t fabrics_type;
	};
	uint8_t unused[16];
	struct __attribute__((packed)) {
		uint64_t address;
		uint32_t length : 24;
		uint32_t key;
		uint8_t type;
	} sgl;
	union {
		uint32_t dwords[6];
		struct __attribute__((packed)) {
			uint64_t first_block;
			uint16_t more_blocks;
			uint16_t control;
		} io;
		struct __attribute__((packed)) {
			uint16_t format;
			uint16_t queue_id;
			uint16_t last_entry;
			uint16_t attributes;
			uint32_t keep_alive_ms;
		} connect;
		struct __attribute__((packed)) {
			uint32_t is_wide;
			uint32_t offset;
			uint64_t value;
		} property;
		struct __attribute__((packed)) {
			uint8_t page;
			uint8_t options;
			uint32_t more_dwords;
			uint16_t unused;
			uint64_t offset;
		} log;
		struct __attribute__((packed)) {
			uint8_t id;
			uint8_t options[3];
			uint32_t value;
		} feature;
		uint8_t identify_what;
	};
};
static_assert(sizeof(struct nvme_command) == 64, "a submission queue entry");

struct nvme_completion {
	uint64_t result;
	uint16_t queue_head;
	uint16_t queue_id;
	uint16_t command_id;
	uint16_t status; /* above the phase bit */
};

struct nvme_connect_data {
	uint8_t host_id[16];
	uint16_t controller_id;
	uint8_t reserved[238];
	char subsystem_nqn[NVME_NQN_BYTES];
	char host_nqn[NVME_NQN_BYTES];
	uint8_t reserved_end[256];
};

/* The private data of the RDMA connection. */
struct nvme_rdma_request {
	uint16_t format;
	uint16_t queue_id;
	uint16_t host_receive_entries;
	uint16_t host_last_send_entry;
};

struct nvme_rdma_answer {
	uint16_t format;
	uint16_t value; /* our receive entries, or why we refuse */
};

enum {
	NVME_RDMA_BAD_FORMAT = 2,
	NVME_RDMA_BAD_QUEUE_ID = 3,
	NVME_RDMA_BAD_QUEUE_SIZE = 4,
	NVME_RDMA_NO_RESOURCES = 6
};

#endif
