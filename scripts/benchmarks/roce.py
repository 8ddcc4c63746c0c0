# SPDX-License-Identifier: BSD-3-Clause
"""The perftest commands with which Spillway and kernel RoCE are compared, and their table."""

from collections.abc import Callable, Mapping
from functools import partial

from .harness import Bench, Figures
from .tools import last_row

SIZES = {"bw": 65536, "lat": 64}
PROGRAMS = [f"ib_{verb}_{kind}" for kind in SIZES for verb in ("write", "read", "send")]

# Runs a perftest command as server and as client, and returns the client's output.
Stack = Callable[[list[str]], str]


def size_of(program: str) -> int:
    return SIZES[program.rpartition("_")[2]]


def measure(stack: Stack, program: str, iterations: str) -> Figures:
    command = [program, "-F", "-s", str(size_of(program)), "-n", iterations]
    if program.endswith("_lat"):
        return {"p50_us": last_row(stack(command))[4]}
    # In MiB/s, since its Gb/s have too few digits for a slow stack.
    return {"gbps": last_row(stack([*command, "--noPeak"]))[3] * (1 << 20) * 8 / 1e9}


def compare(bench: Bench, title: str, stacks: Mapping[str, Stack], iterations: str) -> None:
    got = bench.measure({f"{program} on {name}": partial(measure, stack, program, iterations)
                         for program in PROGRAMS for name, stack in stacks.items()})
    bench.table([title, *stacks], (
        [f"{program}, {size_of(program)} B",
         *(got(f"{program} on {name}", "p50_us" if program.endswith("_lat") else "gbps")
           for name in stacks)] for program in PROGRAMS))
