# SPDX-License-Identifier: BSD-3-Clause
"""64 KiB messages over buffers far larger than the cache."""

from ..harness import Bench, Target
from ..tools import perf

DEFAULT = False
OPERATIONS = ("write", "read", "send")


def run(bench: Bench) -> None:
    got = bench.measure({test: perf(bench, f"{test}-bw --buffer 1G")
                         for test in ("ceiling", *OPERATIONS)})
    bench.judge("memif", *(
        Target(f"{operation.upper()} through 1 GiB at each end", got(operation, "gbps"),
               "ceiling-bw", got("ceiling", "gbps")) for operation in OPERATIONS))
