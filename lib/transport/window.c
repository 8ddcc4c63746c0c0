/* SPDX-License-Identifier: BSD-3-Clause */
/* The reorder window: a slot for each packet that came before its turn. */
#include "transport/qp.h"

/* One stalled QP must leave the engine's other QPs something to hold frames in. */
#define MAX_HELD_PER_QP 1024

static bool
is_held(const struct slot *slot)
{
	return slot->packet.payload != slot->tail;
}

static struct window_page *
page_for(struct qp *qp, uint64_t psn)
{
	struct responder *responder = &qp->responder;
	struct window_page *page = window_page(responder, psn);

	if (page == NULL) {
		page = (struct window_page *)ring_borrow(&responder->ring, &qp->shard->window_pages,
							 psn);
		if (page == NULL)
			return NULL;
		page->arrived = 0;
	}
	/* Even if the slot stays empty: pages are returned as the head nears the frontier. */
	responder->frontier_psn = max_u64(responder->frontier_psn, psn + 1);
	return page;
}

bool
window_admit(struct qp *qp, const struct packet *packet, uint64_t psn)
{
	struct responder *responder = &qp->responder;
	struct window_page *page = page_for(qp, psn);

	if (page == NULL)
		return false;

	struct slot *slot = &page->slots[page_index(psn)];
	uint32_t placed = execute_early(qp, packet, psn, &page->common);
	uint32_t rest = packet->payload_len - placed;
	uint8_t *keep = slot->tail;

	if (rest > sizeof(slot->tail)) {
		keep = responder->held_count < MAX_HELD_PER_QP ? pool_get(&qp->shard->held_payloads)
							       : NULL;
		if (keep == NULL)
			return false;
		responder->held_count++;
	}
	if (rest > 0)
		memcpy(keep, packet->payload + placed, rest);
	slot->packet = *packet;
	slot->packet.payload = keep;
	slot->packet.spray_flags |= SPRAY_WAITED;
	slot->placed_bytes = placed;
	slot->answered = false;
	page->arrived |= psn_bit(psn);
	qp_note_reorder_depth(qp, psn - responder->head_psn);
	return true;
}

/* Each PSN gets a request of its own, so a repeat may start and end anywhere in the message. */
bool
window_admit_read(struct qp *qp, const struct packet *packet, uint64_t psn, bool answered)
{
	struct responder *responder = &qp->responder;
	uint64_t to = psn + packets_for(packet->length, responder->mtu);

	if (page_for(qp, psn) == NULL || page_for(qp, to - 1) == NULL)
		return false;
	for (uint64_t at = psn; at < to; at++) {
		struct window_page *page = window_page(responder, at);
		struct slot *slot = &page->slots[page_index(at)];
		uint32_t offset = (uint32_t)(at - psn) * responder->mtu;

		if (page->arrived & psn_bit(at))
			continue;
		page->arrived |= psn_bit(at);
		slot->packet = *packet;
		slot->packet.payload = slot->tail;
		slot->packet.spray_flags |= SPRAY_WAITED;
		slot->packet.va += offset;
		slot->packet.length = min_u32(responder->mtu, packet->length - offset);
		slot->placed_bytes = 0;
		slot->answered = answered;
	}
	return true;
}

static void
empty_slots(struct qp *qp, struct window_page *page, uint64_t mask)
{
	for (uint64_t full = page->arrived & mask; full != 0 && qp->responder.held_count > 0;) {
		struct slot *slot = &page->slots[take_lowest(&full)];

		if (is_held(slot)) {
			pool_put(&qp->shard->held_payloads, (void *)slot->packet.payload);
			qp->responder.held_count--;
		}
	}
	page->arrived &= ~mask;
}

void
window_drop(struct qp *qp, uint64_t psn)
{
	if (window_find(&qp->responder, psn) != NULL)
		empty_slots(qp, window_page(&qp->responder, psn), psn_bit(psn));
}

void
window_forget(struct qp *qp, uint64_t from, uint64_t to)
{
	struct responder *responder = &qp->responder;

	to = min_u64(to, responder->frontier_psn);
	for (uint64_t base = page_base(from); base < to; base += PAGE_PSNS) {
		struct window_page *page = window_page(responder, base);

		if (page == NULL)
			continue;
		empty_slots(qp, page, page_range(base, from, to));
		if (to >= base + PAGE_PSNS || to == responder->frontier_psn)
			ring_return(&responder->ring, &qp->shard->window_pages, base);
	}
}
