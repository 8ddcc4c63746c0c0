/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether a run will fit in memory, known before anything large is allocated. */
#ifndef SPW_APPS_SIM_FOOTPRINT_H
#define SPW_APPS_SIM_FOOTPRINT_H

#include "world.h"

/* Needs only the groups' plans. The error says what is needed and what is available. */
int footprint_check(const struct world *world);

#endif
