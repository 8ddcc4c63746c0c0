/* SPDX-License-Identifier: BSD-3-Clause */
/* The QP, SRQ and CQs that belong to an id, and the attributes for each of the QP's states. */
#include "verbs/rdmacm/rdmacm.h"

/* 0.64 ms suits a peer that retries for ever; one that gives up needs the longest, 655 ms. */
#define RNR_TIMER_SHORT	  12
#define RNR_TIMER_LONGEST 0

static int
datagram_attr(struct ibv_qp_attr *attr)
{
	attr->qkey = RDMA_UDP_QKEY;
	if (attr->qp_state == IBV_QPS_INIT)
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
	return attr->qp_state == IBV_QPS_RTS ? IBV_QP_SQ_PSN : 0;
}

static int
connected_attr(const struct id *id, const struct spw_qp_attr *agreed, struct ibv_qp_attr *attr)
{
	if (attr->qp_state == IBV_QPS_INIT) {
		attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
		if (agreed->max_dest_rd_atomic > 0)
			attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	}
	if (attr->qp_state == IBV_QPS_RTR) {
		attr->ah_attr = id_ah_attr(id, agreed->route.traffic_class);
		attr->path_mtu = mtu_code(agreed->mtu);
		attr->dest_qp_num = agreed->remote_qpn;
		attr->rq_psn = agreed->recv_psn;
		attr->max_dest_rd_atomic = agreed->max_dest_rd_atomic;
		attr->min_rnr_timer =
			id->peer_waits_for_receives ? RNR_TIMER_SHORT : RNR_TIMER_LONGEST;
		return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	}
	attr->sq_psn = agreed->send_psn;
	attr->timeout = id->ack_timeout_chosen ? id->ack_timeout : agreed->timeout;
	attr->retry_cnt = agreed->retries;
	attr->rnr_retry = agreed->rnr_retries;
	attr->max_rd_atomic = agreed->max_rd_atomic;
	return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	       IBV_QP_MAX_QP_RD_ATOMIC;
}

/* Fills in `attr` for its state. `limits`, if given, replace the agreed READ limits. */
static int
attr_for_state(const struct id *id, const struct spw_qp_attr *limits, struct ibv_qp_attr *attr,
	       int *mask)
{
	struct spw_qp_attr agreed = { .size = sizeof(agreed),
				      .max_dest_rd_atomic = SPW_MAX_RD_ATOMIC };
	enum ibv_qp_state state = attr->qp_state;

	if (id->conn != NULL)
		spw_conn_qp_attr(id->conn, &agreed);
	if (limits != NULL) {
		agreed.max_rd_atomic = limits->max_rd_atomic;
		agreed.max_dest_rd_atomic = limits->max_dest_rd_atomic;
	}
	if (state < IBV_QPS_INIT || state > IBV_QPS_RTS || id->rdma.verbs == NULL)
		return verbs_fail(
			EINVAL,
			"rdma_init_qp_attr knows INIT, RTR and RTS, for an id with an address");
	if (state != IBV_QPS_INIT && !id_is_datagram(id) && agreed.remote_qpn == 0)
		return verbs_fail(
			EINVAL,
			"rdma_init_qp_attr: RTR and RTS need the peer's request or response");
	*attr = (struct ibv_qp_attr){ .qp_state = state, .port_num = VERBS_PORT };
	*mask = IBV_QP_STATE |
		(id_is_datagram(id) ? datagram_attr(attr) : connected_attr(id, &agreed, attr));
	return 0;
}

int
rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
	host_lock();
	return as_result(host_unlock(attr_for_state(id_of(id), NULL, qp_attr, qp_attr_mask)));
}

static int
advance(struct id *id, struct ibv_qp *qp, enum ibv_qp_state last, const struct spw_qp_attr *limits)
{
	int error = 0;

	for (enum ibv_qp_state state = IBV_QPS_INIT; error == 0 && state <= last; state++) {
		struct ibv_qp_attr attr = { .qp_state = state };
		int mask = 0;

		error = attr_for_state(id, limits, &attr, &mask);
		if (error == 0)
			error = ibv_modify_qp(qp, &attr, mask);
	}
	return error;
}

int
qp_make_ready(struct id *id, const struct spw_qp_attr *limits)
{
	return id->rdma.qp != NULL ? advance(id, id->rdma.qp, IBV_QPS_RTS, limits) : 0;
}

int
qp_flush(struct id *id)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	return id->rdma.qp != NULL ? ibv_modify_qp(id->rdma.qp, &attr, IBV_QP_STATE) : 0;
}

static void
destroy_cq(struct ibv_cq **cq, struct ibv_comp_channel **channel)
{
	if (*cq != NULL)
		ibv_destroy_cq(*cq);
	if (*channel != NULL)
		ibv_destroy_comp_channel(*channel);
	*cq = NULL;
	*channel = NULL;
}

static void
destroy_cqs(struct rdma_cm_id *id)
{
	if (id->send_cq == id->recv_cq)
		id->send_cq = NULL;
	if (id->send_cq_channel == id->recv_cq_channel)
		id->send_cq_channel = NULL;
	destroy_cq(&id->send_cq, &id->send_cq_channel);
	destroy_cq(&id->recv_cq, &id->recv_cq_channel);
}

/* Where the program names no CQ, the id gets one with a channel, for the calls in rdma_verbs.h. */
static int
supply_cq(struct rdma_cm_id *id, struct ibv_cq **wanted, uint32_t depth, struct ibv_cq **cq,
	  struct ibv_comp_channel **channel)
{
	if (*wanted != NULL)
		return 0;
	if (*cq == NULL) {
		*channel = ibv_create_comp_channel(id->verbs);
		if (*channel != NULL)
			*cq = ibv_create_cq(id->verbs, depth > 0 ? (int)depth : 1, id, *channel, 0);
	}
	*wanted = *cq;
	return *cq != NULL ? 0 : errno;
}

static int
check_device(const struct rdma_cm_id *id, const char *call, const struct ibv_pd *pd)
{
	if (id->verbs == NULL)
		return verbs_fail(EINVAL, "%s: bind the id to an address, or resolve one, first",
				  call);
	if (pd->context != id->verbs)
		return verbs_fail(EINVAL, "%s: the PD must be allocated on the id's own context",
				  call);
	return 0;
}

static int
create_qp(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp *qp;
	int error = supply_cq(id, &attr->send_cq, attr->cap.max_send_wr, &id->send_cq,
			      &id->send_cq_channel);

	if (attr->srq == NULL)
		attr->srq = id->srq;
	if (error == 0)
		error = supply_cq(id, &attr->recv_cq, attr->cap.max_recv_wr, &id->recv_cq,
				  &id->recv_cq_channel);
	if (error != 0)
		return error;
	qp = ibv_create_qp_ex(id->verbs, attr);
	if (qp == NULL)
		return errno;
	host_lock();
	error = advance(id_of(id), qp, id_is_datagram(id_of(id)) ? IBV_QPS_RTS : IBV_QPS_INIT,
			NULL);
	if (error == 0) {
		id->pd = qp->pd;
		id->qp = qp;
	}
	if (host_unlock(error) != 0)
		ibv_destroy_qp(qp);
	return error;
}

int
rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *qp_init_attr)
{
	int error;

	if (id->qp != NULL)
		return as_result(verbs_fail(EINVAL, "rdma_create_qp: the id already has a QP"));
	if (!(qp_init_attr->comp_mask & IBV_QP_INIT_ATTR_PD) || qp_init_attr->pd == NULL)
		qp_init_attr->pd = id->pd;
	qp_init_attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
	error = check_device(id, "rdma_create_qp", qp_init_attr->pd);
	if (error == 0)
		error = create_qp(id, qp_init_attr);
	if (error != 0)
		destroy_cqs(id);
	return as_result(error);
}

/* The extended attributes start with the plain ones. */
int
rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp_init_attr_ex extended = { 0 };
	int result;

	memcpy(&extended, qp_init_attr, sizeof(*qp_init_attr));
	extended.comp_mask = IBV_QP_INIT_ATTR_PD;
	extended.pd = pd;
	result = rdma_create_qp_ex(id, &extended);
	if (result == 0)
		memcpy(qp_init_attr, &extended, sizeof(*qp_init_attr));
	return result;
}

void
rdma_destroy_qp(struct rdma_cm_id *id)
{
	struct ibv_qp *qp;

	host_lock();
	qp = id->qp;
	id->qp = NULL;
	host_unlock(0);
	if (qp != NULL)
		ibv_destroy_qp(qp);
	destroy_cqs(id);
}

int
rdma_create_srq_ex(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
	int error;

	if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) || attr->pd == NULL)
		attr->pd = id->pd;
	attr->comp_mask |= IBV_SRQ_INIT_ATTR_PD;
	error = check_device(id, "rdma_create_srq", attr->pd);
	if (error != 0)
		return as_result(error);
	id->srq = ibv_create_srq_ex(id->verbs, attr);
	return id->srq != NULL ? 0 : -1;
}

int
rdma_create_srq(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct ibv_srq_init_attr_ex extended = { .srq_context = attr->srq_context,
						 .attr = attr->attr,
						 .comp_mask = IBV_SRQ_INIT_ATTR_TYPE |
							      IBV_SRQ_INIT_ATTR_PD,
						 .srq_type = IBV_SRQT_BASIC,
						 .pd = pd };
	int result = rdma_create_srq_ex(id, &extended);

	attr->attr = extended.attr;
	return result;
}

void
rdma_destroy_srq(struct rdma_cm_id *id)
{
	if (id->srq != NULL)
		ibv_destroy_srq(id->srq);
	id->srq = NULL;
}
