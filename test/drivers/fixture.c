/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the driver tests share: a scratch directory, stations on a port in it, and a peer process.
 */
#include "fixture.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OPEN_DIRECTORIES = 8 };

int
fixture_setup(void **state)
{
	const char *kind = *state;
	struct fixture *f = *state = calloc(1, sizeof(*f));

	if (f == NULL)
		return -1;
	(void)snprintf(f->directory, sizeof(f->directory), "/tmp/spillway-test-XXXXXX");
	if (mkdtemp(f->directory) == NULL)
		return -1;
	(void)snprintf(f->port, sizeof(f->port), "%s:%s/port", kind, f->directory);
	f->path = strchr(f->port, ':') + 1;
	return 0;
}

static int
remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

int
fixture_teardown(void **state)
{
	struct fixture *f = *state;

	kill_peer(f);
	station_close(&f->a);
	station_close(&f->b);

	int err = nftw(f->directory, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);

	free(f);
	return err;
}

void
open_station(struct fixture *f, struct station *station, unsigned int queues)
{
	if (station_open(station, (struct port_config){ .name = f->port, .queues = queues }) != 0)
		fail_msg("%s", spw_last_error());
}

void
assert_refused(struct port_config config, int err, const char *words)
{
	struct station station;

	assert_int_equal(station_open(&station, config), err);
	if (strstr(spw_last_error(), words) == NULL)
		fail_msg("no \"%s\" in: %s", words, spw_last_error());
}

void
transfer(struct station *from, unsigned int queue, struct station *to, uint32_t count)
{
	uint32_t last_sent = from->sent + count;
	uint32_t last_received = to->received + count;

	AWAIT((station_send(from, queue, to->port->mac, last_sent - from->sent),
	       station_receive(to), to->received == last_received));
	assert_int_equal(to->damaged, 0);
}

void
start_peer(struct fixture *f)
{
	/* Meson names the emulator, if the tests need one. */
	char *argv[] = { "sh", "-c", "exec $MESON_EXE_WRAPPER \"$ECHO_PEER\" \"$0\"", f->port,
			 NULL };
	posix_spawn_file_actions_t actions;
	int ready[2];

	assert_int_equal(pipe2(ready, O_CLOEXEC), 0);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ready[1], STDOUT_FILENO);
	assert_int_equal(posix_spawnp(&f->peer, argv[0], &actions, NULL, argv, environ), 0);
	posix_spawn_file_actions_destroy(&actions);
	close(ready[1]);
	assert_int_equal(read(ready[0], f->peer_mac, MAC_BYTES), MAC_BYTES);
	close(ready[0]);
}

void
kill_peer(struct fixture *f)
{
	int status;

	if (f->peer == 0)
		return;
	kill(f->peer, SIGKILL);
	/* The station is still in the thick of it when the peer goes. */
	while (waitpid(f->peer, &status, WNOHANG) == 0) {
		if (f->a.port != NULL) {
			station_send(&f->a, 0, f->peer_mac, PORT_BURST);
			station_receive(&f->a);
		}
		sched_yield();
	}
	f->peer = 0;
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

void
bounce(struct fixture *f, uint32_t count)
{
	uint32_t target = f->a.received + count;

	AWAIT((station_send(&f->a, 0, f->peer_mac, PORT_BURST), station_receive(&f->a),
	       f->a.received >= target));
	assert_int_equal(f->a.damaged, 0);
}

unsigned int
open_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	unsigned int count = 0;

	while (directory != NULL && readdir(directory) != NULL)
		count++;
	if (directory != NULL)
		closedir(directory);
	return count;
}
