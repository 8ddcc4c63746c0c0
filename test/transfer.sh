# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Sourced after lib.sh by the tests that run `spillway perf` between two hosts. A command for an end
# is what comes before `spillway`, such as `ip netns exec a env SPILLWAY_PORT=af_packet:eth0`.

server=()
client=()

# serve TEST [OPTION]...: starts the server and waits for it. Sets server_pid and server_address.
serve() {
	: >"$SCRATCH/server.log"
	"${server[@]}" "$SPILLWAY" perf "$@" >"$SCRATCH/server.log" 2>&1 &
	server_pid=$!
	wait_until 60 server_has_spoken
	server_address=$(sed -n 's/^Waiting for a client at \([^ ]*\).*/\1/p' "$SCRATCH/server.log")
	[[ -n $server_address ]] || { cat "$SCRATCH/server.log" && stop "$server_pid" && return 1; }
}

server_has_spoken() { grep -q '^Waiting' "$SCRATCH/server.log" || ! kill -0 "$server_pid" 2>/dev/null; }

# stop PID
stop() {
	kill -KILL "$1" 2>/dev/null
	wait "$1" 2>/dev/null
	return 0
}

# result_is CONDITION: tests the client's latest report with jq.
result_is() { jq -e "$1" "$SCRATCH/result.json" || { cat "$SCRATCH/result.json" && false; }; }

# transfer TEST [CLIENT OPTION]...: one verified run from start to finish.
transfer() {
	local test=$1
	shift
	serve "$test" --wait || return
	if ! timeout 120 "${client[@]}" "$SPILLWAY" perf "$test" --wait --verify --json --iters 40 "$@" \
		"$server_address" >"$SCRATCH/result.json"; then
		stop "$server_pid"
		cat "$SCRATCH/server.log"
		return 1
	fi
	wait "$server_pid" && result_is '.verified and .verified_messages > 0'
}

# transfer_with CONDITION TEST [CLIENT OPTION]...
transfer_with() { transfer "${@:2}" && result_is "$1"; }

# refused WORDS COMMAND...: the command fails of its own accord, and says this.
refused() {
	local words=$1 output status=0
	shift
	output=$(timeout 60 "$@" 2>&1) || status=$?
	echo "status $status: $output"
	((status > 0 && status < 124)) && [[ $output == *"$words"* ]]
}

# cable NETNS INTERFACE NETNS INTERFACE [MTU]: a veth pair, up at both ends.
cable() {
	local mtu=${5:-9000}
	ip link add name "$2" netns "$1" mtu "$mtu" type veth peer name "$4" netns "$3" mtu "$mtu" &&
		link_up "$1" "$2" && link_up "$3" "$4"
}

link_up() {
	ip netns exec "$1" sysctl -qw "net.ipv6.conf.$2.accept_dad=0" && ip -n "$1" link set dev "$2" up
}

# kernel_counter NETNS NAME
kernel_counter() { ip netns exec "$1" nstat -saz "$2" | awk 'NR == 2 { print $2 }'; }

# Put before a command.
# shellcheck disable=SC2034
as_nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)

# lend_to_nobody: points SPILLWAY at a copy that any user can run.
lend_to_nobody() { chmod 755 "$SCRATCH" && cp "$SPILLWAY" "$SCRATCH/" && SPILLWAY=$SCRATCH/spillway; }

# Megabytes in the capture mean that the run is past connecting.
is_under_way() { (($(stat -c %s "$SCRATCH/traffic.pcap" 2>/dev/null || echo 0) > 2000000)); }

# kill_under_traffic server|client: the other end stops with an error of its own, not by a signal.
kill_under_traffic() {
	local capture=(--pcap "$SCRATCH/traffic.pcap") client_pid victim survivor status=0
	rm -f "$SCRATCH/traffic.pcap"
	if [[ $1 == server ]]; then serve send-bw "${capture[@]}"; else serve send-bw; fi || return
	[[ $1 == client ]] || capture=()
	"${client[@]}" "$SPILLWAY" perf send-bw --seconds 100 "${capture[@]}" "$server_address" &
	client_pid=$!
	victim=$client_pid survivor=$server_pid
	[[ $1 == client ]] || victim=$server_pid survivor=$client_pid
	wait_until 60 is_under_way || { stop "$victim" && stop "$survivor" && return 1; }
	stop "$victim"
	timeout 60 tail -s 0.05 --pid "$survivor" -f /dev/null || kill -KILL "$survivor"
	wait "$survivor" || status=$?
	echo "the survivor ended with status $status"
	cat "$SCRATCH/server.log"
	((status == 1))
}
