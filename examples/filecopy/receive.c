/* SPDX-License-Identifier: BSD-3-Clause */
/* The receiving end: a thread for each sender, which drains that sender's ring into a file. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "draft.h"
#include "link.h"

/* Bounds memory at this many rings. Further senders wait for a seat. */
enum { MAX_SENDERS = 32 };

struct receiver {
	struct spw_device *device;
	int directory_fd;
	sem_t seats;
	atomic_bool any_failed;
};

struct transfer {
	struct receiver *receiver;
	struct link link;
	struct message offer;
	struct draft draft;
};

static bool
disk_ok(struct transfer *transfer, int rc)
{
	if (rc == -EINVAL && transfer->draft.fd < 0)
		return link_fail(&transfer->link, "the name is not a plain file name");
	return rc == 0 || link_fail(&transfer->link, "cannot store %s: %s", transfer->offer.text,
				    strerror(-rc));
}

static bool
take_offer(struct transfer *transfer)
{
	struct link *link = &transfer->link;
	struct message *offer = &transfer->offer;
	struct message grant = { GRANT, spw_mr_key(link->ring_mr), (uintptr_t)link->ring, "" };

	if (!link_expect(link, OFFER, offer))
		return false;
	offer->text[TEXT_BYTES - 1] = '\0';
	return disk_ok(transfer, draft_open(&transfer->draft, transfer->receiver->directory_fd,
					    offer->text, offer->value)) &&
	       link_send(link, &grant);
}

static bool
take_chunks(struct transfer *transfer)
{
	struct link *link = &transfer->link;
	uint64_t left = transfer->offer.value;

	for (uint64_t slot = 0; left > 0; slot = (slot + 1) % SLOTS) {
		uint64_t due = left < SLOT_BYTES ? left : SLOT_BYTES;
		struct message chunk;

		if (!link_expect(link, CHUNK, &chunk))
			return false;
		if (chunk.value != due)
			return link_fail(link, "a chunk has %" PRIu64 " bytes, not %" PRIu64,
					 chunk.value, due);
		if (!disk_ok(transfer, draft_append(&transfer->draft, link->ring[slot], due)) ||
		    !link_send(link, &(struct message){ .kind = CREDIT }))
			return false;
		left -= due;
	}
	return true;
}

static bool
store(struct transfer *transfer)
{
	struct link *link = &transfer->link;
	struct message commit;

	if (!link_open(link, transfer->receiver->device,
		       SPW_ACCESS_LOCAL_WRITE | SPW_ACCESS_REMOTE_WRITE))
		return false;
	if (spw_conn_accept(link->conn, link->qp, NULL) < 0)
		return link_fail(link, "%s", spw_last_error());
	return take_offer(transfer) && take_chunks(transfer) &&
	       link_expect(link, COMMIT, &commit) &&
	       disk_ok(transfer, draft_publish(&transfer->draft));
}

static void *
serve(void *arg)
{
	struct transfer *transfer = arg;
	struct receiver *receiver = transfer->receiver;
	struct link *link = &transfer->link;
	struct spw_conn_info info = { .size = sizeof(info) };
	struct spw_qp_stats stats = { .size = sizeof(stats) };
	struct message verdict = { .kind = FAILED };
	char sender[SPW_GID_TEXT_BYTES];

	spw_conn_query(link->conn, &info);
	spw_gid_format(&info.peer, sender);
	if (store(transfer)) {
		spw_qp_stats(link->qp, &stats);
		verdict = (struct message){ .kind = STORED, .value = stats.placed_early };
		printf("Stored %s from %s: %" PRIu64 " bytes\n", transfer->offer.text, sender,
		       transfer->offer.value);
	} else {
		memcpy(verdict.text, link->error, sizeof(verdict.text));
		receiver->any_failed = true;
	}
	draft_close(&transfer->draft);
	if (verdict.kind == FAILED)
		fprintf(stderr, "filecopy: from %s: %s\n", sender, verdict.text);
	if (link->qp != NULL && link_send(link, &verdict))
		link_drain(link, 0);
	link_close(link);
	free(transfer);
	sem_post(&receiver->seats);
	return NULL;
}

static const char *
serve_next(struct receiver *receiver, struct spw_conn *listener)
{
	struct transfer *transfer = calloc(1, sizeof(*transfer));
	pthread_t thread;
	int rc;

	if (transfer == NULL)
		return "out of memory";
	transfer->receiver = receiver;
	transfer->draft.fd = -1;
	do
		rc = spw_conn_next(listener, &transfer->link.conn, -1);
	while (rc == -EINTR);
	if (rc == 0 && pthread_create(&thread, NULL, serve, transfer) == 0) {
		pthread_detach(thread);
		return NULL;
	}
	free(transfer);
	return rc < 0 ? spw_last_error() : "cannot start a thread";
}

static void
take_seat(struct receiver *receiver)
{
	while (sem_wait(&receiver->seats) < 0)
		;
}

/* Returns NULL, or why it had to stop. */
static const char *
listen_and_serve(struct receiver *receiver, unsigned long count)
{
	struct spw_device_attr attr = { .size = sizeof(attr) };
	char address[SPW_GID_TEXT_BYTES];
	struct spw_conn *listener;
	const char *error = NULL;

	if (spw_conn_listen(receiver->device, SERVICE_PORT, NULL, &listener) < 0 ||
	    spw_device_query(receiver->device, &attr) < 0)
		return spw_last_error();
	printf("Listening at %s\n", spw_gid_format(&attr.gid, address));
	for (unsigned long served = 0; error == NULL && (count == 0 || served < count); served++) {
		take_seat(receiver);
		error = serve_next(receiver, listener);
		if (error != NULL)
			sem_post(&receiver->seats);
	}
	if (error == NULL)
		spw_conn_destroy(listener);
	for (int seat = 0; seat < MAX_SENDERS; seat++)
		take_seat(receiver);
	return error;
}

int
receive_files(struct spw_device *device, const char *directory, unsigned long count)
{
	static struct receiver receiver;
	const char *error;

	receiver.device = device;
	receiver.directory_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (receiver.directory_fd < 0) {
		fprintf(stderr, "filecopy: cannot open %s: %s\n", directory, strerror(errno));
		return EXIT_FAILURE;
	}
	signal(SIGXFSZ, SIG_IGN); /* A file over the size limit fails alone. */
	setvbuf(stdout, NULL, _IOLBF, 0);
	sem_init(&receiver.seats, 0, MAX_SENDERS);
	error = listen_and_serve(&receiver, count);
	if (error != NULL)
		fprintf(stderr, "filecopy: %s\n", error);
	close(receiver.directory_fd);
	return error == NULL && !receiver.any_failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
