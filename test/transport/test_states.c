/* SPDX-License-Identifier: BSD-3-Clause */
/* A QP's states, what may be posted in each, and what becomes of work that is cut short. */
#include "support/story.h"

static void
sending_waits_for_rts_but_receiving_does_not(struct story *s)
{
	story_open(s);
	post_recv(&s->b, 0, MTU);
	side_listen(&s->b, &s->a);
	assert_int_equal(try_post(&s->b, (struct work){ .opcode = SPW_OP_WRITE }), -ENOTCONN);

	side_connect(&s->a, &s->b);
	post_send(&s->a, 0, MTU);
	post_read(&s->a, MTU, 2 * MTU);
	expect_sends(&s->a, 2);
	expect_recv(&s->b, SPW_OK);
	assert_int_equal(take_events(&s->b), 1U << SPW_EVENT_QP_FIRST_PACKET);
	post_write(&s->a, 0, 8);
	expect_send(&s->a, SPW_OK);
	assert_int_equal(take_events(&s->b), 0);
}

static void
request_that_beats_the_peer_to_rtr_gets_through(struct story *s)
{
	story_open(s);
	side_connect(&s->a, &s->b);
	post_write(&s->a, 0, 3 * MTU);
	run(s, A_WHILE);
	assert_true(all_untouched(&s->b));
	side_connect(&s->b, &s->a);
	expect_send(&s->a, SPW_OK);
	assert_int_equal(side_stats(&s->a).format,
			 s->sprayed ? SPW_FORMAT_SPRAYED : SPW_FORMAT_STANDARD);
}

static void
error_state_flushes_everything_once_and_in_order(struct story *s)
{
	story_begin(s);
	fabric_rule(s->f, HOLD, (struct match){ .from = HOST(1) }, ALWAYS);
	for (int i = 0; i < 3; i++) {
		post_read(&s->a, 0, 2 * MTU);
		post_recv(&s->a, 0, MTU);
	}
	run(s, A_MOMENT);
	MUST(side_set_state(&s->a, SPW_QP_ERROR));
	post_write(&s->a, 0, 8);
	post_recv(&s->a, 0, MTU);
	fabric_release(s->f, ANY_FRAME);
	for (uint64_t id = 1; id <= 4; id++) {
		assert_int_equal(expect_send(&s->a, SPW_FLUSHED).id, id);
		assert_int_equal(expect_recv(&s->a, SPW_FLUSHED).id, id);
	}
	fabric_forget(s->f);
	run(s, SEC(10));
	assert_true(no_completions(&s->a));
	assert_true(all_untouched(&s->a));
	assert_int_equal(fabric_count(s->f, (struct match){ .from = HOST(0) }), 0);
}

static void
drained_qp_finishes_what_it_began_and_keeps_the_rest(struct story *s)
{
	story_begin(s);
	post_write(&s->a, 0, 60 * MTU);
	run(s, 0);
	MUST(side_set_state(&s->a, SPW_QP_SQD));
	post_write(&s->a, 64 * MTU, MTU);
	assert_int_equal(take_events(&s->a), 0);
	expect_send(&s->a, SPW_OK);
	run(s, SEC(10));
	assert_int_equal(take_events(&s->a), 1U << SPW_EVENT_QP_DRAINED);
	assert_true(untouched(&s->b, 64 * MTU, MTU));

	MUST(side_set_state(&s->a, SPW_QP_RTS));
	expect_send(&s->a, SPW_OK);
	assert_true(landed(&s->b, 64 * MTU, MTU));
}

static void
reset_in_mid_transfer_leaves_a_qp_as_good_as_new(struct story *s)
{
	story_begin(s);
	fabric_rule(s->f, DROP, request(1), 1);
	post_recv(&s->b, 0, 8 * MTU);
	post_send(&s->a, 0, 8 * MTU);
	post_read(&s->a, 0, 8 * MTU);
	run(s, A_MOMENT);
	MUST(side_set_state(&s->a, SPW_QP_RESET));
	MUST(side_set_state(&s->b, SPW_QP_RESET));
	run(s, A_WHILE);

	story_connect(s, &s->a, &s->b);
	post_recv(&s->b, 16 * MTU, 3 * MTU);
	post_send(&s->a, 16 * MTU, 3 * MTU);
	assert_int_equal(expect_send(&s->a, SPW_OK).id, 3);
	assert_int_equal(expect_recv(&s->b, SPW_OK).id, 2);
	assert_true(landed(&s->b, 16 * MTU, 3 * MTU));
}

static void
replay_all(struct story *s, unsigned int frames)
{
	for (unsigned int i = 0; i < frames; i++)
		fabric_replay(s->f, fabric_find(s->f, ANY_FRAME, i));
	run(s, A_WHILE);
}

/* The hardest case: the same QPNs, PSNs, keys and addresses, and even the old hello. */
static void
frames_of_an_earlier_connection_write_nothing(struct story *s)
{
	story_open(s);
	side_connect(&s->a, &s->b);
	side_connect(&s->b, &s->a);
	post_write(&s->a, 0, 3 * MTU);
	expect_send(&s->a, SPW_OK);

	unsigned int old_frames = fabric_count(s->f, ANY_FRAME);

	memset(s->b.memory, 0, 3 * MTU);
	MUST(side_set_state(&s->a, SPW_QP_RESET));
	MUST(side_set_state(&s->b, SPW_QP_RESET));
	side_connect(&s->a, &s->b);
	side_connect(&s->b, &s->a);
	fabric_rule(s->f, DROP, REQUESTS, ALWAYS);
	post_write(&s->a, 8 * MTU, 3 * MTU);
	replay_all(s, old_frames);
	replay_all(s, old_frames);
	assert_memory_equal(s->b.memory, (uint8_t[3 * MTU]){ 0 }, 3 * MTU);
	assert_true(no_completions(&s->a));

	fabric_clear_rules(s->f);
	expect_send(&s->a, SPW_OK);
	assert_true(landed(&s->b, 8 * MTU, 3 * MTU));
}

static void
frames_from_before_a_restart_write_nothing(struct story *s)
{
	story_begin(s);
	fabric_rule(s->f, HOLD, REQUESTS, ALWAYS);
	post_write(&s->a, 0, 3 * MTU);
	run(s, A_MOMENT);
	fabric_clear_rules(s->f);
	fabric_stop(s->f, 0);
	side_free(&s->a);

	fabric_start(s->f, 0, &s->config[0]);
	side_open(&s->a, s->f, 0, NULL, &s->plan[0]);
	s->a.attr.send_psn = FIRST_PSN / 3;
	MUST(side_set_state(&s->b, SPW_QP_RESET));
	story_connect(s, &s->a, &s->b);
	assert_int_equal(fabric_release(s->f, ANY_FRAME), 3);
	post_read(&s->a, 0, 3 * MTU);
	expect_send(&s->a, SPW_OK);
	assert_true(all_untouched(&s->b) && landed(&s->a, 0, 3 * MTU));
}

static void
qp_destroyed_in_mid_transfer_spares_others_on_its_cq(struct story *s)
{
	story_begin(s);
	s->plan[0].qp.send_cq = s->a.send_cq;

	struct side *doomed = story_add(s, &s->a, &s->plan[0]);
	struct side *its_peer = story_add(s, &s->b, &s->plan[1]);

	story_connect(s, doomed, its_peer);
	s->f->faults = (struct faults){ .loss = 0.1, .reorder = 0.3, .reorder_ns = USEC(5) };
	for (uint32_t i = 0; i < 2; i++) {
		struct side *side = i == 0 ? doomed : its_peer;

		post_write(side, 0, 40 * MTU);
		post_read(side, 40 * MTU, 40 * MTU);
		post_send(side, 0, 8 * MTU);
	}
	post_write(&s->a, 0, 100 * MTU);
	run(s, A_MOMENT);
	MUST(spw_qp_destroy(doomed->qp));
	side_free(doomed);

	assert_int_equal(expect_send(&s->a, SPW_OK).qpn, spw_qp_number(s->a.qp));
	assert_true(landed(&s->b, 0, 100 * MTU));
	expect_send(its_peer, SPW_RETRIES_EXCEEDED);
	assert_true(no_completions(&s->a));
}

static void
full_queue_and_bad_request_are_different_errors(struct story *s)
{
	struct spw_sge sges[5] = { 0 };

	s->plan[0].qp.send_depth = 3;
	story_begin(s);
	assert_int_equal(try_post(&s->a, (struct work){ SPW_OP_WRITE, .sges = sges, .num_sge = 5 }),
			 -EINVAL);
	assert_mentions(spw_last_error(), "num_sge is 5");
	assert_mentions(spw_last_error(), "limit of 4");
	assert_int_equal(try_post(&s->a, (struct work){ SPW_OP_WRITE, .length = 513,
							.flags = SPW_SEND_INLINE }),
			 -EMSGSIZE);
	assert_mentions(spw_last_error(), "513");
	assert_mentions(spw_last_error(), "max_inline of 512");
	assert_int_equal(try_post(&s->a, (struct work){ .opcode = SPW_OP_RECV }), -EINVAL);

	for (int i = 0; i < 3; i++)
		post_write(&s->a, 0, 8);
	assert_int_equal(try_post(&s->a, (struct work){ .opcode = SPW_OP_WRITE }), -EAGAIN);
	expect_sends(&s->a, 3);
	post_write(&s->a, 0, 8);
	assert_int_equal(expect_send(&s->a, SPW_OK).id, 4);
}

static void
lengths_that_sum_past_32_bits_are_refused_at_the_post(struct story *s)
{
	story_begin(s);

	struct spw_sge sges[] = { side_sge(&s->a, 0, UINT32_MAX), side_sge(&s->a, 0, 9) };

	assert_int_equal(try_post(&s->a, (struct work){ SPW_OP_WRITE, .sges = sges, .num_sge = 2 }),
			 -EMSGSIZE);
	assert_mentions(spw_last_error(), "4294967304");
	run(s, A_WHILE);
	assert_int_equal(fabric_count(s->f, ANY_FRAME), 0);
}

static void
batch_is_queued_up_to_its_first_bad_request(struct story *s)
{
	const struct spw_send_wr wrs[] = { { .id = 1, .opcode = SPW_OP_WRITE },
					   { .id = 2, .opcode = SPW_OP_WRITE, .flags = 0x100 },
					   { .id = 3, .opcode = SPW_OP_WRITE } };

	story_begin(s);
	assert_int_equal(spw_qp_post_send(s->a.qp, wrs, 3), 1);
	assert_int_equal(spw_qp_post_send(s->a.qp, wrs + 1, 2), -EINVAL);
	assert_int_equal(expect_send(&s->a, SPW_OK).id, 1);
	run(s, A_WHILE);
	assert_true(no_completions(&s->a));
}

static void
address_of_the_other_family_is_refused_naming_both(struct story *s)
{
	const char *other = s->f->ipv6 ? "10.9.9.9" : "fd09::9";
	char own[SPW_GID_TEXT_BYTES];

	story_open(s);
	s->a.attr.state = SPW_QP_RTR;
	MUST(spw_gid_parse(other, &s->a.attr.route.gid));
	assert_true(spw_qp_modify(s->a.qp, &s->a.attr,
				  SPW_QP_ATTR_STATE | SPW_QP_ATTR_ROUTE | SPW_QP_ATTR_REMOTE_QPN |
					  SPW_QP_ATTR_RECV_PSN) < 0);
	assert_mentions(spw_last_error(), other);
	assert_mentions(spw_last_error(), spw_gid_format(&s->f->hosts[0].gid, own));
	assert_int_equal(side_state(&s->a), SPW_QP_INIT);
}

int
main(int argc, char **argv)
{
	static const struct story_test tests[] = {
		STORY(sending_waits_for_rts_but_receiving_does_not),
		STORY(request_that_beats_the_peer_to_rtr_gets_through),
		STORY(error_state_flushes_everything_once_and_in_order),
		STORY(drained_qp_finishes_what_it_began_and_keeps_the_rest),
		STORY(reset_in_mid_transfer_leaves_a_qp_as_good_as_new),
		SPRAYED_STORY(frames_of_an_earlier_connection_write_nothing),
		STORY(frames_from_before_a_restart_write_nothing),
		STORY(qp_destroyed_in_mid_transfer_spares_others_on_its_cq),
		STORY(full_queue_and_bad_request_are_different_errors),
		STORY(lengths_that_sum_past_32_bits_are_refused_at_the_post),
		STORY(batch_is_queued_up_to_its_first_bad_request),
		STORY(address_of_the_other_family_is_refused_naming_both),
	};

	return STORIES_RUN(tests, argc, argv);
}
