/* SPDX-License-Identifier: BSD-3-Clause */
/* Sharing an interface with the kernel's network stack. */
#ifndef SPW_ETHDEV_KERNEL_H
#define SPW_ETHDEV_KERNEL_H

#include <net/if.h>

#include "port/port.h"

struct kernel_iface {
	char name[IF_NAMESIZE];
	int index; /* zero if the port has no interface */
	uint32_t mtu;
	int numa_node;
	bool promiscuous;
	/* Open until the port closes; also what ties later questions to the right namespace. */
	int query_fd;
	int claim_fds[2]; /* the address, and the interface's link-local one */
};

void kernel_iface_init(struct kernel_iface *iface);
int kernel_iface_open(struct kernel_iface *iface, const char *name);
void kernel_iface_close(struct kernel_iface *iface);
bool kernel_iface_running(const struct kernel_iface *iface);

/*
 * Fills in what `config` leaves out from the interface, and binds the UDP port at that address.
 * That keeps the kernel from answering with ICMP, and another process from taking the address.
 */
int kernel_iface_claim(struct kernel_iface *iface, const struct port_config *config,
		       struct port_address *address);

/* Has a packet socket take only incoming ARP, ND and, unless it is zero, UDP to `udp_port`. */
int kernel_filter_socket(const struct kernel_iface *iface, int fd, uint16_t udp_port);

/* A packet socket that gets a copy of each ARP and ND frame, or a negative errno. */
int kernel_neighbour_tap(const struct kernel_iface *iface);

#define MAX_SOCKETS 256

struct socket_list {
	unsigned int count;
	int fds[MAX_SOCKETS];
};

/*
 * The process's sockets of a family, ascending, less those in `except`, which may be NULL. It finds
 * the ones that a PMD opens and does not disclose.
 */
void kernel_list_sockets(int family, const struct socket_list *except, struct socket_list *list);

/* Fails, naming `capability` (CAP_...) and what it is for, unless the process has it. */
#define KERNEL_NEED(capability, who) kernel_need(capability, #capability, who)
int kernel_need(unsigned int capability, const char *name, const char *who);

#endif
