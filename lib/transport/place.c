/* SPDX-License-Identifier: BSD-3-Clause */
/* Stores payload in the program's memory. */
#include "transport/place.h"

#include <string.h>

static ALWAYS_INLINE void
store_in_order(uint8_t *to, const uint8_t *from, size_t length)
{
	const uint8_t *end = to + length;
	uint64_t word;

	for (; to != end && (uintptr_t)to % sizeof(word) != 0; to++)
		__atomic_store_n(to, *from++, __ATOMIC_RELEASE);
	for (; (size_t)(end - to) >= sizeof(word); to += sizeof(word), from += sizeof(word)) {
		memcpy(&word, from, sizeof(word));
		__atomic_store_n((uint64_t *)(void *)to, word, __ATOMIC_RELEASE);
	}
	for (; to != end; to++)
		__atomic_store_n(to, *from++, __ATOMIC_RELEASE);
}

/* Whatever lies at or after `tail` in the source is stored in order. */
static ALWAYS_INLINE void
store(uint8_t *to, const uint8_t *from, size_t length, const uint8_t *tail)
{
	size_t body = from < tail ? min_u64(length, (size_t)(tail - from)) : 0;

	if (body > 0)
		memcpy(to, from, body);
	store_in_order(to + body, from + body, length - body);
}

/*
 * Measures the start of [start, end): either how much of it later PSNs have placed, returning
 * true, or how much of it none has.
 */
static bool
starts_covered(const struct later_psns *later, uintptr_t start, uintptr_t end, size_t *length)
{
	uintptr_t covered_to = start;
	uintptr_t clear_to = end;

	for (uint64_t base = page_base(later->from); base < later->to; base += PAGE_PSNS) {
		const struct psn_page *page = ring_page(later->ring, base);

		if (page == NULL || page->high <= start || page->low >= end)
			continue;
		for (uint64_t placed = page->placed & page_range(base, later->from, later->to);
		     placed != 0 && covered_to < end;) {
			unsigned int i = take_lowest(&placed);

			if (page->start[i] <= covered_to)
				covered_to = max_u64(covered_to, page->start[i] + page->length[i]);
			else
				clear_to = min_u64(clear_to, page->start[i]);
		}
	}
	*length = (covered_to > start ? min_u64(covered_to, end) : clear_to) - start;
	return covered_to > start;
}

static NOINLINE void
store_around(uint8_t *to, const uint8_t *from, size_t length, const uint8_t *tail,
	     const struct later_psns *later)
{
	size_t step;

	for (size_t done = 0; done < length; done += step) {
		if (!starts_covered(later, (uintptr_t)to + done, (uintptr_t)to + length, &step))
			store(to + done, from + done, step, tail);
	}
}

void
place(const struct pieces *pieces, const uint8_t *data, uint32_t length, uint32_t tail_bytes,
      const struct later_psns *later)
{
	const uint8_t *tail = data + length - tail_bytes;

	for (unsigned int i = 0; i < pieces->count; i++) {
		const struct piece *piece = &pieces->piece[i];

		if (LIKELY(later->from >= later->to))
			store(piece->at, data, piece->length, tail);
		else
			store_around(piece->at, data, piece->length, tail, later);
		data += piece->length;
	}
}
