"""Compares two arms on two copies of a job that share one core.

A machine's speed drifts by several percent between one step and the next. Twins that run at once
get the core in turns of a few milliseconds, and so meet the same drift. They swap arms, so what
sets one process apart from the other cancels.
"""

from __future__ import annotations

import contextlib
import json
import random
import time
from typing import Callable, ContextManager, Iterator, NamedTuple

from cost import intervals
from cost.setting import Setting, job
from cost.traced import Traced

PLANTED = 0.005
# Past the last of the early detailed steps, by which level auto chooses its period.
WARM_UP_STEPS = 101
LEAST_SWAPS = 2
SMALL_TENSORS = "(small short-lived tensors)"


def nothing(pid: int) -> ContextManager[None]:
    return contextlib.nullcontext()


class Comparison(NamedTuple):
    arm: str  # of jobs/arms.py
    base: str = "unhooked"
    block_seconds: float = 0.2
    together: bool = True
    # A peer's first step fills its caches, which a long recording pays for only once.
    untimed_steps: int = 0
    watcher: Callable[[int], ContextManager[None]] = nothing  # of the twin that has the arm


class Result(NamedTuple):
    added: intervals.Estimate
    swaps: int
    block_steps: int

    def basis(self) -> str:
        return (
            f"{2 * self.swaps * self.block_steps:,} steps an arm, in blocks of {self.block_steps}"
        )


class Twins:
    def __init__(self, runs: list[Traced]) -> None:
        self.runs = runs
        self._pids = {run: run.receive() for run in runs}
        self.auto_period: int = min(run.ask("ctl")["ranks"][0]["auto_period"] for run in runs)
        self.are_folding = all(SMALL_TENSORS in json.dumps(run.ask("memory")) for run in runs)
        for run in runs:
            self._order([run], "enter", "paused")
        self.step_ns: int = sorted(self._order(runs[:1], "time", 1)[0] for _ in range(7))[3]

    def _order(self, runs: list[Traced], order: str, argument: object) -> list[int]:
        for run in runs:
            run.send(order, argument)
        return [run.receive() for run in runs]

    def _block_steps(self, comparison: Comparison) -> int:
        return max(round(comparison.block_seconds * 1e9 / self.step_ns), 2)

    def _round(self, comparison: Comparison, changed: Traced, plain: Traced) -> list[int]:
        self._order([changed], "enter", comparison.arm)
        self._order([plain], "enter", comparison.base)
        runs = random.sample(self.runs, 2)
        times: dict[Traced, int] = {}
        with comparison.watcher(self._pids[changed]):
            for group in [runs] if comparison.together else [runs[:1], runs[1:]]:
                self._order(group, "run", comparison.untimed_steps)
                times.update(zip(group, self._order(group, "time", self._block_steps(comparison))))
        self._order(runs, "enter", "paused")
        return [times[changed], times[plain]]

    def _swap(self, comparison: Comparison) -> tuple[int, int]:
        """The time under the arm and under the base, each summed over both twins."""
        one, other = random.sample(self.runs, 2)
        first, second = self._round(comparison, one, other), self._round(comparison, other, one)
        return first[0] + second[0], first[1] + second[1]

    def measure(self, seconds: float, *turns: Comparison) -> dict[Comparison, Result]:
        """The comparisons take turns, so that they meet the same noise. One may have several."""
        for run in self.runs:
            run.keep_off_job_core()
        swaps: dict[Comparison, list[tuple[int, int]]] = {each: [] for each in turns}
        end = time.monotonic() + seconds
        # Both twins pay for an arm's first use here.
        for each in swaps:
            self._swap(each._replace(block_seconds=0))
        while time.monotonic() < end or min(map(len, swaps.values())) < LEAST_SWAPS:
            for each in random.sample(turns, len(turns)):
                swaps[each].append(self._swap(each))
        return {
            each: Result(
                intervals.ratio_of_sums(pairs).through(lambda ratio: ratio - 1),
                len(pairs),
                self._block_steps(each),
            )
            for each, pairs in swaps.items()
        }

    def measure_one(self, seconds: float, comparison: Comparison) -> Result:
        return self.measure(seconds, comparison)[comparison]


@contextlib.contextmanager
def twins_of(setting: Setting, workload: str) -> Iterator[Twins]:
    command = job("twin", workload, min(setting.scaled(WARM_UP_STEPS, 5), WARM_UP_STEPS))
    with Traced(setting, command) as one, Traced(setting, command) as other:
        yield Twins([one, other])
        one.finish()
        other.finish()
