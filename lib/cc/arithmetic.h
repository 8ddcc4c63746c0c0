/* SPDX-License-Identifier: BSD-3-Clause */
/* Floating-point helpers that compile to a few instructions, with no call into libm. */
#ifndef SPW_CC_ARITHMETIC_H
#define SPW_CC_ARITHMETIC_H

#include <stdint.h>
#include <string.h>

static inline float
min_f(float a, float b)
{
	return a < b ? a : b;
}

static inline float
max_f(float a, float b)
{
	return a > b ? a : b;
}

static inline float
clamp_f(float value, float low, float high)
{
	return min_f(max_f(value, low), high);
}

/* One step of a moving average. A weight above 1 counts as 1. */
static inline float
blend(float average, float sample, float weight)
{
	return average + min_f(weight, 1) * (sample - average);
}

/* Exact at powers of two and straight between them: a float's bits are nearly its logarithm. */
static inline float
rough_log2(float positive)
{
	const int32_t one = 0x3f800000;
	int32_t bits;

	memcpy(&bits, &positive, sizeof(bits));
	return (float)(bits - one) * 0x1p-23F;
}

#endif
