/* SPDX-License-Identifier: BSD-3-Clause */
/* A file that gets its name only once it is complete and on disk. */
#ifndef FILECOPY_DRAFT_H
#define FILECOPY_DRAFT_H

#include <stddef.h>
#include <stdint.h>

struct draft {
	int directory_fd;
	int fd;
	const char *name;
	char stand_in[64]; /* its name meanwhile, where the file system demands one; else empty */
};

/*
 * These return zero or a negative errno: -EINVAL for a name that is not a plain file name, and
 * -EEXIST for one that is taken, since nothing is ever replaced.
 */

/* `name` must outlive the draft. Close the draft even if this fails. */
int draft_open(struct draft *draft, int directory_fd, const char *name, uint64_t size);
int draft_append(struct draft *draft, const uint8_t *bytes, size_t length);
int draft_publish(struct draft *draft);
/* An unpublished draft vanishes. */
void draft_close(struct draft *draft);

#endif
