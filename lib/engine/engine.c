/* SPDX-License-Identifier: BSD-3-Clause */
/* One poll of one queue. */
#include "engine/engine.h"

#include "engine/handover.h"
#include "transport/hello.h"

/* How soon to try again when the port took no frames, or a CQ was full. */
#define PORT_RETRY_NS USEC(20)
#define CQ_RETRY_NS   MSEC(1)

#define NOWHERE UINT32_MAX

int
engine_init(struct engine *engine, const struct shard_config *config, struct handover *handover)
{
	*engine = (struct engine){ .icrc = icrc_kernel_at(0), .handover = handover };
	return shard_init(&engine->shard, config);
}

void
engine_fini(struct engine *engine)
{
	shard_fini(&engine->shard);
}

/* What became of a frame: dropped, used up, or due at another engine. */
struct outcome {
	enum drop drop;
	uint32_t next_engine;
};

static struct outcome
ends_here(enum drop drop)
{
	return (struct outcome){ drop, NOWHERE };
}

static struct outcome
goes_to(uint32_t engine)
{
	return (struct outcome){ DROP_NONE, engine };
}

static unsigned int
engine_count(const struct engine *engine)
{
	return engine->handover != NULL ? engine->shard.config.port->queues : 1;
}

/* A QPN that names no engine is for engine 0 to refuse. */
static uint32_t
owner_of(const struct engine *engine, uint32_t qpn)
{
	uint32_t index = qpn & PORT_QUEUE_QPN_MASK;

	return index < engine_count(engine) ? index : 0;
}

/* Every engine has its own neighbours, so ARP and ND go from engine 0 through each in turn. */
static NOINLINE struct outcome
take_other(struct engine *engine, const struct frame *frame, bool handed_over)
{
	struct shard *shard = &engine->shard;
	uint32_t next = shard->config.index + 1;

	if (!handed_over && shard->config.index != 0)
		return goes_to(0);

	enum drop drop =
		neighbours_input(shard->neighbours, frame->data, frame->len, shard->now_ns);

	return drop == DROP_NONE && next < engine_count(engine) ? goes_to(next) : ends_here(drop);
}

static NOINLINE struct outcome
take_mad(struct engine *engine, const struct envelope *envelope, const struct packet *packet)
{
	uint8_t mad[MAD_BYTES];
	struct hello hello;

	if (packet->opcode != (SERVICE_UD | OP_SEND_ONLY) || packet->payload_len < MAD_BYTES)
		return ends_here(DROP_BAD_MAD);
	if (packet->qkey != MAD_QKEY)
		return ends_here(DROP_QKEY);
	/* A frame may be in memory that its sender can still write. */
	memcpy(mad, packet->payload, sizeof(mad));

	bool is_hello = hello_parse(mad, &hello);
	uint32_t owner = !is_hello ? 0 : owner_of(engine, hello_addressee(&hello));

	if (owner != engine->shard.config.index)
		return goes_to(owner);
	/* Only a hello may be padded, to try the path's MTU. */
	if (is_hello)
		return ends_here(hello_input(&engine->shard, envelope, packet->entropy, &hello));
	if (packet->payload_len != MAD_BYTES || engine->mad_handler == NULL)
		return ends_here(DROP_BAD_MAD);
	return ends_here(engine->mad_handler(engine->mad_arg, envelope, mad));
}

/* Takes the train's next frame as its leader, and with it any that follow. */
static ALWAYS_INLINE struct outcome
take_frame(struct engine *engine, struct train *train, bool handed_over)
{
	struct shard *shard = &engine->shard;
	const struct netif *netif = shard->config.netif;
	const struct frame *frame = train->next++;
	struct envelope *envelope = &train->leader;
	struct packet packet;
	enum drop drop = packet_parse(frame->data, frame->len, netif->udp_port, envelope, &packet);

	if (UNLIKELY(drop != DROP_NONE))
		return drop == DROP_NOT_ROCE ? take_other(engine, frame, handed_over)
					     : ends_here(drop);
	if (UNLIKELY(envelope->vlan != netif->vlan))
		return ends_here(DROP_VLAN);
	if (UNLIKELY(!netif_owns(netif, &envelope->dst)))
		return ends_here(DROP_NOT_FOR_US);
	/* The owner checks the ICRC, and so brings the payload into its own cache. */
	if (engine->handover != NULL && packet.qpn != MAD_QPN &&
	    owner_of(engine, packet.qpn) != shard->config.index)
		return goes_to(owner_of(engine, packet.qpn));
	if (UNLIKELY(!packet_icrc_ok(engine->icrc, envelope, shard->likely_store))) {
		shard_note_bad_icrc(shard, packet.qpn);
		return ends_here(DROP_ICRC);
	}
	if (UNLIKELY(packet.qpn == MAD_QPN))
		return take_mad(engine, envelope, &packet);
	train->frame_len = frame->len;
	return ends_here(shard_input(shard, train, &packet));
}

static void
take_burst(struct engine *engine, struct frame *frames, unsigned int count, bool handed_over)
{
	struct shard *shard = &engine->shard;
	struct port *port = shard->config.port;
	struct train train;
	unsigned int gone = 0;

	train.icrc = engine->icrc;
	train.end = frames + count;
	for (train.next = frames; train.next != train.end;) {
		struct frame *frame = frames + (train.next - frames);

		if (frame + 1 != train.end)
			__builtin_prefetch(frame[1].data);

		struct outcome outcome = take_frame(engine, &train, handed_over);

		if (UNLIKELY(outcome.next_engine != NOWHERE)) {
			if (handover_put(engine->handover, shard->config.index, outcome.next_engine,
					 frame)) {
				/* The frames that stay close up towards the end. */
				*frame = frames[gone++];
				counter_add(&engine->handed_over, 1);
				continue;
			}
			outcome.drop = DROP_HANDOVER_FULL;
		}
		if (UNLIKELY(outcome.drop != DROP_NONE))
			counter_add(&shard->drops[outcome.drop], 1);
	}
	if (gone < count)
		port->ops->rx_free(port, shard->config.index, frames + gone, count - gone);
}

static unsigned int
receive(struct engine *engine)
{
	struct shard *shard = &engine->shard;
	struct port *port = shard->config.port;
	struct frame frames[PORT_BURST];
	unsigned int count =
		port->ops->rx(port, shard->config.index, frames, PORT_BURST, shard->now_ns);
	unsigned int handed = 0;

	shard->arrived_after_ns = port->prompt_rx ? shard->now_ns : engine->drained_ns;
	if (count > 0) {
		uint64_t bytes = 0;

		for (unsigned int i = 0; i < count; i++)
			bytes += frames[i].len;
		counter_add(&engine->received_frames, count);
		counter_add(&engine->received_bytes, bytes);
		take_burst(engine, frames, count, false);
	}
	if (engine->handover != NULL) {
		handed = handover_take(engine->handover, shard->config.index, frames, PORT_BURST);
		take_burst(engine, frames, handed, true);
	}
	if (count < PORT_BURST && handed < PORT_BURST)
		engine->drained_ns = shard->now_ns;
	return count + handed;
}

static unsigned int
tx_room(struct shard *shard)
{
	struct port *port = shard->config.port;

	if (port->ops->tx_room == NULL)
		return PORT_BURST;
	return min_u32(port->ops->tx_room(port, shard->config.index, shard->now_ns), PORT_BURST);
}

static unsigned int
transmit(struct shard *shard, uint64_t sent_before)
{
	shard_transmit(shard, tx_room(shard));
	return (unsigned int)(counter_get(&shard->txq.sent_frames) - sent_before);
}

unsigned int
engine_poll(struct engine *engine, uint64_t now_ns)
{
	struct shard *shard = &engine->shard;
	uint64_t sent_before = counter_get(&shard->txq.sent_frames);

	shard_set_time(shard, now_ns);

	/* Frames first: after a stall, they answer what the timers would call lost. */
	unsigned int received = receive(engine);

	if (timers_next(&shard->timers) <= now_ns)
		timers_run(&shard->timers, now_ns);
	return received + transmit(shard, sent_before);
}

unsigned int
engine_transmit(struct engine *engine, uint64_t now_ns)
{
	shard_set_time(&engine->shard, now_ns);
	return transmit(&engine->shard, counter_get(&engine->shard.txq.sent_frames));
}

uint64_t
engine_deadline(struct engine *engine)
{
	struct shard *shard = &engine->shard;
	struct port *port = shard->config.port;
	uint64_t deadline_ns = timers_next(&shard->timers);

	if (shard->txq.refused)
		deadline_ns = min_u64(deadline_ns, shard->now_ns + PORT_RETRY_NS);
	else if (shard_has_chores(shard) || shard->txq.built > 0 ||
		 (!scheduler_idle(&shard->scheduler) && tx_room(shard) > 0))
		return shard->now_ns;
	if (!list_empty(&shard->crowded_cqs))
		deadline_ns = min_u64(deadline_ns, shard->now_ns + CQ_RETRY_NS);
	if (port->ops->deadline != NULL)
		deadline_ns = min_u64(deadline_ns, port->ops->deadline(port, shard->config.index));
	return deadline_ns;
}
