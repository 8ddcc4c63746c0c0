/* SPDX-License-Identifier: BSD-3-Clause */
/* The base of a port that wraps another: every operation passes through until it is replaced. */
#ifndef SPW_PORT_WRAPPER_H
#define SPW_PORT_WRAPPER_H

#include "port/port.h"

struct wrapper {
	struct port port;
	struct port *inner;
	struct port_ops ops;
};

/* Zeroed memory of `size` bytes, aligned to a cache line, that starts with a wrapper of `inner`. */
void *wrapper_create(size_t size, struct port *inner);

static inline struct port *
wrapper_inner(struct port *port)
{
	return CONTAINER_OF(port, struct wrapper, port)->inner;
}

/* What the inner port says, for an operation that it need not have. */
uint64_t wrapper_deadline(struct port *port, unsigned int queue);
int wrapper_rx_arm(struct port *port, unsigned int queue);
bool wrapper_counter(struct port *port, unsigned int index, const char **name, uint64_t *value);

/* Closes the inner port and frees the wrapper. */
void wrapper_close(struct port *port);

#endif
