# SPDX-License-Identifier: BSD-3-Clause
"""Resident memory of one connected process."""

from ..harness import Bench, Target
from ..tools import perf

DEFAULT = True
FLAT_MIB = 1


def run(bench: Bench) -> None:
    got = bench.measure({
        "short": perf(bench, "write-bw --iters 4096"),
        "long": perf(bench, "write-bw --iters 40960"),
    })
    short, long = (got(case, "overhead_mib", "MiB") for case in ("short", "long"))
    bench.judge(
        "memif",
        Target("Peak beyond its buffers, after 2.5 GiB", long, at_most=128),
        Target("The same", long, "after 256 MiB", short, at_most=FLAT_MIB, by_excess=True))
    bench.note("The larger of the two ends, with shared libraries and the memif rings.")
