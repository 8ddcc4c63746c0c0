# SPDX-License-Identifier: BSD-3-Clause
"""Message sizes from 2 B to 8 MiB."""

from ..harness import Bench
from ..tools import perf

DEFAULT = False
SIZES = ("2", "64", "512", "4K", "64K", "1M", "8M")
COLUMNS = (("ceiling-bw", "gbps"), ("write-bw", "gbps"), ("read-bw", "gbps"), ("send-bw", "gbps"),
           ("write-bw", "mops"), ("send-lat", "p50_us"))


def run(bench: Bench) -> None:
    got = bench.measure({f"{test} {size}": perf(bench, f"{test} --size {size}")
                         for size in SIZES for test, _ in COLUMNS})
    bench.table(["Bytes, on memif", *(test for test, _ in COLUMNS)],
                ([size, *(got(f"{test} {size}", key) for test, key in COLUMNS)] for size in SIZES))
