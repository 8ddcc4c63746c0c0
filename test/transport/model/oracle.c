/* SPDX-License-Identifier: BSD-3-Clause */
/* Holds real memory against a script's versions of it, by the promises in docs/api.md. */
#include "oracle.h"

#include <stdlib.h>
#include <string.h>

#include "support/check.h"

#define CHUNK_BYTES 32U
#define SCRIBBLE    0x5a

static uint32_t
result_bytes(const struct oracle *oracle)
{
	return RESULT_SCALE * oracle->script->shape.target_bytes;
}

static void
add_witness(struct oracle *oracle, unsigned int index, uint32_t at)
{
	struct piece piece = scatter_locate(&oracle->script->ops[index].target, at);
	struct witness *witness = &oracle->witnesses[oracle->witness_count];

	if (piece.length < WORD_BYTES)
		return;
	*witness = (struct witness){ .op = index, .at = at, .offset = piece.offset };
	memcpy(&witness->value, script_version(oracle->script, index + 1) + piece.offset,
	       WORD_BYTES);
	oracle->witness_count++;
}

static void
add_witnesses(struct oracle *oracle, unsigned int index, bool strict)
{
	const struct op *op = &oracle->script->ops[index];
	uint32_t tail = op->length - min_u32(op->length, TAIL_BYTES);

	if (!op_carries_bytes(op) || op->length < WORD_BYTES)
		return;
	for (uint32_t at = 0; strict && at < tail; at += oracle->script->shape.mtu)
		add_witness(oracle, index, at);
	add_witness(oracle, index, tail);
	add_witness(oracle, index, op->length - WORD_BYTES);
}

void
oracle_init(struct oracle *oracle, const struct script *script, uint8_t *target, uint8_t *results,
	    bool strict)
{
	const struct script_shape *shape = &script->shape;
	size_t most_witnesses = (size_t)shape->ops * (shape->longest / shape->mtu + 3);

	*oracle = (struct oracle){ .script = script, .target = target, .results = results };
	oracle->witnesses = must_alloc(most_witnesses * sizeof(*oracle->witnesses));
	oracle->expected_results = must_alloc(result_bytes(oracle));
	oracle->result_owner = must_alloc(result_bytes(oracle) * sizeof(uint16_t));
	oracle->version_read = must_alloc(shape->target_bytes * sizeof(uint16_t));
	memcpy(target, script_version(script, 0), shape->target_bytes);
	memset(results, 0, result_bytes(oracle));
	for (unsigned int i = 0; i < shape->ops; i++)
		add_witnesses(oracle, i, strict);
}

void
oracle_fini(struct oracle *oracle)
{
	free(oracle->witnesses);
	free(oracle->expected_results);
	free(oracle->result_owner);
	free(oracle->version_read);
}

void
oracle_post(struct oracle *oracle)
{
	const struct op *op = &oracle->script->ops[oracle->posted];

	for (unsigned int i = 0; op->opcode == SPW_OP_READ && i < op->local.count; i++)
		for (uint32_t at = 0; at < op->local.pieces[i].length; at++)
			oracle->result_owner[op->local.pieces[i].offset + at] = oracle->posted;
	oracle->posted++;
}

/* The first version from `oldest` on that has these bytes, or one past `newest`. */
static unsigned int
find_version(const struct script *script, unsigned int oldest, unsigned int newest, uint32_t offset,
	     const uint8_t *bytes, uint32_t length)
{
	while (oldest <= newest &&
	       memcmp(script_version(script, oldest) + offset, bytes, length) != 0)
		oldest++;
	return oldest;
}

/* Each byte must be as the first `done` ops left it, or as a later posted one did. */
static void
require_range(const struct oracle *oracle, unsigned int done, struct piece range, const char *why,
	      unsigned int index)
{
	const uint8_t *target = oracle->target;
	unsigned int posted = oracle->posted;
	uint32_t end = range.offset + range.length;

	for (uint32_t at = range.offset, part; at < end; at += part) {
		part = min_u32(CHUNK_BYTES, end - at);
		if (find_version(oracle->script, done, posted, at, target + at, part) <= posted)
			continue;
		for (uint32_t i = at; i < at + part; i++)
			if (find_version(oracle->script, done, posted, i, target + i, 1) > posted)
				check_fail(
					"%s of op %u, but target byte %u is not what the first %u "
					"ops, or up to %u, leave there",
					why, index, i, done, posted);
	}
}

static void
require_stored(struct oracle *oracle, unsigned int done, const char *why, unsigned int index)
{
	if (done <= oracle->stored)
		return;
	require_range(oracle, done, (struct piece){ 0, oracle->script->shape.target_bytes }, why,
		      index);
	oracle->stored = done;
}

static void
believe(struct oracle *oracle, const struct witness *witness)
{
	static const char why[] = "memory shows bytes that are promised to follow the rest";
	const struct op *op = &oracle->script->ops[witness->op];
	bool last = witness->at + WORD_BYTES == op->length;

	require_stored(oracle, witness->op + last, why, witness->op);
	for (uint32_t at = 0; !last && at < witness->at;) {
		struct piece piece = scatter_locate(&op->target, at);

		piece.length = min_u32(piece.length, witness->at - at);
		require_range(oracle, witness->op + 1, piece, why, witness->op);
		at += piece.length;
	}
}

void
oracle_watch(struct oracle *oracle)
{
	const struct witness *newest = NULL;

	for (unsigned int i = oracle->witnesses_seen; i < oracle->witness_count; i++) {
		const struct witness *witness = &oracle->witnesses[i];

		if (witness->op >= oracle->posted)
			break;
		if (memcmp(oracle->target + witness->offset, &witness->value, WORD_BYTES) == 0) {
			newest = witness;
			oracle->witnesses_seen = i + 1;
		}
	}
	if (newest != NULL)
		believe(oracle, newest);
}

void
oracle_stored(struct oracle *oracle, unsigned int index)
{
	require_stored(oracle, index + 1, "there is a completion", index);
}

/* A READ may see later ops, up to the first that is fenced. */
static unsigned int
newest_readable(const struct oracle *oracle, unsigned int index)
{
	do
		index++;
	while (index < oracle->posted && !(oracle->script->ops[index].flags & SPW_SEND_FENCE));
	return index;
}

/* If a READ shows the end of a later message, the READs after it must show all before that. */
static void
note_tails_read(struct oracle *oracle, const struct op *read)
{
	for (unsigned int i = 0; i < oracle->witness_count; i++) {
		const struct witness *witness = &oracle->witnesses[i];
		uint32_t at = witness->offset - read->target.pieces[0].offset;

		if (witness->at + WORD_BYTES != oracle->script->ops[witness->op].length ||
		    at >= read->length)
			continue;

		struct piece piece = scatter_locate(&read->local, at);

		/* Bytes that a later READ has since stored prove nothing about this one. */
		if (piece.length >= WORD_BYTES &&
		    &oracle->script->ops[oracle->result_owner[piece.offset]] == read &&
		    memcmp(oracle->results + piece.offset, &witness->value, WORD_BYTES) == 0)
			oracle->read_floor = max_u32(oracle->read_floor, witness->op + 1);
	}
}

void
oracle_read(struct oracle *oracle, unsigned int index, bool after_earlier_reads)
{
	const struct op *op = &oracle->script->ops[index];
	unsigned int newest = newest_readable(oracle, index);
	unsigned int floor = oracle->read_floor;

	note_tails_read(oracle, op);
	for (uint32_t at = 0; at < op->length; at++) {
		uint32_t to = scatter_locate(&op->local, at).offset;
		uint32_t from = op->target.pieces[0].offset + at;
		unsigned int oldest = index;

		if (oracle->result_owner[to] != index)
			continue;
		if (after_earlier_reads)
			oldest = max_u32(oldest, max_u32(floor, oracle->version_read[from]));

		unsigned int version =
			find_version(oracle->script, oldest, newest, from, oracle->results + to, 1);

		if (version > newest)
			check_fail("byte %u of READ %u is not what the first %u ops, or up to %u, "
				   "leave at target byte %u",
				   at, index, oldest, newest, from);
		oracle->version_read[from] = version;
		oracle->results[to] ^= SCRIBBLE;
		oracle->expected_results[to] = oracle->results[to];
	}
}

void
oracle_atomic(const struct oracle *oracle, unsigned int index, const uint8_t *result)
{
	uint32_t offset = oracle->script->ops[index].target.pieces[0].offset;

	if (memcmp(result, script_version(oracle->script, index) + offset, WORD_BYTES) != 0)
		check_fail("atomic %u did not see what the ops before it left", index);
}

void
oracle_conclude(struct oracle *oracle)
{
	oracle->stored = 0;
	oracle_stored(oracle, oracle->script->shape.ops - 1);
	memset(oracle->target, SCRIBBLE, oracle->script->shape.target_bytes);
}

void
oracle_check_at_rest(const struct oracle *oracle)
{
	for (uint32_t at = 0; at < oracle->script->shape.target_bytes; at++)
		if (oracle->target[at] != SCRIBBLE)
			check_fail("target byte %u changed after every op had completed", at);
	for (uint32_t at = 0; at < result_bytes(oracle); at++)
		if (oracle->results[at] != oracle->expected_results[at])
			check_fail("result byte %u changed after READ %u had completed", at,
				   oracle->result_owner[at]);
}
