/* SPDX-License-Identifier: BSD-3-Clause */
/* Event channels, and the waiting that makes an id synchronous. */
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "verbs/rdmacm/rdmacm.h"

static struct channel *
channel_of(struct rdma_event_channel *rdma)
{
	return CONTAINER_OF(rdma, struct channel, rdma);
}

/* Until the program knows of a request, its events queue behind the one that announces it. */
static struct channel *
channel_for(const struct id *id)
{
	return channel_of(id->listener != NULL ? id->listener->rdma.channel : id->rdma.channel);
}

static void
enqueue(struct channel *channel, struct event *event)
{
	if (TAILQ_EMPTY(&channel->queue))
		eventfd_write(channel->rdma.fd, 1);
	TAILQ_INSERT_TAIL(&channel->queue, event, link);
}

static void
dequeue(struct channel *channel, struct event *event)
{
	eventfd_t count;

	TAILQ_REMOVE(&channel->queue, event, link);
	/* A parent process still has that event, behind the same descriptor. */
	if (TAILQ_EMPTY(&channel->queue) && !event->owner->inherited)
		eventfd_read(channel->rdma.fd, &count);
}

struct rdma_event_channel *
channel_create(void)
{
	struct channel *channel = malloc(sizeof(*channel));

	if (channel == NULL)
		return NULL;
	TAILQ_INIT(&channel->queue);
	channel->rdma.fd = eventfd(0, EFD_CLOEXEC);
	if (channel->rdma.fd < 0) {
		free(channel);
		return NULL;
	}
	waitable_add(&host.guard, &channel->waitable);
	return &channel->rdma;
}

struct rdma_event_channel *
rdma_create_event_channel(void)
{
	struct rdma_event_channel *channel;

	host_lock();
	channel = channel_create();
	host_unlock(0);
	return channel;
}

void
channel_free(struct rdma_event_channel *channel)
{
	waitable_remove(&host.guard, &channel_of(channel)->waitable);
	close(channel->fd);
	free(channel_of(channel));
}

/* In the kernel, ids that are left die with the descriptor. Their memory stays the program's. */
void
rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	struct id *id;

	host_lock();
	news_drain(0);
	LIST_FOREACH(id, &host.ids, link)
	{
		if (id->rdma.channel != channel)
			continue;
		id_shut(id);
		id->rdma.channel = NULL;
	}
	channel_free(channel);
	host_unlock(0);
}

struct event *
event_post(struct id *id, enum rdma_cm_event_type type, int status)
{
	struct event *event = calloc(1, sizeof(*event));

	if (event == NULL)
		return NULL;
	event->rdma.id = &id->rdma;
	event->rdma.event = type;
	event->rdma.status = status;
	event->owner = id;
	if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
		event->owner = id->listener;
		event->rdma.listen_id = &id->listener->rdma;
	}
	enqueue(channel_for(id), event);
	return event;
}

/* Moves the events of an id, and of its unannounced requests, to another queue. */
static void
transfer(struct id *id, struct channel *from, struct channel *to,
	 void (*put)(struct channel *, struct event *))
{
	struct event *next;

	for (struct event *event = TAILQ_FIRST(&from->queue); event != NULL; event = next) {
		struct id *subject = id_of(event->rdma.id);

		next = TAILQ_NEXT(event, link);
		if (subject == id || subject->listener == id) {
			dequeue(from, event);
			put(to, event);
		}
	}
}

static void
set_aside(struct channel *pile, struct event *event)
{
	TAILQ_INSERT_TAIL(&pile->queue, event, link);
}

void
event_withdraw(struct id *id)
{
	struct channel pile;
	struct event *next;

	if (id->listener == NULL && id->rdma.channel == NULL)
		return;
	TAILQ_INIT(&pile.queue);
	transfer(id, channel_for(id), &pile, set_aside);
	for (struct event *event = TAILQ_FIRST(&pile.queue); event != NULL; event = next) {
		next = TAILQ_NEXT(event, link);
		if (event->rdma.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
			id_of(event->rdma.id)->listener = NULL;
			id_free(id_of(event->rdma.id));
		}
		free(event);
	}
}

/* A NULL channel makes the id synchronous. */
static int
move_id(struct id *id, struct rdma_event_channel *channel)
{
	struct rdma_event_channel *target = channel != NULL ? channel : channel_create();
	struct channel *from = channel_for(id);

	if (target == NULL)
		return errno;
	if (target != &from->rdma)
		transfer(id, from, channel_of(target), enqueue);
	if (id->synchronous)
		channel_free(id->rdma.channel);
	id->listener = NULL;
	id->rdma.channel = target;
	id->synchronous = channel == NULL;
	return 0;
}

void
event_release_kept(struct rdma_cm_id *id)
{
	if (id->event != NULL)
		rdma_ack_cm_event(id->event);
	id->event = NULL;
}

int
rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
	int error;

	if (id_of(id)->synchronous && (channel == NULL || channel == id->channel))
		return as_result(
			verbs_fail(EINVAL, "rdma_migrate_id: the id is already synchronous"));
	if (id_of(id)->synchronous)
		event_release_kept(id);
	host_lock();
	error = move_id(id_of(id), channel);
	if (error == 0)
		host_await_acknowledgements(id_of(id));
	return as_result(host_unlock(error));
}

static int
announce_request(struct id *id)
{
	struct id *listener = id->listener;

	id->rdma.context = listener->rdma.context;
	return move_id(id, listener->synchronous ? NULL : listener->rdma.channel);
}

static int
take_oldest(struct channel *channel, struct rdma_cm_event **taken)
{
	struct event *event = TAILQ_FIRST(&channel->queue);
	int error = 0;

	if (event->owner->inherited)
		return verbs_fail(EBADF,
				  "this event channel was in use before fork(); create another");
	dequeue(channel, event);
	if (event->rdma.event == RDMA_CM_EVENT_CONNECT_REQUEST)
		error = announce_request(id_of(event->rdma.id));
	if (error != 0) {
		id_free(id_of(event->rdma.id));
		free(event);
		return error;
	}
	connect_react(id_of(event->rdma.id), &event->rdma);
	event->owner->unacknowledged++;
	*taken = &event->rdma;
	return 0;
}

int
rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	struct channel *ours = channel_of(channel);
	int error = event == NULL ? EINVAL : 0;

	host_lock();
	while (error == 0 && TAILQ_EMPTY(&ours->queue))
		error = waitable_sleep(&host.guard, &ours->waitable, channel->fd);
	if (error == 0)
		error = take_oldest(ours, event);
	return as_result(host_unlock(error));
}

int
rdma_ack_cm_event(struct rdma_cm_event *event)
{
	struct event *ours;

	if (event == NULL)
		return as_result(EINVAL);
	ours = CONTAINER_OF(event, struct event, rdma);
	host_lock();
	host_acknowledge(ours->owner);
	free(ours);
	return host_unlock(0);
}

static int
event_await(struct rdma_cm_id *id)
{
	event_release_kept(id);
	if (rdma_get_cm_event(id->channel, &id->event) != 0 || id->event == NULL)
		return errno;
	if (id->event->event == RDMA_CM_EVENT_REJECTED)
		return ECONNREFUSED;
	return abs(id->event->status);
}

int
event_conclude(struct id *id, int error)
{
	bool waits = error == 0 && id->synchronous;

	host_unlock(0);
	return as_result(waits ? event_await(&id->rdma) : error);
}

const char *
rdma_event_str(enum rdma_cm_event_type event)
{
	return REAL_RDMACM(rdma_event_str)(event);
}
