/* SPDX-License-Identifier: BSD-3-Clause */
/* Waiting for an event as a call into the kernel does. */
#ifndef SPW_VERBS_WAIT_H
#define SPW_VERBS_WAIT_H

#include <stdint.h>
#include <sys/queue.h>

#pragma GCC visibility push(hidden)

/* Part of a channel or context, which programs destroy with a thread still asleep on it. */
struct waitable {
	LIST_ENTRY(waitable) link;
	uint64_t serial;
};

/* All that exist under one lock, which each call below needs. */
struct waitables {
	void (*lock)(void);
	void (*unlock)(void);
	LIST_HEAD(, waitable) members;
	uint64_t added;
	uint64_t removed;
};

void waitable_add(struct waitables *all, struct waitable *waitable);
void waitable_remove(struct waitables *all, struct waitable *waitable);

/*
 * Sleeps without the lock, as a read() of `fd` would, and returns 0 once that is readable.
 * Otherwise returns EAGAIN under O_NONBLOCK, or EINTR after a signal that does not restart calls;
 * the waitable may then be gone. Once it has been removed, only such a signal ends the sleep.
 */
int waitable_sleep(struct waitables *all, const struct waitable *waitable, int fd);

#pragma GCC visibility pop

#endif
