/* SPDX-License-Identifier: BSD-3-Clause */
/* A story in which `a` connects to a listener beside `b` through the connection manager. */
#ifndef SPW_TEST_MEETING_H
#define SPW_TEST_MEETING_H

#include "cm/message.h"
#include "support/story.h"

#define SERVICE_PORT 4420

enum end { CLIENT, SERVER };

struct meeting {
	struct story *s;
	struct spw_channel *channels[2];
	struct spw_conn_attr attrs[2]; /* a test may add to these before they are used */
	struct spw_conn *conns[2];
	struct spw_conn *listener;
};

/* Opens the story and the channels. Each end's context is its entry in `conns`. */
void meeting_open(struct meeting *m, struct story *s);
void meeting_listen(struct meeting *m);
void meeting_connect(struct meeting *m);
/* Waits for the request, and keeps it in conns[SERVER]. */
void meeting_take_request(struct meeting *m);
void meeting_accept(struct meeting *m);
/* Takes the request, accepts it, and waits until both ends are established. */
void meeting_complete(struct meeting *m);
/* Proves the connection with a SEND one way and a READ the other. */
void meeting_talk(struct meeting *m);

/* Runs the fabric until the end has an event, which must be of this type. Returns its object. */
struct spw_conn *expect_event(struct meeting *m, enum end end, enum spw_event_type type);
/* Runs the fabric until every timer has run out. */
void expect_silence(struct meeting *m);
/* Destroys both ends and the listener; in time, neither host may hold anything. */
void expect_all_freed(struct meeting *m);

struct spw_conn_info info_of(struct spw_conn *conn);
uint32_t conns_held(const struct side *side);
struct match messages(enum cm_type type);

#endif
