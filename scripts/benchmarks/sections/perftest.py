# SPDX-License-Identifier: BSD-3-Clause
"""Unmodified perftest, through `spillway run`."""

import time
from pathlib import Path

from ..harness import Bench, Figures, Target
from ..machine import SERVER, Hosts, serving
from ..tools import (PERFTEST_PORT, SHARED_MEMORY_CAVEAT, local_port, perf, perftest, ucx,
                     verbs_program)

DEFAULT = True
# The most that each may take, as a share of UCX's latency.
LATENCY_TARGETS = {"ib_send_lat": 0.5, "ib_read_lat": 0.5, "ib_write_lat": 1}
SETTLE_S = 0.1


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def idle_cpu(bench: Bench, hosts: Hosts) -> Figures:
    command = [*hosts.on(SERVER), *verbs_program(bench, "ib_write_bw")]
    with serving(command, PERFTEST_PORT) as server:
        time.sleep(SETTLE_S)
        before = cpu_seconds(server.process.pid)
        time.sleep(bench.seconds)
        return {"cpu": 100 * (cpu_seconds(server.process.pid) - before) / bench.seconds}


def run(bench: Bench) -> None:
    with Hosts() as hosts:
        got = bench.measure({
            "native": perf(bench, "write-bw", local_port(bench)),
            "ib_write_bw": perftest(bench, hosts, "ib_write_bw", 65536),
            **{program: perftest(bench, hosts, program, 64) for program in LATENCY_TARGETS},
            "ucx": ucx(bench, hosts, "tag_lat", 64),
            "idle": lambda: idle_cpu(bench, hosts),
        })
    bench.judge(
        "local",
        Target("ib_write_bw, 64 KiB", got("ib_write_bw", "gbps"), "spillway perf",
               got("native", "gbps"), at_least=0.9),
        *(Target(f"{program}, 64 B", got(program, "p50_us"), "UCX over TCP", got("ucx", "p50_us"),
                 at_most=share) for program, share in LATENCY_TARGETS.items()),
        Target("CPU of an idle process", got("idle", "cpu", "% of a core"), at_most=1))
    bench.note(SHARED_MEMORY_CAVEAT.format(port="local") + " ib_read_lat is a round trip; the"
               " others are one way. ib_write_lat spins on memory and makes no call, so it depends"
               " on the `linger` setting, here at its default.")
