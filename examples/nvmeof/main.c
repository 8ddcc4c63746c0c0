/* SPDX-License-Identifier: BSD-3-Clause */
/* Serves a file as an NVMe over Fabrics namespace: the command line and the event loop. */
#include <ctype.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "target.h"

#define DEFAULT_NQN "nqn.2014-08.org.nvmexpress:uuid:5f0d1c6e-7b53-4a0e-9d38-2a6c41e7b9f4"

enum { EXIT_USAGE = 2, TICK_MS = 1000, MS_PER_SECOND = 1000, NS_PER_MS = 1000000 };

static const char usage[] =
	"Usage: nvmeof FILE ADDRESS [PORT [NQN]]\n"
	"Serve FILE to NVMe over Fabrics hosts, at ADDRESS only. PORT is 4420 unless given.\n"
	"Give each target an NQN of its own if a host connects to more than one.\n"
	"Settings, such as SPILLWAY_PORT, come from the environment.\n";

static volatile sig_atomic_t stopping;

static void
stop(int signo)
{
	(void)signo;
	stopping = true;
}

static uint64_t
clock_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * MS_PER_SECOND + (uint64_t)now.tv_nsec / NS_PER_MS;
}

static bool
is_link_local(const struct spw_gid *gid)
{
	struct in6_addr address;

	memcpy(&address, gid, sizeof(address));
	return IN6_IS_ADDR_LINKLOCAL(&address);
}

/* A device also answers at its link-local address, which we were not given. */
static void
on_request(struct target *target, struct spw_conn *conn)
{
	struct spw_conn_info info = { .size = sizeof(info) };

	spw_conn_query(conn, &info);
	if (is_link_local(&info.peer) == is_link_local(&target->address))
		queue_accept(target, conn);
	else
		spw_conn_destroy(conn);
}

static void
on_event(struct target *target, const struct spw_event *event)
{
	if (event->type == SPW_EVENT_CONN_REQUEST)
		on_request(target, event->object);
	else if (event->type == SPW_EVENT_CQ_READY)
		queue_poll(event->context);
	else if (event->type != SPW_EVENT_CONN_ESTABLISHED)
		queue_close(event->context, "disconnected");
}

/* Closing one queue may close others, so each search starts afresh. */
static struct queue *
find_expired(struct target *target)
{
	struct queue *queue = LIST_FIRST(&target->queues);

	while (queue != NULL && !controller_expired(queue))
		queue = LIST_NEXT(queue, link);
	return queue;
}

static void
serve(struct target *target)
{
	uint64_t next_check_ms = 0;

	while (!stopping) {
		struct spw_event event;
		int err = spw_channel_get(target->channel, &event, TICK_MS);

		target->now_ms = clock_ms();
		if (err == 0)
			on_event(target, &event);
		if (target->now_ms < next_check_ms)
			continue;
		next_check_ms = target->now_ms + TICK_MS;
		for (struct queue *queue; (queue = find_expired(target)) != NULL;)
			queue_close(queue, "keep-alive expired");
	}
	while (!LIST_EMPTY(&target->queues))
		queue_close(LIST_FIRST(&target->queues), "stopping");
}

static bool
start_listening(struct target *target, const char *address)
{
	struct spw_conn_attr attr = { .size = sizeof(attr) };
	struct spw_settings *settings;
	struct spw_conn *listener;
	bool opened;

	if (spw_settings_create(&settings) < 0)
		return false;
	opened = spw_settings_set(settings, "addr", address) == 0 &&
		 spw_device_open(settings, &target->device) == 0;
	spw_settings_destroy(settings);
	if (!opened || spw_channel_create(target->device, &target->channel) < 0)
		return false;
	attr.channel = target->channel;
	return spw_conn_listen(target->device, target->port, &attr, &listener) == 0;
}

/* The setting would also take "auto", nothing or a range, and then choose an address for us. */
static bool
parse_address(const char *text, struct spw_gid *address)
{
	char bare[SPW_GID_TEXT_BYTES + 1];

	snprintf(bare, sizeof(bare), "%.*s", (int)strcspn(text, "/"), text);
	if (spw_gid_parse(bare, address) == 0 &&
	    memcmp(address, &in6addr_any, sizeof(*address)) != 0)
		return true;
	fprintf(stderr, "nvmeof: the address is '%s'; give one IP address, such as 192.0.2.1/24\n",
		text);
	return false;
}

static bool
parse_options(int count, char **options, struct target *target)
{
	char *end = "";
	unsigned long port = count > 0 ? strtoul(options[0], &end, 10) : NVME_RDMA_PORT;

	target->port = (uint16_t)port;
	target->nqn = count > 1 ? options[1] : DEFAULT_NQN;
	if (*end != '\0' || (count > 0 && !isdigit((unsigned char)options[0][0])) || port == 0 ||
	    port > UINT16_MAX)
		fprintf(stderr, "nvmeof: the port is '%s'; give a number from 1 to %d\n",
			options[0], UINT16_MAX);
	else if (strncmp(target->nqn, "nqn.", strlen("nqn.")) != 0 ||
		 strlen(target->nqn) > NVME_MAX_NQN_LENGTH ||
		 strcmp(target->nqn, NVME_DISCOVERY_NQN) == 0)
		fprintf(stderr,
			"nvmeof: the NQN is '%s'; give one of your own that starts with 'nqn.', up "
			"to %d bytes\n",
			target->nqn, NVME_MAX_NQN_LENGTH);
	else
		return true;
	return false;
}

int
main(int argc, char **argv)
{
	struct sigaction action = { .sa_handler = stop };
	struct target target = { 0 };
	char text[SPW_GID_TEXT_BYTES];
	bool good;

	if (argc < 3 || argc > 5) {
		bool asked = argc == 2 && strcmp(argv[1], "--help") == 0;

		fputs(usage, asked ? stdout : stderr);
		return asked ? EXIT_SUCCESS : EXIT_USAGE;
	}
	if (!parse_address(argv[2], &target.address) || !parse_options(argc - 3, argv + 3, &target))
		return EXIT_USAGE;
	if (!disk_open(&target, argv[1]))
		return EXIT_FAILURE;
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	setvbuf(stdout, NULL, _IOLBF, 0);
	good = start_listening(&target, argv[2]);
	if (good) {
		printf("serving %s as %s at %s port %u\n", argv[1], target.nqn,
		       spw_gid_format(&target.address, text), target.port);
		serve(&target);
		good = disk_flush(&target) == NVME_SUCCESS;
	} else {
		fprintf(stderr, "nvmeof: %s\n", spw_last_error());
	}
	spw_device_close(target.device);
	return good ? EXIT_SUCCESS : EXIT_FAILURE;
}
