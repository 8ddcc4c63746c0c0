# SPDX-License-Identifier: BSD-3-Clause
"""The same perftest commands on Spillway and on each kernel RoCE device."""

import socket
from functools import partial
from pathlib import Path

from ..harness import Bench
from ..machine import CLIENT, SERVER, need, output_of, pinned, serving
from ..roce import Stack, compare
from ..tools import iterations, local_port

DEFAULT = True


def kernel_devices() -> list[str]:
    """iWARP devices are Ethernet too, but are not channel adapters."""
    return sorted(device.name for device in Path("/sys/class/infiniband").glob("*")
                  if "CA" in (device / "node_type").read_text()
                  and "Ethernet" in (device / "ports/1/link_layer").read_text()
                  and "ACTIVE" in (device / "ports/1/state").read_text())


def free_tcp_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def looped(prefix: list[str], device: str, command: list[str]) -> str:
    port = free_tcp_port()
    command = [*prefix, *command, "-d", device, "-p", str(port)]
    with serving([*pinned(SERVER), *command], port):
        return output_of([*pinned(CLIENT), *command, "127.0.0.1"])


def run(bench: Bench) -> None:
    need("ib_write_bw")
    spillway = [bench.spillway, "run", "--port", local_port(bench), "--"]
    stacks: dict[str, Stack] = {"Spillway on local": partial(looped, spillway, "spw0")}
    stacks |= {device: partial(looped, [], device) for device in kernel_devices()}
    compare(bench, "Both ends on this machine", stacks, iterations(bench, 40_000))
    bench.note("No frame leaves the machine: a kernel device loops back to itself."
               if len(stacks) > 1 else
               "This machine has no active kernel RoCE device. `scripts/bench emulated` compares"
               " the two stacks inside emulated guests.")
