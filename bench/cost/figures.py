"""Figures beside their targets, as Markdown tables and as JSON."""

from __future__ import annotations

import math
from typing import NamedTuple

from cost.intervals import Estimate


class Unit(NamedTuple):
    name: str  # of the values in JSON
    suffix: str
    scale: float
    digits: str

    def number(self, value: float) -> str:
        return format(value * self.scale, self.digits)


ADDED = Unit("share", "%", 100, "+.2f")
SHARE = Unit("share", "%", 100, ".2f")
RATIO = Unit("ratio", "×", 1, ".2f")
NANOSECONDS = Unit("ns", " ns", 1, ".1f")
MILLISECONDS = Unit("ns", " ms", 1e-6, ".2f")
BYTES = Unit("bytes", " bytes", 1, ",.1f")
EVENT_RATE = Unit("events/s", " million/s", 1e-6, ".1f")
INSTRUCTIONS = Unit("instructions", "", 1, "+,.0f")


class Target(NamedTuple):
    bound: str  # "at most", "at least", or for a control "reads"
    value: float

    def verdict(self, estimate: Estimate) -> str:
        if self.bound == "reads":
            return "holds" if estimate.low <= self.value <= estimate.high else "off"
        sign = {"at most": 1, "at least": -1}[self.bound]
        excess = estimate.through(lambda value: sign * (value - self.value))
        return "met" if excess.high <= 0 else "missed" if excess.low > 0 else "not resolved"


class Figure(NamedTuple):
    name: str
    estimate: Estimate | None  # None if it could not be measured; the basis says why
    unit: Unit
    basis: str
    target: Target | None = None

    def verdict(self) -> str | None:
        if self.estimate is None:
            return "not measured"
        return self.target.verdict(self.estimate) if self.target else None

    def cells(self) -> list[str]:
        unit, measured, target = self.unit, "", ""
        if self.estimate:
            value, low, high = self.estimate
            measured = unit.number(value) + unit.suffix
            if low != high:
                measured += f" [{unit.number(low)}, {unit.number(high)}]"
        if self.target:
            target = f"{self.target.bound} {self.target.value * unit.scale:,g}{unit.suffix}"
        return [self.name, measured, target, self.verdict() or "", self.basis]

    def as_json(self) -> dict[str, object]:
        numbers = (n if math.isfinite(n) else None for n in self.estimate or [math.nan] * 3)
        return {
            "name": self.name,
            **dict(zip(Estimate._fields, numbers)),
            "unit": self.unit.name,
            "target": self.target._asdict() if self.target else None,
            "verdict": self.verdict(),
            "basis": self.basis,
        }


class Table(NamedTuple):
    title: str
    figures: list[Figure]

    def markdown(self) -> str:
        rows = [["Figure", "Measured", "Target", "Verdict", "Basis"]]
        rows += [figure.cells() for figure in self.figures]
        columns = [column for column in zip(*rows) if any(column[1:])]
        widths = [max(map(len, column)) for column in columns]
        # Padded to read well in a terminal, but for the last column, which is long.
        lines = [
            "| " + " | ".join(map(str.ljust, row, [*widths[:-1], 0])) + " |"
            for row in zip(*columns)
        ]
        return "\n".join(
            [f"### {self.title}", "", lines[0], "|---" * len(columns) + "|", *lines[1:]]
        )

    def as_json(self) -> dict[str, object]:
        return {"title": self.title, "figures": [figure.as_json() for figure in self.figures]}
