/* SPDX-License-Identifier: BSD-3-Clause */
/* Connecting, refusing and disconnecting on a fabric that loses nothing. */
#include "cm/meeting.h"

static void
meet(struct meeting *m, struct story *s)
{
	meeting_open(m, s);
	meeting_listen(m);
	meeting_connect(m);
}

static struct spw_qp_attr
attr_of(const struct side *side)
{
	struct spw_qp_attr attr = { .size = sizeof(attr) };

	MUST(spw_qp_query(side->qp, &attr));
	return attr;
}

static void
a_connection_carries_private_data_and_then_messages(struct story *s)
{
	uint8_t question[SPW_CONN_REQUEST_BYTES] = { 1, [SPW_CONN_REQUEST_BYTES - 1] = 2 };
	uint8_t answer[SPW_CONN_ACCEPT_BYTES] = { 3, [SPW_CONN_ACCEPT_BYTES - 1] = 4 };
	struct spw_conn_info client;
	struct spw_conn_info server;
	struct meeting m;

	s->f->arp = true;
	meeting_open(&m, s);
	meeting_listen(&m);
	m.attrs[CLIENT].data = question;
	m.attrs[CLIENT].data_len = sizeof(question);
	m.attrs[SERVER].data = answer;
	m.attrs[SERVER].data_len = sizeof(answer);
	meeting_connect(&m);
	meeting_complete(&m);
	client = info_of(m.conns[CLIENT]);
	server = info_of(m.conns[SERVER]);
	assert_memory_equal(server.data, question, sizeof(question));
	assert_memory_equal(client.data, answer, sizeof(answer));
	assert_true(gid_equal(&server.peer, &s->f->hosts[CLIENT].gid));
	assert_int_equal(server.peer_port, client.local_port);
	assert_int_equal(server.local_port, SERVICE_PORT);
	meeting_talk(&m);
	assert_int_equal(side_stats(&s->a).format,
			 s->sprayed ? SPW_FORMAT_SPRAYED : SPW_FORMAT_STANDARD);
	assert_int_equal(fabric_count(s->f, messages(CM_REQ)), 1);
}

static void
disconnecting_flushes_both_ends(struct story *s)
{
	struct meeting m;

	meet(&m, s);
	meeting_complete(&m);
	post_recv(&s->a, 0, 8);
	post_recv(&s->b, 0, 8);
	MUST(spw_conn_disconnect(m.conns[SERVER]));
	expect_recv(&s->a, SPW_FLUSHED);
	expect_recv(&s->b, SPW_FLUSHED);
	expect_event(&m, CLIENT, SPW_EVENT_CONN_DISCONNECTED);
	expect_event(&m, SERVER, SPW_EVENT_CONN_DISCONNECTED);
	MUST(spw_conn_disconnect(m.conns[CLIENT]));
	MUST(spw_conn_disconnect(m.conns[SERVER]));
	expect_silence(&m);
	assert_int_equal(spw_conn_error(m.conns[CLIENT]), 0);
	expect_all_freed(&m);
}

static void
both_ends_may_disconnect_at_once(struct story *s)
{
	struct meeting m;

	meet(&m, s);
	meeting_complete(&m);
	MUST(spw_conn_disconnect(m.conns[CLIENT]));
	MUST(spw_conn_disconnect(m.conns[SERVER]));
	expect_event(&m, CLIENT, SPW_EVENT_CONN_DISCONNECTED);
	expect_event(&m, SERVER, SPW_EVENT_CONN_DISCONNECTED);
	expect_silence(&m);
	assert_int_equal(fabric_count(s->f, messages(CM_DREQ)), 2);
	expect_all_freed(&m);
}

static void
destroying_the_qp_ends_its_connection(struct story *s)
{
	struct meeting m;

	meet(&m, s);
	meeting_complete(&m);
	MUST(spw_qp_destroy(s->a.qp));
	expect_event(&m, SERVER, SPW_EVENT_CONN_DISCONNECTED);
	expect_event(&m, CLIENT, SPW_EVENT_CONN_DISCONNECTED);
	expect_all_freed(&m);
}

static void
destroying_the_qp_before_the_answer_abandons_the_request(struct story *s)
{
	struct meeting m;

	meet(&m, s);
	meeting_take_request(&m);
	MUST(spw_qp_destroy(s->a.qp));
	expect_event(&m, CLIENT, SPW_EVENT_CONN_REJECTED);
	expect_event(&m, SERVER, SPW_EVENT_CONN_REJECTED);
	assert_int_equal(spw_conn_error(m.conns[CLIENT]), -ECONNABORTED);
	assert_int_equal(spw_conn_accept(m.conns[SERVER], s->b.qp, NULL), -ECONNREFUSED);
	assert_int_equal(side_state(&s->b), SPW_QP_INIT);
	expect_all_freed(&m);
}

static void
a_port_with_no_listener_refuses_at_once_and_the_qp_can_try_again(struct story *s)
{
	char text[SPW_GID_TEXT_BYTES];
	struct meeting m;
	uint64_t start_ns = s->f->now_ns;

	meeting_open(&m, s);
	meeting_connect(&m);
	expect_event(&m, CLIENT, SPW_EVENT_CONN_REJECTED);
	assert_true(s->f->now_ns - start_ns < MSEC(1));
	assert_int_equal(spw_conn_error(m.conns[CLIENT]), -ECONNREFUSED);
	assert_mentions(spw_last_error(), spw_gid_format(&s->f->hosts[CLIENT].gid, text));
	assert_mentions(spw_last_error(), spw_gid_format(&s->f->hosts[SERVER].gid, text));
	assert_mentions(spw_last_error(), "nothing listens");
	MUST(spw_conn_destroy(m.conns[CLIENT]));

	meeting_listen(&m);
	meeting_connect(&m);
	meeting_complete(&m);
	meeting_talk(&m);
}

static void
a_client_may_wait_for_its_server_to_listen(struct story *s)
{
	struct meeting m;

	meeting_open(&m, s);
	m.attrs[CLIENT].await_listener_ms = 30000;
	meeting_connect(&m);
	expect_event(&m, CLIENT, SPW_EVENT_CONN_REJECTED);
	assert_true(fabric_latest(s->f, messages(CM_REJ))->at_ns >= SEC(30));
	MUST(spw_conn_destroy(m.conns[CLIENT]));

	meeting_connect(&m);
	run(s, SEC(25));
	meeting_listen(&m);
	meeting_complete(&m);
}

static void
close_listener_and_connect_again(struct meeting *m)
{
	MUST(spw_conn_destroy(m->listener));
	m->listener = NULL;
	MUST(spw_conn_destroy(m->conns[CLIENT]));
	expect_event(m, SERVER, SPW_EVENT_CONN_DISCONNECTED);
	MUST(spw_conn_destroy(m->conns[SERVER]));
	MUST(side_set_state(&m->s->a, SPW_QP_RESET));
	MUST(side_set_state(&m->s->b, SPW_QP_RESET));
	meeting_connect(m);
}

static void
a_server_has_a_moment_to_listen_again_for_its_client(struct story *s)
{
	struct meeting m;

	meet(&m, s);
	meeting_complete(&m);
	close_listener_and_connect_again(&m);
	run(s, SEC(1));
	meeting_listen(&m);
	meeting_complete(&m);
	close_listener_and_connect_again(&m);
	expect_event(&m, CLIENT, SPW_EVENT_CONN_REJECTED);
	assert_int_equal(info_of(m.conns[CLIENT]).reject_reason, CM_REJECT_NO_LISTENER);
}

static void
a_rejection_carries_private_data(struct story *s)
{
	struct meeting m;

	meet(&m, s);
	meeting_take_request(&m);
	MUST(spw_conn_reject(m.conns[SERVER], "busy", sizeof("busy")));
	expect_event(&m, CLIENT, SPW_EVENT_CONN_REJECTED);
	assert_string_equal((const char *)info_of(m.conns[CLIENT]).data, "busy");
	assert_int_equal(info_of(m.conns[CLIENT]).reject_reason, CM_REJECT_BY_PROGRAM);
	expect_all_freed(&m);
}

static void
meet_at_the_smaller_mtu(struct story *s, enum end larger)
{
	struct meeting m;

	s->config[larger].mtu = MAX_MTU;
	meet(&m, s);
	meeting_complete(&m);
	assert_int_equal(attr_of(&s->a).mtu, MTU);
	assert_int_equal(attr_of(&s->b).mtu, MTU);
	meeting_talk(&m);
}

static void
a_client_with_the_larger_mtu_comes_down(struct story *s)
{
	meet_at_the_smaller_mtu(s, CLIENT);
}

static void
a_server_with_the_larger_mtu_comes_down(struct story *s)
{
	meet_at_the_smaller_mtu(s, SERVER);
}

static void
a_program_may_move_its_own_qp(struct story *s)
{
	struct spw_qp_attr offer = { .size = sizeof(offer),
				     .timeout = 16,
				     .retries = 5,
				     .max_rd_atomic = 2,
				     .max_dest_rd_atomic = 3 };
	struct spw_qp_attr agreed = { .size = sizeof(agreed) };
	struct meeting m;

	meeting_open(&m, s);
	meeting_listen(&m);
	m.attrs[CLIENT].qpn = spw_qp_number(s->a.qp);
	m.attrs[CLIENT].qp_attr = &offer;
	meeting_connect(&m);
	meeting_take_request(&m);
	meeting_accept(&m);
	assert_int_equal(attr_of(&s->b).max_rd_atomic, 3);
	assert_int_equal(attr_of(&s->b).max_dest_rd_atomic, 2);
	assert_int_equal(attr_of(&s->b).timeout, 16);
	expect_event(&m, CLIENT, SPW_EVENT_CONN_REPLY);
	run(s, SEC(30)); /* it takes its time */

	MUST(spw_conn_qp_attr(m.conns[CLIENT], &agreed));
	agreed.state = SPW_QP_RTR;
	MUST(spw_qp_modify(s->a.qp, &agreed,
			   SPW_QP_ATTR_STATE | SPW_QP_ATTR_ROUTE | SPW_QP_ATTR_MTU |
				   SPW_QP_ATTR_REMOTE_QPN | SPW_QP_ATTR_RECV_PSN));
	agreed.state = SPW_QP_RTS;
	MUST(spw_qp_modify(s->a.qp, &agreed, SPW_QP_ATTR_STATE | SPW_QP_ATTR_SEND_PSN));
	MUST(spw_conn_establish(m.conns[CLIENT]));
	expect_event(&m, SERVER, SPW_EVENT_CONN_ESTABLISHED);
	meeting_talk(&m);
}

static void
a_datagram_service_gives_out_its_qp(struct story *s)
{
	struct spw_qp_attr answer = { .size = sizeof(answer) };
	struct meeting m;

	s->plan[CLIENT].qp.type = s->plan[SERVER].qp.type = SPW_QP_UD;
	meeting_open(&m, s);
	m.attrs[CLIENT].datagram = m.attrs[SERVER].datagram = true;
	meeting_connect(&m);
	expect_event(&m, CLIENT, SPW_EVENT_CONN_REJECTED);
	MUST(spw_conn_destroy(m.conns[CLIENT]));

	meeting_listen(&m);
	fabric_rule(s->f, DROP, messages(CM_SIDR_REQ), 1);
	fabric_rule(s->f, DROP, messages(CM_SIDR_REP), 1);
	meeting_connect(&m);
	meeting_take_request(&m);
	meeting_accept(&m);
	expect_event(&m, CLIENT, SPW_EVENT_CONN_ESTABLISHED);
	MUST(spw_conn_qp_attr(m.conns[CLIENT], &answer));
	assert_int_equal(answer.remote_qpn, spw_qp_number(s->b.qp));
	assert_int_equal(answer.qkey, TEST_QKEY);
	expect_all_freed(&m);
}

static void
a_closing_listener_refuses_unseen_requests_and_keeps_the_rest(struct story *s)
{
	struct side *other;
	struct spw_conn *unseen;
	struct meeting m;

	meet(&m, s);
	meeting_take_request(&m);
	other = story_add(s, &s->a, &s->plan[CLIENT]);
	MUST(spw_conn_connect(s->a.device, other->qp, &s->f->hosts[SERVER].gid, SERVICE_PORT,
			      &m.attrs[CLIENT], &unseen));
	run(s, MSEC(1));
	MUST(spw_conn_destroy(m.listener));
	m.listener = NULL;
	assert_ptr_equal(expect_event(&m, CLIENT, SPW_EVENT_CONN_REJECTED), unseen);
	MUST(spw_conn_destroy(unseen));
	meeting_accept(&m);
	expect_event(&m, CLIENT, SPW_EVENT_CONN_ESTABLISHED);
	expect_event(&m, SERVER, SPW_EVENT_CONN_ESTABLISHED);
	expect_all_freed(&m);
}

static void
waiting_requests_follow_a_redirected_listener(struct story *s)
{
	struct spw_channel *old;
	struct meeting m;

	meeting_open(&m, s);
	m.attrs[SERVER].context = NULL;
	meeting_listen(&m);
	meeting_connect(&m);
	run(s, MSEC(1));
	old = m.channels[SERVER];
	MUST(spw_channel_create(s->b.device, &m.channels[SERVER]));
	MUST(spw_conn_redirect(m.listener, m.channels[SERVER], &m.conns[SERVER]));
	MUST(spw_channel_destroy(old));
	m.attrs[SERVER].channel = m.channels[SERVER];
	meeting_complete(&m);
	expect_all_freed(&m);
}

static void
bad_calls_are_explained_and_change_nothing(struct story *s)
{
	static const uint8_t too_much[SPW_CONN_ACCEPT_BYTES + 1];
	struct spw_conn_attr wordy = { .size = sizeof(wordy),
				       .data = too_much,
				       .data_len = sizeof(too_much) };
	const struct spw_gid *server;
	struct spw_gid nowhere = { { 0 } };
	struct spw_conn *conn;
	struct meeting m;

	meeting_open(&m, s);
	meeting_listen(&m);
	server = &s->f->hosts[SERVER].gid;
	assert_int_equal(spw_conn_listen(s->b.device, SERVICE_PORT, NULL, &conn), -EADDRINUSE);
	assert_int_equal(spw_conn_connect(s->a.device, s->a.qp, server, 1, &wordy, &conn),
			 -EMSGSIZE);
	assert_mentions(spw_last_error(), "limit of 56");
	assert_int_equal(spw_conn_connect(s->a.device, NULL, server, 1, NULL, &conn), -EINVAL);
	assert_int_equal(spw_conn_connect(s->a.device, s->b.qp, server, 1, NULL, &conn), -EINVAL);
	assert_int_equal(spw_conn_connect(s->a.device, s->a.qp, &nowhere, 1, NULL, &conn), -EINVAL);
	meeting_connect(&m);
	assert_int_equal(spw_conn_connect(s->a.device, s->a.qp, server, 1, NULL, &conn), -EBUSY);
	meeting_take_request(&m);
	assert_int_equal(spw_conn_accept(m.conns[SERVER], s->b.qp, &wordy), -EMSGSIZE);
	assert_int_equal(spw_conn_reject(m.conns[SERVER], too_much, sizeof(too_much)), -EMSGSIZE);
	assert_int_equal(spw_conn_accept(m.listener, s->b.qp, NULL), -EINVAL);
	assert_int_equal(side_state(&s->b), SPW_QP_INIT);
	meeting_accept(&m);
	expect_event(&m, CLIENT, SPW_EVENT_CONN_ESTABLISHED);
	assert_int_equal(spw_channel_destroy(m.channels[CLIENT]), -EBUSY);
}

int
main(int argc, char **argv)
{
	static const struct story_test tests[] = {
		STORY(a_connection_carries_private_data_and_then_messages),
		STORY(disconnecting_flushes_both_ends),
		SPRAYED_STORY(both_ends_may_disconnect_at_once),
		SPRAYED_STORY(destroying_the_qp_ends_its_connection),
		SPRAYED_STORY(destroying_the_qp_before_the_answer_abandons_the_request),
		SPRAYED_STORY(a_port_with_no_listener_refuses_at_once_and_the_qp_can_try_again),
		SPRAYED_STORY(a_client_may_wait_for_its_server_to_listen),
		SPRAYED_STORY(a_server_has_a_moment_to_listen_again_for_its_client),
		SPRAYED_STORY(a_rejection_carries_private_data),
		STORY(a_client_with_the_larger_mtu_comes_down),
		STORY(a_server_with_the_larger_mtu_comes_down),
		SPRAYED_STORY(a_program_may_move_its_own_qp),
		SPRAYED_STORY(a_datagram_service_gives_out_its_qp),
		SPRAYED_STORY(a_closing_listener_refuses_unseen_requests_and_keeps_the_rest),
		SPRAYED_STORY(waiting_requests_follow_a_redirected_listener),
		SPRAYED_STORY(bad_calls_are_explained_and_change_nothing),
	};

	return STORIES_RUN(tests, argc, argv);
}
