/* SPDX-License-Identifier: BSD-3-Clause */
/* af_xdp:IFACE, which takes an interface's queues from the kernel through XDP sockets. */
#include <errno.h>
#include <linux/capability.h>
#include <sys/socket.h>

#include "ethdev.h"
#include "util/error.h"

enum {
	/* The kernel needs each whole mbuf, with its pool header, to fit in a page. */
	BUFFER_BYTES = 3584,
	/* It keeps 256 bytes in front of a frame, and the ICRC kernels write 64 past one. */
	MAX_IP_BYTES = BUFFER_BYTES - 256 - 64 - ETH_BYTES - VLAN_BYTES,
	/* The PMD's rings have a fixed size, and it fills two for receiving. */
	RING_SLOTS = 2048,
};

static int
af_xdp_prepare(struct ethdev *dev, const struct port_config *config, const char *name)
{
	struct socket_list *others = dev->kind_state = calloc(1, sizeof(*others));

	if (others == NULL)
		return error_set(-ENOMEM, "no memory to open port %s", config->name);

	int err = kernel_iface_open(&dev->iface, name);

	if (err == 0)
		err = KERNEL_NEED(CAP_NET_RAW, config->name);
	if (err == 0)
		err = KERNEL_NEED(CAP_NET_ADMIN, config->name);
	if (err == 0)
		err = KERNEL_NEED(CAP_SYS_ADMIN, config->name);
	if (err == 0)
		err = kernel_iface_claim(&dev->iface, config, &dev->port.address);
	if (err != 0)
		return err;
	(void)snprintf(dev->devargs, sizeof(dev->devargs),
		       "net_af_xdp_spw%d,iface=%s,queue_count=%u,busy_budget=0", dev->iface.index,
		       name, dev->port.queues);
	dev->port.ip_mtu = min_u32(MAX_IP_BYTES, dev->iface.mtu);
	dev->buffer_bytes = BUFFER_BYTES;
	dev->rx_descriptors = RING_SLOTS;
	dev->tx_descriptors = 2 * RING_SLOTS;
	kernel_list_sockets(AF_XDP, NULL, others);
	return 0;
}

static int
af_xdp_start(struct ethdev *dev, const struct port_config *config __rte_unused)
{
	struct socket_list ours;
	int err = 0;

	kernel_list_sockets(AF_XDP, dev->kind_state, &ours);
	for (unsigned int i = 0; err == 0 && ours.count == dev->port.queues && i < ours.count; i++)
		err = ethdev_wake_on(dev, i, ours.fds[i]);
	if (dev->iface.promiscuous)
		(void)rte_eth_promiscuous_enable(dev->id);
	return err != 0 ? err : ethdev_start(dev);
}

const struct ethdev_kind af_xdp_kind = {
	.prefix = "af_xdp:",
	.prepare = af_xdp_prepare,
	.start = af_xdp_start,
};
