/* SPDX-License-Identifier: BSD-3-Clause */
/* From a received frame to a struct packet. */
#include "wire/packet_parse.h"

#include "wire/mad.h"

static ALWAYS_INLINE bool
ipv4_checksum_ok(const uint8_t *ip)
{
	uint64_t sum = 0;

#pragma GCC unroll 5
	for (unsigned int at = 0; at < IPV4_BYTES; at += sizeof(uint32_t)) {
		uint32_t word;

		memcpy(&word, ip + at, sizeof(word));
		sum += word;
	}
	/* Ones' complement addition is addition modulo 0xffff, in either byte order. */
	return sum % UINT16_MAX == 0;
}

/* The IP parsers yield the packet's length by its header; frames may be padded beyond it. */
static ALWAYS_INLINE enum drop
parse_ipv4(const uint8_t *ip, uint32_t room, struct envelope *envelope, uint32_t *ip_len)
{
	if (UNLIKELY(room < IPV4_BYTES))
		return DROP_TRUNCATED;
	if (UNLIKELY(ip[IPV4_PROTOCOL] != PROTOCOL_UDP))
		return DROP_NOT_ROCE;
	if (UNLIKELY(ip[0] != IPV4_VERSION_NO_OPTIONS ||
		     (load_be16(ip + IPV4_FRAGMENT) & IPV4_FRAGMENT_MASK) != 0))
		return DROP_IP_HEADER;
	if (UNLIKELY(!ipv4_checksum_ok(ip)))
		return DROP_IP_CHECKSUM;
	envelope->ipv6 = false;
	envelope->traffic_class = ip[IPV4_TOS];
	envelope->src = gid_from_ipv4(ip + IPV4_SRC);
	envelope->dst = gid_from_ipv4(ip + IPV4_DST);
	*ip_len = load_be16(ip + IPV4_LENGTH);
	return DROP_NONE;
}

static ALWAYS_INLINE enum drop
parse_ipv6(const uint8_t *ip, uint32_t room, struct envelope *envelope, uint32_t *ip_len)
{
	if (UNLIKELY(room < IPV6_BYTES))
		return DROP_TRUNCATED;
	if (UNLIKELY(ip[IPV6_NEXT_HEADER] != PROTOCOL_UDP))
		return DROP_NOT_ROCE;

	uint32_t first_word = load_be32(ip);

	envelope->ipv6 = true;
	envelope->traffic_class = (uint8_t)(first_word >> 20);
	memcpy(&envelope->src, ip + IPV6_SRC, sizeof(envelope->src));
	memcpy(&envelope->dst, ip + IPV6_DST, sizeof(envelope->dst));
	/* A mapped address on the wire would pass for an IPv4 host's. */
	if (UNLIKELY(first_word >> 28 != 6 || gid_is_ipv4(&envelope->src) ||
		     gid_is_ipv4(&envelope->dst)))
		return DROP_IP_HEADER;
	*ip_len = IPV6_BYTES + load_be16(ip + IPV6_LENGTH);
	return DROP_NONE;
}

/* `len` runs from the BTH through the pad. Reserved bits are ignored: real NICs set some. */
static ALWAYS_INLINE enum drop
parse_transport(const uint8_t *bth, uint32_t len, struct packet *packet)
{
	uint32_t first_word = load_be32(bth);
	uint32_t qpn_word = load_be32(bth + 4);
	uint32_t psn_word = load_be32(bth + 8);
	uint8_t opcode = (uint8_t)(first_word >> 24);
	uint8_t bits = (uint8_t)(first_word >> 16);
	uint32_t pad = (bits >> BTH_PAD_SHIFT) & 3;
	const struct op_desc *op = &op_table[opcode];

	if (UNLIKELY(bits & BTH_VERSION_MASK))
		return DROP_BTH_VERSION;
	if (UNLIKELY((first_word & BTH_PKEY_BASE_MASK) != BTH_PKEY_BASE_MASK))
		return DROP_PKEY;
	if (UNLIKELY(op->name == NULL))
		return DROP_OPCODE;
	if (UNLIKELY(len < op->header_bytes + pad))
		return DROP_TRUNCATED;

	packet->payload = bth + op->header_bytes;
	packet->payload_len = len - op->header_bytes - pad;
	packet->qpn = qpn_word & QPN_MASK;
	if (UNLIKELY(packet->payload_len > (op->has_payload ? MAX_MTU : 0)) &&
	    !(op->headers & HDR_DETH && packet->qpn == MAD_QPN &&
	      packet->payload_len <= MAX_PAYLOAD_BYTES))
		return DROP_PAYLOAD_LENGTH;
	packet->opcode = opcode;
	packet->psn = psn_word & PSN_MASK;
	packet->flags =
		parse_flags(bits, psn_word) | ((qpn_word >> BTH_BECN_BIT & 1) ? PACKET_BECN : 0);
	parse_extensions(bth + BTH_BYTES, op->headers, packet);
	return DROP_NONE;
}

static ALWAYS_INLINE enum drop
parse_ip(const uint8_t *ip, uint32_t room, bool ipv6, uint16_t udp_port, struct envelope *envelope,
	 struct packet *packet)
{
	uint32_t udp_offset = ipv6 ? IPV6_BYTES : IPV4_BYTES;
	const uint8_t *udp = ip + udp_offset;
	uint32_t ip_len = 0;
	enum drop drop = ipv6 ? parse_ipv6(ip, room, envelope, &ip_len)
			      : parse_ipv4(ip, room, envelope, &ip_len);

	if (UNLIKELY(drop != DROP_NONE))
		return drop;
	if (UNLIKELY(room < udp_offset + UDP_BYTES))
		return DROP_TRUNCATED;
	if (UNLIKELY(load_be16(udp + UDP_DST_PORT) != udp_port))
		return DROP_NOT_ROCE;
	if (UNLIKELY(ip_len > room || ip_len < udp_offset + UDP_BYTES + BTH_BYTES + ICRC_BYTES))
		return DROP_TRUNCATED;
	if (UNLIKELY(load_be16(udp + UDP_LENGTH) != ip_len - udp_offset || ip_len % 4 != 0))
		return DROP_UDP_LENGTH;

	envelope->icrc_offset = ip_len - ICRC_BYTES;
	*packet = blank_packet;
	packet->entropy = load_be16(udp);
	return parse_transport(udp + UDP_BYTES, ip_len - ICRC_BYTES - udp_offset - UDP_BYTES,
			       packet);
}

enum drop
packet_parse(const uint8_t *restrict frame, uint32_t len, uint16_t udp_port,
	     struct envelope *restrict envelope, struct packet *restrict packet)
{
	if (UNLIKELY(len < ETH_BYTES + VLAN_BYTES))
		return DROP_TRUNCATED;

	const uint8_t *ip = frame + ETH_BYTES;
	uint16_t type = load_be16(frame + ETH_TYPE);
	uint32_t room = len - ETH_BYTES;

	envelope->vlan = 0;
	if (type == ETHER_VLAN) {
		envelope->vlan = load_be16(ip) & VLAN_ID_MASK;
		type = load_be16(ip + 2);
		ip += VLAN_BYTES;
		room -= VLAN_BYTES;
	}
	envelope->frame = frame;
	envelope->ip = ip;
	if (type == ETHER_IPV4)
		return parse_ip(ip, room, false, udp_port, envelope, packet);
	if (type == ETHER_IPV6)
		return parse_ip(ip, room, true, udp_port, envelope, packet);
	return DROP_NOT_ROCE;
}
