# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# librdmacm's example programs, run by pair.sh. Source it after that.
# shellcheck disable=SC2154

TOO_EARLY+="|RDMA_CM_EVENT_UNREACHABLE"

cm_rping() {
	local options=(-a "$server_ip" -C 20 -S 5000 -V "$@")
	pair rping -s "${options[@]}" -- rping -c "${options[@]}"
}

cm_ucmatose() {
	pair ucmatose -b "$server_ip" -c 4 "$@" -- ucmatose -s "$server_ip" -c 4 "$@"
}

cm_udaddy() { pair udaddy -b "$server_ip" -- udaddy -s "$server_ip"; }

cm_rdma_server() { pair rdma_server -s "$server_ip" -- rdma_client -s "$server_ip"; }
