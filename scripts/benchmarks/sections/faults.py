# SPDX-License-Identifier: BSD-3-Clause
"""64 KiB WRITEs under loss and reordering."""

from ..harness import Bench, Target
from ..tools import perf

DEFAULT = True
LOSSY = "loss=1%,reorder=20%"
REORDERED = "reorder=20%"
# A place for every message in flight. In one shared buffer, a late packet need not be stored.
WRITES = "write-bw --buffer 8M"


def run(bench: Bench) -> None:
    got = bench.measure({
        "clean": perf(bench, WRITES),
        "lossy": perf(bench, f"{WRITES} --impair {LOSSY}"),
        "reordered": perf(bench, f"{WRITES} --impair {REORDERED}"),
    })
    clean = got("clean", "gbps")
    bench.judge(
        "memif",
        Target(f"`{LOSSY}`", got("lossy", "gbps"), "clean", clean, at_least=0.8),
        Target(f"`{LOSSY}`, resent", got("lossy", "resent"), at_most=1.5),
        Target(f"`{REORDERED}`", got("reordered", "gbps"), "clean", clean),
        Target(f"`{REORDERED}`, resent", got("reordered", "resent"), at_most=0.1))
    bench.note("Both ends impair what they send, and each walks through 8 MiB of buffers.")
