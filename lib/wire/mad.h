/* SPDX-License-Identifier: BSD-3-Clause */
/* Management datagrams: UD messages of exactly 256 bytes between QPs numbered 1. */
#ifndef SPW_WIRE_MAD_H
#define SPW_WIRE_MAD_H

#include "wire/packet.h"

/* Linux puts its QP1 into error, and so loses its connection manager, on anything longer. */
#define MAD_BYTES 256
#define MAD_QPN	  1
#define MAD_QKEY  UINT32_C(0x80010000)

/* Offsets in the common header. */
enum {
	MAD_BASE_VERSION = 0,
	MAD_CLASS = 1,
	MAD_CLASS_VERSION = 2,
	MAD_METHOD = 3,
	MAD_STATUS = 4,
	MAD_TRANSACTION = 8,
	MAD_ATTRIBUTE = 16,
	MAD_MODIFIER = 20,
	MAD_HEADER_BYTES = 24,
};

static inline struct packet
mad_packet(const uint8_t mad[MAD_BYTES], uint16_t entropy)
{
	return (struct packet){ .opcode = SERVICE_UD | OP_SEND_ONLY,
				.qpn = MAD_QPN,
				.src_qpn = MAD_QPN,
				.qkey = MAD_QKEY,
				.entropy = entropy | ROCE_SOURCE_PORT_BASE,
				.payload = mad,
				.payload_len = MAD_BYTES };
}

#endif
