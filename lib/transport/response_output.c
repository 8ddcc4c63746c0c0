/* SPDX-License-Identifier: BSD-3-Clause */
/* Sends READ responses and atomic results. It keeps no timer: the requester asks again. */
#include "transport/qp.h"

/* Enough for every PSN of a window to be asked for twice. */
#define MAX_RESPONSES_PER_QP (2 * RING_PSNS)

static const uint8_t read_operations[] = { [POS_MIDDLE] = OP_READ_MIDDLE,
					   [POS_FIRST] = OP_READ_FIRST,
					   [POS_LAST] = OP_READ_LAST,
					   [POS_ONLY] = OP_READ_ONLY };

static struct response *
response_at(struct link *link)
{
	return CONTAINER_OF(link, struct response, link);
}

static void
release(struct qp *qp, struct response *response)
{
	link_remove(&response->link);
	pool_put(&qp->shard->responses, response);
	qp->responder.response_count--;
}

void
responses_discard(struct qp *qp)
{
	while (!list_empty(&qp->responder.responses))
		release(qp, response_at(qp->responder.responses.next));
	link_remove(&qp->responder.sender.link);
}

/*
 * Standard responses leave in PSN order, repeats too. Returns what to queue one for `psn` in front
 * of, or NULL if that packet is yet to be sent anyway.
 */
static struct link *
standard_place(struct qp *qp, uint64_t psn)
{
	struct link *head = &qp->responder.responses;
	struct link *after = head;

	while (after->prev != head && response_at(after->prev)->psn > psn)
		after = after->prev;
	if (after->prev == head)
		return after;

	struct response *before = response_at(after->prev);

	if (psn >= before->psn + packets_for(before->length, qp->responder.mtu))
		return after;
	if (psn >= before->psn + before->sent_packets)
		return NULL;
	release(qp, before);
	return after;
}

static void
enqueue(struct qp *qp, const struct packet *request, struct response response)
{
	struct responder *responder = &qp->responder;
	bool sprayed = responder->format == SPW_FORMAT_SPRAYED;
	struct link *after = sprayed ? &responder->responses : standard_place(qp, response.psn);

	if (after == NULL)
		return;

	struct response *queued = responder->response_count < MAX_RESPONSES_PER_QP
					  ? pool_get(&qp->shard->responses)
					  : NULL;

	if (UNLIKELY(queued == NULL)) {
		counter_add(&qp->shard->drops[DROP_NO_ROOM], 1);
		return;
	}
	*queued = response;
	queued->asked_ns = qp->shard->arrived_after_ns;
	/* A sprayed requester chooses the path of its responses by that of its request. */
	queued->entropy = request->entropy;
	queued->spray_flags = request->spray_flags & (SPRAY_ATTEMPT_MASK | SPRAY_WAITED);
	list_append(after, &queued->link);
	/* A long sprayed READ comes in requests of one full packet each, which are not short. */
	if (responder->response_count++ == 0 &&
	    (sprayed ? response.length < responder->mtu : response.length <= responder->mtu))
		scheduler_add_prompt(&qp->shard->scheduler, &responder->sender);
	else
		scheduler_add(&qp->shard->scheduler, &responder->sender);
}

void
respond_read(struct qp *qp, const struct packet *request, uint64_t psn)
{
	enqueue(qp, request,
		(struct response){ .kind = RESPONSE_READ,
				   .psn = psn,
				   .value = request->va,
				   .rkey = request->rkey,
				   .stamp_floor = request->aux,
				   .length = request->length });
}

void
respond_atomic(struct qp *qp, const struct packet *request, uint64_t psn, uint64_t value)
{
	enqueue(qp, request,
		(struct response){ .kind = RESPONSE_ATOMIC, .psn = psn, .value = value });
}

static void
echo(struct qp *qp, uint32_t offset)
{
	qp->responder.echo = offset;
	qp->responder.echo_due = true;
	ack_request(qp);
}

/* An echo tells the requester that all it asked for earlier has been sent, so it waits its turn. */
void
respond_probe(struct qp *qp, const struct packet *probe)
{
	if (list_empty(&qp->responder.responses))
		echo(qp, probe->offset);
	else
		enqueue(qp, probe,
			(struct response){ .kind = RESPONSE_ECHO, .value = probe->offset });
}

/* Fills in a READ's next packet. False if its key no longer grants the bytes. */
static ALWAYS_INLINE bool
describe_read(struct qp *qp, const struct response *response, struct packet *packet, bool *last)
{
	struct responder *responder = &qp->responder;
	uint32_t offset = response->sent_packets * responder->mtu;

	packet->payload_len = min_u32(responder->mtu, response->length - offset);
	packet->ahead = icrc_ahead(response->length - offset - packet->payload_len);
	*last = offset + packet->payload_len == response->length;
	if (responder->format == SPW_FORMAT_SPRAYED) {
		packet->opcode = SERVICE_SPRAYED | OP_READ_MIDDLE;
		packet->offset = ++responder->stamp;
	} else {
		packet->opcode =
			read_operations[(offset == 0 ? POS_FIRST : 0) | (*last ? POS_LAST : 0)];
	}
	if (response->length == 0)
		return true;
	/* A READ must not load older memory than the one before it did. */
	atomic_thread_fence(memory_order_acquire);
	packet->payload =
		mr_resolve(qp->shard->config.mrs, qp->config.pd, response->rkey,
			   response->value + offset, packet->payload_len, SPW_ACCESS_REMOTE_READ);
	return packet->payload != NULL && (qp->attr.access & SPW_ACCESS_REMOTE_READ);
}

/* Sends the response's next packet, and returns the length of its payload. */
static ALWAYS_INLINE uint32_t
send_packet(struct qp *qp, struct response *response, uint8_t *frame)
{
	struct responder *responder = &qp->responder;
	uint64_t psn = response->psn + response->sent_packets;
	uint64_t host_ns = excess_u64(qp->shard->now_ns, response->asked_ns);
	bool last = true;
	struct packet packet = blank_packet;

	packet.qpn = qp->attr.remote_qpn;
	packet.psn = (uint32_t)psn;
	packet.entropy = responder->format == SPW_FORMAT_SPRAYED ? response->entropy : qp->entropy;
	packet.tag = spray_tag(responder->nonce, psn);
	packet.aux = (uint32_t)min_u64(host_ns >> HOST_TIME_SHIFT, SPRAY_AUX_MASK);
	packet.spray_flags = response->spray_flags;
	packet.syndrome = SYNDROME_ACK;
	packet.msn = responder->msn;
	if (response->kind == RESPONSE_ATOMIC) {
		packet.opcode = format_service(responder->format) | OP_ATOMIC_ACK;
		packet.operand = response->value;
	} else if (UNLIKELY(!describe_read(qp, response, &packet, &last))) {
		/* This may be a late duplicate, so the responder's own state stays as it is. */
		packet.opcode = format_service(responder->format) | OP_ACK;
		packet.syndrome = SYNDROME_NAK_ACCESS;
		packet.payload_len = 0;
		last = true;
	}
	txq_commit(&qp->shard->txq,
		   packet.opcode == (SERVICE_SPRAYED | OP_READ_MIDDLE)
			   ? read_log_build(qp->shard->read_log, responder->nonce,
					    response->stamp_floor, frame, &qp->route, &packet)
			   : packet_build(frame, &qp->route, &packet));
	response->sent_packets++;
	if (last)
		release(qp, response);
	return packet.payload_len;
}

unsigned int
response_turn(struct sender *sender, unsigned int budget)
{
	struct qp *qp = CONTAINER_OF(sender, struct qp, responder.sender);
	struct responder *responder = &qp->responder;
	struct shard *shard = qp->shard;
	/* A sprayed requester sets the rate itself; a standard one sends CNPs. */
	struct cc *cc =
		responder->format == SPW_FORMAT_STANDARD ? &qp->requester.flows[OUTBOUND].cc : NULL;
	uint64_t wake_ns = NEVER;
	uint64_t allowance = cc != NULL ? cc_allowance(cc, 0, shard->now_ns, &wake_ns) : UINT64_MAX;
	uint64_t payload_bytes = 0;
	unsigned int frames = 0;
	uint8_t *frame;

	if (allowance == 0) {
		timer_hasten(&shard->timers, &responder->timer, wake_ns);
		return 0;
	}
	while (frames < budget && !list_empty(&responder->responses) &&
	       payload_bytes + frames * CC_PACKET_OVERHEAD < allowance &&
	       (frame = txq_buffer(&shard->txq)) != NULL) {
		struct response *response = response_at(responder->responses.next);

		if (UNLIKELY(response->kind == RESPONSE_ECHO)) {
			echo(qp, (uint32_t)response->value);
			release(qp, response);
			continue;
		}
		payload_bytes += send_packet(qp, response, frame);
		frames++;
	}
	counter_add(&qp->counters.bytes_sent, payload_bytes);
	if (cc != NULL && frames > 0)
		cc_on_send(cc, payload_bytes + frames * CC_PACKET_OVERHEAD, shard->now_ns);
	if (!list_empty(&responder->responses))
		scheduler_add(&shard->scheduler, sender);
	else if (responder->ack_deferred)
		ack_request(qp);
	return frames;
}
