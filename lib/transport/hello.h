/* SPDX-License-Identifier: BSD-3-Clause */
/* Chooses each direction's wire format, in band, before its first request. */
#ifndef SPW_TRANSPORT_HELLO_H
#define SPW_TRANSPORT_HELLO_H

#include "transport/shard.h"
#include "wire/hello.h"

struct qp;

/* Sends the QP's next hello if it is due, or settles for the standard format. */
void hello_step(struct qp *qp);
enum drop hello_input(struct shard *shard, const struct envelope *from, uint16_t entropy,
		      const struct hello *hello);

/*
 * Asks, once, whether a device sprays. The answer goes to shard->on_device_answer. The payload is
 * from MAD_BYTES to MAX_PAYLOAD_BYTES long; anything over the first is only for a known Spillway.
 */
enum neighbour_state hello_ask_device(struct shard *shard, const struct spw_gid *gid,
				      uint32_t payload_bytes, uint64_t transaction);

#endif
