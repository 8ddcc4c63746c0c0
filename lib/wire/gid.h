/* SPDX-License-Identifier: BSD-3-Clause */
/* Questions about addresses. */
#ifndef SPW_WIRE_GID_H
#define SPW_WIRE_GID_H

#include <endian.h>
#include <string.h>

#include "spillway.h"

#define MAC_BYTES	6
#define GID_IPV4_OFFSET 12

static inline bool
gid_equal(const struct spw_gid *a, const struct spw_gid *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool
gid_is_zero(const struct spw_gid *gid)
{
	return gid_equal(gid, &(struct spw_gid){ { 0 } });
}

static inline bool
gid_is_ipv4(const struct spw_gid *gid)
{
	static const uint8_t prefix[GID_IPV4_OFFSET] = { [10] = 0xff, [11] = 0xff };

	return memcmp(gid->raw, prefix, sizeof(prefix)) == 0;
}

static inline bool
gid_is_link_local(const struct spw_gid *gid)
{
	return gid->raw[0] == 0xfe && (gid->raw[1] & 0xc0) == 0x80;
}

static inline struct spw_gid
gid_from_ipv4(const uint8_t *addr)
{
	struct spw_gid gid;
	uint32_t word;

	/* Stored in the same halves as gid_equal() loads, which then need not wait for them. */
	memcpy(&word, addr, sizeof(word));

	const uint64_t halves[] = { 0, htole64((uint64_t)le32toh(word) << 32 | 0xffff0000) };

	memcpy(&gid, halves, sizeof(gid));
	return gid;
}

/* On ports without ARP, a host's MAC follows from its address. */
static inline void
gid_derive_mac(const struct spw_gid *gid, uint8_t mac[MAC_BYTES])
{
	mac[0] = 0x02;
	memcpy(mac + 1, gid->raw + sizeof(gid->raw) - (MAC_BYTES - 1), MAC_BYTES - 1);
}

#endif
