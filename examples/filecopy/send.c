/* SPDX-License-Identifier: BSD-3-Clause */
/* The sending end: reads the file a slot at a time and WRITEs it into the receiver's ring. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "link.h"

#define PROGRESS_PERIOD_S  0.1
#define PROGRESS_LOG_SHARE 0.25
#define ERASE_LINE	   "\r\033[K"

struct sender {
	struct link link;
	int fd;
	struct stat before;
	uint64_t size;
	struct message grant;
	double start_s;
	double next_progress; /* seconds, or a share of the file */
	bool on_terminal;
};

static double
now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double
gbps(uint64_t bytes, double seconds)
{
	return seconds > 0 ? (double)bytes * 8 / 1e9 / seconds : 0;
}

static void
show_progress(struct sender *sender, uint64_t sent)
{
	double share = (double)sent / (double)sender->size;
	double seconds = now_s() - sender->start_s;

	/* A terminal's line is redrawn often; a log gets a few. */
	if ((sender->on_terminal ? seconds : share) < sender->next_progress)
		return;
	sender->next_progress =
		sender->on_terminal ? seconds + PROGRESS_PERIOD_S : share + PROGRESS_LOG_SHARE;
	fprintf(stderr, "%s%3.0f%%  %" PRIu64 " MiB  %.2f Gb/s%s",
		sender->on_terminal ? ERASE_LINE : "", 100 * share, sent >> 20, gbps(sent, seconds),
		sender->on_terminal ? "" : "\n");
}

static bool
open_source(struct sender *sender, const char *path)
{
	/* Without O_NONBLOCK, a FIFO would hang here instead of being refused below. */
	sender->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (sender->fd < 0 || fstat(sender->fd, &sender->before) < 0)
		return link_fail(&sender->link, "cannot open it: %s", strerror(errno));
	sender->size = (uint64_t)sender->before.st_size;
	return S_ISREG(sender->before.st_mode) || link_fail(&sender->link, "not a regular file");
}

static bool
offer(struct sender *sender, struct spw_device *device, const char *path, const char *receiver)
{
	struct message message = { .kind = OFFER, .value = sender->size };
	struct link *link = &sender->link;
	struct spw_gid gid;

	if (spw_gid_parse(receiver, &gid) < 0 ||
	    spw_conn_connect(device, link->qp, &gid, SERVICE_PORT, NULL, &link->conn) < 0)
		return link_fail(link, "%s", spw_last_error());
	snprintf(message.text, sizeof(message.text), "%s", basename(path));
	return link_send(link, &message) && link_expect(link, GRANT, &sender->grant);
}

static bool
read_fully(struct sender *sender, uint8_t *buffer, size_t length)
{
	while (length > 0) {
		ssize_t got = read(sender->fd, buffer, length);

		if (got <= 0)
			return link_fail(&sender->link, "cannot read it: %s",
					 got < 0 ? strerror(errno) : "it shrank while being sent");
		buffer += got;
		length -= (size_t)got;
	}
	return true;
}

static bool
send_chunk(struct sender *sender, uint64_t chunk)
{
	struct link *link = &sender->link;
	uint64_t left = sender->size - chunk * SLOT_BYTES;
	uint64_t slot = chunk % SLOTS;
	struct spw_sge sge = { (uintptr_t)link->ring[slot], left < SLOT_BYTES ? left : SLOT_BYTES,
			       spw_mr_key(link->ring_mr) };
	struct spw_send_wr wr = {
		.opcode = SPW_OP_WRITE_IMM,
		.sges = &sge,
		.num_sge = 1,
		.remote_addr = sender->grant.value + slot * SLOT_BYTES,
		.remote_key = sender->grant.key,
	};

	/* Requests complete in order, so this frees our slot. A credit has freed the receiver's. */
	return link_drain(link, SLOTS - 1) && read_fully(sender, link->ring[slot], sge.length) &&
	       link_post(link, &wr);
}

static bool
stream(struct sender *sender)
{
	uint64_t chunks = (sender->size + SLOT_BYTES - 1) / SLOT_BYTES;
	struct message credit;
	uint64_t sent = 0;

	for (uint64_t stored = 0; stored < chunks; stored++) {
		while (sent < chunks && sent - stored < SLOTS) {
			if (!send_chunk(sender, sent++))
				return false;
		}
		if (!link_expect(&sender->link, CREDIT, &credit))
			return false;
		show_progress(sender, stored * SLOT_BYTES);
	}
	return true;
}

/* A file that was written to meanwhile would arrive as a mixture of two versions. */
static bool
check_unchanged(struct sender *sender)
{
	const struct stat *before = &sender->before;
	struct stat after;
	uint8_t more;

	if (fstat(sender->fd, &after) == 0 && after.st_mtim.tv_sec == before->st_mtim.tv_sec &&
	    after.st_mtim.tv_nsec == before->st_mtim.tv_nsec && read(sender->fd, &more, 1) == 0)
		return true;
	return link_fail(&sender->link, "it changed while being sent; send it again");
}

static bool
transfer(struct sender *sender)
{
	struct spw_qp_stats stats = { .size = sizeof(stats) };
	struct link *link = &sender->link;
	struct message stored;
	double seconds;
	bool ok;

	sender->start_s = now_s();
	sender->next_progress = sender->on_terminal ? 0 : PROGRESS_LOG_SHARE;
	ok = stream(sender);
	seconds = now_s() - sender->start_s;
	if (sender->on_terminal)
		fputs(ERASE_LINE, stderr);
	spw_qp_stats(link->qp, &stats);
	if (!ok || !check_unchanged(sender) ||
	    !link_send(link, &(struct message){ .kind = COMMIT }) ||
	    !link_expect(link, STORED, &stored))
		return false;
	printf("Sent %" PRIu64 " bytes in %.3f s: %.2f Gb/s, then %.3f s to sync\n", sender->size,
	       seconds, gbps(sender->size, seconds), now_s() - sender->start_s - seconds);
	printf("%s; paths used: %u; packets: %" PRIu64 ", placed early: %" PRIu64
	       ", resent: %" PRIu64 "\n",
	       stats.format == SPW_FORMAT_SPRAYED ? "Sprayed" : "Standard RoCEv2", stats.paths_used,
	       stats.packets, stored.value, stats.retransmits);
	return true;
}

int
send_file(struct spw_device *device, const char *path, const char *receiver)
{
	struct sender sender = { .on_terminal = isatty(STDERR_FILENO) };
	bool ok = open_source(&sender, path) && link_open(&sender.link, device, 0) &&
		  offer(&sender, device, path, receiver) && transfer(&sender);

	if (!ok)
		fprintf(stderr, "filecopy: %s: %s\n", path, sender.link.error);
	link_close(&sender.link);
	if (sender.fd >= 0)
		close(sender.fd);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
