/* SPDX-License-Identifier: BSD-3-Clause */
/* Binds and resolves ids: socket addresses to GIDs and back, and the ports in use. */
#include <sys/random.h>

#include "verbs/rdmacm/rdmacm.h"

enum {
	IPV4_IN_GID = 12,
	LOOPBACK_NETWORK = 127,
	FIRST_FREE_PORT = 32768,
	FREE_PORTS = 28232, /* up to 60999, as on Linux */
	HOP_LIMIT = 64,
	SELECT_EXACTLY = 2,
};

/* How many ids are bound to each port, for connections and for datagrams. */
static unsigned int port_users[2][UINT16_MAX + 1];

static struct in6_addr
as_in6(const struct spw_gid *gid)
{
	struct in6_addr address;

	memcpy(&address, gid, sizeof(address));
	return address;
}

static bool
gid_is_ipv4(const struct spw_gid *gid)
{
	struct in6_addr address = as_in6(gid);

	return IN6_IS_ADDR_V4MAPPED(&address);
}

static bool
gid_is_link_local(const struct spw_gid *gid)
{
	struct in6_addr address = as_in6(gid);

	return IN6_IS_ADDR_LINKLOCAL(&address);
}

static bool
gid_equal(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct spw_gid)) == 0;
}

bool
gid_is_loopback_ipv4(const struct spw_gid *gid)
{
	return gid_is_ipv4(gid) && gid->raw[IPV4_IN_GID] == LOOPBACK_NETWORK;
}

static bool
gid_is_loopback(const struct spw_gid *gid)
{
	return gid_is_loopback_ipv4(gid) || gid_equal(gid, &in6addr_loopback);
}

static bool
gid_is_wildcard(const struct spw_gid *gid)
{
	return gid_equal(gid, &in6addr_any) ||
	       (gid_is_ipv4(gid) &&
		memcmp(gid->raw + IPV4_IN_GID, &in6addr_any, sizeof(in_addr_t)) == 0);
}

static bool
gid_is_ours(const struct spw_gid *gid)
{
	return gid_equal(gid, &host.attr.gid) || gid_equal(gid, &host.attr.link_local_gid);
}

socklen_t
address_length(const struct sockaddr *address)
{
	if (address != NULL && address->sa_family == AF_INET)
		return sizeof(struct sockaddr_in);
	return address != NULL && address->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6) : 0;
}

static struct spw_gid
gid_of(const struct sockaddr *address)
{
	struct spw_gid gid = { { [10] = 0xff, [11] = 0xff } };

	if (address->sa_family == AF_INET)
		memcpy(gid.raw + IPV4_IN_GID, &((const struct sockaddr_in *)address)->sin_addr,
		       sizeof(in_addr_t));
	else
		memcpy(&gid, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof(gid));
	return gid;
}

/* Both families keep the port in the same place. */
static uint16_t
port_of(const struct sockaddr *address)
{
	return ntohs(((const struct sockaddr_in *)address)->sin_port);
}

static void
store_address(struct sockaddr_storage *storage, const struct spw_gid *gid, uint16_t port)
{
	struct sockaddr_in ipv4 = { .sin_family = AF_INET, .sin_port = htons(port) };
	struct sockaddr_in6 ipv6 = { .sin6_family = AF_INET6,
				     .sin6_port = htons(port),
				     .sin6_addr = as_in6(gid),
				     .sin6_scope_id =
					     gid_is_link_local(gid) ? host.attr.ifindex : 0 };

	memcpy(&ipv4.sin_addr, gid->raw + IPV4_IN_GID, sizeof(ipv4.sin_addr));
	memset(storage, 0, sizeof(*storage));
	if (gid_is_ipv4(gid))
		memcpy(storage, &ipv4, sizeof(ipv4));
	else
		memcpy(storage, &ipv6, sizeof(ipv6));
}

__be16
rdma_get_src_port(struct rdma_cm_id *id)
{
	return id->route.addr.src_sin.sin_port;
}

__be16
rdma_get_dst_port(struct rdma_cm_id *id)
{
	return id->route.addr.dst_sin.sin_port;
}

static int
take_port(struct id *id, uint16_t *port)
{
	unsigned int *users = port_users[id_is_datagram(id)];
	uint32_t start = 0;

	if (*port == 0 && getrandom(&start, sizeof(start), GRND_NONBLOCK) < 0)
		start = 0;
	for (uint32_t i = 0; *port == 0 && i < FREE_PORTS; i++) {
		uint16_t candidate = FIRST_FREE_PORT + (start + i) % FREE_PORTS;

		if (users[candidate] == 0)
			*port = candidate;
	}
	/* Quietly, as programs search for a free port this way. */
	if (*port == 0 || (users[*port] > 0 && !id->reuse_address))
		return EADDRINUSE;
	users[*port]++;
	id->holds_port = true;
	return 0;
}

void
id_release_port(struct id *id)
{
	if (id->holds_port)
		port_users[id_is_datagram(id)][port_of(&id->rdma.route.addr.src_addr)]--;
	id->holds_port = false;
}

static void
attach_device(struct id *id, const struct spw_gid *ours)
{
	id->rdma.verbs = host.context;
	id->rdma.port_num = VERBS_PORT;
	if (id->rdma.pd == NULL)
		id->rdma.pd = host.pd;
	id->rdma.route.addr.addr.ibaddr.pkey = htons(VERBS_PKEY);
	memcpy(&id->rdma.route.addr.addr.ibaddr.sgid, ours, sizeof(*ours));
}

static int
check_family(const char *call, const struct sockaddr *address)
{
	if (address_length(address) != 0)
		return 0;
	return verbs_fail(address == NULL ? EINVAL : EAFNOSUPPORT,
			  "%s needs an AF_INET or AF_INET6 address", call);
}

int
id_bind(struct id *id, const struct sockaddr *address)
{
	struct spw_gid gid = gid_of(address);
	uint16_t port = port_of(address);
	int error = gid_is_wildcard(&gid) ? 0 : host_open(&gid, NULL);

	if (error != 0)
		return error;
	if (!gid_is_wildcard(&gid) && !gid_is_ours(&gid) && !gid_is_loopback(&gid)) {
		char wanted[SPW_GID_TEXT_BYTES];
		char ours[SPW_GID_TEXT_BYTES];

		return verbs_fail(EADDRNOTAVAIL,
				  "cannot bind to %s: " VERBS_DEVICE_NAME
				  " is at %s; use that, or set 'addr'",
				  spw_gid_format(&gid, wanted),
				  spw_gid_format(&host.attr.gid, ours));
	}
	error = take_port(id, &port);
	if (error != 0)
		return error;
	memmove(&id->rdma.route.addr.src_storage, address, address_length(address));
	id->rdma.route.addr.src_sin.sin_port = htons(port);
	/* As on Linux, loopback names no device; libfabric would take it for the device's own. */
	if (gid_is_ours(&gid))
		attach_device(id, &gid);
	id->stage = STAGE_BOUND;
	return 0;
}

int
rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	int error = check_family(__func__, addr);

	host_lock();
	if (error == 0)
		error = id_expect(id_of(id), __func__, STAGE_NEW);
	if (error == 0)
		error = id_bind(id_of(id), addr);
	return as_result(host_unlock(error));
}

bool
id_hears(const struct id *listener, const struct spw_gid *peer)
{
	struct spw_gid bound = gid_of(&listener->rdma.route.addr.src_addr);

	if (gid_is_loopback(&bound))
		return gid_is_loopback(peer) || gid_is_ours(peer);
	if (gid_is_wildcard(&bound))
		return !listener->one_family || gid_is_ipv4(peer) == gid_is_ipv4(&bound);
	return gid_is_link_local(peer) == gid_is_link_local(&bound);
}

void
id_warn_if_misplaced(const struct id *listener)
{
	struct spw_gid bound = gid_of(&listener->rdma.route.addr.src_addr);
	char wanted[SPW_GID_TEXT_BYTES];
	char ours[SPW_GID_TEXT_BYTES];

	if (gid_is_loopback_ipv4(&bound) && gid_is_loopback_ipv4(&host.attr.gid) &&
	    !gid_is_ours(&bound))
		verbs_fail(0, "listening at %s, not %s: each process has an address of its own",
			   spw_gid_format(&host.attr.gid, ours), spw_gid_format(&bound, wanted));
}

void
id_set_ends(struct id *id, const struct spw_gid *peer, uint16_t peer_port, uint16_t our_port)
{
	const struct spw_gid *ours =
		gid_is_link_local(peer) ? &host.attr.link_local_gid : &host.attr.gid;
	struct rdma_addr *ends = &id->rdma.route.addr;

	id->peer = *peer;
	attach_device(id, ours);
	store_address(&ends->src_storage, ours, our_port);
	store_address(&ends->dst_storage, peer, peer_port);
	memcpy(&ends->addr.ibaddr.dgid, peer, sizeof(*peer));
	id->path = (struct ibv_sa_path_rec){
		.dgid = ends->addr.ibaddr.dgid,
		.sgid = ends->addr.ibaddr.sgid,
		.hop_limit = HOP_LIMIT,
		.reversible = 1,
		.numb_path = 1,
		.pkey = htons(VERBS_PKEY),
		.mtu_selector = SELECT_EXACTLY,
		.mtu = mtu_code(host.attr.mtu),
	};
	id->rdma.route.path_rec = &id->path;
	id->rdma.route.num_paths = 1;
}

struct ibv_ah_attr
id_ah_attr(const struct id *id, uint8_t traffic_class)
{
	return (struct ibv_ah_attr){
		.grh = { .dgid = id->path.dgid,
			 .sgid_index = gid_is_link_local(&id->peer) ? VERBS_GID_LINK_LOCAL
								    : VERBS_GID_ADDRESS,
			 .hop_limit = HOP_LIMIT,
			 .traffic_class = traffic_class },
		.is_global = 1,
		.port_num = VERBS_PORT,
	};
}

/* "This machine" is 127.0.0.1 on the local port, where it is some process; elsewhere it is us. */
static struct spw_gid
destination_of(const struct sockaddr *address)
{
	static const struct spw_gid first = { { [10] = 0xff, 0xff, LOOPBACK_NETWORK, 0, 0, 1 } };
	struct spw_gid gid = gid_of(address);

	if (!gid_is_loopback(&gid) && !gid_is_wildcard(&gid))
		return gid;
	if (host.context != NULL && !gid_is_loopback_ipv4(&host.attr.gid))
		return host.attr.gid;
	return gid_is_loopback_ipv4(&gid) ? gid : first;
}

/* Making an address handle checks the route. Whether anyone is there shows on connecting. */
static int
check_route(const struct spw_gid *peer)
{
	struct spw_ah *ah;
	int result = spw_ah_create(host.probe_pd, &(struct spw_route){ .gid = *peer }, &ah);

	if (result == 0)
		spw_ah_destroy(ah);
	return verbs_check("rdma_resolve_addr", result);
}

static int
resolve_address(struct id *id, const struct sockaddr *source, const struct sockaddr *destination)
{
	struct sockaddr_in6 any = { .sin6_family =
					    destination->sa_family }; /* or IPv4, all zeros */
	struct spw_gid peer = destination_of(destination);
	int error = id->stage == STAGE_NEW ? 0 : id_expect(id, "rdma_resolve_addr", STAGE_BOUND);

	if (error == 0)
		error = host_open(NULL, &peer);
	if (error == 0 && id->stage == STAGE_NEW)
		error = id_bind(id, address_length(source) != 0 ? source : (struct sockaddr *)&any);
	if (error != 0)
		return error;
	peer = destination_of(destination); /* again, now that our own address is known */
	error = check_route(&peer);
	if (event_post(id, error == 0 ? RDMA_CM_EVENT_ADDR_RESOLVED : RDMA_CM_EVENT_ADDR_ERROR,
		       -error) == NULL)
		return ENOMEM;
	if (error == 0) {
		id_set_ends(id, &peer, port_of(destination),
			    port_of(&id->rdma.route.addr.src_addr));
		id->stage = STAGE_ADDRESS_RESOLVED;
	}
	return 0;
}

int
rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
		  int timeout_ms)
{
	int error = check_family(__func__, dst_addr);

	(void)timeout_ms;
	host_lock();
	return event_conclude(id_of(id),
			      error != 0 ? error : resolve_address(id_of(id), src_addr, dst_addr));
}

int
rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
	int error;

	(void)timeout_ms;
	host_lock();
	error = id_expect(id_of(id), __func__, STAGE_ADDRESS_RESOLVED);
	if (error == 0 && event_post(id_of(id), RDMA_CM_EVENT_ROUTE_RESOLVED, 0) == NULL)
		error = ENOMEM;
	if (error == 0)
		id_of(id)->stage = STAGE_ROUTE_RESOLVED;
	return event_conclude(id_of(id), error);
}
