/* SPDX-License-Identifier: BSD-3-Clause */
/* The socket-like calls: rdma_getaddrinfo(), and endpoints made from what it returns. */
#include <netdb.h>
#include <stdlib.h>

#include "verbs/rdmacm/rdmacm.h"

#define RESOLVE_TIMEOUT_MS 2000

static int
copy_address(struct sockaddr **copy, socklen_t *copy_length, const struct sockaddr *address,
	     socklen_t length)
{
	if (*copy != NULL || address == NULL || length == 0)
		return 0;
	*copy = malloc(length);
	if (*copy == NULL)
		return as_result(ENOMEM);
	memcpy(*copy, address, length);
	*copy_length = length;
	return 0;
}

static int
look_up(const char *node, const char *service, int family, struct rdma_addrinfo *info)
{
	bool passive = info->ai_flags & RAI_PASSIVE;
	struct addrinfo hints = {
		.ai_flags = (passive ? AI_PASSIVE : 0) |
			    (info->ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0),
		.ai_family = family,
		.ai_socktype = info->ai_qp_type == IBV_QPT_UD ? SOCK_DGRAM : SOCK_STREAM,
	};
	struct addrinfo *found;
	int result = getaddrinfo(node, service, &hints, &found);

	if (result != 0)
		return result;
	info->ai_family = found->ai_family;
	result = copy_address(passive ? &info->ai_src_addr : &info->ai_dst_addr,
			      passive ? &info->ai_src_len : &info->ai_dst_len, found->ai_addr,
			      found->ai_addrlen);
	freeaddrinfo(found);
	return result;
}

/* Fails with -1 and errno, or with getaddrinfo()'s code. */
int
rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
		 struct rdma_addrinfo **res)
{
	static const struct rdma_addrinfo no_hints;
	struct rdma_addrinfo *info;
	bool datagram;
	int result = 0;

	if (node == NULL && service == NULL && hints == NULL)
		return as_result(EINVAL);
	if (hints == NULL)
		hints = &no_hints;
	info = calloc(1, sizeof(*info));
	if (info == NULL)
		return -1;
	datagram = hints->ai_qp_type == IBV_QPT_UD || hints->ai_port_space == RDMA_PS_UDP;
	info->ai_flags = hints->ai_flags;
	info->ai_family = hints->ai_family;
	info->ai_qp_type = hints->ai_qp_type ?: (datagram ? IBV_QPT_UD : IBV_QPT_RC);
	info->ai_port_space = hints->ai_port_space ?: (datagram ? RDMA_PS_UDP : RDMA_PS_TCP);
	if (node != NULL || service != NULL)
		result = look_up(node, service, hints->ai_family, info);
	if (result == 0)
		result = copy_address(&info->ai_src_addr, &info->ai_src_len, hints->ai_src_addr,
				      hints->ai_src_len);
	if (result == 0)
		result = copy_address(&info->ai_dst_addr, &info->ai_dst_len, hints->ai_dst_addr,
				      hints->ai_dst_len);
	if (result == 0)
		*res = info;
	else
		rdma_freeaddrinfo(info);
	return result;
}

void
rdma_freeaddrinfo(struct rdma_addrinfo *res)
{
	while (res != NULL) {
		struct rdma_addrinfo *next = res->ai_next;

		free(res->ai_src_addr);
		free(res->ai_dst_addr);
		free(res);
		res = next;
	}
}

static int
prepare_passive(struct rdma_cm_id *id, const struct rdma_addrinfo *res, struct ibv_pd *pd,
		const struct ibv_qp_init_attr *qp_init_attr)
{
	if (rdma_bind_addr(id, res->ai_src_addr) != 0)
		return errno;
	if (pd != NULL)
		id->pd = pd;
	if (qp_init_attr == NULL)
		return 0;
	id_of(id)->request_qp = malloc(sizeof(*qp_init_attr));
	if (id_of(id)->request_qp == NULL)
		return ENOMEM;
	*id_of(id)->request_qp = *qp_init_attr;
	return 0;
}

static int
prepare_active(struct rdma_cm_id *id, const struct rdma_addrinfo *res, struct ibv_pd *pd,
	       struct ibv_qp_init_attr *qp_init_attr)
{
	if (rdma_resolve_addr(id, res->ai_src_addr, res->ai_dst_addr, RESOLVE_TIMEOUT_MS) != 0 ||
	    rdma_resolve_route(id, RESOLVE_TIMEOUT_MS) != 0 ||
	    (qp_init_attr != NULL && rdma_create_qp(id, pd, qp_init_attr) != 0))
		return errno;
	return 0;
}

int
rdma_create_ep(struct rdma_cm_id **id, struct rdma_addrinfo *res, struct ibv_pd *pd,
	       struct ibv_qp_init_attr *qp_init_attr)
{
	struct rdma_cm_id *made;
	int error;

	if (rdma_create_id(NULL, &made, NULL, res->ai_port_space) != 0)
		return -1;
	if (qp_init_attr != NULL)
		qp_init_attr->qp_type = made->qp_type;
	if (res->ai_qp_type != 0 && res->ai_qp_type != (int)made->qp_type)
		error = verbs_unsupported(
			"endpoints other than RC on RDMA_PS_TCP and UD on RDMA_PS_UDP");
	else if (res->ai_flags & RAI_PASSIVE)
		error = prepare_passive(made, res, pd, qp_init_attr);
	else
		error = prepare_active(made, res, pd, qp_init_attr);
	if (error == 0)
		*id = made;
	else
		rdma_destroy_ep(made);
	return as_result(error);
}

void
rdma_destroy_ep(struct rdma_cm_id *id)
{
	if (id->qp != NULL)
		rdma_destroy_qp(id);
	rdma_destroy_srq(id);
	rdma_destroy_id(id);
}

int
rdma_get_request(struct rdma_cm_id *listen, struct rdma_cm_id **id)
{
	struct id *listener = id_of(listen);
	struct rdma_cm_event *event;

	if (!listener->synchronous || listener->stage != STAGE_LISTENING)
		return as_result(verbs_fail(
			EINVAL, "rdma_get_request needs a synchronous id that is listening"));
	if (rdma_get_cm_event(listen->channel, &event) != 0)
		return -1;
	event->id->event = event;
	if (listener->request_qp != NULL) {
		struct ibv_qp_init_attr attr = *listener->request_qp;

		if (rdma_create_qp(event->id, listen->pd, &attr) != 0) {
			int error = errno;

			rdma_destroy_id(event->id);
			return as_result(error);
		}
	}
	*id = event->id;
	return 0;
}
