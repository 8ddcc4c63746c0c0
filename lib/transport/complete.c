/* SPDX-License-Identifier: BSD-3-Clause */
/* Completions. A finished request stays in its queue until its CQ has room. */
#include "transport/qp.h"

static bool
report_sends(struct qp *qp)
{
	struct cq_ring *cq = qp->config.send_cq;
	uint32_t index = work_queue_retired(&qp->sq);

	for (; index != qp->sq.done; index++) {
		const struct send_wqe *wqe = work_queue_at(&qp->sq, index);

		if (!(wqe->flags & SPW_SEND_SIGNALED) && wqe->status == SPW_OK)
			continue;

		struct spw_wc *wc = cq_ring_reserve(cq);

		if (UNLIKELY(wc == NULL))
			break;
		*wc = (struct spw_wc){ .id = wqe->id,
				       .length = wqe->length,
				       .qpn = qp_number(qp),
				       .status = wqe->status,
				       .opcode = wqe->opcode };
		/* Whoever sees the completion must find its entry free. */
		work_queue_retire(&qp->sq, index + 1);
		cq_ring_publish(cq, &qp->shard->touched_cqs, wc->status != SPW_OK);
	}
	work_queue_retire(&qp->sq, index);
	return index == qp->sq.done;
}

static bool
report_receives(struct qp *qp)
{
	struct cq_ring *cq = qp->config.recv_cq;

	for (uint32_t index = work_queue_retired(&qp->rq); index != qp->rq.done; index++) {
		const struct recv_wqe *wqe = work_queue_at(&qp->rq, index);
		struct spw_wc *wc = cq_ring_reserve(cq);

		if (UNLIKELY(wc == NULL))
			return false;
		*wc = (struct spw_wc){ .id = wqe->id,
				       .length = wqe->length,
				       .imm = wqe->imm,
				       .qpn = qp_number(qp),
				       .src_qpn = wqe->src_qpn,
				       .status = wqe->status,
				       .opcode = wqe->opcode,
				       .flags = wqe->flags };
		work_queue_retire(&qp->rq, index + 1);
		cq_ring_publish(cq, &qp->shard->touched_cqs,
				wc->status != SPW_OK || (wc->flags & SPW_WC_SOLICITED));
	}
	return true;
}

/* The request that caused the failure has been given its own status, and is done already. */
static NOINLINE void
flush(struct qp *qp)
{
	for (; work_queue_has(&qp->sq, qp->sq.done); qp->sq.done++)
		((struct send_wqe *)work_queue_at(&qp->sq, qp->sq.done))->status = SPW_FLUSHED;
	for (; !work_queue_starve(&qp->rq); qp->rq.done++)
		((struct recv_wqe *)work_queue_at(&qp->rq, qp->rq.done))->status = SPW_FLUSHED;
}

static NOINLINE void
wait_for_room(struct qp *qp, struct work_queue *queue, struct cq_ring *cq)
{
	if (work_queue_retired(queue) == queue->done)
		return;
	list_append(&cq->waiting, &queue->unreported);
	list_append(&qp->shard->crowded_cqs, &cq->crowded);
}

/* Nobody passes those that wait, or one busy QP could keep a small CQ to itself for ever. */
static ALWAYS_INLINE void
report_in_turn(struct qp *qp, bool sends)
{
	struct cq_ring *cq = sends ? qp->config.send_cq : qp->config.recv_cq;

	if (UNLIKELY(!list_empty(&cq->waiting) ||
		     !(sends ? report_sends(qp) : report_receives(qp))))
		wait_for_room(qp, sends ? &qp->sq : &qp->rq, cq);
}

void
qp_report(struct qp *qp)
{
	if (UNLIKELY(qp_state(qp) == SPW_QP_ERROR))
		flush(qp);
	report_in_turn(qp, true);
	report_in_turn(qp, false);
}

static void
serve_waiting(struct cq_ring *cq)
{
	while (!list_empty(&cq->waiting) && cq_ring_reserve(cq) != NULL) {
		struct work_queue *queue =
			CONTAINER_OF(list_pop(&cq->waiting), struct work_queue, unreported);
		struct qp *qp = queue->sends ? CONTAINER_OF(queue, struct qp, sq)
					     : CONTAINER_OF(queue, struct qp, rq);

		if (!(queue->sends ? report_sends(qp) : report_receives(qp)))
			list_append(&cq->waiting, &queue->unreported);
		/* With an SRQ, unreported receives take up the room for the next. */
		if (!queue->sends)
			responder_on_receive(qp);
	}
}

void
reports_retry(struct shard *shard)
{
	struct link rings;

	list_take_all(&rings, &shard->crowded_cqs);
	while (!list_empty(&rings)) {
		struct cq_ring *cq = CONTAINER_OF(list_pop(&rings), struct cq_ring, crowded);

		serve_waiting(cq);
		if (!list_empty(&cq->waiting))
			list_append(&shard->crowded_cqs, &cq->crowded);
	}
}

struct recv_wqe *
receive_at_head(struct qp *qp)
{
	struct work_queue *rq = &qp->rq;

	if (!work_queue_has(rq, rq->done) &&
	    (qp->config.srq != NULL ? !srq_feed(qp->config.srq, qp) : work_queue_starve(rq)))
		return NULL;
	return work_queue_at(rq, rq->done);
}

void
receive_complete(struct qp *qp)
{
	qp->rq.done++;
	report_in_turn(qp, false);
}
