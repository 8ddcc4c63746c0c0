/* SPDX-License-Identifier: BSD-3-Clause */
/* The invariant CRC of RoCEv2, by the fastest kernel that this CPU has. */
#ifndef SPW_WIRE_ICRC_H
#define SPW_WIRE_ICRC_H

#include "util/base.h"

#define ICRC_BYTES 4

/* Each returns the value to store, little-endian, after the pad. */
struct icrc_kernel {
	const char *name;
	/*
	 * `len` runs from the IP header through the pad: whole words, and at least the BTH. `soon`
	 * is where the payload is likely to go, or zero. Summing leaves the memory bus idle, so a
	 * kernel may prefetch from there meanwhile; it need not be a valid address.
	 */
	uint32_t (*sum)(const uint8_t *ip, size_t len, bool ipv6, uintptr_t soon);
	/*
	 * Appends `payload`, and zeros up to a multiple of four, to `header_len` bytes of headers
	 * (a multiple of four) at `ip`. It sums the bytes it stored, so the source may be changing.
	 * It reads nothing outside the payload, and may write up to 64 bytes past the pad.
	 */
	uint32_t (*copy_sum)(uint8_t *ip, size_t header_len, bool ipv6, const uint8_t *payload,
			     size_t payload_len);
};

/* The kernels that this CPU can run, fastest first; NULL past the last. */
const struct icrc_kernel *icrc_kernel_at(unsigned int index);

#endif
