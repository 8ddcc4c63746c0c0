/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * ceiling-bw and ceiling-lat: the most that any protocol could get from a port.
 *
 * Frames are the size of sprayed WRITEs, with headers prepared once. The sender makes the fused
 * copy and ICRC; the receiver checks the ICRC and copies to the same working set as the real tests.
 * Nothing is acknowledged or resent, and only what arrives is counted.
 */
#ifndef SPW_PERF_CEILING_H
#define SPW_PERF_CEILING_H

#include "bare.h"
#include "workset.h"

/* Copied whole, since a fixed length is faster; the payload overwrites the excess. */
#define TEMPLATE_BYTES 128

/* Written over the headers that follow the BTH. */
struct label {
	uint64_t sink;
	uint64_t source;
	uint32_t round; /* pairs a pong with its ping */
	uint32_t is_last;
};

/* The frames of one payload length. */
struct shape {
	uint8_t headers[TEMPLATE_BYTES];
	uint32_t payload_len;
	uint32_t frame_len;
};

struct ceiling {
	struct bare bare;
	struct workset set;
	const struct icrc_kernel *icrc;
	uint32_t header_len; /* from the start of the frame to the payload */
	uint64_t frames_per_message;
	struct shape shapes[2]; /* indexed by is_last */

	/* Sending */
	uint64_t cursor;
	uint64_t started; /* messages */
	struct label next;
	uint64_t frames_left;
	uint64_t frames_sent;

	/* Receiving */
	uint64_t frames_received;
	uint64_t first_ns;
	uint32_t round;
	uint64_t round_frames;
	bool round_complete;
};

/* Once the plan and the route are settled. */
int ceiling_prepare(struct ceiling *ceiling, uint64_t peer_mtu);
/* Takes a burst, if one waits. */
int ceiling_receive(struct ceiling *ceiling);
/* Sends one message. */
int ceiling_send(struct ceiling *ceiling, uint32_t round);
/* Sends messages until the plan is fulfilled. */
int ceiling_stream(struct ceiling *ceiling);

#endif
