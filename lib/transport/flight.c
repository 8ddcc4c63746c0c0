/* SPDX-License-Identifier: BSD-3-Clause */
/* What becomes of each PSN that has been sent: confirmed, or lost and sent again. */
#include "transport/qp.h"

void
flights_discharge(struct qp *qp, uint32_t packets)
{
	packets = min_u32(packets, qp->requester.peer_charge);
	qp->requester.peer_charge -= packets;
	qp->peer->inflight -= packets;
	peer_invite(&qp->shard->scheduler, qp->peer);
}

/* Takes the flying PSNs in `mask` out of their flows, and returns their bytes. */
static uint32_t
land(struct qp *qp, struct flight_page *page, uint64_t mask)
{
	struct requester *requester = &qp->requester;
	uint32_t bytes[DIRECTIONS] = { 0 };
	uint32_t packets = 0;

	mask &= page->flying;
	page->flying &= ~mask;
	page->parked &= ~mask;
	for (; mask != 0; packets++) {
		unsigned int i = take_lowest(&mask);

		bytes[flight_direction(page, i)] += page->flights[i].bytes;
	}
	requester->flows[OUTBOUND].inflight_bytes -= bytes[OUTBOUND];
	requester->flows[INBOUND].inflight_bytes -= bytes[INBOUND];
	flights_discharge(qp, packets);
	return bytes[OUTBOUND] + bytes[INBOUND];
}

uint32_t
flights_confirm(struct qp *qp, struct flight_page *page, uint64_t mask)
{
	struct requester *requester = &qp->requester;

	mask &= page->flying | page->lost;
	if (mask == 0)
		return 0;
	if (UNLIKELY(page->lost & mask)) {
		requester->lost_count -= (uint32_t)__builtin_popcountll(page->lost & mask);
		page->lost &= ~mask;
	}
	requester->largest_confirmed = (uint16_t)max_u32(
		requester->largest_confirmed, page->flights[__builtin_ctzll(mask)].bytes);
	requester_note_progress(requester, qp->shard->now_ns);
	return land(qp, page, mask);
}

void
flights_feed(struct qp *qp, struct flight_page *page, uint64_t timed, struct feedback *feedback)
{
	unsigned int last = PAGE_PSNS - 1 - (unsigned int)__builtin_clzll(timed);
	enum direction direction = flight_direction(page, last);
	struct flow *flow = &qp->requester.flows[direction];
	uint8_t paths[PAGE_PSNS];
	unsigned int count = 0;

	page->untimed &= ~timed;
	feedback->now_ns = qp->shard->now_ns;
	feedback->sent_ns = page->flights[last].sent_ns;
	feedback->rtt_ns = max_u64(excess_u64(feedback->now_ns, feedback->sent_ns), 1);
	feedback->host_ns += shard_input_wait_ns(qp->shard);
	feedback->inflight_bytes = flow->inflight_bytes + feedback->bytes;
	/* A response carries no clock, so its request's trip is counted too. */
	if (direction == INBOUND)
		feedback->transit_ns = (uint32_t)excess_u64(feedback->rtt_ns, feedback->host_ns);
	if (feedback->marked)
		counter_add(&qp->counters.ecn_marks, feedback->packets);
	loss_on_arrival(&flow->loss, feedback->sent_ns, feedback->now_ns);
	cc_on_feedback(&flow->cc, feedback);
	if (qp->requester.format != SPW_FORMAT_SPRAYED)
		return;
	do
		paths[count++] = page->flights[take_lowest(&timed)].path;
	while (timed != 0);
	path_on_feedback(&flow->paths, paths, count, feedback);
}

void
flights_repeat(struct qp *qp, struct flight_page *page, uint64_t mask)
{
	mask &= ~page->lost;
	(void)land(qp, page, mask);
	page->lost |= mask;
	qp->requester.lost_count += (uint32_t)__builtin_popcountll(mask);
	for (uint64_t inbound = mask & page->inbound; inbound != 0;) {
		struct flight *flight = &page->flights[take_lowest(&inbound)];

		if (flight->held != NULL)
			pool_put(&qp->shard->held_payloads, flight->held);
		flight->held = NULL;
	}
}

void
flights_park(struct qp *qp, struct flight_page *page, uint64_t mask)
{
	mask &= page->flying & ~page->parked;
	if (mask == 0)
		return;

	const struct flight *newest = &page->flights[PAGE_PSNS - 1 - __builtin_clzll(mask)];

	page->parked |= mask;
	/* The wait would pass for a queue in the network. */
	page->untimed &= ~mask;
	/* A request travels outbound, so its arrival shows what has gone missing on that way. */
	if (newest->attempt == 0)
		loss_on_echo(&qp->requester.flows[OUTBOUND].loss, newest->sent_ns,
			     qp->shard->now_ns);
}

void
flights_unpark(struct qp *qp, struct flight_page *page, uint64_t mask)
{
	struct requester *requester = &qp->requester;

	for (uint64_t parked = mask & page->parked; parked != 0;)
		page->flights[take_lowest(&parked)].sent_ns =
			requester_stamp(requester, qp->shard->now_ns);
	page->parked &= ~mask;
}

bool
flights_any_parked(const struct requester *requester)
{
	for (uint64_t base = page_base(requester->oldest_psn); base < requester->next_psn;
	     base += PAGE_PSNS) {
		if (flight_page(requester, base)->parked != 0)
			return true;
	}
	return false;
}

uint64_t
flights_first_lost(const struct requester *requester)
{
	for (uint64_t base = page_base(requester->oldest_psn); base < requester->next_psn;
	     base += PAGE_PSNS) {
		uint64_t lost = flight_page(requester, base)->lost;

		if (lost != 0)
			return base + take_lowest(&lost);
	}
	return NEVER;
}

void
flights_rewind(struct qp *qp, uint64_t psn)
{
	struct requester *requester = &qp->requester;

	/* Later READs are asked again too, so that none ends up with older bytes than this one. */
	for (uint64_t base = page_base(psn); base < requester->next_psn; base += PAGE_PSNS) {
		struct flight_page *page = flight_page(requester, base);

		flights_repeat(qp, page,
			       (page->flying | page->inbound) &
				       page_range(base, psn, requester->next_psn));
	}
	requester->rewound_psn = requester->next_psn;
}

void
flights_give_up(struct qp *qp, uint64_t psn)
{
	struct requester *requester = &qp->requester;
	struct flight_page *page = flight_page(requester, psn);
	const struct flight *flight = &page->flights[page_index(psn)];
	struct flow *flow = &requester->flows[flight_direction(page, page_index(psn))];

	if (page->flying & psn_bit(psn))
		cc_on_loss(&flow->cc, flight->bytes, flight->sent_ns, qp->shard->now_ns);
	if (requester->format == SPW_FORMAT_STANDARD) {
		flights_rewind(qp, psn);
		return;
	}
	/* The later packets of a bundle are never timed, and would count its loss many times over.
	 */
	if ((page->untimed | page->inbound) & psn_bit(psn))
		path_on_loss(&flow->paths, flight->path);
	flights_repeat(qp, page, psn_bit(psn));
}

static uint64_t
lost_at_ns(const struct requester *requester, uint64_t psn, enum direction direction,
	   uint64_t sent_ns)
{
	const struct loss *own = &requester->flows[direction].loss;
	const struct loss *outbound = &requester->flows[OUTBOUND].loss;
	uint64_t deadline_ns = loss_deadline_ns(own, sent_ns);

	/* A selective ACK that has seen later packets, but not this request, shows it lost. */
	if (direction == INBOUND && requester->format == SPW_FORMAT_SPRAYED &&
	    psn >= requester->executed_psn && sent_ns < outbound->newest_sent_ns)
		deadline_ns = min_u64(deadline_ns,
				      sent_ns + outbound->newest_rtt_ns + loss_allowance_ns(own));
	return deadline_ns;
}

uint64_t
flights_find_lost(struct qp *qp)
{
	struct requester *requester = &qp->requester;
	uint64_t end = min_u64(requester->next_psn, requester_pause_psn(requester));
	uint64_t newest_ns = max_u64(requester->flows[OUTBOUND].loss.newest_sent_ns,
				     requester->flows[INBOUND].loss.newest_sent_ns);
	bool standard = requester->format == SPW_FORMAT_STANDARD;
	uint64_t next_ns = NEVER;

	for (uint64_t base = page_base(requester->oldest_psn); base < end; base += PAGE_PSNS) {
		struct flight_page *page = flight_page(requester, base);

		for (uint64_t flying = page->flying & ~page->parked & page_range(base, base, end);
		     flying != 0;) {
			unsigned int i = take_lowest(&flying);
			const struct flight *flight = &page->flights[i];
			enum direction direction = flight_direction(page, i);

			/* First attempts leave in PSN order, so none beyond is overtaken. */
			if (flight->attempt == 0 && flight->sent_ns >= newest_ns)
				return next_ns;
			/* A standard responder reports lost requests itself. */
			if (standard && direction == OUTBOUND)
				continue;

			uint64_t deadline_ns =
				lost_at_ns(requester, base + i, direction, flight->sent_ns);

			if (deadline_ns > qp->shard->now_ns) {
				next_ns = min_u64(next_ns, deadline_ns);
				continue;
			}
			flights_give_up(qp, base + i);
			if (standard)
				return next_ns;
		}
	}
	return next_ns;
}
