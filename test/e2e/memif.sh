#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Two separate processes on memif: both kinds of progress, kills under traffic, and no root.
# KILLS is the number of rounds of kills.
# test: parallel
# shellcheck source=test/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=test/transfer.sh
source "$ROOT/test/transfer.sh"
need_tools jq

port=memif:$SCRATCH/cable
last_core=$(($(nproc) - 1))

ends() {
	server=(env "SPILLWAY_PORT=$port" "$@")
	client=("${server[@]}")
}

ends
check "memif: WRITE, caller-driven" transfer_with '.sprayed and .mtu == 4096' write-bw
check "memif: a connected process stays under 128 MiB" \
	result_is '.client_rss_bytes - .client_buffer_bytes < 128 * 1048576'
server+=(SPILLWAY_CORES=0)
check "memif: READ between poll-mode workers" transfer read-bw --cores "$last_core"
ends SPILLWAY_ADDR=fd00::1-fd00::2
check "memif: SEND over IPv6" transfer send-bw
if ((last_core > 0)); then
	ends
	check "memif: two queues to one" transfer write-bw --cores 0,1 --qps 4
	ends SPILLWAY_CORES=0,1
	check "memif: two queues at each end" transfer write-bw --qps 4
fi

for ((round = 1; round <= ${KILLS:-1}; round++)); do
	ends
	check "memif: the client outlives a killed server ($round)" kill_under_traffic server
	ends SPILLWAY_CORES=0
	check "memif: a worker outlives a killed client ($round)" kill_under_traffic client
done
ends
check "memif: the path is usable at once after a kill" transfer write-bw
captures_apart() {
	transfer write-bw --iters 20 && [[ -s $SCRATCH/both.pcap && -s $SCRATCH/both.pcap.1 ]]
}
ends "SPILLWAY_PCAP=$SCRATCH/both.pcap"
check "memif: two processes told to capture to one file get one each" captures_apart
ends "RUNTIME_DIRECTORY=$SCRATCH/absent"
check "memif: needs no directory for DPDK" transfer write-bw

if ((EUID == 0)); then
	lend_to_nobody
	install -d -o 65534 "$SCRATCH/theirs"
	port=memif:$SCRATCH/theirs/cable
	ends "${as_nobody[@]}"
	check "memif: needs no root" transfer write-bw
fi
