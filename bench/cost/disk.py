"""The bytes that a run takes."""

from __future__ import annotations

import sys
from typing import Iterator

from cost.figures import BYTES, Figure, Target
from cost.intervals import exact
from cost.setting import BENCH, Setting
from cost.traced import record

# Enough that what a run writes once is a small part.
DETAILED_STEPS = {"transformer": 60, "tiny-ops": 200, "decode": 60}
DEFAULT_STEPS = {"transformer": 200, "tiny-ops": 200}


def measure(setting: Setting) -> Iterator[Figure]:
    for workload in setting.workloads:
        command = [sys.executable, BENCH / "workloads.py", workload]
        steps = setting.scaled(DETAILED_STEPS[workload], 5)
        run = record(setting, [*command, steps], "--level", "op")
        size, counts = run.size(), run.counts()
        yield Figure(
            f"`{workload}`, level `op`: an operator or allocation",
            exact(size / (counts.operators + counts.allocations)),
            BYTES,
            f"{steps} steps: {counts.operators:,} operators, {counts.allocations:,} allocations",
            Target("at most", 8),
        )
        if workload in DEFAULT_STEPS:
            steps = setting.scaled(DEFAULT_STEPS[workload], 5)
            size = record(setting, [*command, steps]).size()
            name, target = f"`{workload}`, default level: a step", Target("at most", 2000)
            yield Figure(name, exact(size / steps), BYTES, f"{steps} steps", target)
