/* SPDX-License-Identifier: BSD-3-Clause */
/* A ring allreduce over N processes: starts the ranks, checks the sums and reports the speed. */
#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "ring.h"

#define MAX_ELEMENTS (UINT64_C(1) << 36)

enum { EXIT_USAGE = 2, MAX_LOCAL_RANKS = 254, DEFAULT_ELEMENTS = 1 << 22, DEFAULT_ITERS = 10 };

static const char usage[] =
	"Usage: allreduce [OPTION]... --ranks N             start N ranks on this machine\n"
	"       allreduce [OPTION]... --rank R ADDRESS...   be rank R of those at the addresses\n"
	"  --elements N   32-bit integers in the vector (default 4194304)\n"
	"  --iters N      timed repetitions (default 10)\n"
	"Settings, such as SPILLWAY_PORT and SPILLWAY_ADDR, come from the environment.\n";

static double
now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Rank r contributes 2r + 1 times this, so the sum over n ranks is n squared times this. */
static uint32_t
unit(uint64_t element, uint64_t iter)
{
	return (uint32_t)((element + 1) * 2654435761U + iter * 40503U);
}

/* Returns the seconds that the allreduce itself took. */
static double
sum_and_check(struct ring *ring, uint64_t iter)
{
	double start_s, seconds;

	for (uint64_t i = 0; i < ring->elements; i++)
		ring->vector[i] = (2 * ring->rank + 1) * unit(i, iter);
	start_s = now_s();
	ring_allreduce(ring);
	seconds = now_s() - start_s;
	for (uint64_t i = 0; i < ring->elements; i++) {
		if (ring->vector[i] != ring->ranks * ring->ranks * unit(i, iter)) {
			char which[64];

			snprintf(which, sizeof(which), "element %" PRIu64 " of round %" PRIu64, i,
				 iter);
			ring_fail(ring, "wrong sum", which);
		}
	}
	return seconds;
}

static void
run_rank(struct ring *ring, const struct spw_gid *next, uint64_t iters)
{
	double bits = (double)ring->elements * sizeof(uint32_t) * 8;
	double seconds = 0;

	ring_connect(ring, next);
	sum_and_check(ring, 0); /* Untimed: it brings the ranks into step. */
	for (uint64_t iter = 1; iter <= iters; iter++)
		seconds += sum_and_check(ring, iter) / (double)iters;
	ring_close(ring);
	/* Bus bandwidth is what each rank must send, over the time: comparable for any N. */
	if (ring->rank == 0)
		printf("%u ranks, %" PRIu64 " elements: %.3f ms each, %.2f Gb/s bus bandwidth,"
		       " sums correct\n",
		       ring->ranks, ring->elements, seconds * 1e3,
		       bits * 2 * (ring->ranks - 1) / ring->ranks / seconds / 1e9);
}

/* Each rank writes its address into its own pipe, and reads the next rank's. */
static _Noreturn void
be_local_rank(struct ring *ring, int (*pipes)[2], uint64_t iters)
{
	int next_fd = pipes[(ring->rank + 1) % ring->ranks][0];
	struct spw_gid next;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	ring_open(ring);
	if (write(pipes[ring->rank][1], &ring->address, sizeof(next)) != sizeof(next) ||
	    read(next_fd, &next, sizeof(next)) != sizeof(next))
		ring_fail(ring, "start", "cannot swap addresses");
	run_rank(ring, &next, iters);
	exit(EXIT_SUCCESS);
}

/* Returning early kills the ranks that are left. */
static int
run_local_ranks(struct ring *ring, uint64_t iters)
{
	int pipes[MAX_LOCAL_RANKS][2];
	bool started = true;
	int status;

	for (uint32_t rank = 0; started && rank < ring->ranks; rank++)
		started = pipe(pipes[rank]) == 0;
	for (ring->rank = 0; started && ring->rank < ring->ranks; ring->rank++) {
		pid_t pid = fork();

		if (pid == 0)
			be_local_rank(ring, pipes, iters);
		started = pid > 0;
	}
	if (!started) {
		perror("allreduce: cannot start the ranks");
		return EXIT_FAILURE;
	}
	while (wait(&status) > 0) {
		if (WIFSIGNALED(status))
			fprintf(stderr, "allreduce: a rank ended on signal %d\n", WTERMSIG(status));
		if (status != 0)
			return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

static uint64_t
number(const char *option, const char *text, uint64_t min, uint64_t max)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (isdigit((unsigned char)text[0]) && *end == '\0' && value >= min && value <= max)
		return value;
	fprintf(stderr, "allreduce: %s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'\n",
		option, min, max, text);
	exit(EXIT_USAGE);
}

static int
run_one_rank(struct ring *ring, const char *rank, char **addresses, uint64_t iters)
{
	struct spw_gid next;

	ring->rank = (uint32_t)number("--rank", rank, 0, ring->ranks - 1);
	if (spw_gid_parse(addresses[(ring->rank + 1) % ring->ranks], &next) < 0)
		ring_fail(ring, "the next rank's address", spw_last_error());
	ring_open(ring);
	run_rank(ring, &next, iters);
	return EXIT_SUCCESS;
}

int
main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "ranks", required_argument, NULL, 'n' },
		{ "rank", required_argument, NULL, 'r' },
		{ "elements", required_argument, NULL, 'e' },
		{ "iters", required_argument, NULL, 'i' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL, 0, NULL, 0 },
	};
	struct ring ring = { .elements = DEFAULT_ELEMENTS };
	uint64_t iters = DEFAULT_ITERS;
	const char *rank = NULL;
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == 'n')
			ring.ranks = (uint32_t)number("--ranks", optarg, 2, MAX_LOCAL_RANKS);
		else if (option == 'r')
			rank = optarg;
		else if (option == 'e')
			ring.elements = number("--elements", optarg, 1, MAX_ELEMENTS);
		else if (option == 'i')
			iters = number("--iters", optarg, 1, UINT32_MAX);
		else
			break;
	}
	if (option == -1 && ring.ranks != 0 && rank == NULL && optind == argc)
		return run_local_ranks(&ring, iters);
	if (option == -1 && ring.ranks == 0 && rank != NULL && argc - optind >= 2) {
		ring.ranks = (uint32_t)(argc - optind);
		return run_one_rank(&ring, rank, argv + optind, iters);
	}
	fputs(usage, option == 'h' ? stdout : stderr);
	return option == 'h' ? EXIT_SUCCESS : EXIT_USAGE;
}
