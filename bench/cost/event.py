"""The time that recording one event takes."""

from __future__ import annotations

from typing import Iterator

from cost import intervals
from cost.figures import NANOSECONDS, Figure, Target
from cost.setting import Setting
from cost.traced import Traced

BURSTS = 60
TARGET = Target("at most", 30)
ROWS = {"A mark": TARGET, "A range's begin or end": TARGET, "The counter's reading alone": None}


def measure(setting: Setting) -> Iterator[Figure]:
    bursts = setting.scaled(BURSTS, 6)
    with Traced(setting, [setting.build / "jobs" / "event_cost", bursts], "--level", "op") as run:
        columns = zip(*(map(float, line.split()) for line in run.finish().splitlines()))
    basis = f"median of {bursts} bursts of 50,000"
    for (name, target), samples in zip(ROWS.items(), columns):
        yield Figure(name, intervals.median(samples), NANOSECONDS, basis, target)
