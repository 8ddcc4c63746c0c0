/* SPDX-License-Identifier: BSD-3-Clause */
/* The one call of libibverbs' private interface that programs make. No installed header has it. */
#ifndef SPW_VERBS_PRIVATE_H
#define SPW_VERBS_PRIVATE_H

#include <infiniband/verbs.h>

enum ibv_gid_type_sysfs { IBV_GID_TYPE_SYSFS_IB_ROCE_V1, IBV_GID_TYPE_SYSFS_ROCE_V2 };

int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned int index,
		       enum ibv_gid_type_sysfs *type);

#endif
