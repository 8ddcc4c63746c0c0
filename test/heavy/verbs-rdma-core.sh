#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# rdma-core's own tests, as Debian ships them. Skips look green, so the passes are listed by name.
# test: parallel
# shellcheck source=test/lib.sh
source "$(dirname "$0")/../lib.sh"

if [[ ! -d /usr/share/doc/rdma-core/tests ]] || ! /usr/bin/python3 -c 'import pyverbs'; then
	skip "needs rdma-core, with its documentation, and python3-pyverbs"
	exit
fi
results=$SCRATCH/results

run_suite() {
	TMPDIR=$SCRATCH "$SPILLWAY" run --port "local:$SCRATCH/local" -- \
		"$ROOT/test/verbs/rdma_core_suite.py" spw0 >"$results" && ! grep ^fail "$results"
}

passes_as_listed() {
	awk '$1 == "pass" { print $2 }' "$results" | diff "$ROOT/test/verbs/rdma-core-passes.txt" -
}

check "none of rdma-core's vendor-neutral tests fails or crashes" run_suite
check "those that pass are the listed ones" passes_as_listed
