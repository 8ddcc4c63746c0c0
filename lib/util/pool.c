/* SPDX-License-Identifier: BSD-3-Clause */
/* A bounded stock of equal objects. */
#include "util/pool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/error.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(addr, size)	((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(addr, size) ((void)0)
#endif

int
pool_init(struct pool *pool, size_t object_bytes, uint32_t capacity)
{
	size_t stride = (object_bytes + CACHE_LINE_BYTES - 1) & ~(size_t)(CACHE_LINE_BYTES - 1);
	uint8_t *memory = aligned_alloc(CACHE_LINE_BYTES, stride * capacity);

	if (memory == NULL)
		return error_set(-ENOMEM, "cannot reserve %zu bytes of address space",
				 stride * capacity);
	*pool = (struct pool){ .fresh = memory,
			       .end = memory + stride * capacity,
			       .memory = memory,
			       .object_bytes = (uint32_t)stride };
	return 0;
}

void
pool_fini(struct pool *pool)
{
	free(pool->memory);
}

void *
pool_get(struct pool *pool)
{
	void *object = pool->free_list;

	if (object != NULL) {
		ASAN_UNPOISON_MEMORY_REGION(object, pool->object_bytes);
		memcpy(&pool->free_list, object, sizeof(void *));
	} else if (pool->fresh != pool->end) {
		object = pool->fresh;
		pool->fresh += pool->object_bytes;
	} else {
		return NULL;
	}
	pool->in_use++;
	return object;
}

void
pool_put(struct pool *pool, void *object)
{
	memcpy(object, &pool->free_list, sizeof(void *));
	ASAN_POISON_MEMORY_REGION(object, pool->object_bytes);
	pool->free_list = object;
	pool->in_use--;
}
