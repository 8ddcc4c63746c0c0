/* SPDX-License-Identifier: BSD-3-Clause */
/* A file that gets its name only once it is complete and on disk. */
#include "draft.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { FILE_MODE = 0666 }; /* less the umask */

/* One path component, so that it cannot lead out of the directory; and safe to print. */
static bool
is_plain_name(const char *name)
{
	for (const char *c = name; *c != '\0'; c++) {
		if (*c == '/' || iscntrl((unsigned char)*c))
			return false;
	}
	return name[0] != '\0' && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

/* A nameless file vanishes even if this process is killed; NFS and Lustre have none. */
static int
create(struct draft *draft)
{
	static atomic_uint serial;

	draft->fd = openat(draft->directory_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, FILE_MODE);
	if (draft->fd < 0 && errno == EOPNOTSUPP) {
		snprintf(draft->stand_in, sizeof(draft->stand_in), ".filecopy-%lld-%d-%u.partial",
			 (long long)time(NULL), getpid(), serial++);
		draft->fd = openat(draft->directory_fd, draft->stand_in,
				   O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, FILE_MODE);
	}
	return draft->fd < 0 ? -errno : 0;
}

int
draft_open(struct draft *draft, int directory_fd, const char *name, uint64_t size)
{
	struct stat existing;
	int rc;

	*draft = (struct draft){ .directory_fd = directory_fd, .fd = -1, .name = name };
	if (!is_plain_name(name))
		return -EINVAL;
	if (size > INT64_MAX)
		return -EFBIG;
	if (fstatat(directory_fd, name, &existing, AT_SYMLINK_NOFOLLOW) == 0)
		return -EEXIST;
	if (errno != ENOENT)
		return -errno;
	rc = create(draft);
	if (rc < 0 || size == 0)
		return rc;
	/* Where it can be done, this finds a full disk before any data moves. */
	if (fallocate(draft->fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size) < 0 && errno != EOPNOTSUPP)
		return -errno;
	return 0;
}

int
draft_append(struct draft *draft, const uint8_t *bytes, size_t length)
{
	while (length > 0) {
		ssize_t written = write(draft->fd, bytes, length);

		if (written < 0)
			return -errno;
		bytes += written;
		length -= (size_t)written;
	}
	return 0;
}

int
draft_publish(struct draft *draft)
{
	char self[sizeof("/proc/self/fd/-2147483648")];
	int rc;

	snprintf(self, sizeof(self), "/proc/self/fd/%d", draft->fd);
	if (fsync(draft->fd) < 0 ||
	    linkat(AT_FDCWD, self, draft->directory_fd, draft->name, AT_SYMLINK_FOLLOW) < 0)
		return -errno;
	if (fsync(draft->directory_fd) == 0)
		return 0;
	rc = -errno;
	unlinkat(draft->directory_fd, draft->name, 0);
	return rc;
}

void
draft_close(struct draft *draft)
{
	if (draft->fd < 0)
		return;
	if (draft->stand_in[0] != '\0')
		unlinkat(draft->directory_fd, draft->stand_in, 0);
	close(draft->fd);
}
