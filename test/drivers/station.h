/* SPDX-License-Identifier: BSD-3-Clause */
/* A bare port that sends and checks numbered frames, for testing drivers without an engine. */
#ifndef SPW_TEST_STATION_H
#define SPW_TEST_STATION_H

#include <pthread.h>
#include <stdatomic.h>

#include "port/port.h"

struct station {
	struct port *port;
	pthread_mutex_t lock; /* stands for the engine's */
	atomic_bool pausing;
	uint32_t sent;
	uint32_t received;
	uint32_t next;	  /* the number after the latest received */
	uint32_t skipped; /* times that a frame was not the next */
	uint32_t damaged;
};

uint64_t station_now_ns(void);
/* `config` needs no pause or resume. */
int station_open(struct station *station, struct port_config config);
void station_close(struct station *station);

/* Offers up to a burst of the next frames, of many lengths. Returns how many were taken. */
unsigned int station_send(struct station *station, unsigned int queue, const uint8_t *mac,
			  unsigned int count);
/* One burst from each queue. Returns how many frames that was. */
unsigned int station_receive(struct station *station);
/* Sends a burst from each queue back where it came from, or drops what finds no room in time. */
unsigned int station_echo(struct station *station);
/* Until a frame arrives on the first queue. False if none did in time. */
bool station_sleep(struct station *station, int timeout_ms);

/* UINT64_MAX if the port has no such counter. */
uint64_t station_counter(struct station *station, const char *name);

#endif
