# SPDX-License-Identifier: BSD-3-Clause
"""af_packet on veth, the same wire as kernel TCP."""

from ..harness import Bench, Target
from ..machine import Hosts
from ..tools import iperf3, perf_on_veth

DEFAULT = True


def run(bench: Bench) -> None:
    with Hosts() as hosts:
        got = bench.measure({
            "ceiling": perf_on_veth(bench, hosts, "ceiling-bw"),
            "write": perf_on_veth(bench, hosts, "write-bw"),
            "tcp": iperf3(bench, hosts),
            "latency": perf_on_veth(bench, hosts, "send-lat"),
        })
    write = got("write", "gbps")
    bench.judge(
        "af_packet",
        Target("64 KiB WRITE", write, "ceiling-bw", got("ceiling", "gbps")),
        Target("64 KiB WRITE", write, "one kernel TCP stream", got("tcp", "gbps")),
        Target("64 B SEND latency, one way", got("latency", "p50_us")))
    bench.note("af_packet takes each 4 KiB frame through the kernel, while TCP's offloads pass"
               " 64 KiB at a time: expect it to trail.")
