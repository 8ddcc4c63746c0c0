/* SPDX-License-Identifier: BSD-3-Clause */
/* A first RDMA WRITE: one process writes a greeting straight into another's memory. */
#include <spillway.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* What each end tells the other, by any means it likes. */
struct card {
	struct spw_qp_address qp;
	uint64_t addr;
	uint32_t key;
};

static void
check(bool ok, const char *why)
{
	if (!ok) {
		fprintf(stderr, "first_write: %s\n", why != NULL ? why : spw_last_error());
		exit(EXIT_FAILURE);
	}
}

static void
swap(int fd, const void *own, void *theirs, ssize_t size)
{
	check(send(fd, own, size, MSG_NOSIGNAL) == size && read(fd, theirs, size) == size,
	      "the other process has gone");
}

int
main(void)
{
	static char buffer[64];
	struct spw_cq_attr cq_attr = { .size = sizeof(cq_attr), .depth = 1 };
	struct spw_qp_init_attr qp_attr = { .size = sizeof(qp_attr), .send_depth = 1 };
	struct card own = { .addr = (uintptr_t)buffer }, peer;
	struct spw_device *device;
	struct spw_pd *pd;
	struct spw_mr *mr;
	struct spw_qp *qp;
	int fds[2], status = 0;
	char token = 0;

	check(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds) == 0, "cannot make a socket pair");
	bool is_writer = fork() == 0;
	int fd = fds[is_writer];
	close(fds[!is_writer]);

	/* With no settings this opens the `local` port; SPILLWAY_PORT chooses another. */
	check(spw_device_open(NULL, &device) == 0, NULL);
	check(spw_pd_create(device, &pd) == 0, NULL);
	check(spw_mr_register(pd, buffer, sizeof(buffer),
			      SPW_ACCESS_LOCAL_WRITE | SPW_ACCESS_REMOTE_WRITE, &mr) == 0,
	      NULL);
	check(spw_cq_create(device, &cq_attr, &qp_attr.send_cq) == 0, NULL);
	qp_attr.recv_cq = qp_attr.send_cq;
	check(spw_qp_create(pd, &qp_attr, &qp) == 0, NULL);

	spw_qp_address(qp, &own.qp);
	own.key = spw_mr_key(mr);
	swap(fd, &own, &peer, sizeof(own));
	check(spw_qp_connect(qp, &peer.qp) == 0, NULL);
	swap(fd, &token, &token, 1); /* Both ends are connected. */

	if (is_writer) {
		struct spw_sge sge = { own.addr, sizeof(buffer), own.key };
		struct spw_send_wr wr = { .opcode = SPW_OP_WRITE,
					  .flags = SPW_SEND_SIGNALED,
					  .sges = &sge,
					  .num_sge = 1,
					  .remote_addr = peer.addr,
					  .remote_key = peer.key };
		struct spw_wc wc;

		snprintf(buffer, sizeof(buffer), "Hello from process %d", getpid());
		check(spw_qp_post_send(qp, &wr, 1) == 1, NULL);
		check(spw_cq_wait(qp_attr.send_cq, &wc, 1, -1) == 1, NULL);
		check(wc.status == SPW_OK, spw_qp_failure(qp));
	} else {
		/* The target makes no call: the bytes simply appear. */
		check(wait(&status) > 0 && status == 0, "the writer failed");
		printf("Process %d found in its memory: %s\n", getpid(), buffer);
	}
	spw_device_close(device);
	return EXIT_SUCCESS;
}
