/* SPDX-License-Identifier: BSD-3-Clause */
/* UC and UD: a request completes once its packets are built, and nothing is sent again. */
#include "transport/message.h"

/* A request whose Q_Key has this bit asks for the QP's own. */
#define QKEY_FROM_QP (UINT32_C(1) << 31)

/* Points the QP's route at the request's destination. */
static enum neighbour_state
aim(struct qp *qp, const struct send_wqe *wqe)
{
	struct shard *shard = qp->shard;
	const struct spw_route *to = &wqe->datagram.route;
	struct spw_route *last = &qp->datagram_route;
	uint8_t mac[MAC_BYTES];

	if (qp->config.type == SPW_QP_UC)
		return qp_resolve(qp, false);

	enum neighbour_state state =
		neighbours_find(shard->neighbours, &to->gid, shard->now_ns, mac);

	if (state != NEIGHBOUR_READY)
		return state;
	if (!qp->route_known || !gid_equal(&to->gid, &last->gid) ||
	    to->flow_label != last->flow_label || to->traffic_class != last->traffic_class ||
	    to->hop_limit != last->hop_limit) {
		netif_route(shard->config.netif, to, mac, &qp->route);
		*last = *to;
		qp->route_known = true;
	}
	memcpy(qp->route.headers, mac, MAC_BYTES);
	return state;
}

static void
fail_request(struct qp *qp, struct send_wqe *wqe)
{
	wqe->status = SPW_LOCAL_PROTECTION_ERROR;
	qp->sq.done++;
	qp_fail(qp, (struct failure){ .cause = FAILURE_LOCAL_KEY }, SPW_EVENT_QP_FATAL);
}

static void
finish_request(struct qp *qp, const struct send_wqe *wqe)
{
	qp->requester.next_psn = wqe->end_psn;
	qp->requester.oldest_psn = wqe->end_psn;
	qp->requester.started = false;
	qp->sq.done = ++qp->requester.sending;
}

/* Returns the packet's charge, or zero if the QP has failed. */
static uint32_t
send_packet(struct qp *qp, struct send_wqe *wqe, uint8_t *frame)
{
	struct requester *requester = &qp->requester;
	bool datagram = qp->config.type == SPW_QP_UD;
	struct packet packet;

	if (!message_packet(qp, wqe, requester->next_psn, datagram ? SERVICE_UD : SERVICE_UC, frame,
			    &packet)) {
		fail_request(qp, wqe);
		return 0;
	}
	if (datagram) {
		packet.qpn = wqe->datagram.qpn;
		packet.qkey =
			(wqe->datagram.qkey & QKEY_FROM_QP) ? qp->attr.qkey : wqe->datagram.qkey;
		packet.src_qpn = qp_number(qp);
	}
	txq_commit(&qp->shard->txq, packet_build(frame, &qp->route, &packet));
	counter_add(&qp->counters.packets, 1);
	counter_add(&qp->counters.bytes_sent, packet.payload_len);
	if (++requester->next_psn == wqe->end_psn)
		finish_request(qp, wqe);
	return packet.payload_len + CC_PACKET_OVERHEAD;
}

/* The request to send from, started; NULL if there is none or the QP has failed. */
static struct send_wqe *
current_request(struct qp *qp)
{
	struct requester *requester = &qp->requester;
	struct send_wqe *wqe = work_queue_at(&qp->sq, requester->sending);

	if (qp_state(qp) == SPW_QP_ERROR)
		return NULL;
	if (requester->started)
		return wqe;
	if (qp_state(qp) != SPW_QP_RTS || !work_queue_has(&qp->sq, requester->sending))
		return NULL;
	if (!message_start(qp, wqe, requester->next_psn, requester->mtu)) {
		fail_request(qp, wqe);
		return NULL;
	}
	requester->started = true;
	return wqe;
}

unsigned int
unreliable_turn(struct sender *sender, unsigned int budget)
{
	struct qp *qp = CONTAINER_OF(sender, struct qp, requester.sender);
	struct shard *shard = qp->shard;
	struct cc *cc = &qp->requester.flows[OUTBOUND].cc;
	uint64_t wake_ns = NEVER;
	uint64_t allowance = cc_allowance(cc, 0, shard->now_ns, &wake_ns);
	uint64_t bytes = 0;
	unsigned int frames = 0;
	struct send_wqe *wqe;
	uint8_t *frame;

	while (frames < budget && bytes < allowance && (wqe = current_request(qp)) != NULL) {
		enum neighbour_state next_hop = aim(qp, wqe);

		if (next_hop == NEIGHBOUR_PENDING) {
			wake_ns = shard->now_ns + RETRY_NS;
			break;
		}
		if ((frame = txq_buffer(&shard->txq)) == NULL)
			break;
		/* With nobody there, the message is lost as it would be on the wire. */
		if (next_hop == NEIGHBOUR_SILENT)
			finish_request(qp, wqe);
		else
			bytes += send_packet(qp, wqe, frame);
		frames++;
	}
	if (qp_state(qp) == SPW_QP_ERROR)
		return frames;
	if (bytes > 0)
		cc_on_send(cc, bytes, shard->now_ns);
	qp_report(qp);
	requester_check_drained(qp);
	if (wake_ns != NEVER)
		requester_wake_at(qp, wake_ns);
	else
		requester_schedule(qp);
	return frames;
}

enum drop
uc_take(struct qp *qp, struct packet *packet, uint64_t psn)
{
	struct responder *responder = &qp->responder;

	/* A gap loses the message that it is in; the next message starts afresh. */
	if ((op_table[packet->opcode].pos & POS_FIRST) || psn != responder->head_psn)
		responder->message = (struct open_message){ 0 };
	/* Kept within one turn of the PSN, since nothing here needs more. */
	responder->head_psn = PSN_EPOCH + ((psn + 1) & PSN_MASK);

	enum verdict verdict = execute(qp, packet, 0);

	if (verdict != VERDICT_DONE)
		responder->message = (struct open_message){ 0 };
	if (verdict == VERDICT_TOO_LONG || verdict == VERDICT_BAD_BUFFER)
		responder_refuse(qp, packet, verdict);
	return verdict_drop(verdict);
}

static enum spw_status
place_datagram(struct qp *qp, const struct recv_wqe *receive, const struct envelope *envelope,
	       const struct packet *packet)
{
	const struct id_table *mrs = qp->shard->config.mrs;
	const struct later_psns none = { 0 };
	size_t ip_bytes = envelope->ipv6 ? IPV6_BYTES : IPV4_BYTES;
	uint8_t grh[SPW_GRH_BYTES] = { 0 };
	struct pieces header;
	struct pieces body;

	if (SPW_GRH_BYTES + packet->payload_len > receive->capacity)
		return SPW_LOCAL_LENGTH_ERROR;
	if (!pieces_resolve(&header, mrs, qp_receive_pd(qp), receive->sges, 0, SPW_GRH_BYTES,
			    SPW_ACCESS_LOCAL_WRITE) ||
	    !pieces_resolve(&body, mrs, qp_receive_pd(qp), receive->sges, SPW_GRH_BYTES,
			    packet->payload_len, SPW_ACCESS_LOCAL_WRITE))
		return SPW_LOCAL_PROTECTION_ERROR;
	memcpy(grh + sizeof(grh) - ip_bytes, envelope->ip, ip_bytes);
	place(&header, grh, sizeof(grh), 0, &none);
	place(&body, packet->payload, packet->payload_len, min_u32(packet->payload_len, TAIL_BYTES),
	      &none);
	return SPW_OK;
}

/* Anyone can send to a UD QP, so a datagram that does not fit fails its receive, not the QP. */
enum drop
ud_take(struct qp *qp, const struct envelope *envelope, const struct packet *packet)
{
	if (packet->qkey != qp->attr.qkey)
		return DROP_QKEY;

	struct recv_wqe *receive = receive_at_head(qp);

	if (receive == NULL)
		return DROP_NO_RECEIVE;
	receive->status = place_datagram(qp, receive, envelope, packet);
	receive->length = SPW_GRH_BYTES + packet->payload_len;
	receive->imm = packet->imm;
	receive->src_qpn = packet->src_qpn;
	receive->flags = SPW_WC_GRH | (envelope->ipv6 ? 0 : SPW_WC_IPV4) |
			 ((op_table[packet->opcode].headers & HDR_IMM) ? SPW_WC_IMM : 0) |
			 ((packet->flags & PACKET_SOLICITED) ? SPW_WC_SOLICITED : 0);
	counter_add(&qp->counters.bytes_received, packet->payload_len);
	receive_complete(qp);
	return DROP_NONE;
}
