/* SPDX-License-Identifier: BSD-3-Clause */
/* Carries frames from the queue they arrived on to the engine that owns their QP. */
#ifndef SPW_ENGINE_HANDOVER_H
#define SPW_ENGINE_HANDOVER_H

#include "port/port.h"

/* There is a single-producer, single-consumer ring for each ordered pair of engines. */
struct handover;

/* False if the ring is full. The frame is then still the caller's. */
bool handover_put(struct handover *handover, unsigned int from, unsigned int to,
		  const struct frame *frame);
/* Takes frames put for `to`. The caller frees them through its own queue. */
unsigned int handover_take(struct handover *handover, unsigned int to, struct frame *frames,
			   unsigned int max);

#endif
