/* SPDX-License-Identifier: BSD-3-Clause */
/* Fuzzes QP1 with hellos and connection manager messages, while both are under way. */
#include "wire/mad.h"

#include "tamper.h"

#define SERVICE_PORT 4420
#define MAX_CONNS    8

static struct {
	struct spw_conn_attr attrs[2];
	struct spw_conn *conns[MAX_CONNS];
	unsigned int count;
} scene;

static struct spw_qp *
new_qp(struct story *s, const struct side *beside, bool datagram)
{
	struct side_plan plan = side_plan_default();

	plan.memory_bytes = 1;
	plan.qp.type = datagram ? SPW_QP_UD : SPW_QP_RC;
	return story_add(s, beside, &plan)->qp;
}

static void
step_connect(struct story *s, struct input *in)
{
	struct spw_conn_attr attr = scene.attrs[0];

	attr.datagram = take(in, 1) % 2;
	if (scene.count == MAX_CONNS)
		return;
	MUST(spw_conn_connect(s->a.device, attr.datagram ? NULL : new_qp(s, &s->a, false),
			      &s->f->hosts[1].gid, SERVICE_PORT + attr.datagram, &attr,
			      &scene.conns[scene.count++]));
}

static void
step_answer(struct story *s, struct input *in)
{
	struct spw_conn_info info = { .size = sizeof(info) };
	struct spw_event event;

	if (spw_channel_get(scene.attrs[1].channel, &event, 0) != 0 ||
	    event.type != SPW_EVENT_CONN_REQUEST || scene.count == MAX_CONNS)
		return;
	scene.conns[scene.count++] = event.object;
	MUST(spw_conn_query(event.object, &info));
	if (take(in, 1) % 4 == 1)
		(void)spw_conn_reject(event.object, NULL, 0);
	else
		(void)spw_conn_accept(event.object,
				      new_qp(s, &s->b, info.local_port != SERVICE_PORT), NULL);
}

static void
step_hang_up(struct story *s, struct input *in)
{
	struct spw_conn **conn = &scene.conns[take(in, 1) % MAX_CONNS];

	(void)s;
	if (*conn == NULL)
		return;
	(void)spw_conn_error(*conn);
	if (take(in, 1) % 2 == 0) {
		(void)spw_conn_disconnect(*conn);
		return;
	}
	MUST(spw_conn_destroy(*conn));
	*conn = NULL;
}

static void
step_alter_mad(struct story *s, struct input *in)
{
	const struct flight *like = pick_frame(s, in, (struct match){ .qpn = MAD_QPN });
	uint8_t mad[MAD_BYTES];

	if (like == NULL)
		return;

	struct packet packet = like->packet;

	packet.payload = memcpy(mad, like->packet.payload, MAD_BYTES);
	alter_buffer(mad, MAD_BYTES, in);
	deliver_like(s, like, packet);
}

static void
step_wait_long(struct story *s, struct input *in)
{
	/*
	 * Long enough for a handshake to time out, and too long for a request that waits meanwhile.
	 */
	if (s->a.sends_posted + s->b.sends_posted == 0)
		run(s, MSEC(100) * take(in, 1));
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static step_fn *const steps[] = { step_post,	step_wait,	step_wait_long,
					  step_lose,	step_connect,	step_answer,
					  step_hang_up, step_alter_mad, step_alter_mad };
	struct input in = { data, size };
	struct story *s = tamper_create(&in);
	struct spw_conn *listener;

	memset(&scene, 0, sizeof(scene));
	story_open(s);
	side_connect(&s->a, &s->b);
	side_connect(&s->b, &s->a);
	for (unsigned int i = 0; i < 2; i++) {
		scene.attrs[i] =
			(struct spw_conn_attr){ .size = sizeof(scene.attrs[i]), .backlog = 4 };
		MUST(spw_channel_create(s->f->hosts[i].device, &scene.attrs[i].channel));
	}
	for (unsigned int datagram = 0; datagram < 2; datagram++) {
		scene.attrs[1].datagram = datagram;
		MUST(spw_conn_listen(s->b.device, SERVICE_PORT + datagram, &scene.attrs[1],
				     &listener));
	}
	tamper_play(s, &in, steps, ARRAY_LEN(steps));
	return 0;
}
