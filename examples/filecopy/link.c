/* SPDX-License-Identifier: BSD-3-Clause */
/* The QP between the sender and the receiver of a file. */
#include "link.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SEND_DEPTH = INBOX_DEPTH, PROBE_PERIOD_MS = 500 };

bool
link_fail(struct link *link, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(link->error, sizeof(link->error), format, args);
	va_end(args);
	return false;
}

static bool
succeeded(struct link *link, int rc)
{
	return rc >= 0 || link_fail(link, "%s", spw_last_error());
}

static bool
post_receive(struct link *link, uint64_t slot)
{
	struct spw_sge sge = { (uintptr_t)&link->inbox[slot], sizeof(struct message),
			       spw_mr_key(link->inbox_mr) };
	struct spw_recv_wr wr = { .id = slot, .sges = &sge, .num_sge = 1 };

	return succeeded(link, spw_qp_post_recv(link->qp, &wr, 1));
}

static bool
create_queues(struct link *link, struct spw_device *device)
{
	struct spw_cq_attr cq_attr = { .size = sizeof(cq_attr), .depth = INBOX_DEPTH };
	struct spw_qp_init_attr qp_attr = {
		.size = sizeof(qp_attr),
		.send_depth = SEND_DEPTH,
		.recv_depth = INBOX_DEPTH,
		.max_inline = sizeof(struct message),
		.signal_all = true,
	};

	if (!succeeded(link, spw_cq_create(device, &cq_attr, &link->send_cq)) ||
	    !succeeded(link, spw_cq_create(device, &cq_attr, &link->recv_cq)))
		return false;
	qp_attr.send_cq = link->send_cq;
	qp_attr.recv_cq = link->recv_cq;
	return succeeded(link, spw_qp_create(link->pd, &qp_attr, &link->qp));
}

bool
link_open(struct link *link, struct spw_device *device, unsigned int ring_access)
{
	bool ok;

	link->ring = calloc(SLOTS, SLOT_BYTES);
	if (link->ring == NULL)
		return link_fail(link, "out of memory");
	/* A protection domain for each link keeps one sender out of another's ring. */
	ok = succeeded(link, spw_pd_create(device, &link->pd)) &&
	     succeeded(link, spw_mr_register(link->pd, link->ring, (size_t)SLOTS * SLOT_BYTES,
					     ring_access, &link->ring_mr)) &&
	     succeeded(link, spw_mr_register(link->pd, link->inbox, sizeof(link->inbox),
					     SPW_ACCESS_LOCAL_WRITE, &link->inbox_mr)) &&
	     create_queues(link, device);
	for (uint64_t slot = 0; ok && slot < INBOX_DEPTH; slot++)
		ok = post_receive(link, slot);
	return ok;
}

void
link_close(struct link *link)
{
	if (link->conn != NULL)
		spw_conn_destroy(link->conn);
	if (link->qp != NULL)
		spw_qp_destroy(link->qp);
	if (link->send_cq != NULL)
		spw_cq_destroy(link->send_cq);
	if (link->recv_cq != NULL)
		spw_cq_destroy(link->recv_cq);
	if (link->ring_mr != NULL)
		spw_mr_deregister(link->ring_mr);
	if (link->inbox_mr != NULL)
		spw_mr_deregister(link->inbox_mr);
	if (link->pd != NULL)
		spw_pd_destroy(link->pd);
	free(link->ring);
}

/* The peer's text goes to a terminal, so it must be terminated and hold no escape sequence. */
static bool
peer_failed(struct link *link, struct message *message)
{
	message->text[TEXT_BYTES - 1] = '\0';
	for (char *c = message->text; *c != '\0'; c++) {
		if (iscntrl((unsigned char)*c))
			*c = '?';
	}
	return link_fail(link, "the receiver says: %s", message->text);
}

static bool
connection_lost(struct link *link)
{
	const char *why = spw_qp_failure(link->qp);
	struct spw_wc wc;

	/* It may have said why before it hung up. */
	while (spw_cq_poll(link->recv_cq, &wc, 1) == 1 && wc.status == SPW_OK) {
		if (wc.opcode == SPW_OP_RECV && link->inbox[wc.id].kind == FAILED)
			return peer_failed(link, &link->inbox[wc.id]);
	}
	return link_fail(link, "the connection was lost: %s", why != NULL ? why : "it was closed");
}

bool
link_drain(struct link *link, unsigned int most)
{
	struct spw_wc wc;

	while (link->in_flight > most) {
		int count = spw_cq_wait(link->send_cq, &wc, 1, -1);

		if (count == -EINTR)
			continue;
		if (!succeeded(link, count))
			return false;
		link->in_flight--;
		if (wc.status != SPW_OK)
			return connection_lost(link);
	}
	return true;
}

bool
link_post(struct link *link, const struct spw_send_wr *wr)
{
	if (!link_drain(link, SEND_DEPTH - 1))
		return false;
	if (spw_qp_post_send(link->qp, wr, 1) < 0)
		return connection_lost(link);
	link->in_flight++;
	return true;
}

bool
link_send(struct link *link, const struct message *message)
{
	struct spw_sge sge = { .addr = (uintptr_t)message, .length = sizeof(*message) };
	struct spw_send_wr wr = {
		.opcode = SPW_OP_SEND, .flags = SPW_SEND_INLINE, .sges = &sge, .num_sge = 1
	};

	return link_post(link, &wr);
}

/* A QP that sends nothing never learns that its peer has died; an empty WRITE finds out. */
static bool
await_receive(struct link *link, struct spw_wc *wc)
{
	const struct spw_send_wr probe = { .opcode = SPW_OP_WRITE };
	int count;

	while ((count = spw_cq_wait(link->recv_cq, wc, 1, PROBE_PERIOD_MS)) == 0 ||
	       count == -EINTR) {
		if (!link_post(link, &probe))
			return false;
	}
	return succeeded(link, count) && (wc->status == SPW_OK || connection_lost(link));
}

bool
link_expect(struct link *link, enum kind kind, struct message *message)
{
	struct spw_wc wc;

	if (!await_receive(link, &wc))
		return false;
	if (wc.opcode == SPW_OP_RECV_WRITE_IMM)
		*message = (struct message){ .kind = CHUNK, .value = wc.length };
	else if (wc.length == sizeof(*message) && link->inbox[wc.id].kind != CHUNK)
		*message = link->inbox[wc.id];
	else
		*message = (struct message){ 0 };
	if (message->kind == FAILED)
		return peer_failed(link, message);
	if (message->kind != kind)
		return link_fail(link, "the peer sent message %u where %d was due", message->kind,
				 kind);
	return post_receive(link, wc.id);
}
