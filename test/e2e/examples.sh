#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The first WRITE, the ring allreduce, and the NVMe-oF target's command line.
# test: parallel
# shellcheck source=test/lib.sh
source "$(dirname "$0")/../lib.sh"
need_tools pgrep

export SPILLWAY_PORT=local:$SCRATCH/net
allreduce=$BUILD/examples/allreduce

# prints TEXT COMMAND...: the command succeeds and says so.
prints() { timeout 120 "${@:2}" | tee /dev/stderr | grep "$1"; }

check "first_write greets its parent" prints 'memory: Hello from process' "$BUILD/examples/first_write"
check "first_write does the same over memif" \
	prints 'memory: Hello' env SPILLWAY_PORT="memif:$SCRATCH/cable" "$BUILD/examples/first_write"

# Fewer elements than ranks, uneven segments, and more chunks than the window holds.
for shape in 2:1 5:3 3:100003 2:3000001; do
	check "allreduce of ${shape#*:} elements over ${shape%:*} ranks" prints 'sums correct' \
		"$allreduce" --ranks "${shape%:*}" --elements "${shape#*:}" --iters 2
done
check "allreduce under loss and reordering" prints 'sums correct' \
	env SPILLWAY_IMPAIR=loss=2%,reorder=20% "$allreduce" --ranks 4 --elements 500000 --iters 2

addresses=(127.0.0.11 127.0.0.12 127.0.0.13)

# start_ranks ARG...: in reverse order, so that each must wait for another. Sets $ranks.
start_ranks() {
	local rank
	for rank in 2 1 0; do
		SPILLWAY_ADDR=${addresses[rank]} timeout 120 \
			"$allreduce" --rank "$rank" "$@" "${addresses[@]}" &
		ranks[rank]=$!
	done
}

separate_ranks() {
	start_ranks --elements 1000 --iters 1
	wait "${ranks[0]}" && wait "${ranks[1]}" && wait "${ranks[2]}"
}
check "allreduce ranks may be started one by one" separate_ranks

# It would otherwise go on asking for a minute.
unusable_address() {
	timeout 50 "$allreduce" --rank 0 127.0.0.1 fd00::1 2>"$SCRATCH/refusal"
	[[ $? == 1 ]] && grep "cannot reach the next rank" "$SCRATCH/refusal"
}
check "an address that can never be reached is refused at once" unusable_address

rank_killed() {
	SPILLWAY_PCAP=$SCRATCH/ring.pcap start_ranks --elements 1000 --iters 100000000
	wait_until 60 captured_plenty
	kill -KILL "$(pgrep -P "${ranks[1]}")"
	wait "${ranks[0]}"
	local first=$?
	wait "${ranks[2]}"
	[[ $? == 1 && $first == 1 ]]
}
captured_plenty() { [[ -n $(find "$SCRATCH" -name ring.pcap -size +100k) ]]; }
check "when a rank is killed, the others fail" rank_killed

never_chooses_an_address() {
	local address
	truncate -s 1M "$SCRATCH/disk"
	for address in '' auto :: 127.0.0.5-127.0.0.9; do
		timeout 20 "$BUILD/examples/nvmeof" "$SCRATCH/disk" "$address"
		[[ $? == 2 ]] || return
	done
}
check "the NVMe-oF target serves only at an address that it is given" never_chooses_an_address
