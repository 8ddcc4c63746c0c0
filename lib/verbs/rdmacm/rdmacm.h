/* SPDX-License-Identifier: BSD-3-Clause */
/* What librdmacm's handles point at. One lock guards all of them. */
#ifndef SPW_VERBS_RDMACM_H
#define SPW_VERBS_RDMACM_H

#include <rdma/rdma_verbs.h>
#include <sys/queue.h>

#include "verbs/preload.h"

#pragma GCC visibility push(hidden)

enum stage {
	STAGE_NEW,
	STAGE_BOUND,
	STAGE_LISTENING,
	STAGE_ADDRESS_RESOLVED,
	STAGE_ROUTE_RESOLVED,
	STAGE_CONNECTION, /* from the request on, at either end */
	STAGE_ENDED,	  /* and the program has been told */
};

struct id {
	struct rdma_cm_id rdma;
	LIST_ENTRY(id) link;
	enum stage stage;
	bool synchronous; /* it owns its channel, and its calls wait for their events */
	bool passive;
	bool established; /* and counted in host.established */
	bool inherited;	  /* from the parent of this forked process */
	bool holds_port;
	bool reuse_address;
	bool one_family; /* listening on :: leaves IPv4 out */
	struct spw_conn *conn;
	struct id *listener; /* until the program has been given the request */
	unsigned int unacknowledged;
	struct spw_gid peer;
	struct ibv_sa_path_rec path;
	struct ibv_qp_init_attr *request_qp; /* a listener makes such a QP for each request */
	uint8_t traffic_class;
	uint8_t ack_timeout;
	bool ack_timeout_chosen;
	bool peer_waits_for_receives; /* we asked it to retry after RNR for ever */
};

struct event {
	struct rdma_cm_event rdma;
	TAILQ_ENTRY(event) link;
	struct id *owner; /* which cannot be destroyed until this is acknowledged */
	uint8_t data[SPW_CONN_ACCEPT_BYTES];
};

struct channel {
	struct rdma_event_channel rdma; /* an eventfd, readable while the queue has members */
	TAILQ_HEAD(, event) queue;
	struct waitable waitable;
};

/* Opened as late as possible, and kept until the process ends. */
struct host {
	struct ibv_context *context; /* NULL until then */
	struct ibv_pd *pd;
	struct spw_device *device;
	struct spw_device_attr attr;
	struct spw_pd *probe_pd;
	struct spw_channel *channel;
	unsigned int established; /* connections yet to end, some of which have lost their ids */
	LIST_HEAD(, id) ids;
	struct guard guard;
};

extern struct host host;

static inline struct id *
id_of(struct rdma_cm_id *rdma)
{
	return CONTAINER_OF(rdma, struct id, rdma);
}

static inline bool
id_is_datagram(const struct id *id)
{
	return id->rdma.qp_type == IBV_QPT_UD;
}

/* Unless it says otherwise, a function below needs the lock and returns a positive errno or 0. */

/* host.c */

void host_lock(void);
/* Returns `error`. */
int host_unlock(int error);
void host_await_acknowledgements(struct id *id);
void host_acknowledge(struct id *id);
/* Where the port lets a process choose, takes the address `ours` and leaves `theirs` free. */
int host_open(const struct spw_gid *ours, const struct spw_gid *theirs);

/* id.c */

struct id *id_create(struct rdma_event_channel *channel, void *context, enum rdma_port_space space);
/*
 * Lets go of its connection, its port and its queued events. How a connection ends depends on
 * whether it is established, so a program's call does news_drain() first.
 */
void id_shut(struct id *id);
void id_free(struct id *id);
/* Fails, naming `call`, if the id is at another stage or belongs to the parent process. */
int id_expect(const struct id *id, const char *call, enum stage stage);

/* address.c */

int id_bind(struct id *id, const struct sockaddr *address);
void id_release_port(struct id *id);
/* Fills in the device, the route and both addresses. Ports are in host order. */
void id_set_ends(struct id *id, const struct spw_gid *peer, uint16_t peer_port, uint16_t our_port);
/* Whether the address that the listener is bound to takes requests from there. */
bool id_hears(const struct id *listener, const struct spw_gid *peer);
void id_warn_if_misplaced(const struct id *listener);
struct ibv_ah_attr id_ah_attr(const struct id *id, uint8_t traffic_class);
/* These need no lock. */
socklen_t address_length(const struct sockaddr *address);
bool gid_is_loopback_ipv4(const struct spw_gid *gid);

/* event.c */

/* NULL, with errno set, on failure. */
struct rdma_event_channel *channel_create(void);
void channel_free(struct rdma_event_channel *channel);
/* Acknowledges the event that a synchronous call left in the id. Takes the lock itself. */
void event_release_kept(struct rdma_cm_id *id);
/* Queues an event for the caller to fill in further. NULL if there is no memory. */
struct event *event_post(struct id *id, enum rdma_cm_event_type type, int status);
/* Drops an id's queued events, and a listener's requests that the program has not been given. */
void event_withdraw(struct id *id);
/* Ends a call that leads to an event: unlocks, and for a synchronous id waits. Returns 0 or -1. */
int event_conclude(struct id *id, int error);

/* news.c */

/* Posts the events for all that has happened, waiting this long for the first. */
void news_drain(int timeout_ms);

/* exit.c */

/* Once in each process that opens the host. */
int exit_prepare(void);

/* connect.c */

/* Moves the id's QP, if it has one, as an event that is about to be handed over requires. */
void connect_react(struct id *id, struct rdma_cm_event *event);

/* qp.c */

/* `limits` may be NULL, to take the peer's. */
int qp_make_ready(struct id *id, const struct spw_qp_attr *limits);
int qp_flush(struct id *id);

#pragma GCC visibility pop

#endif
