# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Runs a verbs program as server and as client. Source it after lib.sh, then call an ends_ function
# or set these yourself: server_end and client_end, which are command prefixes, and server_ip.

# shellcheck disable=SC2034
IMPAIR=loss=1%,reorder=20%,dup=1%,corrupt=0.1%,seed=1
EXCHANGE=$BUILD/test/verbs/verbs-exchange
REPORT=$SCRATCH/report.json
PATIENCE=${PATIENCE:-60}
# What the clients print when the server is not listening yet.
TOO_EARLY="Couldn't connect to|Unexpected CM event bl blka 8|RDMA_CM_EVENT_REJECTED"
TOO_EARLY+="|Connection refused"
tcp_port=$((20000 + $$ % 100 * 100))

# ends_local [SETTING...]
ends_local() {
	server_end=("$SPILLWAY" run --port "local:$SCRATCH/local" --report "$REPORT" "$@" --)
	client_end=("${server_end[@]}")
	server_ip=127.0.0.1
}

# ends_memif [SETTING...]: the programs still meet over the kernel's loopback.
ends_memif() {
	local run=("$SPILLWAY" run --port "memif:$SCRATCH/memif" --report "$REPORT" "$@")
	server_end=("${run[@]}" --addr 10.66.0.1/24 --)
	client_end=("${run[@]}" --addr 10.66.0.2/24 --)
	server_ip=127.0.0.1
}

# link_is_up NAMESPACE INTERFACE: the kernel takes up to a second to say so.
link_is_up() { [[ $(ip -n "$1" link show "$2") == *"state UP"* ]]; }

# ends_af_packet [SETTING...]: two network namespaces and a veth pair. Needs root.
ends_af_packet() {
	local run=("$SPILLWAY" run --port af_packet:eth0 --report "$REPORT" "$@" --) host
	if [[ ! -e /run/netns/verbs$$-1 ]]; then
		new_netns "verbs$$-1" && new_netns "verbs$$-2" || exit
		ip link add eth0 netns "verbs$$-1" mtu 9000 type veth \
			peer name eth0 netns "verbs$$-2" mtu 9000
		for host in 1 2; do
			ip -n "verbs$$-$host" addr add "10.66.0.$host/24" dev eth0
			ip -n "verbs$$-$host" link set eth0 up
		done
		for host in 1 2; do wait_until 10 link_is_up "verbs$$-$host" eth0; done
	fi
	server_end=(ip netns exec "verbs$$-1" "${run[@]}")
	client_end=(ip netns exec "verbs$$-2" "${run[@]}")
	server_ip=10.66.0.1
}

next_tcp_port() {
	while ((tcp_port++)) && [[ -n $(ss -Htan "sport = :$tcp_port") ]]; do :; done
}

# pair SERVER_COMMAND... -- CLIENT_COMMAND...: succeeds if both do. The client's output stays in
# $SCRATCH/client, and the QPs of both in $REPORT.
pair() {
	local server=() pid status deadline=$((SECONDS + PATIENCE))
	while [[ $1 != -- ]]; do server+=("$1") && shift; done
	shift
	: >"$REPORT"
	"${server_end[@]}" timeout -k 5 "$PATIENCE" "${server[@]}" &>"$SCRATCH/server" &
	pid=$!
	while sleep 0.05; do
		"${client_end[@]}" timeout -k 5 "$PATIENCE" "$@" &>"$SCRATCH/client"
		status=$?
		((status != 0 && SECONDS < deadline)) || break
		grep -qE "$TOO_EARLY" "$SCRATCH/client" || break
		kill -0 "$pid" 2>/dev/null || break
	done
	((status == 0)) || kill "$pid" 2>/dev/null
	wait "$pid" || status=$?
	tail -n 18 "$SCRATCH/server" "$SCRATCH/client"
	return "$status"
}

# tool PROGRAM [ARG...]: perftest and the pingpongs, whose clients only add the server's address.
tool() {
	next_tcp_port
	pair "$@" -p "$tcp_port" -- "$@" -p "$tcp_port" "$server_ip"
}

# perftest PROGRAM [ARG...]: -F, because its clock calibration fails on a busy machine.
perftest() { tool "$@" -F && grep -qE '^ [0-9]+ +[0-9]+ ' "$SCRATCH/client"; }

# exchange GID_INDEX MTU ROUNDS
exchange() {
	next_tcp_port
	pair "$EXCHANGE" "$tcp_port" "$@" -- "$EXCHANGE" "$tcp_port" "$@" "$server_ip"
}

# reported CONDITION COMMAND...: the command succeeds, and jq finds the condition true of the list
# of QPs that sent requests. There must be one at least.
reported() {
	local condition=$1
	shift
	"$@" || return
	cat "$REPORT"
	jq -se "map(select(.packets > 0)) | length > 0 and ($condition)" "$REPORT"
}

sprayed() { reported 'all(.sprayed)' "$@"; }
standard() { reported 'all(.sprayed | not)' "$@"; }
# Proof that the faults were real: something was sent again.
recovered() { reported 'all(.sprayed) and (map(.retransmits) | add) > 0' "$@"; }
