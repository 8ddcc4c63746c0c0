/* SPDX-License-Identifier: BSD-3-Clause */
/* What a requester does when feedback stops: probe, time out, or wait for a receive. */
#include "transport/qp.h"

#define TIMEOUT_UNIT_NS 4096
/* A peer in software can lose its core for this long, whatever timeout the program chose. */
#define MIN_TIMEOUT_NS MSEC(16)
/* A standard requester has no probe but to go back and send again, so it waits longer. */
#define MIN_REWIND_WAIT_NS MSEC(8)
#define MAX_PROBE_WAIT_NS  MSEC(64)
/* A probe or its echo may have taken a dead path, so the first few are not spaced out. */
#define PROMPT_PROBES 3
#define MAX_BACKOFF   16
/* After this much silence a QP's packets stop counting against the other QPs to its peer. */
#define PRESUMED_GONE_NS MSEC(16)
/* A sprayed responder says when it is ready, so a patient requester need not keep asking. */
#define MIN_PATIENT_RNR_NS USEC(640)

/* The InfiniBand encoding: 10, 20, 30, 40, 60, 80, 120 us and so on, with zero the longest. */
static uint64_t
rnr_delay_ns(uint8_t code)
{
	unsigned int step = code == 0 ? 32 : code;

	if (step == 1)
		return USEC(10);
	return (step % 2 == 0 ? USEC(20) : USEC(30)) << (step / 2 - 1);
}

static uint64_t
timeout_ns(const struct qp *qp)
{
	return max_u64((uint64_t)TIMEOUT_UNIT_NS << qp->attr.timeout, MIN_TIMEOUT_NS);
}

static uint64_t
timeout_deadline_ns(const struct qp *qp)
{
	return qp->attr.timeout == 0 ? NEVER : qp->requester.progress_ns + timeout_ns(qp);
}

static uint64_t
probe_wait_ns(const struct qp *qp)
{
	const struct requester *requester = &qp->requester;
	const struct flight_page *page = flight_page(requester, requester->oldest_psn);
	enum direction direction = flight_direction(page, page_index(requester->oldest_psn));
	uint64_t wait_ns = loss_probe_wait_ns(&requester->flows[direction].loss);

	if (requester->format == SPW_FORMAT_STANDARD) {
		wait_ns = max_u64(2 * wait_ns, MIN_REWIND_WAIT_NS);
		return min_u64(wait_ns << requester->backoff, max_u64(wait_ns, MAX_PROBE_WAIT_NS));
	}
	/* Capped, so that a healed path is noticed soon and each timeout has several tries. */
	return min_u64(wait_ns << excess_u64(requester->backoff, PROMPT_PROBES - 1),
		       min_u64(timeout_ns(qp) / 4, MAX_PROBE_WAIT_NS));
}

static bool
only_waits_for_receive(const struct requester *requester)
{
	return requester->rnr_wake_ns != NEVER && requester->oldest_psn >= requester->rnr_psn;
}

uint64_t
recovery_deadline_ns(const struct qp *qp)
{
	const struct requester *requester = &qp->requester;

	if (requester->oldest_psn == requester->next_psn || qp->config.type != SPW_QP_RC)
		return NEVER;
	if (only_waits_for_receive(requester))
		return requester->rnr_wake_ns;
	return min_u64(requester->rnr_wake_ns,
		       min_u64(requester->quiet_ns + probe_wait_ns(qp), timeout_deadline_ns(qp)));
}

/* It carries no data, so a peer that was only slow costs nothing. Its echo shows what is lost. */
void
recovery_probe(struct qp *qp)
{
	struct requester *requester = &qp->requester;

	requester->quiet_ns = qp->shard->now_ns;
	(void)qp_send(qp,
		      &(struct packet){
			      .opcode = SERVICE_SPRAYED | OP_PROBE,
			      .psn = (uint32_t)requester->oldest_psn,
			      .entropy = qp_any_entropy(qp),
			      .tag = spray_tag(requester->nonce, requester->oldest_psn),
			      .offset = (uint32_t)requester_stamp(requester, qp->shard->now_ns) });
}

void
recovery_give_up(struct qp *qp, struct failure failure)
{
	struct send_wqe *wqe = work_queue_at(&qp->sq, qp->sq.done++);

	wqe->status = SPW_RETRIES_EXCEEDED;
	qp_fail(qp, failure, SPW_EVENT_QP_FATAL);
}

static struct failure
diagnose(const struct qp *qp)
{
	const struct requester *requester = &qp->requester;
	uint64_t psn = requester->oldest_psn;
	uint32_t bytes = flight_page(requester, psn)->flights[page_index(psn)].bytes;
	uint32_t payload = (uint32_t)excess_u64(bytes, CC_PACKET_OVERHEAD);
	bool untried_size = bytes > requester->largest_confirmed && payload > MIN_MTU;
	bool heard = requester->heard_ns != 0;
	bool answering = heard && qp->shard->now_ns - requester->heard_ns < 2 * timeout_ns(qp);

	if (requester->bad_icrc)
		return (struct failure){ .cause = FAILURE_BAD_ICRC };
	if (requester->peer_not_ready && !heard)
		return (struct failure){ .cause = FAILURE_PEER_NOT_READY };
	/* Without probes, an earlier answer is all the evidence that there can be. */
	if (untried_size && (requester->format == SPW_FORMAT_SPRAYED ? answering : heard))
		return (struct failure){ .cause = FAILURE_LARGE_FRAMES, .detail = payload };
	if (answering)
		return (struct failure){ .cause = FAILURE_LOSS };
	return (struct failure){ .cause = FAILURE_SILENCE, .detail = untried_size && !qp->spray };
}

static void
try_again(struct qp *qp)
{
	struct requester *requester = &qp->requester;

	if (requester->format == SPW_FORMAT_SPRAYED) {
		uint64_t gone_ns = min_u64(PRESUMED_GONE_NS, timeout_ns(qp) / 4);

		/* First, or QPs that fell silent together would hand the room to each other. */
		requester->unanswered = probe_wait_ns(qp) >= gone_ns / 4;
		if (probe_wait_ns(qp) >= gone_ns || requester->timeouts > 0)
			flights_discharge(qp, UINT32_MAX);
		recovery_probe(qp);
	} else {
		requester->unanswered = true;
		qp_new_entropy(qp);
		flights_give_up(qp, requester->oldest_psn);
		requester->quiet_ns = qp->shard->now_ns;
	}
	requester->backoff += requester->backoff < MAX_BACKOFF;
}

static void
time_out(struct qp *qp)
{
	struct requester *requester = &qp->requester;

	counter_add(&qp->counters.timeouts, 1);
	/* Counted, not timed: a process that was itself stopped must still try again. */
	if (requester->timeouts++ >= qp->attr.retries) {
		recovery_give_up(qp, diagnose(qp));
		return;
	}
	requester->progress_ns = qp->shard->now_ns;
	neighbours_doubt(qp->shard->neighbours, &qp->attr.route.gid, qp->shard->now_ns);
	(void)qp_resolve(qp, true);
	try_again(qp);
}

static void
check_silence(struct qp *qp, uint64_t now_ns)
{
	struct requester *requester = &qp->requester;

	if (now_ns >= requester->rnr_wake_ns) {
		requester->rnr_wake_ns = NEVER;
		requester_note_progress(requester, now_ns);
		if (requester->format == SPW_FORMAT_SPRAYED)
			recovery_probe(qp);
	} else if (now_ns >= timeout_deadline_ns(qp)) {
		time_out(qp);
	} else {
		try_again(qp);
	}
}

void
recovery_timer(struct timer *timer, uint64_t now_ns)
{
	struct qp *qp = CONTAINER_OF(timer, struct qp, requester.timer);
	struct requester *requester = &qp->requester;

	if (now_ns >= requester->wake_ns)
		requester->wake_ns = NEVER;
	timer_hasten(&qp->shard->timers, timer, requester->wake_ns);
	if (qp->config.type != SPW_QP_RC || requester->format == SPW_FORMAT_UNDECIDED) {
		qp_greet(qp);
		requester_schedule(qp);
		return;
	}
	requester_retire(qp);
	if (now_ns >= recovery_deadline_ns(qp))
		check_silence(qp, now_ns);
	if (qp_state(qp) == SPW_QP_ERROR)
		return;
	requester_publish_stats(qp);
	list_append(&qp->shard->advancing, &requester->advancing);
}

void
recovery_on_rnr(struct qp *qp, uint64_t psn, uint8_t timer_code, bool retried)
{
	struct requester *requester = &qp->requester;
	uint64_t delay_ns = rnr_delay_ns(timer_code);

	if (requester->rnr_psn != psn) {
		requester->rnr_psn = psn;
		requester->rnr_tries = qp->attr.rnr_retries;
		counter_add(&qp->counters.rnr_waits, 1);
	} else if (!retried || requester->rnr_wake_ns != NEVER) {
		return;
	}
	if (requester->rnr_tries == 0) {
		const struct flight *flight =
			&flight_page(requester, psn)->flights[page_index(psn)];

		requester_doom(qp, work_queue_at(&qp->sq, flight->wqe), SPW_RNR_RETRIES_EXCEEDED);
		return;
	}
	if (requester->rnr_tries != RNR_RETRY_FOR_EVER)
		requester->rnr_tries--;
	else if (requester->format == SPW_FORMAT_SPRAYED)
		delay_ns = max_u64(delay_ns, MIN_PATIENT_RNR_NS);
	requester->rnr_wake_ns = qp->shard->now_ns + delay_ns;
	if (requester->format == SPW_FORMAT_STANDARD)
		flights_rewind(qp, psn);
	/* The receive may never be posted until another QP's message gets through. */
	flights_discharge(qp, UINT32_MAX);
}

void
recovery_end_rnr(struct qp *qp)
{
	struct requester *requester = &qp->requester;

	requester->rnr_psn = NEVER;
	requester->rnr_wake_ns = NEVER;
	requester_note_progress(requester, qp->shard->now_ns);
	/* The wait was not the network's doing. */
	for (uint64_t base = page_base(requester->oldest_psn); base < requester->next_psn;
	     base += PAGE_PSNS)
		flight_page(requester, base)->untimed = 0;
}
