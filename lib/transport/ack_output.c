/* SPDX-License-Identifier: BSD-3-Clause */
/* When a responder acknowledges, and what it says. */
#include "transport/qp.h"

/* How long a sprayed packet that asked for no ACK waits for one. */
#define ACK_DELAY_NS USEC(10)

/* A run has 16 bits of its PSN, so one for a much older duplicate would name a later packet. */
#define MAX_RUN_AGE_PSNS (INT16_MAX / 2)

/* How long a standard responder lets a gap stay open before it asks for go-back-N. */
#define MIN_GAP_ALLOWANCE_NS USEC(50)
#define MAX_GAP_ALLOWANCE_NS MSEC(2)

void
ack_request(struct qp *qp)
{
	list_append(&qp->shard->acks_due, &qp->responder.ack_link);
}

void
ack_request_nak(struct qp *qp, uint8_t syndrome)
{
	qp->responder.ack_syndrome = syndrome;
	qp->responder.nak_psn = qp->responder.head_psn;
	ack_request(qp);
}

void
ack_delay(struct qp *qp)
{
	qp->responder.ack_delayed = true;
	timer_hasten(&qp->shard->timers, &qp->responder.timer, qp->shard->now_ns + ACK_DELAY_NS);
}

static ALWAYS_INLINE void
add_run(struct qp *qp, const struct packet *first, uint64_t psn, uint32_t count, bool marked)
{
	struct responder *responder = &qp->responder;
	const struct sack_run arrival = {
		.psn = (uint16_t)psn,
		.count = (uint8_t)count,
		.flags = (first->spray_flags & SPRAY_ATTEMPT_MASK) | (marked ? RUN_MARKED : 0),
		.host_ns = (uint32_t)qp->shard->arrived_after_ns,
	};
	struct sack_run *run =
		&responder->runs[responder->run_count > 0 ? responder->run_count - 1 : 0];

	if (responder->run_count > 0 && (uint16_t)(run->psn + run->count) == arrival.psn &&
	    run->flags == arrival.flags && run->host_ns == arrival.host_ns &&
	    run->count + count <= UINT8_MAX)
		run->count += arrival.count;
	/* If the port is full too, the bitmap will speak for these. */
	else if (responder->run_count < SACK_MAX_RUNS || ack_send(qp))
		responder->runs[responder->run_count++] = arrival;
}

void
ack_note_arrivals(struct qp *qp, const struct packet *first, uint64_t psn, uint32_t count,
		  bool marked)
{
	if (LIKELY(psn + MAX_RUN_AGE_PSNS >= qp->responder.head_psn))
		add_run(qp, first, psn, count, marked);
	if (first->flags & PACKET_ACK_REQUEST)
		ack_request(qp);
	else if (!qp->responder.ack_delayed)
		ack_delay(qp);
}

static uint8_t
sack_status(struct qp *qp)
{
	struct responder *responder = &qp->responder;
	uint8_t flags =
		(responder->echo_due ? SACK_ECHO : 0) | (responder->bad_icrc ? SACK_BAD_ICRC : 0);

	if (UNLIKELY(responder->starved))
		flags |= receive_at_head(qp) != NULL ? SACK_READY : SACK_STARVED;
	return flags;
}

static void
send_sack(struct qp *qp, uint8_t *frame)
{
	struct responder *responder = &qp->responder;
	uint64_t base = page_base(responder->head_psn);
	struct sack sack = { .flags = sack_status(qp),
			     .rnr_timer = qp->attr.rnr_timer,
			     .run_count = responder->run_count };

	if (responder_has_gap(responder))
		sack.word_count = (uint8_t)((responder->frontier_psn - 1 - base) / PAGE_PSNS + 1);

	uint8_t *payload = packet_payload_at(frame, &qp->route, SERVICE_SPRAYED | OP_SACK);
	uint8_t *at = sack_put_status(payload, &sack);

	for (unsigned int i = 0; i < sack.run_count; i++) {
		struct sack_run run = responder->runs[i];

		run.host_ns = (uint32_t)qp->shard->now_ns - run.host_ns;
		at = sack_put_run(at, &run);
	}
	for (unsigned int i = 0; i < sack.word_count; i++, base += PAGE_PSNS) {
		const struct window_page *page = window_page(responder, base);

		at = sack_put_word(at, page != NULL ? page->arrived : 0);
	}
	(void)qp_send(qp, &(struct packet){
				  .opcode = SERVICE_SPRAYED | OP_SACK,
				  .psn = (uint32_t)responder->head_psn,
				  .entropy = qp_any_entropy(qp),
				  .tag = spray_tag(responder->nonce, responder->head_psn),
				  .offset = responder->echo_due ? responder->echo
								: (uint32_t)qp->shard->now_ns,
				  .aux = min_u32(qp->shard->config.port->rx_depth, SPRAY_AUX_MASK),
				  .payload = payload,
				  .payload_len = sack_bytes(&sack) });
	responder->run_count = 0;
	responder->echo_due = false;
	responder->bad_icrc = false;
	responder->ack_delayed = false;
}

/* An ACK names the last PSN committed, and a NAK the one after. */
static void
send_plain(struct qp *qp, uint8_t syndrome)
{
	struct responder *responder = &qp->responder;
	uint64_t psn = responder->head_psn - (syndrome == SYNDROME_ACK);

	(void)qp_send(qp, &(struct packet){ .opcode = format_service(responder->format) | OP_ACK,
					    .psn = (uint32_t)psn,
					    .entropy = responder->format == SPW_FORMAT_SPRAYED
							       ? qp_any_entropy(qp)
							       : qp->entropy,
					    .tag = spray_tag(responder->nonce, psn),
					    .syndrome = syndrome,
					    .msn = responder->msn });
}

bool
ack_send(struct qp *qp)
{
	struct responder *responder = &qp->responder;
	uint8_t *frame = txq_buffer(&qp->shard->txq);

	if (UNLIKELY(frame == NULL))
		return false;
	if (responder->format == SPW_FORMAT_SPRAYED) {
		send_sack(qp, frame);
		if (UNLIKELY(responder->refusal != 0))
			send_plain(qp, responder->refusal);
		return true;
	}
	/* To a standard requester, an ACK that passes a response means that it was lost. */
	responder->ack_deferred = !list_empty(&responder->responses);
	if (!responder->ack_deferred) {
		send_plain(qp, responder->nak_psn == responder->head_psn ? responder->ack_syndrome
									 : SYNDROME_ACK);
		responder->ack_syndrome = SYNDROME_ACK;
	}
	return true;
}

void
acks_flush(struct shard *shard)
{
	while (!list_empty(&shard->acks_due) &&
	       ack_send(CONTAINER_OF(shard->acks_due.next, struct qp, responder.ack_link)))
		(void)list_pop(&shard->acks_due);
}

static uint64_t
gap_deadline_ns(const struct responder *responder)
{
	if (responder->gap_since_ns == NEVER || responder->nak_psn == responder->head_psn)
		return NEVER;
	return responder->gap_since_ns + max_u64(responder->gap_allowance_ns, MIN_GAP_ALLOWANCE_NS);
}

void
gap_opened(struct qp *qp)
{
	struct responder *responder = &qp->responder;

	if (responder->gap_since_ns == NEVER)
		responder->gap_since_ns = qp->shard->now_ns;
	timer_hasten(&qp->shard->timers, &responder->timer, gap_deadline_ns(responder));
}

void
gap_filled(struct qp *qp, uint64_t psn)
{
	struct responder *responder = &qp->responder;
	uint64_t allowance_ns = responder->gap_allowance_ns;

	if (psn == responder->nak_psn) {
		/* The requester is going back; tell it how little it needs to send. */
		allowance_ns -= allowance_ns / 8;
		ack_request(qp);
	} else {
		allowance_ns = max_u64(allowance_ns,
				       2 * excess_u64(qp->shard->now_ns, responder->gap_since_ns));
	}
	responder->gap_allowance_ns = min_u64(allowance_ns, MAX_GAP_ALLOWANCE_NS);
	responder->gap_since_ns = NEVER;
	if (responder_has_gap(responder))
		gap_opened(qp);
}

void
gap_note_duplicate(struct qp *qp, uint64_t psn)
{
	struct responder *responder = &qp->responder;

	/* The packet that was NAKed has now come twice, so it was only late. */
	if (psn == responder->nak_psn)
		responder->gap_allowance_ns =
			clamp_u64(2 * responder->gap_allowance_ns, 2 * MIN_GAP_ALLOWANCE_NS,
				  MAX_GAP_ALLOWANCE_NS);
}

void
ack_timer(struct timer *timer, uint64_t now_ns)
{
	struct qp *qp = CONTAINER_OF(timer, struct qp, responder.timer);
	struct responder *responder = &qp->responder;

	if (responder->ack_delayed)
		ack_request(qp);
	if (now_ns >= gap_deadline_ns(responder))
		ack_request_nak(qp, SYNDROME_NAK_SEQUENCE);
	timer_hasten(&qp->shard->timers, timer, gap_deadline_ns(responder));
	if (!list_empty(&responder->responses))
		scheduler_add(&qp->shard->scheduler, &responder->sender);
}
