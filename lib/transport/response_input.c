/* SPDX-License-Identifier: BSD-3-Clause */
/* A requester places READ responses and atomic results, in whatever order they come. */
#include "transport/qp.h"

static bool
stamp_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

static uint32_t
response_offset(const struct qp *qp, const struct send_wqe *wqe, uint64_t psn)
{
	return (uint32_t)(psn - wqe->first_psn) * qp->requester.mtu;
}

static uint32_t
response_length(const struct qp *qp, const struct send_wqe *wqe, uint64_t psn)
{
	return min_u32(qp->requester.mtu, wqe->length - response_offset(qp, wqe, psn));
}

static ALWAYS_INLINE bool
locate(struct qp *qp, struct send_wqe *wqe, uint64_t psn, struct pieces *pieces)
{
	if (LIKELY(pieces_resolve(pieces, qp->shard->config.mrs, qp->config.pd, wqe->sges,
				  response_offset(qp, wqe, psn), response_length(qp, wqe, psn),
				  SPW_ACCESS_LOCAL_WRITE)))
		return true;
	requester_doom(qp, wqe, SPW_LOCAL_PROTECTION_ERROR);
	return false;
}

static void
store(struct qp *qp, uint64_t psn, const struct pieces *pieces, const uint8_t *data,
      uint32_t length)
{
	const struct later_psns later = { &qp->requester.ring, psn + 1,
					  qp->requester.answered_psn };

	place(pieces, data, length, 0, &later);
}

/* An earlier READ was answered again, after these were: they may hold older bytes than it does. */
static NOINLINE void
repeat_stale_reads(struct qp *qp, uint64_t from)
{
	struct requester *requester = &qp->requester;
	uint64_t to = requester->answered_psn;

	for (uint64_t base = page_base(from); from < to && base < to; base += PAGE_PSNS) {
		struct flight_page *page = flight_page(requester, base);
		uint64_t answered =
			page->inbound & ~(page->flying | page->lost) & page_range(base, from, to);

		while (answered != 0) {
			unsigned int i = take_lowest(&answered);
			const struct flight *flight = &page->flights[i];

			/* A standard response has no stamp to clear it. */
			if (!wqe_is_atomic(work_queue_at(&qp->sq, flight->wqe)) &&
			    (requester->format == SPW_FORMAT_STANDARD ||
			     stamp_before(flight->stamp, requester->read_floor)))
				flights_repeat(qp, page, BIT64(i));
		}
	}
}

bool
requester_commit_response(struct qp *qp, struct send_wqe *wqe)
{
	struct requester *requester = &qp->requester;
	uint64_t psn = requester->oldest_psn;
	struct flight *flight = &flight_page(requester, psn)->flights[page_index(psn)];

	if (requester->format == SPW_FORMAT_SPRAYED && !wqe_is_atomic(wqe)) {
		if (UNLIKELY(stamp_before(flight->stamp, requester->read_floor))) {
			repeat_stale_reads(qp, psn);
			return false;
		}
		if (stamp_before(requester->read_newest, flight->stamp))
			requester->read_newest = flight->stamp;
		if (psn + 1 == wqe->end_psn)
			requester->read_floor = requester->read_newest;
	}
	if (UNLIKELY(flight->held != NULL)) {
		struct pieces pieces;

		if (!locate(qp, wqe, psn, &pieces))
			return false;
		store(qp, psn, &pieces, flight->held, response_length(qp, wqe, psn));
		pool_put(&qp->shard->held_payloads, flight->held);
		flight->held = NULL;
	}
	return true;
}

/* Places the response, or holds it for its turn. */
static enum drop
deliver(struct qp *qp, struct send_wqe *wqe, uint64_t psn, const uint8_t *data, uint32_t length)
{
	struct flight_page *page = flight_page(&qp->requester, psn);
	uint64_t ahead = psn - qp->requester.oldest_psn;
	struct pieces pieces;

	if (!locate(qp, wqe, psn, &pieces))
		return DROP_ACCESS;
	if (LIKELY(ahead == 0) || length == 0) {
		store(qp, psn, &pieces, data, length);
		return DROP_NONE;
	}
	qp_note_reorder_depth(qp, ahead);
	/* A page records one range for each PSN. */
	if (pieces.count == 1 && !qp->shard->config.strict_order) {
		store(qp, psn, &pieces, data, length);
		page_note_placed(&page->common, psn, pieces.piece[0].at, length);
		counter_add(&qp->counters.placed_early, 1);
		return DROP_NONE;
	}

	uint8_t *held = pool_get(&qp->shard->held_payloads);

	if (held == NULL)
		return DROP_NO_ROOM;
	page->flights[page_index(psn)].held = memcpy(held, data, length);
	return DROP_NONE;
}

void
responses_feed(struct shard *shard)
{
	struct response_run *run = &shard->response_run;
	struct requester *requester = &run->qp->requester;
	struct flow *flow = &requester->flows[INBOUND];
	struct feedback *feedback = &run->feedback;

	/* A response carries no clock, so its request's trip is counted too. */
	feedback->transit_ns = (uint32_t)excess_u64(feedback->rtt_ns, feedback->host_ns);
	loss_on_arrival(&flow->loss, feedback->sent_ns, feedback->now_ns);
	cc_on_feedback(&flow->cc, feedback);
	if (requester->format == SPW_FORMAT_SPRAYED)
		path_on_feedback(&flow->paths, run->paths, feedback->packets, feedback);
	run->qp = NULL;
}

/* Responses that come together and alike are fed back as one, as a run in a selective ACK is. */
static void
gather(struct qp *qp, uint8_t path, const struct feedback *feedback)
{
	struct response_run *run = &qp->shard->response_run;
	struct feedback *sum = &run->feedback;

	if (run->qp == qp && sum->marked == feedback->marked &&
	    sum->packets < ARRAY_LEN(run->paths) && run->paths[0] == path &&
	    feedback->sent_ns == sum->sent_ns + 1) {
		sum->sent_ns = feedback->sent_ns;
		sum->bytes += feedback->bytes;
		run->paths[sum->packets++] = path;
		return;
	}
	if (run->qp != NULL)
		responses_feed(qp->shard);
	run->qp = qp;
	run->paths[0] = path;
	*sum = *feedback;
}

static void
confirm(struct qp *qp, const struct packet *packet, uint64_t psn, bool marked)
{
	struct requester *requester = &qp->requester;
	struct flight_page *page = flight_page(requester, psn);
	struct flight *flight = &page->flights[page_index(psn)];
	struct flow *flow = &requester->flows[INBOUND];
	uint64_t bit = psn_bit(psn);
	/* The standard format cannot say which attempt it answers; the latest is likeliest. */
	bool same_attempt = requester->format == SPW_FORMAT_STANDARD ||
			    flight->attempt == (packet->spray_flags & SPRAY_ATTEMPT_MASK);
	struct feedback feedback = { .host_ns = (uint64_t)packet->aux << HOST_TIME_SHIFT,
				     .packets = 1,
				     .marked = marked };

	if (UNLIKELY(!same_attempt || (page->lost & bit)))
		loss_on_mistake(&flow->loss, qp->shard->now_ns);
	flight->stamp = packet->offset;
	requester->answered_psn = max_u64(requester->answered_psn, psn + 1);
	feedback.bytes = flights_confirm(qp, page, bit);
	if (LIKELY((page->untimed & bit) && same_attempt &&
		   !(packet->spray_flags & SPRAY_WAITED))) {
		flights_time(qp, page, bit, &feedback);
		gather(qp, flight->path, &feedback);
	} else {
		feedback.now_ns = qp->shard->now_ns;
		feedback.inflight_bytes = flow->inflight_bytes + feedback.bytes;
		cc_on_feedback(&flow->cc, &feedback);
	}
}

/*
 * After go-back-N, responses to the earlier requests are still on their way, and hold older bytes
 * than the repeats will. Once a repeat has been answered in turn, they have most likely passed.
 */
static bool
predates_rewind(struct requester *requester, uint64_t psn)
{
	if (psn >= requester->rewound_psn)
		return false;
	if (psn != requester->oldest_psn)
		return true;
	if (flight_page(requester, psn)->flying & psn_bit(psn))
		requester->rewound_psn = 0;
	return false;
}

enum drop
requester_take_response(struct qp *qp, const struct packet *packet, uint64_t psn, bool marked)
{
	struct requester *requester = &qp->requester;

	if (UNLIKELY(!requester_in_flight(requester, psn)))
		return psn < requester->oldest_psn ? DROP_DUPLICATE : DROP_WINDOW;

	const struct flight_page *page = flight_page(requester, psn);
	struct send_wqe *wqe = work_queue_at(&qp->sq, page->flights[page_index(psn)].wqe);
	bool atomic = op_table[packet->opcode].kind == KIND_ATOMIC_ACK;
	const uint8_t *data = atomic ? (const uint8_t *)&packet->operand : packet->payload;
	uint32_t length = atomic ? sizeof(packet->operand) : packet->payload_len;

	if (UNLIKELY(wqe_direction(wqe) != INBOUND || wqe_is_atomic(wqe) != atomic))
		return DROP_BAD_ACK;
	if (UNLIKELY(!((page->flying | page->lost) & psn_bit(psn)) || psn >= requester->halt_psn))
		return DROP_DUPLICATE;
	if (requester->oldest_psn < wqe->first_psn) {
		requester_feed_untimed(qp, requester_note_executed(qp, wqe->first_psn));
		requester_retire(qp);
		if (UNLIKELY(qp_state(qp) == SPW_QP_ERROR))
			return DROP_QP_STATE;
	}
	if (UNLIKELY(length != response_length(qp, wqe, psn))) {
		requester_doom(qp, wqe, SPW_BAD_RESPONSE);
		return DROP_PAYLOAD_LENGTH;
	}
	if (UNLIKELY(predates_rewind(requester, psn)))
		return DROP_SEQUENCE;

	enum drop drop = deliver(qp, wqe, psn, data, length);

	if (UNLIKELY(drop != DROP_NONE))
		return drop;
	counter_add(&qp->counters.bytes_received, length);
	confirm(qp, packet, psn, marked);
	if (UNLIKELY(page->flights[page_index(psn)].attempt != 0) && !atomic &&
	    requester->format == SPW_FORMAT_STANDARD)
		repeat_stale_reads(qp, wqe->end_psn);
	if (psn == requester->oldest_psn)
		requester_retire(qp);
	return DROP_NONE;
}
