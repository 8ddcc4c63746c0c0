# SPDX-License-Identifier: BSD-3-Clause
"""Bandwidth with 64 KiB messages."""

from ..harness import Bench, Target
from ..machine import Hosts
from ..tools import SHARED_MEMORY_CAVEAT, iperf3, perf, ucx

DEFAULT = True
OPERATIONS = ("write", "read", "send")


def run(bench: Bench) -> None:
    with Hosts() as hosts:
        got = bench.measure({
            "ceiling": perf(bench, "ceiling-bw"),
            **{operation: perf(bench, f"{operation}-bw") for operation in OPERATIONS},
            "tcp": iperf3(bench, hosts),
            "ucx": ucx(bench, hosts, "tag_bw", 65536),
        })
    write = got("write", "gbps")
    bench.judge(
        "memif",
        *(Target(operation.upper(), got(operation, "gbps"), "ceiling-bw", got("ceiling", "gbps"),
                 at_least=0.9) for operation in OPERATIONS),
        Target("WRITE", write, "one kernel TCP stream", got("tcp", "gbps"), at_least=2),
        Target("WRITE", write, "UCX over TCP", got("ucx", "gbps"), at_least=3))
    bench.note(SHARED_MEMORY_CAVEAT.format(port="memif"))
