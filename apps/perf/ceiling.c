/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * ceiling-bw and ceiling-lat: the most that any protocol could get from a port.
 *
 * Frames are the size of sprayed WRITEs, with headers prepared once. The sender makes the fused
 * copy and ICRC; the receiver checks the ICRC and copies to the same working set as the real tests.
 * Nothing is acknowledged or resent, and only what arrives is counted.
 */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "bare.h"
#include "histogram.h"
#include "util/bytes.h"
#include "util/error.h"
#include "workset.h"

#define REPEAT_NS    MSEC(20)  /* between copies of an unanswered note or ping */
#define HEARTBEAT_NS MSEC(200) /* how often the server shows that it lives */
#define LINGER_NS    MSEC(500) /* how long it stays for a client whose counts were lost */
#define GIVE_UP_NS   SEC(10)
#define IDLE_POLL_US 1000

enum {
	DATA_OPCODE = SERVICE_SPRAYED | OP_WRITE_ONLY,
	/* Copied whole, since a fixed length is faster; the payload overwrites the excess. */
	TEMPLATE_BYTES = 128,
	BTH_QPN_OFFSET = 4,
	/* The sender of a stream looks for notes this seldom. */
	BURSTS_PER_RECEIVE = 16,
};

/* Written over the headers that follow the BTH. */
struct label {
	uint64_t sink;
	uint64_t source;
	uint32_t round; /* pairs a pong with its ping */
	uint32_t is_last;
};

/* The frames of one payload length. */
struct shape {
	uint8_t headers[TEMPLATE_BYTES];
	uint32_t payload_len;
	uint32_t frame_len;
};

struct ceiling {
	struct bare bare;
	struct workset set;
	const struct icrc_kernel *icrc;
	uint32_t header_len; /* from the start of the frame to the payload */
	uint64_t frames_per_message;
	struct shape shapes[2]; /* indexed by is_last */

	/* Sending */
	uint64_t cursor;
	uint64_t started; /* messages */
	struct label next;
	uint64_t frames_left;
	uint64_t frames_sent;

	/* Receiving */
	uint64_t frames_received;
	uint64_t first_ns;
	uint32_t round;
	uint64_t round_frames;
	bool round_complete;
};

static void
shape_init(struct shape *shape, const struct ceiling *ceiling, uint32_t payload_len)
{
	uint8_t frame[PORT_BUFFER_BYTES] = { 0 };
	struct packet packet = {
		.opcode = DATA_OPCODE,
		.qpn = BARE_DATA_QPN,
		.entropy = ROCE_SOURCE_PORT_BASE,
		.payload = ceiling->set.base,
		.payload_len = payload_len,
	};

	shape->payload_len = payload_len;
	shape->frame_len = packet_build(frame, &ceiling->bare.route, &packet);
	memcpy(shape->headers, frame, sizeof(shape->headers));
}

/* Once the plan, the MTU and the route are settled. */
static int
prepare(struct ceiling *ceiling, uint64_t peer_mtu)
{
	struct bare *bare = &ceiling->bare;
	const struct plan *plan = &bare->job->plan;
	unsigned int use = bare->job->is_client ? WORKSET_SOURCE : WORKSET_SINK;
	uint32_t mtu = (uint32_t)clamp_u64(peer_mtu, MIN_MTU, bare->mtu);
	int rc = workset_open(&ceiling->set, plan,
			      test_at(plan->test)->latency ? WORKSET_SOURCE | WORKSET_SINK : use);

	if (rc < 0)
		return rc;
	bare->mtu = mtu;
	ceiling->icrc = icrc_kernel_at(0);
	ceiling->header_len = bare->route.bth_offset + op_table[DATA_OPCODE].header_bytes;
	ceiling->frames_per_message = max_u64((plan->size + mtu - 1) / mtu, 1);
	shape_init(&ceiling->shapes[false], ceiling, (uint32_t)min_u64(mtu, plan->size));
	shape_init(&ceiling->shapes[true], ceiling,
		   (uint32_t)(plan->size - (ceiling->frames_per_message - 1) * mtu));
	/* Filling a large working set is not the peer's silence. */
	bare->heard_ns = clock_now_ns();
	return 0;
}

static void
start_message(struct ceiling *ceiling, uint32_t round)
{
	struct placement at = workset_place(&ceiling->set, 0, ceiling->started++, &ceiling->cursor);

	ceiling->next = (struct label){ .sink = at.sink, .source = at.source, .round = round };
	ceiling->frames_left = ceiling->frames_per_message;
}

/* Builds the message's next frame; false if the port takes no more for now. */
static ALWAYS_INLINE bool
build_frame(struct ceiling *ceiling)
{
	const struct route *route = &ceiling->bare.route;
	uint8_t *frame = txq_buffer(&ceiling->bare.txq);
	struct label *label = &ceiling->next;
	const struct shape *shape;
	uint32_t icrc;

	if (frame == NULL)
		return false;
	label->is_last = --ceiling->frames_left == 0;
	shape = &ceiling->shapes[label->is_last];
	memcpy(frame, shape->headers, sizeof(shape->headers));
	memcpy(frame + route->bth_offset + BTH_BYTES, label, sizeof(*label));
	icrc = ceiling->icrc->copy_sum(frame + route->ip_offset,
				       ceiling->header_len - route->ip_offset, route->ipv6,
				       ceiling->set.base + label->source, shape->payload_len);
	memcpy(frame + shape->frame_len - ICRC_BYTES, &icrc, sizeof(icrc));
	txq_commit(&ceiling->bare.txq, shape->frame_len);
	label->source += shape->payload_len;
	label->sink += shape->payload_len;
	ceiling->frames_sent++;
	return true;
}

/* The shape of an intact data frame that fits the working set; else NULL. */
static ALWAYS_INLINE const struct shape *
recognise(const struct ceiling *ceiling, const struct frame *frame, struct label *label)
{
	const struct route *route = &ceiling->bare.route;
	const struct workset *set = &ceiling->set;
	const uint8_t *bth = frame->data + route->bth_offset;
	const struct shape *shape;
	uint32_t icrc;

	if (set->base == NULL || frame->len < ceiling->header_len ||
	    (load_be32(bth + BTH_QPN_OFFSET) & QPN_MASK) != BARE_DATA_QPN)
		return NULL;
	memcpy(label, bth + BTH_BYTES, sizeof(*label));
	shape = &ceiling->shapes[label->is_last != 0];
	if (frame->len != shape->frame_len || label->sink < set->source_bytes ||
	    label->sink > set->mapped_bytes - shape->payload_len ||
	    label->source > set->source_bytes - shape->payload_len)
		return NULL;
	memcpy(&icrc, frame->data + frame->len - ICRC_BYTES, sizeof(icrc));
	if (icrc != ceiling->icrc->sum(frame->data + route->ip_offset,
				       frame->len - route->ip_offset - ICRC_BYTES, route->ipv6))
		return NULL;
	return shape;
}

static ALWAYS_INLINE int
take_frame(struct ceiling *ceiling, const struct frame *frame)
{
	struct label label;
	const struct shape *shape = recognise(ceiling, frame, &label);

	if (UNLIKELY(shape == NULL)) {
		bare_take_frame(&ceiling->bare, frame);
		return 0;
	}
	memcpy(ceiling->set.base + label.sink, frame->data + ceiling->header_len,
	       shape->payload_len);
	ceiling->frames_received++;
	if (label.round != ceiling->round) {
		ceiling->round = label.round;
		ceiling->round_frames = 0;
	}
	if (++ceiling->round_frames == ceiling->frames_per_message)
		ceiling->round_complete = true;
	if (LIKELY(ceiling->set.lane_slots == 0) ||
	    workset_compare(&ceiling->set, (struct placement){ label.source, label.sink },
			    shape->payload_len) == 0)
		return 0;
	return error_set(-EBADMSG, "verification failed in a frame: %s", spw_last_error());
}

/* Takes a burst, if one waits. */
static int
receive(struct ceiling *ceiling)
{
	struct bare *bare = &ceiling->bare;
	struct frame frames[PORT_BURST];
	uint64_t before = ceiling->frames_received;
	unsigned int count;
	int rc = bare_turn(bare);

	if (rc < 0)
		return rc;
	count = bare->port->ops->rx(bare->port, 0, frames, PORT_BURST, bare->watch.now_ns);
	if (count == 0)
		return 0;
	for (unsigned int i = 0; rc == 0 && i < count; i++) {
		if (i + 1 < count)
			__builtin_prefetch(frames[i + 1].data);
		rc = take_frame(ceiling, &frames[i]);
	}
	bare->port->ops->rx_free(bare->port, 0, frames, count);
	if (ceiling->frames_received != before)
		bare->heard_ns = bare->watch.now_ns;
	return rc;
}

/* Hands the port all that has been built, and the rest of the current message. */
static int
finish_message(struct ceiling *ceiling)
{
	int rc = 0;

	for (;;) {
		while (ceiling->frames_left > 0 && build_frame(ceiling))
			;
		bare_flush(&ceiling->bare);
		if (rc < 0 || (ceiling->frames_left == 0 && ceiling->bare.txq.built == 0))
			return rc;
		rc = receive(ceiling);
	}
}

/* Repeats a note until one of kind `answer` is in the inbox. */
static int
ask(struct ceiling *ceiling, const struct note *question, enum note_kind answer)
{
	struct bare *bare = &ceiling->bare;
	uint64_t repeat_ns = 0;
	int rc = 0;

	while (rc == 0 && bare->inbox.kind != answer) {
		if (bare->watch.now_ns >= repeat_ns) {
			repeat_ns = bare->watch.now_ns + REPEAT_NS;
			bare_send_note(bare, question);
		}
		rc = receive(ceiling);
	}
	return rc;
}

static int
stream(struct ceiling *ceiling)
{
	struct watch *watch = &ceiling->bare.watch;
	int rc = 0;

	for (unsigned int burst = 1; rc == 0; burst++) {
		do {
			if (ceiling->frames_left == 0) {
				if (watch_allowance(watch, ceiling->started) == 0)
					return finish_message(ceiling);
				start_message(ceiling, 0);
			}
		} while (build_frame(ceiling) && ceiling->bare.txq.built < PORT_BURST);
		bare_flush(&ceiling->bare);
		watch->messages = ceiling->started;
		rc = burst % BURSTS_PER_RECEIVE == 0 ? receive(ceiling) : bare_turn(&ceiling->bare);
	}
	return rc;
}

/* Returns 1 if the pong came, or 0 if it or the ping was lost. */
static int
ping(struct ceiling *ceiling, uint64_t patience_ns)
{
	const struct watch *watch = &ceiling->bare.watch;
	uint32_t round = (uint32_t)ceiling->started + 1;
	uint64_t deadline_ns;
	int rc;

	ceiling->round_complete = false;
	start_message(ceiling, round);
	rc = finish_message(ceiling);
	deadline_ns = watch->now_ns + patience_ns;
	while (rc == 0 && watch->now_ns < deadline_ns) {
		if (ceiling->round_complete && ceiling->round == round)
			return 1;
		rc = receive(ceiling);
	}
	return rc;
}

static int
rally(struct ceiling *ceiling, struct result *result)
{
	struct histogram *histogram = calloc(1, sizeof(*histogram));
	struct watch *watch = &ceiling->bare.watch;
	uint64_t sent_ns = clock_now_ns();
	uint64_t patience_ns = REPEAT_NS;
	int rc = 0;

	if (histogram == NULL)
		return error_set(-ENOMEM, "out of memory");
	while (rc >= 0 && watch_allowance(watch, watch->messages) != 0) {
		uint64_t now_ns;

		rc = ping(ceiling, patience_ns);
		now_ns = clock_now_ns();
		if (rc > 0) {
			histogram_add(histogram, now_ns - sent_ns);
			watch->messages++;
			patience_ns = REPEAT_NS + 2 * (now_ns - sent_ns);
		} else if (rc == 0 && (patience_ns *= 2) > GIVE_UP_NS) {
			rc = error_set(-ETIMEDOUT,
				       "no message gets through whole, and a ceiling test"
				       " resends nothing; lower --size");
		}
		sent_ns = now_ns;
	}
	result->messages = watch->messages;
	result->elapsed_ns = sent_ns - watch->start_ns;
	result->round_trip = histogram_summary(histogram);
	free(histogram);
	return rc < 0 ? rc : 0;
}

static struct tally
tally_of(const struct ceiling *ceiling)
{
	bool verifies = plan_verifies(&ceiling->bare.job->plan);

	return (struct tally){
		.packets = ceiling->frames_sent,
		.paths_used = 1,
		.verified_messages =
			verifies ? ceiling->frames_received / ceiling->frames_per_message : 0,
		.buffer_bytes = ceiling->set.resident_bytes,
		.peak_rss_bytes = memory_peak_rss(),
	};
}

static int
greet_server(struct ceiling *ceiling)
{
	struct bare *bare = &ceiling->bare;
	struct plan *plan = &bare->job->plan;
	struct note hello = { .kind = NOTE_HELLO, .mtu = bare->mtu, .plan = *plan };
	int rc = ask(ceiling, &hello, NOTE_WELCOME);

	if (rc < 0)
		return rc;
	if (bare->inbox.mtu == 0)
		return error_set(-ECONNREFUSED, "the server refused the test; its output says why");
	plan->flags |= bare->inbox.plan.flags & PLAN_VERIFY;
	return prepare(ceiling, bare->inbox.mtu);
}

static int
run_client(struct ceiling *ceiling)
{
	struct bare *bare = &ceiling->bare;
	struct job *job = bare->job;
	struct note done = { .kind = NOTE_DONE };
	int rc = greet_server(ceiling);

	if (rc < 0)
		return rc;
	watch_start(&bare->watch, &job->plan, job->control, true);
	rc = test_at(job->plan.test)->latency ? rally(ceiling, &done.result) : stream(ceiling);
	if (rc < 0)
		return rc;
	done.result.client = tally_of(ceiling);
	done.result.lost_frames = ceiling->frames_sent - ceiling->frames_received;
	/* The server leaves as soon as it has answered. */
	bare->watch.control = NULL;
	rc = ask(ceiling, &done, NOTE_COUNTS);
	job->result = bare->inbox.result;
	bare_send_note(bare, &(struct note){ .kind = NOTE_BYE });
	return rc;
}

static int
welcome(struct ceiling *ceiling)
{
	struct bare *bare = &ceiling->bare;
	struct note answer = { .kind = NOTE_WELCOME };
	int rc = 0;

	if (ceiling->set.base == NULL) {
		rc = plan_adopt(&bare->job->plan, &bare->inbox.plan);
		if (rc == 0)
			rc = prepare(ceiling, bare->inbox.mtu);
	}
	answer.plan = bare->job->plan;
	answer.mtu = rc == 0 ? bare->mtu : 0;
	/* With --pair the reason goes by the socket. */
	if (rc == 0 || bare->job->control == NULL)
		bare_send_note(bare, &answer);
	return rc;
}

/* Adds the server's share to the client's result. */
static void
settle_result(struct ceiling *ceiling, struct result *result)
{
	struct bare *bare = &ceiling->bare;
	int64_t lost;

	*result = bare->inbox.result;
	result->mtu = bare->mtu;
	result->server = tally_of(ceiling);
	lost = (int64_t)(result->lost_frames + ceiling->frames_sent - ceiling->frames_received);
	result->lost_frames = lost > 0 ? (uint64_t)lost : 0;
	if (!test_at(bare->job->plan.test)->latency) {
		result->messages = ceiling->frames_received / ceiling->frames_per_message;
		result->elapsed_ns = clock_now_ns() - ceiling->first_ns;
	}
}

static int
serve(struct ceiling *ceiling)
{
	struct bare *bare = &ceiling->bare;
	bool answers = test_at(bare->job->plan.test)->latency;
	uint64_t heartbeat_ns = 0;
	int rc = 0;

	while (rc == 0 && (bare->inbox.kind != NOTE_DONE || ceiling->set.base == NULL)) {
		if (bare->inbox.kind == NOTE_HELLO)
			rc = welcome(ceiling);
		bare->inbox.kind = NOTE_NONE;
		if (ceiling->frames_received == 0) {
			ceiling->first_ns = clock_now_ns();
		} else if (bare->watch.now_ns >= heartbeat_ns) {
			heartbeat_ns = bare->watch.now_ns + HEARTBEAT_NS;
			bare_send_note(bare, &(struct note){ .kind = NOTE_ALIVE });
		}
		if (rc == 0)
			rc = receive(ceiling);
		if (rc == 0 && answers && ceiling->round_complete) {
			ceiling->round_complete = false;
			start_message(ceiling, ceiling->round);
			rc = finish_message(ceiling);
		}
		if (!bare->has_peer)
			usleep(IDLE_POLL_US);
	}
	return rc;
}

static int
run_server(struct ceiling *ceiling)
{
	struct bare *bare = &ceiling->bare;
	struct note counts = { .kind = NOTE_COUNTS };
	int rc = job_announce(bare->job, &bare->port->address.gid);

	if (rc == 0)
		rc = serve(ceiling);
	if (rc < 0)
		return rc;
	settle_result(ceiling, &counts.result);
	bare->job->result = counts.result;
	while (rc == 0 && bare->inbox.kind != NOTE_BYE &&
	       bare->watch.now_ns < bare->heard_ns + LINGER_NS) {
		if (bare->inbox.kind == NOTE_DONE)
			bare_send_note(bare, &counts);
		bare->inbox.kind = NOTE_NONE;
		rc = receive(ceiling);
	}
	return 0;
}

int
ceiling_run(struct job *job)
{
	struct ceiling ceiling = { .cursor = 0 };
	int rc = bare_open(&ceiling.bare, job);

	if (rc < 0)
		return rc;
	rc = job->is_client ? run_client(&ceiling) : run_server(&ceiling);
	bare_close(&ceiling.bare);
	workset_close(&ceiling.set);
	return rc;
}
