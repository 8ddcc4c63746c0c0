/* SPDX-License-Identifier: BSD-3-Clause */
/* A requester reads ACKs, NAKs and selective ACKs. */
#include "transport/qp.h"

/*
 * While probes are answered, a run of bad luck must not leave a QP waiting for milliseconds. One
 * that outlasts a timeout is not luck.
 */
#define ANSWERED_BACKOFF 5

/* Responses move the oldest PSN on with no ACK. */
static uint64_t
first_unexecuted(const struct requester *requester)
{
	return max_u64(requester->executed_psn, requester->oldest_psn);
}

uint32_t
requester_note_executed(struct qp *qp, uint64_t psn)
{
	struct requester *requester = &qp->requester;
	uint64_t from = first_unexecuted(requester);
	uint32_t bytes = 0;

	if (psn <= from)
		return 0;
	requester->executed_psn = psn;
	requester_note_progress(requester, qp->shard->now_ns);
	if (UNLIKELY(psn > requester->rnr_psn))
		recovery_end_rnr(qp);
	/* A READ or an atomic is confirmed only by its response, however far ACKs have got. */
	for (uint64_t base = page_base(from); base < psn; base += PAGE_PSNS) {
		struct flight_page *page = flight_page(requester, base);
		uint64_t mask = page_range(base, from, psn);

		bytes += flights_confirm(qp, page, mask & ~page->inbound);
		if (UNLIKELY(page->parked != 0))
			flights_unpark(qp, page, mask);
	}
	return bytes;
}

void
requester_feed_untimed(struct qp *qp, uint32_t bytes)
{
	struct flow *flow = &qp->requester.flows[OUTBOUND];

	if (bytes == 0)
		return;
	cc_on_feedback(&flow->cc,
		       &(struct feedback){ .now_ns = qp->shard->now_ns,
					   .inflight_bytes = flow->inflight_bytes + bytes,
					   .bytes = bytes,
					   .packets = packets_for(bytes, qp->requester.mtu) });
}

static void
take_cumulative_ack(struct qp *qp, uint64_t psn)
{
	struct requester *requester = &qp->requester;
	struct flight_page *page = flight_page(requester, psn);
	const struct flight *flight = &page->flights[page_index(psn)];
	uint32_t packets = (uint32_t)excess_u64(psn + 1, first_unexecuted(requester));
	uint32_t bytes = requester_note_executed(qp, psn + 1);

	/* Of a repeat, there is no telling which copy this answers. */
	if (flight->attempt != 0 || !(page->untimed & ~page->inbound & psn_bit(psn)) ||
	    packets == 0) {
		requester_feed_untimed(qp, bytes);
		return;
	}
	flights_feed(qp, page, psn_bit(psn),
		     &(struct feedback){ .bytes = bytes, .packets = packets });
	/* The responses to earlier requests left before this ACK did. */
	loss_on_echo(&requester->flows[INBOUND].loss, flight->sent_ns, qp->shard->now_ns);
}

static enum drop
take_nak(struct qp *qp, uint8_t syndrome, uint64_t psn)
{
	struct requester *requester = &qp->requester;
	const struct flight_page *page = flight_page(requester, psn);
	const struct flight *flight = &page->flights[page_index(psn)];
	struct send_wqe *wqe = work_queue_at(&qp->sq, flight->wqe);
	bool inbound = wqe_direction(wqe) == INBOUND;
	bool rnr = (syndrome & SYNDROME_CLASS_MASK) == SYNDROME_RNR;

	/* A NAK counts only for a PSN that is still awaited; it may answer a late duplicate. */
	if (inbound ? !((page->flying | page->lost) & psn_bit(psn)) : psn < requester->executed_psn)
		return DROP_DUPLICATE;
	if ((rnr || syndrome == SYNDROME_NAK_SEQUENCE) &&
	    (requester->format == SPW_FORMAT_SPRAYED || (rnr && inbound)))
		return DROP_BAD_ACK;
	if (!rnr && (syndrome < SYNDROME_NAK_SEQUENCE || syndrome > SYNDROME_NAK_OPERATION))
		return DROP_BAD_ACK;

	requester_feed_untimed(qp, requester_note_executed(qp, inbound ? wqe->first_psn : psn));
	if (rnr) {
		/* Retries put off every timeout, so only this shows that a response is missing. */
		loss_on_echo(&requester->flows[INBOUND].loss, flight->sent_ns, qp->shard->now_ns);
		recovery_on_rnr(qp, psn, syndrome & SYNDROME_VALUE_MASK, true);
		return DROP_NONE;
	}
	if (syndrome == SYNDROME_NAK_SEQUENCE)
		flights_give_up(qp, psn);
	else if (syndrome == SYNDROME_NAK_INVALID)
		requester_doom(qp, wqe, SPW_REMOTE_INVALID_REQUEST);
	else if (syndrome == SYNDROME_NAK_ACCESS)
		requester_doom(qp, wqe, SPW_REMOTE_ACCESS_ERROR);
	else
		requester_doom(qp, wqe, SPW_REMOTE_OPERATION_ERROR);
	return DROP_NONE;
}

enum drop
requester_take_ack(struct qp *qp, const struct packet *packet, uint64_t psn)
{
	if (!requester_in_flight(&qp->requester, psn))
		return psn < qp->requester.oldest_psn ? DROP_DUPLICATE : DROP_BAD_ACK;
	if (packet->syndrome & SYNDROME_CLASS_MASK)
		return take_nak(qp, packet->syndrome, psn);
	take_cumulative_ack(qp, psn);
	return DROP_NONE;
}

/* The PSNs in `arrived` are those of a run that fall in one page. */
static void
take_arrivals(struct qp *qp, struct flight_page *page, uint64_t arrived, const struct sack_run *run,
	      uint32_t peer_ns)
{
	uint8_t attempt = run->flags & SPRAY_ATTEMPT_MASK;
	struct feedback feedback = { .host_ns = run->host_ns, .marked = run->flags & RUN_MARKED };
	bool mistaken = (arrived & page->lost) != 0;
	uint64_t timed = 0;

	/* A later ACK may have overtaken this one; its timing and marks are still news. */
	for (uint64_t untimed = arrived & page->untimed; untimed != 0;) {
		unsigned int i = take_lowest(&untimed);

		if (LIKELY(page->flights[i].attempt == attempt)) {
			timed |= BIT64(i);
			feedback.packets++;
		} else {
			mistaken = true;
		}
	}
	if (UNLIKELY(mistaken))
		loss_on_mistake(&qp->requester.flows[OUTBOUND].loss, qp->shard->now_ns);
	feedback.bytes = flights_confirm(qp, page, arrived);
	if (UNLIKELY(timed == 0)) {
		requester_feed_untimed(qp, feedback.bytes);
		return;
	}
	if (peer_ns != 0)
		feedback.transit_ns =
			peer_ns - run->host_ns -
			(uint32_t)page->flights[PAGE_PSNS - 1 - __builtin_clzll(timed)].sent_ns;
	flights_feed(qp, page, timed, &feedback);
}

/* `peer_ns` is the responder's clock when it sent the ACK, or zero. */
static void
take_run(struct qp *qp, const struct sack_run *run, uint64_t head, uint32_t peer_ns)
{
	struct requester *requester = &qp->requester;
	/* Near the ACK's own head, which may be far behind ours if the ACK was held up. */
	uint64_t first = head + (uint64_t)(int16_t)(uint16_t)(run->psn - head);
	uint64_t from = max_u64(first, page_base(requester->oldest_psn));
	uint64_t to = min_u64(first + run->count, requester->next_psn);

	for (uint64_t base = page_base(from); from < to && base < to; base += PAGE_PSNS) {
		struct flight_page *page = flight_page(requester, base);

		if (page != NULL)
			take_arrivals(qp, page, page_range(base, from, to) & ~page->inbound, run,
				      peer_ns);
	}
}

/* The bitmap repeats what runs have said, in case their ACKs were lost. */
static uint32_t
take_bitmap(struct qp *qp, const struct sack *sack, uint64_t head)
{
	struct requester *requester = &qp->requester;
	uint64_t reached = first_unexecuted(requester);
	uint32_t bytes = 0;

	for (unsigned int word = 0; word < sack->word_count; word++) {
		uint64_t base = page_base(head) + (uint64_t)word * PAGE_PSNS;
		struct flight_page *page = flight_page(requester, base);
		uint64_t arrived = sack_word_at(sack, word);

		if (base + PAGE_PSNS <= reached || base >= requester->next_psn || page == NULL)
			continue;
		bytes += flights_confirm(qp, page, arrived & ~page->inbound);
		flights_park(qp, page, arrived & page->inbound & page_range(base, reached, NEVER));
	}
	return bytes;
}

static void
take_echo(struct qp *qp, uint32_t echo)
{
	struct requester *requester = &qp->requester;
	uint64_t sent_ns =
		excess_u64(requester->last_sent_ns, (uint32_t)requester->last_sent_ns - echo);

	if (requester->timeouts == 0)
		requester->backoff = (uint8_t)min_u32(requester->backoff, ANSWERED_BACKOFF);
	/* Nothing is on its way now. READs that wait for a repeat must not hold its room. */
	if (sent_ns == requester->last_sent_ns)
		flights_discharge(qp, UINT32_MAX);
	for (enum direction direction = OUTBOUND; direction < DIRECTIONS; direction++)
		flow_on_echo(&requester->flows[direction], sent_ns, qp->shard->now_ns);
}

static void
take_status(struct qp *qp, const struct sack *sack, uint64_t head)
{
	struct requester *requester = &qp->requester;
	bool echo = sack->flags & SACK_ECHO;

	if (sack->flags & SACK_BAD_ICRC)
		requester->bad_icrc = true;
	if (head < requester->executed_psn || !requester_in_flight(requester, head) ||
	    head >= requester->halt_psn)
		return;
	/* A READ or atomic takes no receive, and its response would not end the wait for one. */
	if (flight_direction(flight_page(requester, head), page_index(head)) == INBOUND)
		return;
	if (sack->flags & SACK_STARVED)
		recovery_on_rnr(qp, head, sack->rnr_timer, echo);
	else if (sack->flags & SACK_READY)
		recovery_probe(qp);
	else if (echo && head == requester->rnr_psn)
		recovery_end_rnr(qp);
}

enum drop
requester_take_sack(struct qp *qp, const struct packet *packet, uint64_t head)
{
	struct sack sack;

	if (UNLIKELY(!sack_parse(packet->payload, packet->payload_len, &sack) ||
		     head > qp->requester.next_psn))
		return DROP_BAD_ACK;
	peer_set_window(qp->peer, packet->aux);
	for (unsigned int i = 0; i < sack.run_count; i++) {
		struct sack_run run = sack_run_at(&sack, i);

		take_run(qp, &run, head, sack.flags & SACK_ECHO ? 0 : packet->offset);
	}

	uint32_t bytes = requester_note_executed(qp, head);

	requester_feed_untimed(qp, bytes + take_bitmap(qp, &sack, head));
	if (UNLIKELY(sack.flags != 0)) {
		if (sack.flags & SACK_ECHO)
			take_echo(qp, packet->offset);
		take_status(qp, &sack, head);
	}
	return DROP_NONE;
}
