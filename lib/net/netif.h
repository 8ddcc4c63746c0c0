/* SPDX-License-Identifier: BSD-3-Clause */
/* This host's place on the network. Constant once a device is open. */
#ifndef SPW_NET_NETIF_H
#define SPW_NET_NETIF_H

#include "port/port.h"

struct netif {
	struct port_address address;
	struct spw_gid link_local;
	uint8_t mac[MAC_BYTES];
	uint16_t vlan;
	uint16_t udp_port;
	uint8_t dscp;
	bool derived_macs;
};

void netif_init(struct netif *netif, const struct port *port, uint16_t vlan, uint16_t udp_port,
		uint8_t dscp);

static inline bool
netif_owns(const struct netif *netif, const struct spw_gid *gid)
{
	return gid_equal(gid, &netif->address.gid) || gid_equal(gid, &netif->link_local);
}

/* Fails, naming both addresses, if `dst` is zero, multicast, of the other family or unroutable. */
int netif_check_destination(const struct netif *netif, const struct spw_gid *dst);

/* `to`, with our defaults for what it leaves zero. */
struct spw_route netif_complete_route(const struct netif *netif, const struct spw_route *to);

/* Headers for ECN-capable packets to `to`, from the address of matching scope. */
void netif_route(const struct netif *netif, const struct spw_route *to,
		 const uint8_t next_hop_mac[MAC_BYTES], struct route *route);

#endif
