/* SPDX-License-Identifier: BSD-3-Clause */
/* `spillway run --report`: one line of JSON for each QP that was used, when it ends. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "verbs/environment.h"
#include "verbs/objects.h"

void
report_qp(struct qp *qp)
{
	static const char *const types[] = {
		[IBV_QPT_RC] = "rc", [IBV_QPT_UC] = "uc", [IBV_QPT_UD] = "ud"
	};
	const char *path = secure_getenv(VERBS_ENV_REPORT);
	struct spw_device_attr device = { .size = sizeof(device) };
	struct spw_qp_stats stats = { .size = sizeof(stats) };
	char addr[SPW_GID_TEXT_BYTES];
	int fd;

	if (path == NULL || spw_qp_stats(qp->spw, &stats) != 0)
		return;
	if (qp->ibv.state < IBV_QPS_RTR && stats.packets == 0 && stats.bytes_received == 0)
		return;
	spw_device_query(verbs_spw_device(qp->ibv.context), &device);
	/* One appending write a line, so that the processes of a job can share the file. */
	fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, DEFFILEMODE);
	if (fd < 0 ||
	    dprintf(fd,
		    "{\"pid\":%d,\"addr\":\"%s\",\"qpn\":%u,\"type\":\"%s\",\"sprayed\":%s,"
		    "\"paths_used\":%u,\"bytes_sent\":%" PRIu64 ",\"bytes_received\":%" PRIu64
		    ",\"packets\":%" PRIu64 ",\"retransmits\":%" PRIu64 ",\"placed_early\":%" PRIu64
		    "}\n",
		    getpid(), spw_gid_format(&device.gid, addr), qp->ibv.qp_num,
		    types[qp->ibv.qp_type], stats.format == SPW_FORMAT_SPRAYED ? "true" : "false",
		    stats.paths_used, stats.bytes_sent, stats.bytes_received, stats.packets,
		    stats.retransmits, stats.placed_early) < 0)
		verbs_fail(errno, "cannot write the report to %s: %m", path);
	if (fd >= 0)
		close(fd);
}
