"""The time that recording one event takes."""

from __future__ import annotations

from typing import Iterator

from cost import intervals
from cost.figures import NANOSECONDS, Figure, Target
from cost.setting import Setting
from cost.traced import Traced

BURSTS = 60


def measure(setting: Setting) -> Iterator[Figure]:
    bursts = setting.scaled(BURSTS, 6)
    with Traced(setting, [setting.build / "jobs" / "event_cost", bursts], "--level", "op") as run:
        columns = zip(*(map(float, line.split()) for line in run.finish().splitlines()))
    for name, samples in zip(("A mark", "A range's begin or end"), columns):
        basis = f"median of {bursts} bursts of 50,000"
        yield Figure(name, intervals.median(samples), NANOSECONDS, basis, Target("at most", 30))
