/* SPDX-License-Identifier: BSD-3-Clause */
/* Holds real memory against a script's versions of it, by the promises in docs/api.md. */
#ifndef SPW_TEST_ORACLE_H
#define SPW_TEST_ORACLE_H

#include "script.h"

/* Eight bytes of a message which, once seen, promise that all before them has been stored. */
struct witness {
	unsigned int op;
	uint32_t at;	 /* in the message */
	uint32_t offset; /* in the target */
	uint64_t value;
};

struct oracle {
	const struct script *script;
	uint8_t *target;
	uint8_t *results;
	unsigned int posted;
	unsigned int stored; /* this many ops are known to be in the target */

	struct witness *witnesses;
	unsigned int witness_count;
	unsigned int witnesses_seen;

	uint8_t *expected_results;
	uint16_t *result_owner;	 /* for each byte, the latest READ posted that covers it */
	uint16_t *version_read;	 /* for each target byte, the newest that a READ has shown */
	unsigned int read_floor; /* a READ has shown the tail that ends this many ops */
};

/* Fills in both areas. */
void oracle_init(struct oracle *oracle, const struct script *script, uint8_t *target,
		 uint8_t *results, bool strict);
void oracle_fini(struct oracle *oracle);

/* The next op is about to be posted. */
void oracle_post(struct oracle *oracle);
/* Looks at the target as a program that polls memory would. Call it as often as possible. */
void oracle_watch(struct oracle *oracle);
/* A completion says that op `index` has been stored. */
void oracle_stored(struct oracle *oracle, unsigned int index);
/* Checks a completed READ, then overwrites its bytes as a program may. */
void oracle_read(struct oracle *oracle, unsigned int index, bool after_earlier_reads);
void oracle_atomic(const struct oracle *oracle, unsigned int index, const uint8_t *result);
/* All has completed: the target is checked, and then overwritten. */
void oracle_conclude(struct oracle *oracle);
/* Nothing has changed since oracle_conclude(). */
void oracle_check_at_rest(const struct oracle *oracle);

#endif
