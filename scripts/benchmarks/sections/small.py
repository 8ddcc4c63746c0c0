# SPDX-License-Identifier: BSD-3-Clause
"""Message rate and latency with 64 B messages."""

from ..harness import Bench, Target
from ..machine import Hosts
from ..tools import SHARED_MEMORY_CAVEAT, perf, ucx

DEFAULT = True


def run(bench: Bench) -> None:
    with Hosts() as hosts:
        got = bench.measure({
            "ceiling-bw": perf(bench, "ceiling-bw --size 64"),
            "write-bw": perf(bench, "write-bw --size 64"),
            "ucx-bw": ucx(bench, hosts, "tag_bw", 64),
            "ceiling-lat": perf(bench, "ceiling-lat"),
            "send-lat": perf(bench, "send-lat"),
            "ucx-lat": ucx(bench, hosts, "tag_lat", 64),
        })
    rate, latency = got("write-bw", "mops"), got("send-lat", "p50_us")
    bench.judge(
        "memif",
        Target("WRITE rate", rate, "ceiling-bw", got("ceiling-bw", "mops"), at_least=0.75),
        Target("WRITE rate", rate, "UCX over TCP", got("ucx-bw", "mops"), at_least=20),
        Target("SEND latency, one way", latency, "ceiling-lat", got("ceiling-lat", "p50_us"),
               at_most=0.5, by_excess=True),
        Target("SEND latency, one way", latency, "UCX over TCP", got("ucx-lat", "p50_us"),
               at_most=0.2),
        Target("SEND latency, 99th percentile", got("send-lat", "p99_us"), "ceiling-lat",
               got("ceiling-lat", "p99_us"), by_excess=True))
    bench.note(SHARED_MEMORY_CAVEAT.format(port="memif"))
