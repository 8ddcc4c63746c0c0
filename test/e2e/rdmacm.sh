#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Unmodified librdmacm programs, Spillway to Spillway.
# shellcheck source=test/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=test/verbs/pair.sh
source "$ROOT/test/verbs/pair.sh"
# shellcheck source=test/verbs/rdmacm.sh
source "$ROOT/test/verbs/rdmacm.sh"
need_tools rping ucmatose udaddy rdma_server ib_write_bw jq ss

# ends_at SERVER_ADDRESS CLIENT_ADDRESS [SETTING...]
ends_at() {
	ends_local "${@:3}" --addr "$2"
	local client=("${client_end[@]}")
	ends_local "${@:3}" --addr "$1"
	client_end=("${client[@]}")
	server_ip=$1
}

# The client is already asking for 127.0.0.1, and must have left that address to the server.
client_first() {
	"${client_end[@]}" timeout "$PATIENCE" stdbuf -oL rping -c -a 127.0.0.1 -C 3 -d &>"$SCRATCH/early" &
	wait_until "$PATIENCE" grep -q "created qp" "$SCRATCH/early" || return
	"${server_end[@]}" timeout "$PATIENCE" rping -s -a 127.0.0.1 -C 3 && wait $!
}

refused_in_words() {
	! "${client_end[@]}" timeout "$PATIENCE" rping -c -a "$1" -C 1 2>"$SCRATCH/refusal" &&
		grep -E "$2" "$SCRATCH/refusal"
}

ends_local
check "a client may start before its server" client_first
ends_at 127.0.0.1 127.0.0.2
check "rping -V" sprayed cm_rping
check "rping on a QP of its own" sprayed cm_rping -q
check "ucmatose" sprayed cm_ucmatose
check "ucmatose, migrating its ids" sprayed cm_ucmatose -m
check "udaddy" cm_udaddy
check "rdma_server and rdma_client" sprayed cm_rdma_server
check "ib_write_bw -R" sprayed perftest ib_write_bw -R -n 100
check "ib_send_lat -R -c UD" perftest ib_send_lat -R -c UD -n 20
check "a port with no listener is explained" refused_in_words 127.0.0.2 "nothing listens"
check "the other address family is explained" refused_in_words fd00::1 "127.0.0.2 to fd00::1"
ends_at fd00::1 fd00::2
check "rping -V over IPv6" sprayed cm_rping
ends_at 127.0.0.1 127.0.0.2 --impair "$IMPAIR"
check "rping -V through faults" sprayed cm_rping
