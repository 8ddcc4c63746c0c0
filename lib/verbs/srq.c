/* SPDX-License-Identifier: BSD-3-Clause */
/* Shared receive queues. */
#include "verbs/objects.h"

static int
srq_release(struct object *object)
{
	return spw_srq_destroy(CONTAINER_OF(object, struct srq, object)->spw);
}

struct ibv_srq *
ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	struct ibv_srq_attr *wanted = &srq_init_attr->attr;
	/* The limit is ignored at creation, as the manual says. */
	struct spw_srq_attr attr = { .size = sizeof(attr),
				     .depth = wanted->max_wr,
				     .max_sge = wanted->max_sge > 0 ? wanted->max_sge : 1 };
	struct srq *srq;

	if (!verbs_owns(pd->context))
		return REAL_VERBS(ibv_create_srq)(pd, srq_init_attr);
	srq = object_allocate(pd->context, sizeof(*srq));
	if (srq == NULL)
		return NULL;
	srq->ibv = (struct ibv_srq){ .context = pd->context,
				     .srq_context = srq_init_attr->srq_context,
				     .pd = pd };
	attr.context = srq;
	wanted->max_sge = attr.max_sge;
	return object_adopt(pd->context, srq, &srq->object, srq_release, __func__,
			    spw_srq_create(pd_of(pd)->spw, &attr, &srq->spw));
}

int
ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
	if (!verbs_owns(srq->context))
		return REAL_VERBS(ibv_modify_srq)(srq, srq_attr, srq_attr_mask);
	if (srq_attr_mask & ~IBV_SRQ_LIMIT)
		return verbs_unsupported("resizing an SRQ");
	if (srq_attr_mask == 0)
		return 0;
	return verbs_check(__func__, spw_srq_arm(srq_of(srq)->spw, srq_attr->srq_limit));
}

int
ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
	struct spw_srq_attr attr = { .size = sizeof(attr) };
	int error;

	if (!verbs_owns(srq->context))
		return REAL_VERBS(ibv_query_srq)(srq, srq_attr);
	error = verbs_check(__func__, spw_srq_query(srq_of(srq)->spw, &attr));
	if (error == 0)
		*srq_attr = (struct ibv_srq_attr){ attr.depth, attr.max_sge, attr.limit };
	return error;
}

int
ibv_destroy_srq(struct ibv_srq *srq)
{
	if (!verbs_owns(srq->context))
		return REAL_VERBS(ibv_destroy_srq)(srq);
	return object_destroy(&srq_of(srq)->object, __func__);
}
