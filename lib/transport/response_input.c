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
store(struct qp *qp, const struct send_wqe *wqe, uint64_t psn, const struct pieces *pieces,
      const uint8_t *data, uint32_t length)
{
	const struct later_psns later = { &qp->requester.ring, psn + 1,
					  qp->requester.answered_psn };

	place_predict(&qp->shard->likely_store, pieces, &later, psn + 1 == wqe->end_psn);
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
		store(qp, wqe, psn, &pieces, flight->held, response_length(qp, wqe, psn));
		pool_put(&qp->shard->held_payloads, flight->held);
		flight->held = NULL;
	}
	return true;
}

/* Places the response, or holds it for its turn. `in_turn`: all before it are in place. */
static ALWAYS_INLINE enum drop
deliver(struct qp *qp, const struct send_wqe *wqe, struct flight_page *page,
	const struct pieces *pieces, uint64_t psn, const uint8_t *data, uint32_t length,
	bool in_turn)
{
	if (LIKELY(in_turn) || length == 0) {
		store(qp, wqe, psn, pieces, data, length);
		return DROP_NONE;
	}
	qp_note_reorder_depth(qp, psn - qp->requester.oldest_psn);
	/* A page records one range for each PSN. */
	if (pieces->count == 1 && !qp->shard->config.strict_order) {
		store(qp, wqe, psn, pieces, data, length);
		page_note_placed(&page->common, psn, pieces->piece[0].at, length);
		counter_add(&qp->counters.placed_early, 1);
		return DROP_NONE;
	}

	uint8_t *held = pool_get(&qp->shard->held_payloads);

	if (held == NULL)
		return DROP_NO_ROOM;
	page->flights[page_index(psn)].held = memcpy(held, data, length);
	return DROP_NONE;
}

/* Whether the response is a first attempt, on time, that will not have to be asked for again. */
static ALWAYS_INLINE bool
is_plain(const struct requester *requester, const struct flight_page *page,
	 const struct packet *packet, uint64_t psn)
{
	return (page->flying & page->untimed & psn_bit(psn)) && packet->spray_flags == 0 &&
	       page->flights[page_index(psn)].attempt == 0 &&
	       !stamp_before(packet->offset, requester->read_floor);
}

/* Delivers the full responses that follow `leader` and answer its request. Returns their end. */
static uint64_t
deliver_train(struct qp *qp, struct train *restrict train, const struct packet *restrict leader,
	      const struct send_wqe *wqe, struct flight_page *page, uint64_t psn)
{
	const struct requester *requester = &qp->requester;
	struct flight *flight = &page->flights[page_index(psn)];
	uint64_t end = min_u64(min_u64(requester->next_psn, page_base(psn) + PAGE_PSNS),
			       wqe->first_psn + wqe->length / requester->mtu);
	bool in_turn = psn == requester->oldest_psn;
	struct packet packet;
	struct pieces pieces;

	for (psn++, flight++; psn < end; psn++, flight++, train->next++) {
		if (flight->sent_ns != flight[-1].sent_ns + 1 || flight->path != flight[-1].path ||
		    !train_peek(train, leader, HDR_SPRAY, psn, spray_tag(requester->nonce, psn),
				&packet) ||
		    !is_plain(requester, page, &packet, psn) ||
		    !train_intact(train, qp->shard->likely_store) ||
		    !pieces_resolve(&pieces, qp->shard->config.mrs, qp->config.pd, wqe->sges,
				    response_offset(qp, wqe, psn), packet.payload_len,
				    SPW_ACCESS_LOCAL_WRITE) ||
		    deliver(qp, wqe, page, &pieces, psn, packet.payload, packet.payload_len,
			    in_turn) != DROP_NONE)
			break;
		flight->stamp = packet.offset;
	}
	return psn;
}

/* Confirms [psn, end), of one page, with what the first one's packet says. */
static void
confirm(struct qp *qp, const struct packet *packet, uint64_t psn, uint64_t end, bool marked)
{
	struct requester *requester = &qp->requester;
	struct flight_page *page = flight_page(requester, psn);
	struct flight *flight = &page->flights[page_index(psn)];
	struct flow *flow = &requester->flows[INBOUND];
	uint64_t mask = page_range(page_base(psn), psn, end);
	/* The standard format cannot say which attempt it answers; the latest is likeliest. */
	bool same_attempt = requester->format == SPW_FORMAT_STANDARD ||
			    flight->attempt == (packet->spray_flags & SPRAY_ATTEMPT_MASK);
	struct feedback feedback = { .host_ns = (uint64_t)packet->aux << HOST_TIME_SHIFT,
				     .packets = (uint32_t)(end - psn),
				     .marked = marked };

	if (UNLIKELY(!same_attempt || (page->lost & mask)))
		loss_on_mistake(&flow->loss, qp->shard->now_ns);
	flight->stamp = packet->offset;
	requester->answered_psn = max_u64(requester->answered_psn, end);
	feedback.bytes = flights_confirm(qp, page, mask);
	if (LIKELY((page->untimed & mask) && same_attempt &&
		   !(packet->spray_flags & SPRAY_WAITED))) {
		flights_feed(qp, page, mask, &feedback);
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
requester_take_response(struct qp *qp, struct train *train, const struct packet *packet,
			uint64_t psn)
{
	struct requester *requester = &qp->requester;

	if (UNLIKELY(!requester_in_flight(requester, psn)))
		return psn < requester->oldest_psn ? DROP_DUPLICATE : DROP_WINDOW;

	struct flight_page *page = flight_page(requester, psn);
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

	struct pieces pieces;
	uint64_t end = psn + 1;
	enum drop drop = locate(qp, wqe, psn, &pieces)
				 ? deliver(qp, wqe, page, &pieces, psn, data, length,
					   psn == requester->oldest_psn)
				 : DROP_ACCESS;

	if (UNLIKELY(drop != DROP_NONE))
		return drop;
	if (train_may_go_on(train) && requester->format == SPW_FORMAT_SPRAYED &&
	    requester->halt_psn == NEVER && is_plain(requester, page, packet, psn))
		end = deliver_train(qp, train, packet, wqe, page, psn);
	counter_add(&qp->counters.bytes_received, (end - psn) * length);
	confirm(qp, packet, psn, end, envelope_marked(&train->leader));
	if (UNLIKELY(page->flights[page_index(psn)].attempt != 0) && !atomic &&
	    requester->format == SPW_FORMAT_STANDARD)
		repeat_stale_reads(qp, wqe->end_psn);
	if (psn == requester->oldest_psn)
		requester_retire(qp);
	return DROP_NONE;
}
