/* SPDX-License-Identifier: BSD-3-Clause */
/* Decides how bulk data reaches the shared buffers. */
#include "streaming.h"

#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

enum {
	/* A round starts with laps in the preferred way, then tries the other, then settles. */
	TRIAL_START = 4,
	TRIAL_END = 7,
	ROUND_LAPS = 96,
	/* Streaming spends memory bandwidth, so it has to win by an eighth. */
	MARGIN_SHIFT = 3,
};

void
streaming_end_lap(struct streaming *streaming, uint64_t now_ns)
{
	uint64_t *best_ns = streaming->best_ns;
	uint64_t lap_ns = now_ns - streaming->lap_start_ns;

	/* The quickest lap is the one least disturbed by other work, and by the change of way. */
	if (streaming->lap == 0 || streaming->lap == TRIAL_START || lap_ns < best_ns[streaming->on])
		best_ns[streaming->on] = lap_ns;
	streaming->lap = (streaming->lap + 1) % ROUND_LAPS;
	streaming->lap_bytes = 0;
	streaming->lap_start_ns = now_ns;
	if (streaming->lap == TRIAL_END)
		streaming->preferred =
			best_ns[true] + (best_ns[true] >> MARGIN_SHIFT) < best_ns[false];
	streaming->on = streaming->preferred !=
			(streaming->lap >= TRIAL_START && streaming->lap < TRIAL_END);
}

#ifdef __x86_64__

void
streaming_copy(uint8_t *to, const uint8_t *from, uint32_t len)
{
	for (uint32_t line = 0; line < len; line += CACHE_LINE_BYTES) {
#pragma GCC unroll 4
		for (size_t at = 0; at < CACHE_LINE_BYTES; at += sizeof(__m128i))
			_mm_stream_si128((__m128i *)(to + line + at),
					 _mm_load_si128((const __m128i *)(from + line + at)));
	}
}

void
streaming_fence(void)
{
	_mm_sfence();
}

#else

/* Arm cores notice a run of whole-line stores, and stream it by themselves. */
void
streaming_copy(uint8_t *to, const uint8_t *from, uint32_t len)
{
	memcpy(to, from, len);
}

void
streaming_fence(void)
{
}

#endif
