/* SPDX-License-Identifier: BSD-3-Clause */
/* Lost, doubled and damaged frames, and outages that a QP must live through. */
#include "support/story.h"

#define READ_REQUESTS ((struct match){ .from = HOST(0), .kinds = KIND(READ) })

static void
only_the_lost_packet_is_resent(struct story *s)
{
	story_begin(s);
	fabric_rule(s->f, DROP, request(3), 1);
	post_write(&s->a, 0, 100 * MTU);
	expect_send(&s->a, SPW_OK);
	assert_true(landed(&s->b, 0, 100 * MTU));
	assert_int_equal(fabric_count(s->f, REQUESTS), 101);
	assert_int_equal(side_stats(&s->a).retransmits, 1);
	assert_int_not_equal(fabric_find(s->f, request(3), 0)->packet.entropy,
			     fabric_find(s->f, request(3), 1)->packet.entropy);
}

static void
only_the_lost_response_is_asked_for_again(struct story *s)
{
	story_begin(s);
	fabric_rule(s->f, DROP, response(3), 1);
	post_read(&s->a, 0, 100 * MTU);
	expect_send(&s->a, SPW_OK);
	assert_true(landed(&s->a, 0, 100 * MTU));
	assert_int_equal(fabric_count(s->f, RESPONSES), 101);
}

static bool
is_sequence_nak(const struct flight *flight, void *arg)
{
	(void)arg;
	return flight->packet.syndrome == SYNDROME_NAK_SEQUENCE;
}

static void
gap_draws_one_nak(struct story *s)
{
	struct match naks = { .kinds = KIND(ACK), .when = is_sequence_nak };

	story_begin(s);
	fabric_rule(s->f, DROP, request(3), 1);
	post_write(&s->a, 0, 20 * MTU);
	expect_send(&s->a, SPW_OK);
	assert_true(landed(&s->b, 0, 20 * MTU));
	assert_int_equal(fabric_count(s->f, naks), 1);
	assert_int_equal(PSN(fabric_find(s->f, naks, 0)->packet.psn), request(3).psn);
	assert_int_equal(side_stats(&s->a).timeouts, 0);
}

static void
lost_last_packet_is_found_without_a_timeout(struct story *s)
{
	story_begin(s);

	uint64_t start_ns = s->f->now_ns;

	fabric_rule(s->f, DROP, request(9), 1);
	post_write(&s->a, 0, 10 * MTU);
	expect_send(&s->a, SPW_OK);
	assert_in_range(s->f->now_ns - start_ns, 0, MSEC(1));
	assert_int_equal(side_stats(&s->a).retransmits, 1);
}

static void
lost_last_ack_still_delivers_once(struct story *s)
{
	story_begin(s);
	post_recv(&s->b, 0, MTU);
	post_recv(&s->b, MTU, MTU);
	fabric_rule(s->f, DROP, ACKS, 2);
	post_send(&s->a, 0, 100);
	expect_send(&s->a, SPW_OK);
	expect_recv(&s->b, SPW_OK);
	run(s, SEC(1));
	assert_true(no_completions(&s->a) && no_completions(&s->b));
	assert_true(untouched(&s->b, MTU, MTU));
}

static void
replaying_every_frame_changes_nothing(struct story *s)
{
	story_begin(s);
	post_recv(&s->b, 4 * MTU, 2 * MTU);
	post_recv(&s->b, 8 * MTU, 2 * MTU);
	post_write(&s->a, 0, 3 * MTU);
	post_send(&s->a, 4 * MTU, 2 * MTU);
	post_fetch_add(&s->a, 0, 0, 1);
	post_read(&s->a, 16 * MTU, 3 * MTU);
	expect_sends(&s->a, 4);
	expect_recv(&s->b, SPW_OK);

	memset(s->a.memory, 0, s->a.memory_bytes);
	memset(s->b.memory, 0, s->b.memory_bytes);
	for (unsigned int i = fabric_count(s->f, ANY_FRAME); i-- > 0;)
		fabric_replay(s->f, fabric_find(s->f, ANY_FRAME, i));
	run(s, A_WHILE);
	for (uint32_t offset = 0; offset < s->a.memory_bytes; offset += sizeof(uint64_t))
		assert_int_equal(word_at(&s->a, offset) | word_at(&s->b, offset), 0);
	assert_true(no_completions(&s->a) && no_completions(&s->b));
	post_write(&s->a, 0, MTU);
	expect_send(&s->a, SPW_OK);
}

static void
damaged_packet_stores_nothing_and_is_resent(struct story *s)
{
	story_begin(s);
	fabric_rule(s->f, CORRUPT, request(0), 1);
	post_write(&s->a, 0, 2 * MTU);
	run(s, A_MOMENT);
	assert_true(untouched(&s->b, 0, MTU));
	expect_send(&s->a, SPW_OK);
	assert_true(landed(&s->b, 0, 2 * MTU));
	assert_int_equal(device_drops(s->b.device, DROP_ICRC), 1);
}

static void
atomic_executes_once_however_often_it_is_sent(struct story *s)
{
	story_begin(s);
	set_word(&s->b, 0, 10);
	fabric_rule(s->f, DUPLICATE, REQUESTS, ALWAYS);
	fabric_rule(s->f, DROP, RESPONSES, 3);
	post_fetch_add(&s->a, 0, 0, 1);
	expect_send(&s->a, SPW_OK);
	assert_int_equal(word_at(&s->a, 0), 10);
	assert_int_equal(word_at(&s->b, 0), 11);
}

static void
later_atomics_do_not_evict_a_lost_result(struct story *s)
{
	enum { COUNT = 3 * SPW_MAX_RD_ATOMIC };

	story_begin(s);
	set_word(&s->b, 0, 0);
	fabric_rule(s->f, DROP, response(0), ALWAYS);
	for (uint32_t i = 0; i < COUNT; i++)
		post_fetch_add(&s->a, 8 * i, 0, 1);
	run(s, A_WHILE);
	fabric_clear_rules(s->f);
	expect_sends(&s->a, COUNT);
	for (uint32_t i = 0; i < COUNT; i++)
		assert_int_equal(word_at(&s->a, 8 * i), i);
	assert_int_equal(word_at(&s->b, 0), COUNT);
}

static void
ack_does_not_complete_a_read_whose_response_was_lost(struct story *s)
{
	story_begin(s);
	fabric_rule(s->f, DROP, response(0), ALWAYS);
	post_read(&s->a, 0, MTU);
	post_write(&s->a, 4 * MTU, MTU);
	run(s, A_WHILE);
	assert_true(fabric_count(s->f, ACKS) > 0);
	assert_true(no_completions(&s->a));

	fabric_clear_rules(s->f);
	expect_sends(&s->a, 2);
	assert_true(landed(&s->a, 0, MTU));
}

static void
holes_from_a_lost_response_and_a_lost_request_stay_apart(struct story *s)
{
	story_begin(s);
	post_read(&s->a, 0, 100 * MTU);
	expect_send(&s->a, SPW_OK);

	/* The next READ is taken to be cut as that one was. */
	uint32_t cut = fabric_find(s->f, READ_REQUESTS, 0)->packet.length / MTU;

	memset(s->a.memory, 0, 100 * MTU);
	fabric_rule(s->f, DROP, response(100 + cut - 1), 1);
	fabric_rule(s->f, DROP, request(100 + cut), 1);
	post_read(&s->a, 0, 100 * MTU);
	post_read(&s->a, 100 * MTU, 2 * MTU);
	expect_sends(&s->a, 2);
	assert_true(landed(&s->a, 0, 102 * MTU));
}

static void
hole_is_refilled_though_the_inbound_window_is_full(struct story *s)
{
	s->plan[0].memory_bytes = s->plan[1].memory_bytes = 6000 * MTU;
	story_begin(s);
	fabric_rule(s->f, DROP, response(0), ALWAYS);
	post_read(&s->a, 0, 6000 * MTU);
	run(s, A_WHILE);
	fabric_clear_rules(s->f);
	expect_send(&s->a, SPW_OK);
	assert_true(landed(&s->a, 0, 6000 * MTU));
}

static void
sender_goes_on_when_a_hole_has_filled_the_window(struct story *s)
{
	s->plan[0].memory_bytes = s->plan[1].memory_bytes = 6000 * MTU;
	story_begin(s);
	fabric_rule(s->f, DROP, request(0), ALWAYS);
	post_write(&s->a, 0, 6000 * MTU);
	run(s, MSEC(2));
	fabric_clear_rules(s->f);
	expect_send(&s->a, SPW_OK);
	assert_true(landed(&s->b, 0, 6000 * MTU));
}

static void
stray_read_for_a_deregistered_key_harms_nobody(struct story *s)
{
	story_begin(s);

	struct spw_mr *mr = register_part(&s->b, 0, MTU, SPW_ACCESS_REMOTE_READ);

	post(&s->a, (struct work){ SPW_OP_READ, .length = MTU, .remote_key = spw_mr_key(mr) });
	expect_send(&s->a, SPW_OK);
	MUST(spw_mr_deregister(mr));
	fabric_replay(s->f, fabric_find(s->f, request(0), 0));
	post_write(&s->a, 4 * MTU, 3 * MTU);
	expect_send(&s->a, SPW_OK);
	run(s, A_WHILE);
	assert_int_equal(side_state(&s->a), SPW_QP_RTS);
	assert_int_equal(side_state(&s->b), SPW_QP_RTS);
}

static void
repeated_read_that_is_awaited_reports_the_deregistered_key(struct story *s)
{
	story_begin(s);
	fabric_rule(s->f, DROP, response(0), 1);
	post_read(&s->a, 0, MTU);
	run(s, A_MOMENT);
	MUST(spw_mr_deregister(s->b.mr));
	expect_send(&s->a, SPW_REMOTE_ACCESS_ERROR);
}

static void
transfer_outlasts(struct story *s, uint64_t *outage_until_ns)
{
	story_begin(s);
	post_write(&s->a, 0, 60 * MTU);
	post_read(&s->a, 60 * MTU, 60 * MTU);
	run(s, A_MOMENT);
	*outage_until_ns = s->f->now_ns + MSEC(50);
	expect_sends(&s->a, 2);
	assert_true(s->f->now_ns >= *outage_until_ns);
	assert_true(landed(&s->b, 0, 60 * MTU) && landed(&s->a, 60 * MTU, 60 * MTU));
}

static void
transfer_outlasts_a_partition(struct story *s)
{
	transfer_outlasts(s, &s->f->hosts[1].cut_until_ns);
}

static void
transfer_outlasts_a_port_that_takes_no_frames(struct story *s)
{
	transfer_outlasts(s, &s->f->hosts[0].refuse_until_ns);
}

static void
transfer_outlasts_a_descheduled_peer(struct story *s)
{
	transfer_outlasts(s, &s->f->hosts[1].asleep_until_ns);
}

static void
standard_qp_leaves_a_dead_path_after_a_timeout(struct story *s)
{
	story_begin(s);
	fabric_rule(s->f, DROP, REQUESTS, 1);
	post_write(&s->a, 0, 8);
	expect_send(&s->a, SPW_OK);
	assert_int_not_equal(fabric_find(s->f, REQUESTS, 0)->packet.entropy,
			     fabric_find(s->f, REQUESTS, 1)->packet.entropy);
}

/* Past 2^16 messages and packets, so that every short index wraps as well as the PSN. */
static void
indexes_wrap_under_loss_and_reordering(struct story *s)
{
	enum { BATCH = 32, ROUNDS = 2100 };

	story_begin(s);
	s->f->recording = false;
	s->f->faults = (struct faults){ .loss = 0.01, .reorder = 0.2, .reorder_ns = USEC(3) };
	for (uint64_t round = 0; round < ROUNDS; round++) {
		for (uint32_t i = 0; i < BATCH; i++) {
			set_word(&s->a, 8 * i, round * BATCH + i);
			post_recv(&s->b, 8 * i, 8);
			post_send(&s->a, 8 * i, 8);
		}
		expect_sends(&s->a, BATCH);
		for (uint32_t i = 0; i < BATCH; i++) {
			assert_int_equal(expect_recv(&s->b, SPW_OK).id, round * BATCH + i + 1);
			assert_int_equal(word_at(&s->b, 8 * i), round * BATCH + i);
		}
	}
}

/* A selective ACK's runs carry 16 bits of a PSN, which come round again within milliseconds. */
static void
straggler_does_not_stand_in_for_a_lost_packet(struct story *s, struct match kind)
{
	enum { PACKETS = 128 };

	story_begin(s);
	post_write(&s->a, 0, 8);
	expect_send(&s->a, SPW_OK);
	s->f->recording = false;
	for (uint32_t psn = 1; psn <= UINT16_MAX; psn += PACKETS) {
		post_write(&s->a, 0, min_u32(PACKETS, UINT16_MAX + 1 - psn) * MTU);
		expect_send(&s->a, SPW_OK);
	}
	fabric_rule(s->f, DROP, request(UINT16_MAX + 1), 1);
	post_write(&s->a, 0, 8);
	run(s, 0);
	fabric_replay(s->f, fabric_latest(s->f, kind));
	expect_send(&s->a, SPW_OK);
	assert_int_equal(side_stats(&s->a).retransmits, 1);
}

static void
very_late_request_does_not_stand_in_for_a_lost_packet(struct story *s)
{
	straggler_does_not_stand_in_for_a_lost_packet(s, REQUESTS);
}

static void
very_late_ack_does_not_stand_in_for_a_lost_packet(struct story *s)
{
	straggler_does_not_stand_in_for_a_lost_packet(s, ACKS);
}

int
main(int argc, char **argv)
{
	static const struct story_test tests[] = {
		SPRAYED_STORY(only_the_lost_packet_is_resent),
		SPRAYED_STORY(only_the_lost_response_is_asked_for_again),
		STANDARD_STORY(gap_draws_one_nak),
		SPRAYED_STORY(lost_last_packet_is_found_without_a_timeout),
		STORY(lost_last_ack_still_delivers_once),
		STORY(replaying_every_frame_changes_nothing),
		STORY(damaged_packet_stores_nothing_and_is_resent),
		STORY(atomic_executes_once_however_often_it_is_sent),
		STORY(later_atomics_do_not_evict_a_lost_result),
		STORY(ack_does_not_complete_a_read_whose_response_was_lost),
		STORY(holes_from_a_lost_response_and_a_lost_request_stay_apart),
		STORY(hole_is_refilled_though_the_inbound_window_is_full),
		STORY(sender_goes_on_when_a_hole_has_filled_the_window),
		STORY(stray_read_for_a_deregistered_key_harms_nobody),
		STORY(repeated_read_that_is_awaited_reports_the_deregistered_key),
		STORY(transfer_outlasts_a_partition),
		STORY(transfer_outlasts_a_port_that_takes_no_frames),
		STORY(transfer_outlasts_a_descheduled_peer),
		STANDARD_STORY(standard_qp_leaves_a_dead_path_after_a_timeout),
		STORY(indexes_wrap_under_loss_and_reordering),
		SPRAYED_STORY(very_late_request_does_not_stand_in_for_a_lost_packet),
		SPRAYED_STORY(very_late_ack_does_not_stand_in_for_a_lost_packet),
	};

	return STORIES_RUN(tests, argc, argv);
}
