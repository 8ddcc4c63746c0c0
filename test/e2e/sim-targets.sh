#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The simulated targets that take seconds. Their times are virtual, so a busy machine changes nothing.
# test: parallel
# shellcheck source=test/lib.sh
source "$(dirname "$0")/../lib.sh"
need_tools python3

results() { "$ROOT/scripts/sim-results" "$@"; }

check "the quick scenarios meet their targets" results --quick
check "flows share a small buffer fairly" results --sweep --only "^64 KB" --seeds 1
check "flows share a queue that marks nothing" results --sweep --only "127:1, ECN off"
