#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# test: parallel
# The exported interface against its committed baseline.
# shellcheck source=test/lib.sh
source "$(dirname "$0")/../lib.sh"
need_tools abidw abidiff

# notices FILE SED_SCRIPT NAME: against a baseline so altered, the check fails and says NAME.
notices() {
	rm -rf "$SCRATCH/abi" && cp -r "$ROOT/lib/abi" "$SCRATCH/" && sed -i "$2" "$SCRATCH/abi/$1" &&
		! ABI_BASELINE=$SCRATCH/abi "$ROOT/scripts/abi" check >"$SCRATCH/report" &&
		grep "$3" "$SCRATCH/report"
}

check "abi: programs built against the baseline still work" "$ROOT/scripts/abi" check
check "abi: a lost function is noticed" notices library.xml s/spw_cq_poll/spw_cq_peek/g spw_cq_peek
check "abi: a struct of another size is noticed" notices library.xml \
	"/name='spw_sge'/s/size-in-bits='128'/size-in-bits='192'/" spw_sge
check "abi: a renumbered constant is noticed" notices constants.txt '/^SPW_OP_READ /s/$/0/' SPW_OP_READ
