/* SPDX-License-Identifier: BSD-3-Clause */
/* echo_peer PORT: prints its MAC, then sends every frame back, sleeping when there is none. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "station.h"

/* Longer than a test waits, so that a lost wake-up shows. */
enum { SLEEP_MS = 120000 };

int
main(int argc, char **argv)
{
	struct station station;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (argc != 2 || station_open(&station, (struct port_config){ .name = argv[1] }) != 0) {
		(void)fprintf(stderr, "echo_peer: %s\n", spw_last_error());
		return 1;
	}
	if (write(STDOUT_FILENO, station.port->mac, MAC_BYTES) != MAC_BYTES)
		return 1;
	while (station_echo(&station) > 0 || station_sleep(&station, SLEEP_MS))
		continue;
	station_close(&station);
	return 0;
}
