#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Cross-builds for BlueField-3, then runs the unit tests and a memif transfer under qemu-aarch64.
# Emulation checks instructions and data layout. It cannot check memory ordering, or speed.
# test: timeout 900
# shellcheck source=test/lib.sh
source "$(dirname "$0")/../lib.sh"
need_tools aarch64-linux-gnu-gcc qemu-aarch64 jq

sysroot=${XDG_CACHE_HOME:-$HOME/.cache}/spillway/arm64-sysroot
cross=$BUILD-arm64

cross_build() {
	"$ROOT/scripts/arm64-sysroot" "$sysroot" || return
	[[ -f $cross/build.ninja ]] || meson setup "$cross" "$ROOT" -Dwerror=true -Dtests=enabled -Ddebug=false \
		--cross-file "$sysroot/sysroot.ini" --cross-file "$ROOT/cross/bluefield3.ini" || return
	ninja -C "$cross"
}

# The suite `native` starts programs of its own, which would not be emulated.
unit_tests() {
	meson test -C "$cross" --no-rebuild --no-suite native --print-errorlogs --timeout-multiplier 3
}

transfer() {
	qemu-aarch64 -cpu neoverse-n1 -L "$sysroot" "$cross/apps/spillway" perf write-bw --pair --wait \
		--verify --json --iters 50 --impair loss=1%,reorder=20% | tee /dev/stderr |
		jq -e '.verified_messages == 50 and .sprayed and (.port | startswith("memif:"))'
}

check "arm64: the cross build" cross_build
((failures == 0)) || exit
check "arm64: the unit tests" unit_tests
check "arm64: a verified transfer on memif, with loss and reordering" transfer
