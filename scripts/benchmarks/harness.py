# SPDX-License-Identifier: BSD-3-Clause
"""Runs cases in turn, takes medians, and prints them against their targets."""

import math
import statistics
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Figures = dict[str, float]
Case = Callable[[], Figures]

UNITS = {"gbps": "Gb/s", "mops": "M/s", "p50_us": "us", "p99_us": "us", "resent": "%"}


class Unavailable(Exception):
    """This machine lacks a tool or a right that the case needs."""


class Failed(Exception):
    """The case ran and gave no figure."""


def digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


@dataclass
class Figure:
    """One quantity over all rounds. With no samples it is NaN, and so is all derived from it."""
    samples: Sequence[float]
    unit: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.samples) if self.samples else math.nan

    def __str__(self) -> str:
        if not self.samples:
            return "not run"
        low, high = digits(min(self.samples)), digits(max(self.samples))
        spread = f" ({low}-{high})" if low != high else ""
        return f"{digits(self.median)} {self.unit}".rstrip() + spread


@dataclass
class Results:
    runs: dict[str, list[Figures]]

    def __call__(self, case: str, key: str, unit: str = "") -> Figure:
        return Figure([run[key] for run in self.runs[case]], unit or UNITS.get(key, ""))


@dataclass
class Target:
    """Judges `measured`; or, given a reference, their ratio, or with `by_excess` their gap."""
    work: str
    measured: Figure
    against: str = ""
    reference: Figure | None = None
    at_least: float | None = None
    at_most: float | None = None
    by_excess: bool = False

    def outcome(self) -> tuple[float, str]:
        if self.reference is None:
            return self.measured.median, self.measured.unit
        if self.by_excess:
            return self.measured.median - self.reference.median, f"{self.measured.unit} more"
        return self.measured.median / (self.reference.median or math.nan), "x"

    def goal(self) -> str:
        unit = self.outcome()[1]
        if self.at_least is not None:
            return f"at least {self.at_least:g} {unit}"
        return f"at most {self.at_most:g} {unit}" if self.at_most is not None else ""

    def verdict(self) -> str:
        value = self.outcome()[0]
        if not self.goal():
            return ""
        if math.isnan(value):
            return "not run"
        too_low = self.at_least is not None and value < self.at_least
        too_high = self.at_most is not None and value > self.at_most
        return "MISSED" if too_low or too_high else "met"

    def cells(self) -> list[str]:
        value, unit = self.outcome()
        compared = self.reference is not None
        return [self.work, str(self.measured),
                f"{self.against}: {self.reference}" if compared else "",
                f"{digits(value)} {unit}" if compared and not math.isnan(value) else "",
                self.goal(), self.verdict()]


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


@dataclass
class Bench:
    build: Path
    scratch: Path
    rounds: int
    seconds: float
    section: str = ""
    failures: int = 0
    verdicts: Counter[str] = field(default_factory=Counter)
    record: dict[str, dict[str, list[Figures]]] = field(default_factory=dict)

    @property
    def spillway(self) -> str:
        return str(self.build / "apps/spillway")

    def measure(self, cases: Mapping[str, Case]) -> Results:
        """Runs every case once a round, so that drift in the machine touches all alike."""
        runs: dict[str, list[Figures]] = {name: [] for name in cases}
        live = dict(cases)
        for done in range(self.rounds):
            for name, case in list(live.items()):
                show_progress(f"round {done + 1} of {self.rounds}: {name}")
                try:
                    runs[name].append(case())
                    continue
                except Unavailable as why:
                    self.note(f"Skipped {name}: {why}.")
                except Failed as why:
                    self.fail(f"{name}: {why}")
                # The median of the runs that happened to work would flatter.
                runs[name].clear()
                del live[name]
        show_progress("")
        self.record.setdefault(self.section, {}).update(runs)
        return Results(runs)

    def note(self, text: str) -> None:
        show_progress("")
        print(f"\n{text}", flush=True)

    def fail(self, why: str) -> None:
        self.failures += 1
        self.note(f"FAILED {why}")

    def table(self, heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        lines = [list(heading), *([str(cell) for cell in row] for row in rows)]
        widths = [max(3, *map(len, column)) for column in zip(*lines)]
        lines.insert(1, ["-" * width for width in widths])
        self.note("\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines))

    def judge(self, port: str, *targets: Target) -> None:
        self.verdicts.update(target.verdict() for target in targets)
        self.table([f"Work, on {port}", "Spillway", "Compared with", "Result", "Target", ""],
                   (target.cells() for target in targets))
