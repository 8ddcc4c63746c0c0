/* SPDX-License-Identifier: BSD-3-Clause */
/* From a route and a struct packet to a frame. */
#include "util/bytes.h"
#include "wire/layout.h"
#include "wire/packet.h"

#define SHORTEST_ROUTE (ETH_BYTES + IPV4_BYTES + UDP_BYTES)
#define ROUTE_SPREAD   (VLAN_BYTES + IPV6_BYTES - IPV4_BYTES)

static uint32_t
init_ipv4(uint8_t *ip, const struct route_attr *attr)
{
	uint32_t sum = 0;

	ip[0] = IPV4_VERSION_NO_OPTIONS;
	ip[IPV4_TOS] = attr->traffic_class;
	store_be16(ip + IPV4_ID, attr->ip_id);
	store_be16(ip + IPV4_FRAGMENT, IPV4_DONT_FRAGMENT);
	ip[IPV4_TTL] = attr->hop_limit;
	ip[IPV4_PROTOCOL] = PROTOCOL_UDP;
	memcpy(ip + IPV4_SRC, attr->src.raw + GID_IPV4_OFFSET, sizeof(uint32_t));
	memcpy(ip + IPV4_DST, attr->dst.raw + GID_IPV4_OFFSET, sizeof(uint32_t));
	for (unsigned int at = 0; at < IPV4_BYTES; at += sizeof(uint16_t))
		sum += load_be16(ip + at);
	return sum;
}

static void
init_ipv6(uint8_t *ip, const struct route_attr *attr)
{
	store_be32(ip, UINT32_C(6) << 28 | (uint32_t)attr->traffic_class << 20 |
			       (attr->flow_label & IPV6_LABEL_MASK));
	ip[IPV6_NEXT_HEADER] = PROTOCOL_UDP;
	ip[IPV6_HOP_LIMIT] = attr->hop_limit;
	memcpy(ip + IPV6_SRC, &attr->src, sizeof(attr->src));
	memcpy(ip + IPV6_DST, &attr->dst, sizeof(attr->dst));
}

void
route_init(struct route *route, const struct route_attr *attr)
{
	*route = (struct route){ .ipv6 = !gid_is_ipv4(&attr->dst), .icrc = icrc_kernel_at(0) };

	uint8_t *at = route->headers + ETH_TYPE;

	memcpy(route->headers, attr->dst_mac, MAC_BYTES);
	memcpy(route->headers + MAC_BYTES, attr->src_mac, MAC_BYTES);
	if (attr->vlan_tci != 0) {
		store_be16(at, ETHER_VLAN);
		store_be16(at + 2, attr->vlan_tci);
		at += VLAN_BYTES;
	}
	store_be16(at, route->ipv6 ? ETHER_IPV6 : ETHER_IPV4);
	at += sizeof(uint16_t);
	route->ip_offset = (uint8_t)(at - route->headers);
	if (route->ipv6) {
		init_ipv6(at, attr);
		route->label_by_entropy = attr->flow_label == 0;
		at += IPV6_BYTES;
	} else {
		route->checksum_base = init_ipv4(at, attr);
		at += IPV4_BYTES;
	}
	/* The UDP checksum stays zero, on IPv6 too, as other RoCE stacks leave it. */
	store_be16(at + UDP_DST_PORT, attr->udp_port);
	route->bth_offset = (uint8_t)(at + UDP_BYTES - route->headers);
}

static void
build_envelope(uint8_t *frame, const struct route *route, uint16_t entropy, uint32_t udp_len)
{
	uint8_t *ip = frame + route->ip_offset;
	uint8_t *udp = frame + route->bth_offset - UDP_BYTES;

	/* Copies of fixed size, which stop short of a payload that is already in place. */
	memcpy(frame, route->headers, SHORTEST_ROUTE);
	if (route->bth_offset > SHORTEST_ROUTE)
		memcpy(frame + route->bth_offset - ROUTE_SPREAD,
		       route->headers + route->bth_offset - ROUTE_SPREAD, ROUTE_SPREAD);
	if (route->ipv6) {
		store_be16(ip + IPV6_LENGTH, (uint16_t)udp_len);
		if (route->label_by_entropy)
			store_be16(ip + IPV6_LABEL_LOW, entropy);
	} else {
		uint32_t sum = route->checksum_base + IPV4_BYTES + udp_len;

		sum = (sum & UINT16_MAX) + (sum >> 16);
		store_be16(ip + IPV4_LENGTH, (uint16_t)(IPV4_BYTES + udp_len));
		store_be16(ip + IPV4_CHECKSUM, (uint16_t) ~(sum + (sum >> 16)));
	}
	store_be16(udp, entropy);
	store_be16(udp + UDP_LENGTH, (uint16_t)udp_len);
}

static void
build_bth(uint8_t *bth, const struct packet *packet, uint32_t pad)
{
	uint32_t bits =
		(packet->flags & (PACKET_SOLICITED | PACKET_MIGRATED)) | pad << BTH_PAD_SHIFT;
	uint32_t becn = (packet->flags & PACKET_BECN) != 0;
	uint32_t ack_request = (packet->flags & PACKET_ACK_REQUEST) != 0;

	store_be32(bth, (uint32_t)packet->opcode << 24 | bits << 16 | BTH_DEFAULT_PKEY);
	store_be32(bth + 4, becn << BTH_BECN_BIT | (packet->qpn & QPN_MASK));
	store_be32(bth + 8, ack_request << BTH_ACK_REQUEST_BIT | (packet->psn & PSN_MASK));
}

static void
build_extensions(uint8_t *at, unsigned int headers, const struct packet *packet)
{
	if (headers & HDR_SPRAY) {
		store_be32(at, packet->tag);
		store_be32(at + 4, packet->offset);
		store_be32(at + 8,
			   (uint32_t)packet->spray_flags << 24 | (packet->aux & LOW_24_BITS));
		at += SPRAY_BYTES;
	}
	if (headers & HDR_DETH) {
		store_be32(at, packet->qkey);
		store_be32(at + 4, packet->src_qpn & QPN_MASK);
		at += DETH_BYTES;
	}
	if (headers & HDR_RETH) {
		store_be64(at, packet->va);
		store_be32(at + 8, packet->rkey);
		store_be32(at + 12, packet->length);
		at += RETH_BYTES;
	}
	if (headers & HDR_ATOMIC) {
		store_be64(at, packet->va);
		store_be32(at + 8, packet->rkey);
		store_be64(at + 12, packet->operand);
		store_be64(at + 20, packet->compare);
	}
	if (headers & HDR_AETH) {
		store_be32(at, (uint32_t)packet->syndrome << 24 | (packet->msn & LOW_24_BITS));
		if (headers & HDR_ATOMIC_ACK)
			store_be64(at + AETH_BYTES, packet->operand);
	}
	if (headers & (HDR_IMM | HDR_IETH))
		store_be32(at, packet->imm);
}

uint32_t
packet_build(uint8_t *frame, const struct route *route, const struct packet *packet)
{
	const struct op_desc *op = &op_table[packet->opcode];
	uint32_t pad = -packet->payload_len & 3;
	uint32_t body_len = packet->payload_len + pad;
	uint8_t *ip = frame + route->ip_offset;
	uint8_t *bth = frame + route->bth_offset;
	uint8_t *body = bth + op->header_bytes;
	uint32_t icrc;

	build_envelope(frame, route, packet->entropy,
		       UDP_BYTES + op->header_bytes + body_len + ICRC_BYTES);
	build_bth(bth, packet, pad);
	build_extensions(bth + BTH_BYTES, op->headers, packet);
	if (packet->payload_len != 0 && packet->payload != body) {
		icrc = route->icrc->copy_sum(ip, (size_t)(body - ip), route->ipv6, packet->payload,
					     packet->payload_len);
	} else {
		store_be32(body + packet->payload_len, 0);
		icrc = route->icrc->sum(ip, (size_t)(body - ip) + body_len, route->ipv6);
	}
	memcpy(body + body_len, &icrc, sizeof(icrc));
	return (uint32_t)(body - frame) + body_len + ICRC_BYTES;
}
