# SPDX-License-Identifier: BSD-3-Clause
"""Open MPI over UCX, on Spillway and on TCP."""

from ..harness import Bench, Case, Figures, Target, Unavailable
from ..machine import output_of
from ..tools import verbs_program

DEFAULT = True
MPI_FLAGS = ("--allow-run-as-root -np 2 --oversubscribe --bind-to hwthread --mca pml ucx"
             " --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any").split()


def speed(bench: Bench, on_spillway: bool) -> Case:
    program = bench.build / "test/verbs/mpi-speed"
    transports, device = ("rc_verbs,ud_verbs", "spw0:1") if on_spillway else ("tcp", "lo")

    def run() -> Figures:
        if not program.exists():
            raise Unavailable("needs libopenmpi-dev at build time")
        mpirun = verbs_program(bench, "mpirun") if on_spillway else ["mpirun"]
        output = output_of([*mpirun, *MPI_FLAGS, "-x", f"UCX_TLS={transports},self",
                            "-x", f"UCX_NET_DEVICES={device}", str(program)])
        gbps, mean_us = map(float, output.splitlines()[-1].split())
        return {"gbps": gbps, "mean_us": mean_us}
    return run


def run(bench: Bench) -> None:
    got = bench.measure({"spillway": speed(bench, True), "tcp": speed(bench, False)})
    bench.judge(
        "local",
        Target("MPI bandwidth, 1 MiB", got("spillway", "gbps"), "over TCP", got("tcp", "gbps"),
               at_least=1.5),
        Target("MPI latency, 8 B", got("spillway", "mean_us", "us"), "over TCP",
               got("tcp", "mean_us", "us"), at_most=1 / 3))
    bench.note("The same program, with two ranks and MPI's own shared-memory transports off. local"
               " is shared memory, while TCP crosses the kernel's loopback.")
