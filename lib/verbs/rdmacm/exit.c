/* SPDX-License-Identifier: BSD-3-Clause */
/* Disconnects at exit. The kernel does that for a process that ends, and programs rely on it. */
#include "verbs/rdmacm/rdmacm.h"

/* Time for a disconnect request to be sent four times. */
#define GOODBYE_MS	400
#define GOODBYE_STEP_MS 10
#define GIVE_UP_S	1

static void *
say_goodbye(void *unused)
{
	struct id *id;

	host_lock();
	LIST_FOREACH(id, &host.ids, link)
	{
		if (id->conn != NULL && !id->inherited && id->stage == STAGE_CONNECTION)
			spw_conn_disconnect(id->conn);
	}
	/* Nobody repeats a lost request once the process has gone. */
	news_drain(0);
	for (int ms = 0; ms < GOODBYE_MS && host.established > 0; ms += GOODBYE_STEP_MS)
		news_drain(GOODBYE_STEP_MS);
	host_unlock(0);
	return unused;
}

/* exit() may come from a signal handler that interrupted a lock's holder, so a thread does it. */
__attribute__((destructor)) static void
disconnect_at_exit(void)
{
	struct timespec deadline;
	pthread_t thread;

	if (host.context == NULL ||
	    verbs_thread_start(&thread, "spw-goodbye", say_goodbye, NULL) != 0)
		return;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += GIVE_UP_S;
	pthread_timedjoin_np(thread, NULL, &deadline);
}
