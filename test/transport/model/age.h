/* SPDX-License-Identifier: BSD-3-Clause */
/* Winds a QP's counters on, since billions of messages would take too long. */
#ifndef SPW_TEST_AGE_H
#define SPW_TEST_AGE_H

#include "spillway.h"

/* Sets every index and sequence number of an unused QP, and of its own CQs and SRQ, to `count`. */
void age_qp(struct spw_qp *handle, uint32_t count);

#endif
