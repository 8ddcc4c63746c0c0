/* SPDX-License-Identifier: BSD-3-Clause */
/* The namespace: Read, Write and Flush on a file. The page cache is the volatile write cache. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "target.h"

bool
disk_open(struct target *target, const char *path)
{
	const char *fault = NULL;
	off_t bytes = 0;

	target->file = open(path, O_RDWR | O_CLOEXEC);
	if (target->file >= 0)
		bytes = lseek(target->file, 0, SEEK_END);
	if (target->file < 0 || bytes < 0)
		fault = strerror(errno);
	else if (flock(target->file, LOCK_EX | LOCK_NB) != 0)
		fault = "another process has locked it; is a target serving it already?";
	else if (bytes < 1 << BLOCK_SHIFT)
		fault = "it is smaller than one block of 512 bytes; size it with truncate -s";
	if (fault != NULL)
		fprintf(stderr, "nvmeof: cannot serve %s: %s\n", path, fault);
	target->blocks = (uint64_t)bytes >> BLOCK_SHIFT;
	return fault == NULL;
}

/* The kernel reports lost writes once and then forgets them, so no later flush can be trusted. */
uint16_t
disk_flush(struct target *target)
{
	if (!target->flush_failed && fdatasync(target->file) != 0) {
		perror("nvmeof: writes were lost");
		target->flush_failed = true;
	}
	return target->flush_failed ? NVME_WRITE_FAULT : NVME_SUCCESS;
}

static uint16_t
transfer(const struct target *target, struct request *request, bool writes)
{
	off_t offset = (off_t)(request->command.io.first_block << BLOCK_SHIFT);
	uint8_t *data = request->data;

	for (size_t left = request->command.sgl.length; left > 0;) {
		ssize_t moved = writes ? pwrite(target->file, data, left, offset)
				       : pread(target->file, data, left, offset);

		if (moved <= 0 && !writes)
			return NVME_READ_ERROR;
		if (moved <= 0)
			return errno == ENOSPC ? NVME_CAPACITY_EXCEEDED : NVME_WRITE_FAULT;
		data += moved;
		offset += moved;
		left -= (size_t)moved;
	}
	return NVME_SUCCESS;
}

uint16_t
disk_execute(struct target *target, struct request *request)
{
	const struct nvme_command *command = &request->command;
	uint64_t blocks = command->io.more_blocks + 1;
	bool flushes = command->opcode == NVME_IO_FLUSH;
	bool writes = command->opcode == NVME_IO_WRITE;
	uint16_t status;

	if (!flushes && !writes && command->opcode != NVME_IO_READ)
		return NVME_INVALID_OPCODE;
	if (command->namespace_id != NAMESPACE_ID &&
	    !(flushes && command->namespace_id == NVME_ALL_NAMESPACES))
		return NVME_INVALID_NAMESPACE;
	if (flushes)
		return disk_flush(target);
	if (blocks > target->blocks || command->io.first_block > target->blocks - blocks)
		return NVME_LBA_OUT_OF_RANGE;
	if (blocks << BLOCK_SHIFT != command->sgl.length)
		return NVME_SGL_LENGTH_INVALID;
	status = transfer(target, request, writes);
	if (status == NVME_SUCCESS && writes && (command->io.control & NVME_FORCE_UNIT_ACCESS))
		status = disk_flush(target);
	return status;
}
