#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The file copy: whole files or none, whatever happens to the sender or the disk.
# test: parallel
# shellcheck source=test/lib.sh
source "$(dirname "$0")/../lib.sh"

export SPILLWAY_PORT=local:$SCRATCH/net
filecopy=$BUILD/examples/filecopy
cd "$SCRATCH" || exit

# receive COUNT [WRAPPER]...: starts a receiver on an empty ./out. Sets $receiver and $address.
receive() {
	rm -rf out && mkdir out && : >receiver.log
	"${@:2}" "$filecopy" receive out "$1" >>receiver.log 2>&1 &
	receiver=$!
	wait_until 60 grep -q '^Listening' receiver.log
	address=$(sed -n 's/^Listening at //p' receiver.log)
}

send() { timeout 120 "$filecopy" send "$1" "$address"; }

receiver_exits() {
	timeout 60 tail --pid "$receiver" -s 0.05 -f /dev/null || kill -KILL "$receiver"
	wait "$receiver"
	local status=$?
	cat receiver.log
	[[ $status == "$1" ]]
}

# send_fails FILE TEXT
send_fails() {
	send "$1" 2>sender.log
	local status=$?
	cat sender.log
	[[ $status == 1 ]] && grep -q "$2" sender.log
}

nothing_stored() { [[ -z $(ls -A out) ]]; }

# Empty, tiny, a byte either side of a slot, and several laps of the ring.
mkdir in
for size in 0 1 524287 524288 524289 20000003; do head -c "$size" /dev/urandom >"in/a $size"; done
truncate -s 1G endless

several_senders() {
	local file
	receive 6
	for file in in/*; do send "$file" & done
	receiver_exits 0 && wait && diff -r in out
}
SPILLWAY_IMPAIR=loss=1%,reorder=20% check "six senders at once, under faults" several_senders

over_memif() {
	receive 1
	send "in/a 20000003" | grep 'Sprayed; paths used'
	receiver_exits 0 && cmp "in/a 20000003" "out/a 20000003"
}
SPILLWAY_PORT=memif:$SCRATCH/cable check "a copy over memif" over_memif

never_replaces() {
	receive 2
	echo precious >"out/a 1"
	ln -s ../escaped "out/a 0"
	send_fails "in/a 1" "File exists" && send_fails "in/a 0" "File exists"
	local status=$?
	receiver_exits 1 && [[ $status == 0 && $(<"out/a 1") == precious && ! -e escaped ]]
}
check "an existing name, or a link out of the directory, is left alone" never_replaces

# The receiver's draft is the only large thing that it writes.
draft_begun() { (($(awk '/^wchar/ { print $2 }' "/proc/$receiver/io") > 1000000)); }

# A small MTU keeps the transfer going until the test has acted.
start_endless() {
	receive 1
	SPILLWAY_MTU=256 "$filecopy" send endless "$address" 2>sender.log &
	sender=$!
	wait_until 60 draft_begun
}

sender_killed() {
	start_endless
	kill -KILL "$sender"
	receiver_exits 1 && grep -q 'connection was lost' receiver.log && nothing_stored
}
check "a killed sender leaves an error and no file" sender_killed

receiver_killed() {
	start_endless
	kill -KILL "$receiver"
	wait "$sender"
	[[ $? == 1 ]] && grep 'connection was lost' sender.log && [[ ! -e out/endless ]]
}
check "a killed receiver leaves an error and no file" receiver_killed

source_shrinks() {
	start_endless
	truncate -s 1M endless
	wait "$sender"
	local status=$?
	receiver_exits 1 && [[ $status == 1 ]] && grep shrank sender.log && nothing_stored
}
check "a file that changes while it is sent is not stored" source_shrinks

bounded_space() {
	local peak_kib
	truncate -s 200M endless
	receive 2
	send endless
	peak_kib=$(awk '/^VmHWM/ { print $2 }' "/proc/$receiver/status")
	send "in/a 0"
	echo "peak $peak_kib KiB"
	receiver_exits 0 && cmp endless out/endless && ((peak_kib < 100 * 1024))
}
check "the receiver's memory stays far below the file's size" bounded_space

write_fails_midway() {
	receive 1
	prlimit --pid "$receiver" --fsize=3000000
	send_fails "in/a 20000003" "File too large"
	local status=$?
	receiver_exits 1 && nothing_stored && return "$status"
}
check "a failed write leaves an error and no file" write_fails_midway

full_disk() {
	receive 2 unshare --mount sh -c 'mount -t tmpfs -o size=2m none out && exec "$@"' -
	send_fails "in/a 20000003" "No space left" && [[ -z $(ls -A "/proc/$receiver/cwd/out") ]]
	local status=$?
	send "in/a 524289" && receiver_exits 1 && return "$status"
}
if unshare --mount true 2>/dev/null; then
	check "a full disk leaves an error and no file, and the next copy works" full_disk
else
	skip "a full disk: needs the right to mount"
fi
