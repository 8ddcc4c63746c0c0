/* SPDX-License-Identifier: BSD-3-Clause */
/* One end of a connection on the test fabric: a QP with its own CQs and registered memory. */
#include "support/side.h"

#include <stdlib.h>

struct side_plan
side_plan_default(void)
{
	return (struct side_plan){ .qp = { .size = sizeof(struct spw_qp_init_attr),
					   .type = SPW_QP_RC,
					   .send_depth = 64,
					   .recv_depth = 64,
					   .max_send_sge = 4,
					   .max_recv_sge = 4,
					   .max_inline = 512,
					   .signal_all = true },
				   .cq_depth = 256,
				   .memory_bytes = 128 * 1024 };
}

static void
create_queues(struct side *side, const struct side_plan *plan)
{
	struct spw_cq_attr cq = { .size = sizeof(cq), .depth = plan->cq_depth };
	struct spw_qp_init_attr qp = plan->qp;
	struct spw_srq_attr srq = { .size = sizeof(srq),
				    .depth = qp.recv_depth,
				    .max_sge = qp.max_recv_sge };

	if (qp.send_cq == NULL)
		MUST(spw_cq_create(side->device, &cq, &qp.send_cq));
	if (qp.recv_cq == NULL)
		MUST(spw_cq_create(side->device, &cq, &qp.recv_cq));
	if (plan->own_srq)
		MUST(spw_srq_create(side->pd, &srq, &qp.srq));
	MUST(spw_qp_create(side->pd, &qp, &side->qp));
	side->send_cq = qp.send_cq;
	side->recv_cq = qp.recv_cq;
	side->srq = qp.srq;
}

static int
modify(struct side *side, enum spw_qp_state state, unsigned int mask)
{
	side->attr.state = state;
	return spw_qp_modify(side->qp, &side->attr, SPW_QP_ATTR_STATE | mask);
}

/* Only a UD QP is given a Q_Key. */
static bool
is_datagram(const struct side *side)
{
	return side->attr.qkey != 0;
}

static void
initialise(struct side *side)
{
	MUST(modify(side, SPW_QP_INIT, is_datagram(side) ? SPW_QP_ATTR_QKEY : SPW_QP_ATTR_ACCESS));
}

void
side_open(struct side *side, struct fabric *f, unsigned int host, struct spw_pd *pd,
	  const struct side_plan *plan)
{
	*side = (struct side){ .fabric = f,
			       .host = host,
			       .device = f->hosts[host].device,
			       .pd = pd,
			       .memory = must_alloc(plan->memory_bytes),
			       .memory_bytes = plan->memory_bytes,
			       .reliable = plan->qp.type == SPW_QP_RC,
			       .attr.size = sizeof(side->attr) };
	if (pd == NULL)
		MUST(spw_pd_create(side->device, &side->pd));
	MUST(spw_mr_register(side->pd, side->memory, side->memory_bytes, ACCESS_FULL, &side->mr));
	side->key = spw_mr_key(side->mr);
	create_queues(side, plan);
	MUST(spw_qp_query(side->qp, &side->attr));
	side->attr.send_psn = FIRST_PSN;
	side->attr.access = ACCESS_FULL & ~SPW_ACCESS_LOCAL_WRITE;
	side->attr.qkey = plan->qp.type == SPW_QP_UD ? TEST_QKEY : 0;
	initialise(side);
}

void
side_free(struct side *side)
{
	free(side->memory);
	side->memory = NULL;
}

void
side_listen(struct side *side, struct side *peer)
{
	unsigned int mask = 0;

	side->peer = peer;
	side->attr.route.gid = side->fabric->hosts[peer->host].gid;
	side->attr.remote_qpn = spw_qp_number(peer->qp);
	side->attr.recv_psn = peer->attr.send_psn;
	if (!is_datagram(side))
		mask |= SPW_QP_ATTR_ACCESS | SPW_QP_ATTR_ROUTE | SPW_QP_ATTR_MTU |
			SPW_QP_ATTR_REMOTE_QPN | SPW_QP_ATTR_RECV_PSN;
	if (side->reliable)
		mask |= SPW_QP_ATTR_RNR_TIMER | SPW_QP_ATTR_MAX_DEST_RD_ATOMIC;
	if (side_state(side) == SPW_QP_RESET)
		initialise(side);
	MUST(modify(side, SPW_QP_RTR, mask));
}

void
side_connect(struct side *side, struct side *peer)
{
	unsigned int mask = SPW_QP_ATTR_SEND_PSN;

	if (side_state(side) != SPW_QP_RTR)
		side_listen(side, peer);
	if (side->reliable)
		mask |= SPW_QP_ATTR_TIMEOUT | SPW_QP_ATTR_RETRIES | SPW_QP_ATTR_RNR_RETRIES |
			SPW_QP_ATTR_MAX_RD_ATOMIC;
	MUST(modify(side, SPW_QP_RTS, mask));
}

int
side_set_state(struct side *side, enum spw_qp_state state)
{
	return modify(side, state, 0);
}

enum spw_qp_state
side_state(const struct side *side)
{
	struct spw_qp_attr attr = { .size = sizeof(attr) };

	MUST(spw_qp_query(side->qp, &attr));
	return attr.state;
}

struct spw_qp_stats
side_stats(const struct side *side)
{
	struct spw_qp_stats stats = { .size = sizeof(stats) };

	MUST(spw_qp_stats(side->qp, &stats));
	return stats;
}

int
side_post_recv(struct side *side, const struct spw_recv_wr *wr)
{
	if (side->srq != NULL)
		return spw_srq_post_recv(side->srq, wr, 1);
	return spw_qp_post_recv(side->qp, wr, 1);
}
