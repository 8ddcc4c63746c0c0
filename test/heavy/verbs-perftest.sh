#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# perftest and qperf, Spillway to Spillway: each tool and option, clean and with faults.
# -a takes many seconds, so CI gives it to one tool; EVERY=1 gives it to each that has it.
# shellcheck source=test/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=test/verbs/pair.sh
source "$ROOT/test/verbs/pair.sh"
need_tools ib_write_bw qperf jq ss setpriv

RC_RUNS=(
	ib_{write,read,send,atomic}_{bw,lat}
	"ib_write_bw -b -q 4" "ib_read_bw -b -q 4" "ib_send_bw -b -q 4" "ib_atomic_bw -q 4 -A CMP_AND_SWAP"
	"ib_write_bw -l 20 -s 512" "ib_read_bw -l 20 -e" "ib_send_bw -l 20 -e"
	"ib_send_bw --use-srq -q 4" "ib_send_lat --use-srq" "ib_read_lat -e"
	ib_{write,send}_bw" -R" ib_{read,atomic}_lat" -R"
)
# All but the first stop at a lost message, on any device.
UNRELIABLE_RUNS=(
	"ib_write_bw -c UC -s 4096" "ib_write_lat -c UC" "ib_send_bw -c UC -s 4096" "ib_send_lat -c UC"
	"ib_send_bw -c UD -s 2048" "ib_send_lat -c UD" "ib_send_lat -c UD -R"
)

ALL_SIZES=("ib_write_bw -a -n 5")
((${EVERY:-0} == 0)) || ALL_SIZES=(ib_{write,read,send}_{bw,lat}" -a -n 5")

# each LABEL JUDGE RUN...
each() {
	local label=$1 judge=$2 run words
	shift 2
	for run; do
		read -ra words <<<"$run"
		check "$run, $label" "$judge" perftest "${words[0]}" -n 200 "${words[@]:1}"
	done
}

unreliable() { reported 'any(.type != "rc")' "$@"; }

qperf_tests() {
	next_tcp_port
	pair qperf -lp "$tcp_port" -- \
		qperf -lp "$tcp_port" -ws "$PATIENCE" -to "$PATIENCE" "$server_ip" -cm1 -t 1 "$@" quit &&
		(($(grep -cE '^ +(bw|latency|msg_rate) += +[0-9.]*[1-9]' "$SCRATCH/client") == $#))
}

# The build tree may be closed to others, so this user gets a copy, laid out the same way.
ends_as_nobody() {
	local home=$SCRATCH/nobody
	mkdir -p "$home" && chmod a+x "$SCRATCH"
	(cd "$BUILD" && cp -a --parents apps/spillway lib/libspillway.so{,.0,.0.*[0-9]} lib/verbs/*.so "$home")
	REPORT=$home/report.json
	touch "$REPORT" && chown -R nobody "$home"
	server_end=(setpriv --reuid nobody --regid nogroup --clear-groups env -i "PATH=$PATH"
		"$home/apps/spillway" run --report "$REPORT" --)
	client_end=("${server_end[@]}")
	server_ip=127.0.0.1
}

# ends_with_addresses [SETTING...]: -R clients call the server by its address on the port.
ends_with_addresses() {
	ends_local --addr 127.0.0.1 "$@"
	local server=("${server_end[@]}")
	ends_local --addr 127.0.0.2 "$@"
	server_end=("${server[@]}")
}

ends_with_addresses
each clean sprayed "${RC_RUNS[@]}"
# When a reply overtakes the first ACK, this one reads a completion that it never got.
each clean sprayed "ib_send_lat --use-srq -e"
each clean unreliable "${UNRELIABLE_RUNS[@]}"
check qperf sprayed qperf_tests rc_bw rc_rdma_read_bw rc_rdma_write_lat
each clean sprayed "${ALL_SIZES[@]}"
ends_local --part-id 41692
each "inline and with ibv_wr_" sprayed ib_write_lat ib_send_lat "ib_write_bw -l 20" ib_atomic_bw
ends_with_addresses --impair "$IMPAIR"
each "with faults" sprayed "${RC_RUNS[@]}"
each "with faults" recovered "${ALL_SIZES[@]}"
each "with faults" unreliable "ib_write_bw -c UC -s 4096"
ends_local --impair reorder=20%,seed=1
each reordered unreliable "ib_send_bw -c UD -s 2048"
ends_memif --impair "$IMPAIR"
each "on memif with faults" recovered ib_{write,read,send}_bw

need_root
ends_af_packet --impair "$IMPAIR"
each "on af_packet with faults" recovered ib_{write,read,send}_bw
ends_as_nobody
each "as an ordinary user" sprayed ib_write_bw
