"""How fast `ops` reads a large run."""

from __future__ import annotations

import os
import resource
import time
from typing import Iterator, NamedTuple

from cost import intervals
from cost.figures import EVENT_RATE, Figure, Target
from cost.setting import Setting, fail, job, on_core, output_of
from cost.traced import record

RANK_STEPS = 2400
MANY_RANKS = 16
REPEATS = 9
TARGET = Target("at least", 20e6)


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float


def timed(*command: object) -> Timing:
    def cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    cpu_before, began = cpu_seconds(), time.perf_counter()
    output_of(*command)
    return Timing(time.perf_counter() - began, cpu_seconds() - cpu_before)


def measure(setting: Setting) -> Iterator[Figure]:
    cores = len(os.sched_getaffinity(0))
    for ranks in (1, MANY_RANKS):
        steps = setting.scaled(RANK_STEPS // ranks, 5)
        run = record(setting, job("ranks", "tiny-ops", ranks, steps), "--level", "op")
        if len({row["rank"] for row in run.ask("ops")["ops"]}) != ranks:
            fail(f"ops did not give {ranks} ranks")
        counts, command = run.counts(), (setting.steptrace, "ops", run.directory, "--json")
        events = counts.events
        timings = [
            (timed(*on_core(setting.job_core, *command)), timed(*command))
            for _ in range(setting.scaled(REPEATS, 6))
        ]
        name = "One rank" if ranks == 1 else f"{ranks} ranks"
        rate = intervals.median([events / alone.seconds for alone, _ in timings])
        basis = f"{events:,} events, of {counts.operators:,} operators"
        yield Figure(f"{name}, on one core", rate, EVENT_RATE, basis, TARGET)
        rate = intervals.median([events / spread.seconds / cores for _, spread in timings])
        busy = intervals.median([spread.cpu_seconds / spread.seconds for _, spread in timings])
        basis = f"{busy.value:.2f} cores busy"
        yield Figure(f"{name}, on each of {cores} cores", rate, EVENT_RATE, basis, TARGET)
