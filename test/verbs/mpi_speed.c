/* SPDX-License-Identifier: BSD-3-Clause */
/* A plain MPI program for two ranks. Prints Gb/s for 1 MiB messages, and one-way us for 8 bytes. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LARGE_BYTES	(1 << 20)
#define SMALL_BYTES	8
#define WINDOW		16
#define WINDOWS		100
#define ROUND_TRIPS	20000
#define WARM_UP_DIVISOR 10

static char buffer[LARGE_BYTES];

static void
pass(int rank, int from, int bytes)
{
	if (rank == from)
		MPI_Send(buffer, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
	else
		MPI_Recv(buffer, bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* As in the OSU benchmark, a window of messages shares one buffer, and is then acknowledged. */
static void
stream(int rank)
{
	MPI_Request requests[WINDOW];

	for (int i = 0; i < WINDOW; i++) {
		if (rank == 0)
			MPI_Isend(buffer, LARGE_BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD,
				  &requests[i]);
		else
			MPI_Irecv(buffer, LARGE_BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
				  &requests[i]);
	}
	MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
	pass(rank, 1, 0);
}

static void
round_trip(int rank)
{
	pass(rank, 0, SMALL_BYTES);
	pass(rank, 1, SMALL_BYTES);
}

static double
seconds_each(void (*step)(int rank), int rank, int count)
{
	double start;

	for (int i = 0; i < count / WARM_UP_DIVISOR; i++)
		step(rank);
	start = MPI_Wtime();
	for (int i = 0; i < count; i++)
		step(rank);
	return (MPI_Wtime() - start) / count;
}

int
main(int argc, char **argv)
{
	double window_s, round_trip_s;
	int rank, ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks != 2) {
		fprintf(stderr, "use 2 ranks\n");
		MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
	}
	/* Untouched pages would all be the kernel's one page of zeros. */
	memset(buffer, 1, sizeof(buffer));
	window_s = seconds_each(stream, rank, WINDOWS);
	round_trip_s = seconds_each(round_trip, rank, ROUND_TRIPS);
	if (rank == 0)
		printf("%.2f %.2f\n", 8.0 * WINDOW * LARGE_BYTES / window_s / 1e9,
		       round_trip_s / 2 * 1e6);
	MPI_Finalize();
	return EXIT_SUCCESS;
}
