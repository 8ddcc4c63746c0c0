/* SPDX-License-Identifier: BSD-3-Clause */
/* The files that the kernel would have under /sys and /dev for spw0. */
#ifndef SPW_VERBS_SYSFS_H
#define SPW_VERBS_SYSFS_H

#include "spillway.h"

#pragma GCC visibility push(hidden)

#define SYSFS_PATH_BYTES 512

/* Tells which interface the open device has beneath it. */
void sysfs_note_device(const struct spw_device_attr *attr);
/* Returns `path` itself unless it is one of ours; then the file that stands in for it. */
const char *sysfs_redirect(const char *path, char buffer[SYSFS_PATH_BYTES]);

#pragma GCC visibility pop

#endif
