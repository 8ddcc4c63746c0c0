/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the sender and the receiver of a file say to each other, and the QP that carries it.
 *
 *   sender                          receiver
 *   OFFER  name, size          ->
 *                              <-   GRANT   a ring of SLOTS buffers
 *   CHUNK  (a WRITE to a slot) ->
 *                              <-   CREDIT  that slot is free again
 *   COMMIT                     ->
 *                              <-   STORED  the file is on disk under its name
 *
 * The receiver may say FAILED at any point.
 */
#ifndef FILECOPY_LINK_H
#define FILECOPY_LINK_H

#include <spillway.h>

enum {
	SERVICE_PORT = 18521,
	SLOTS = 16,
	SLOT_BYTES = 512 << 10,
	TEXT_BYTES = 512,
	/* A message for each slot, and those that open and close a transfer. */
	INBOX_DEPTH = SLOTS + 2,
};

enum kind { OFFER = 1, GRANT, CHUNK, CREDIT, COMMIT, STORED, FAILED };

/* In host byte order, which a mixed pair notices at the first `kind`. */
struct message {
	uint32_t kind;
	uint32_t key;	       /* GRANT */
	uint64_t value;	       /* the file's size, the ring's address, a chunk's length, or for
				  STORED the packets that were placed early */
	char text[TEXT_BYTES]; /* OFFER: the name. FAILED: the reason. */
};

struct link {
	struct spw_pd *pd;
	struct spw_cq *send_cq;
	struct spw_cq *recv_cq;
	struct spw_qp *qp;
	struct spw_conn *conn;
	struct spw_mr *ring_mr;
	struct spw_mr *inbox_mr;
	uint8_t (*ring)[SLOT_BYTES];
	struct message inbox[INBOX_DEPTH];
	unsigned int in_flight; /* requests posted and not yet seen to complete */
	char error[TEXT_BYTES];
};

/* Calls on a link return false on failure, with the reason in link->error. */

/* Makes all but the connection, in a zeroed link. Close it even if this fails. */
bool link_open(struct link *link, struct spw_device *device, unsigned int ring_access);
void link_close(struct link *link);

/* Records the reason and returns false. */
__attribute__((format(printf, 2, 3))) bool link_fail(struct link *link, const char *format, ...);

bool link_post(struct link *link, const struct spw_send_wr *wr);
/* Waits until at most `most` requests are in flight. */
bool link_drain(struct link *link, unsigned int most);
bool link_send(struct link *link, const struct message *message);
/* Waits for the next message, which must be of this kind. A dead peer ends the wait. */
bool link_expect(struct link *link, enum kind kind, struct message *message);

/* The two ends. Each returns the exit status. */
int send_file(struct spw_device *device, const char *path, const char *receiver);
int receive_files(struct spw_device *device, const char *directory, unsigned long count);

#endif
