/* SPDX-License-Identifier: BSD-3-Clause */
/* ARP (RFC 826) and neighbour discovery (RFC 4861) frames, to and from one struct. */
#ifndef SPW_NET_NEIGHBOUR_WIRE_H
#define SPW_NET_NEIGHBOUR_WIRE_H

#include "wire/packet.h"

struct neighbour_message {
	bool is_request;
	bool has_mac;		/* neighbour discovery may leave it out */
	bool overrides;		/* the MAC replaces one already known */
	uint8_t mac[MAC_BYTES]; /* the sender's */
	struct spw_gid sender;	/* unspecified in a probe for duplicate addresses */
	struct spw_gid target;	/* the host asked for, or the one answered */
};

enum drop neighbour_parse(const uint8_t *frame, uint32_t len, uint16_t vlan,
			  struct neighbour_message *message);

/* Returns the frame's length. `to_mac` is used only for a reply: requests go to a group. */
uint32_t neighbour_build(uint8_t *frame, uint16_t vlan, const struct neighbour_message *message,
			 const uint8_t *to_mac);

#endif
