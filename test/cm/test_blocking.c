/* SPDX-License-Identifier: BSD-3-Clause */
/* The blocking calls, between two real devices on a local port. */
#include <errno.h>
#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/check.h"

#define PATIENCE_MS 60000
#define CONNECTIONS 20

struct end {
	struct spw_device *device;
	struct spw_pd *pd;
	struct spw_cq *cq;
	struct spw_gid gid;
};

static char directory[] = "/tmp/spillway-test-XXXXXX";
static struct end client;
static struct end server;
static struct spw_conn *listener;

static void
open_end(struct end *end)
{
	struct spw_device_attr attr = { .size = sizeof(attr) };
	struct spw_cq_attr cq = { .size = sizeof(cq), .depth = 8 };
	struct spw_settings *settings;
	char port[sizeof("local:") + sizeof(directory)];

	snprintf(port, sizeof(port), "local:%s", directory);
	MUST(spw_settings_create(&settings));
	MUST(spw_settings_set(settings, "port", port));
	MUST(spw_device_open(settings, &end->device));
	spw_settings_destroy(settings);
	MUST(spw_device_query(end->device, &attr));
	MUST(spw_pd_create(end->device, &end->pd));
	MUST(spw_cq_create(end->device, &cq, &end->cq));
	end->gid = attr.gid;
}

static struct spw_qp *
new_qp(const struct end *end)
{
	struct spw_qp_init_attr attr = { .size = sizeof(attr),
					 .send_cq = end->cq,
					 .recv_cq = end->cq,
					 .send_depth = 2,
					 .recv_depth = 2,
					 .signal_all = true };
	struct spw_qp *qp;

	MUST(spw_qp_create(end->pd, &attr, &qp));
	return qp;
}

static enum spw_status
next_status(const struct end *end)
{
	struct spw_wc wc;

	CHECK(spw_cq_wait(end->cq, &wc, 1, PATIENCE_MS) == 1);
	return wc.status;
}

/* Takes one message on each connection, and then sleeps on its CQ until the peer leaves. */
static void *
serve(void *connections)
{
	const struct spw_recv_wr receives[2] = { { 0 } };

	for (int i = 0; i < *(int *)connections; i++) {
		struct spw_qp *qp = new_qp(&server);
		struct spw_conn *conn;

		MUST(spw_qp_post_recv(qp, receives, ARRAY_LEN(receives)));
		MUST(spw_conn_next(listener, &conn, PATIENCE_MS));
		MUST(spw_conn_accept(conn, qp, NULL));
		CHECK(next_status(&server) == SPW_OK);
		CHECK(next_status(&server) == SPW_FLUSHED);
		MUST(spw_conn_destroy(conn));
		MUST(spw_qp_destroy(qp));
	}
	return NULL;
}

static uint16_t
listen_anywhere(void)
{
	struct spw_conn_info info = { .size = sizeof(info) };

	MUST(spw_conn_listen(server.device, 0, NULL, &listener));
	MUST(spw_conn_query(listener, &info));
	return info.local_port;
}

static struct spw_conn *
connect_and_send(struct spw_qp *qp, uint16_t port)
{
	struct spw_conn *conn;

	MUST(spw_conn_connect(client.device, qp, &server.gid, port, NULL, &conn));
	MUST(spw_qp_post_send(qp, &(struct spw_send_wr){ .opcode = SPW_OP_SEND }, 1));
	assert_int_equal(next_status(&client), SPW_OK);
	return conn;
}

static void
a_few_calls_connect_and_disconnect(void **state)
{
	uint16_t port = listen_anywhere();
	int connections = CONNECTIONS;
	pthread_t thread;

	(void)state;
	assert_int_equal(pthread_create(&thread, NULL, serve, &connections), 0);
	for (int i = 0; i < CONNECTIONS; i++) {
		struct spw_qp *qp = new_qp(&client);
		struct spw_conn *conn = connect_and_send(qp, port);

		MUST(spw_conn_disconnect(conn));
		MUST(spw_conn_destroy(conn));
		MUST(spw_qp_destroy(qp));
	}
	pthread_join(thread, NULL);
}

static void
closing_the_device_tells_the_peer(void **state)
{
	uint16_t port = listen_anywhere();
	int connections = 1;
	pthread_t thread;

	(void)state;
	assert_int_equal(pthread_create(&thread, NULL, serve, &connections), 0);
	connect_and_send(new_qp(&client), port);
	spw_device_close(client.device);
	client.device = NULL;
	pthread_join(thread, NULL);
}

static void
failures_come_back_from_the_call(void **state)
{
	struct spw_conn_attr hasty = { .size = sizeof(hasty), .timeout_ms = 100 };
	struct spw_qp *qp = new_qp(&client);
	uint16_t port = listen_anywhere();
	struct spw_conn *conn = NULL;

	(void)state;
	assert_int_equal(spw_conn_next(listener, &conn, 1), -EAGAIN);
	assert_int_equal(spw_conn_connect(client.device, qp, &server.gid, 1, NULL, &conn),
			 -ECONNREFUSED);
	assert_mentions(spw_last_error(), "port 1");
	assert_int_equal(spw_conn_connect(client.device, qp, &server.gid, port, &hasty, &conn),
			 -ETIMEDOUT);
	assert_null(conn);
}

static int
set_up(void **state)
{
	(void)state;
	open_end(&server);
	open_end(&client);
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	spw_device_close(client.device);
	spw_device_close(server.device);
	return 0;
}

static int
remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status;
	(void)kind;
	(void)place;
	return remove(path);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_few_calls_connect_and_disconnect, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(closing_the_device_tells_the_peer, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(failures_come_back_from_the_call, set_up,
						tear_down),
	};
	int failed;

	CHECK(mkdtemp(directory) != NULL);
	failed = cmocka_run_group_tests(tests, NULL, NULL);
	nftw(directory, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
	return failed;
}
