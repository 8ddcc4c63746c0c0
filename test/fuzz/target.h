/* SPDX-License-Identifier: BSD-3-Clause */
/* What every fuzz target defines. */
#ifndef SPW_FUZZ_TARGET_H
#define SPW_FUZZ_TARGET_H

#include "support/check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
