/* SPDX-License-Identifier: BSD-3-Clause */
/* Waiting for an event as a call into the kernel does. */
#include "verbs/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

#define NO_DESCRIPTOR (-1)

void
waitable_add(struct waitables *all, struct waitable *waitable)
{
	waitable->serial = all->added++;
	LIST_INSERT_HEAD(&all->members, waitable, link);
}

void
waitable_remove(struct waitables *all, struct waitable *waitable)
{
	LIST_REMOVE(waitable, link);
	all->removed++;
}

static bool
still_exists(const struct waitables *all, uint64_t serial)
{
	const struct waitable *each = LIST_FIRST(&all->members);

	while (each != NULL && each->serial != serial)
		each = LIST_NEXT(each, link);
	return each != NULL;
}

static bool
is_fault(int signo)
{
	return signo == SIGSEGV || signo == SIGBUS || signo == SIGFPE || signo == SIGILL ||
	       signo == SIGABRT;
}

/* poll() never restarts and does not name the signal, so ask whether any could end a read(). */
static bool
signals_restart(void)
{
	for (int signo = 1; signo < NSIG; signo++) {
		struct sigaction action;

		if (is_fault(signo) || sigaction(signo, NULL, &action) != 0)
			continue;
		if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
		    !(action.sa_flags & SA_RESTART))
			return false;
	}
	return true;
}

static int
sleep_unlocked(struct waitables *all, int fd)
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	int error;

	all->unlock();
	do
		error = poll(&readable, 1, -1) < 0 ? errno : 0;
	while (error == EINTR && signals_restart());
	all->lock();
	return error;
}

int
waitable_sleep(struct waitables *all, const struct waitable *waitable, int fd)
{
	uint64_t serial = waitable->serial;
	uint64_t removed = all->removed;
	int flags = fcntl(fd, F_GETFL);
	int error;

	if (flags < 0)
		return errno;
	if (flags & O_NONBLOCK)
		return EAGAIN;
	error = sleep_unlocked(all, fd);
	if (error == 0 && all->removed != removed && !still_exists(all, serial))
		error = sleep_unlocked(all, NO_DESCRIPTOR);
	return error;
}
