/* SPDX-License-Identifier: BSD-3-Clause */
/* A queue pair, as the rest of the transport sees it. */
#ifndef SPW_TRANSPORT_QP_H
#define SPW_TRANSPORT_QP_H

#include "transport/control.h"
#include "transport/failure.h"
#include "transport/requester.h"
#include "transport/responder.h"
#include "transport/shard.h"

/* PSNs count from here, so that those a little before the first are still positive. */
#define PSN_EPOCH (UINT64_C(1) << 24)

/* A sprayed READ response carries its time in the responder in units of 2^this ns. */
#define HOST_TIME_SHIFT 6

struct qp_counters {
	struct counter packets;
	struct counter retransmits;
	struct counter bytes_sent;
	struct counter bytes_received;
	struct counter placed_early;
	struct counter reorder_depth;
	struct counter ecn_marks;
	struct counter cnps_sent;
	struct counter cnps_received;
	struct counter rnr_waits;
	struct counter timeouts;
	/* Copies, which requester_publish_stats() refreshes. */
	struct counter format;
	struct counter paths_used;
	struct counter paths_retired;
	struct counter rtt_ns;
	struct counter window_bytes;
};

/* Receives move from its queue to a QP's own, one at a time, as that QP's head needs them. */
struct srq {
	struct work_queue queue;
	struct doorbell doorbell;
	struct shard *shard;
	const void *pd;
	uint32_t limit;
	struct link waiters; /* responders that found it empty */
	struct notice notice;
};

struct qp {
	/* What posting threads read. */
	struct id_entry entry;
	_Atomic enum spw_qp_state state;
	struct shard *shard;
	struct qp_config config;
	struct doorbell doorbell;
	struct work_queue sq;
	struct work_queue rq;

	struct spw_qp_attr attr; /* but for `state` */
	bool spray;
	bool route_known; /* the route has its next hop's MAC */
	bool drain_reported;
	enum cc_kind cc;
	uint16_t entropy; /* of packets that are not sprayed */
	uint64_t next_cnp_ns;
	struct route route;
	struct spw_route datagram_route; /* UD: the destination that `route` was built for */
	struct peer *peer;
	struct notice notice;
	struct failure failure;
	struct qp_counters counters;

	struct responder responder;
	struct requester requester;
};

static inline enum spw_qp_state
qp_state(const struct qp *qp)
{
	return atomic_load_explicit(&qp->state, memory_order_relaxed);
}

static inline void
qp_raise(struct qp *qp, enum spw_event_type type)
{
	notice_raise(&qp->shard->notices, &qp->notice, type);
}

static inline void
qp_note_reorder_depth(struct qp *qp, uint64_t depth)
{
	if (depth > counter_get(&qp->counters.reorder_depth))
		counter_set(&qp->counters.reorder_depth, depth);
}

static inline const void *
qp_receive_pd(const struct qp *qp)
{
	return qp->config.srq != NULL ? qp->config.srq->pd : qp->config.pd;
}

/* A message always takes at least one. An MTU is a power of two. */
static inline uint32_t
packets_for(uint32_t length, uint32_t mtu)
{
	return length == 0 ? 1 : ((length - 1) >> __builtin_ctz(mtu)) + 1;
}

/* Ties a sprayed packet to its connection and to its turn of the 24-bit PSN. */
static inline uint32_t
spray_tag(uint32_t nonce, uint64_t psn)
{
	return nonce + (uint32_t)(psn >> 24);
}

static inline uint8_t
format_service(enum spw_format format)
{
	return format == SPW_FORMAT_SPRAYED ? SERVICE_SPRAYED : SERVICE_RC;
}

static inline bool
qp_send(struct qp *qp, struct packet *packet)
{
	packet->qpn = qp->attr.remote_qpn;
	return txq_send(&qp->shard->txq, &qp->route, packet);
}

/* qp.c */

/* The one way into the error state. It flushes the QP's work and frees nothing of its own. */
void qp_fail(struct qp *qp, struct failure failure, enum spw_event_type event);
/* Looks the next hop up, if it is not yet known or `afresh`. */
enum neighbour_state qp_resolve(struct qp *qp, bool afresh);
void qp_new_entropy(struct qp *qp);
/* For a packet that gets no feedback. If it is held up, the next overtakes it on another path. */
uint16_t qp_any_entropy(struct qp *qp);

/* complete.c */

/* Moves finished requests to their CQs; in the error state, all of them. */
void qp_report(struct qp *qp);
/* Gives the queues that wait for a full CQ a turn each at whatever room it now has. */
void reports_retry(struct shard *shard);
/* The receive that the next message takes, or NULL, in which case a post rings a doorbell. */
struct recv_wqe *receive_at_head(struct qp *qp);
/* That receive, whose outcome has been filled in, is finished. */
void receive_complete(struct qp *qp);

/* srq.c */

/* Moves a receive into the QP's empty queue. False if there is none, or no room for it. */
bool srq_feed(struct srq *srq, struct qp *qp);

/* unreliable.c: UC and UD. */

unsigned int unreliable_turn(struct sender *sender, unsigned int budget);
enum drop uc_take(struct qp *qp, struct packet *packet, uint64_t psn);
enum drop ud_take(struct qp *qp, const struct envelope *envelope, const struct packet *packet);

#endif
