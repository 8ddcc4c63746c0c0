/* SPDX-License-Identifier: BSD-3-Clause */
/* The QPs of one engine, and what they share. */
#ifndef SPW_TRANSPORT_SHARD_H
#define SPW_TRANSPORT_SHARD_H

#include "cc/cc.h"
#include "net/neighbour.h"
#include "util/id_table.h"
#include "util/list.h"
#include "util/pool.h"

struct shard_config {
	unsigned int index; /* the port's queue, and the low bits of each QPN */
	struct port *port;
	const struct netif *netif;
	const struct id_table *mrs; /* shared by every engine */
	uint32_t mtu;
	enum cc_kind cc;
	bool spray;
	bool strict_order;
	uint64_t seed;
};

struct shard {
	struct shard_config config;
	uint64_t now_ns;
	uint64_t rand;
	struct txq txq;
	struct timers timers;
	struct neighbours *neighbours;
	struct link notices; /* the runtime empties this after each poll */
	struct counter drops[DROP_COUNT];
};

static inline void
shard_set_time(struct shard *shard, uint64_t now_ns)
{
	shard->now_ns = now_ns;
	shard->txq.now_ns = now_ns;
}

#endif
