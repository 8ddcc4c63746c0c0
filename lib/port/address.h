/* SPDX-License-Identifier: BSD-3-Clause */
/* What drivers do with addresses while they choose one. */
#ifndef SPW_PORT_ADDRESS_H
#define SPW_PORT_ADDRESS_H

#include <arpa/inet.h>

#include "wire/gid.h"

static inline struct spw_gid
address_loopback(uint8_t host)
{
	return gid_from_ipv4((const uint8_t[]){ IN_LOOPBACKNET, 0, 0, host });
}

/* Steps to the next address of a range. False, with no change, at `last` or if that is zero. */
static inline bool
address_next(struct spw_gid *gid, const struct spw_gid *last)
{
	if (memcmp(gid, last, sizeof(*gid)) >= 0)
		return false;
	for (size_t i = sizeof(gid->raw); i-- > 0 && ++gid->raw[i] == 0;)
		continue;
	return true;
}

static inline bool
address_same_prefix(const struct spw_gid *a, const struct spw_gid *b, unsigned int bits)
{
	unsigned int whole = bits / 8;

	return memcmp(a, b, whole) == 0 &&
	       (bits % 8 == 0 || (a->raw[whole] ^ b->raw[whole]) >> (8 - bits % 8) == 0);
}

static inline const char *
address_text(const struct spw_gid *gid, char text[SPW_GID_TEXT_BYTES])
{
	if (gid_is_ipv4(gid))
		return inet_ntop(AF_INET, gid->raw + GID_IPV4_OFFSET, text, SPW_GID_TEXT_BYTES);
	return inet_ntop(AF_INET6, gid->raw, text, SPW_GID_TEXT_BYTES);
}

#endif
