/* SPDX-License-Identifier: BSD-3-Clause */
/* Arm's CRC32 instructions. In assembler, as older compilers hide the intrinsics without -march. */
#ifndef SPW_WIRE_ICRC_ARM_H
#define SPW_WIRE_ICRC_ARM_H

#include "wire/icrc_kernels.h"

#ifdef __clang__
#define ARM_TARGET_CRC		 __attribute__((target("crc")))
#define ARM_TARGET_CRC_AND_PMULL __attribute__((target("crc,aes")))
#else
#define ARM_TARGET_CRC		 __attribute__((target("+crc")))
#define ARM_TARGET_CRC_AND_PMULL __attribute__((target("+crc+crypto")))
#endif

static ALWAYS_INLINE ARM_TARGET_CRC uint32_t
step32(uint32_t crc, uint32_t word)
{
	__asm__("crc32w %w0, %w0, %w1" : "+r"(crc) : "r"(word));
	return crc;
}

static ALWAYS_INLINE ARM_TARGET_CRC uint32_t
step64(uint32_t crc, uint64_t words)
{
	__asm__("crc32x %w0, %w0, %x1" : "+r"(crc) : "r"(words));
	return crc;
}

#endif
