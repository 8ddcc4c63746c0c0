# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Sourced after lib.sh: transfers across lab/ecmp-fabric, whose four paths Linux routes by ECMP.
# shellcheck source=test/transfer.sh
source "$ROOT/test/transfer.sh"
need_root
need_tools ip tc nft jq

lab=spw-ecmp-$$
fabric() { "$ROOT/test/lab/ecmp-fabric" "$1" "$lab" "${@:2}"; }

for ns in a b leaf1 leaf2; do at_exit remove_netns "$lab-$ns"; done
fabric up || exit
client=(ip netns exec "$lab-a" env SPILLWAY_PORT=af_packet:eth0)
server=(ip netns exec "$lab-b" env SPILLWAY_PORT=af_packet:eth0)

# sent_on PATH: packets from the client's side so far.
sent_on() { fabric counts | cut -d ' ' -f $(($1 + 1)); }

has_sent() { (($(sent_on "$1") >= $2)); }

# after_packets PATH COUNT COMMAND...: runs the command once the path has carried so many more.
after_packets() { wait_until 100 has_sent "$1" $(($(sent_on "$1") + $2)) && "${@:3}"; }

# transfer_with_cut TEST [CLIENT OPTION]...: path 1 dies silently once the transfer is under way.
transfer_with_cut() {
	local cutter status=0
	after_packets 1 100 fabric cut 1 &
	cutter=$!
	transfer "$@" || status=$?
	((status == 0)) || stop "$cutter"
	wait "$cutter" || status=1
	fabric heal
	return $status
}
