/* SPDX-License-Identifier: BSD-3-Clause */
/* The C library calls with which programs look for a device's files. */

/* Each of these would make the headers rename or wrap the functions that we define. */
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS
#undef _FORTIFY_SOURCE

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "verbs/preload.h"
#include "verbs/sysfs.h"

/* The headers give the parameters reserved names. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses) */

/* One of the parameters is called `path`. */
#define REDIRECT(type, name, parameters, ...)                                                      \
	type name parameters                                                                       \
	{                                                                                          \
		char buffer[SYSFS_PATH_BYTES];                                                     \
                                                                                                   \
		path = sysfs_redirect(path, buffer);                                               \
		return REAL_IN(NULL, name)(__VA_ARGS__);                                           \
	}

#define REDIRECT_OPEN(name)                                                                        \
	int name(const char *path, int flags, ...)                                                 \
	{                                                                                          \
		char buffer[SYSFS_PATH_BYTES];                                                     \
		mode_t mode = 0;                                                                   \
		va_list args;                                                                      \
                                                                                                   \
		va_start(args, flags);                                                             \
		if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE)                         \
			mode = va_arg(args, mode_t);                                               \
		va_end(args);                                                                      \
		return REAL_IN(NULL, name)(sysfs_redirect(path, buffer), flags, mode);             \
	}

/* clang-format off */
REDIRECT_OPEN(open)
REDIRECT_OPEN(open64)
REDIRECT(FILE *, fopen, (const char *path, const char *mode), path, mode)
REDIRECT(FILE *, fopen64, (const char *path, const char *mode), path, mode)
REDIRECT(DIR *, opendir, (const char *path), path)
REDIRECT(int, access, (const char *path, int mode), path, mode)
REDIRECT(int, stat, (const char *path, struct stat *status), path, status)
REDIRECT(int, stat64, (const char *path, struct stat64 *status), path, status)
REDIRECT(int, statx, (int dir, const char *path, int flags, unsigned int mask, struct statx *status),
	 dir, path, flags, mask, status)
/* clang-format on */

/* NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses) */
