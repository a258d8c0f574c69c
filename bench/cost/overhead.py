"""The time that steptrace and its peers add to a job's steps."""

from __future__ import annotations

import functools
from typing import Iterator

from cost import intervals, py_spy
from cost.figures import ADDED, RATIO, Figure, Table, Target
from cost.setting import Setting
from cost.twins import PLANTED, Comparison, Result, Twins, twins_of

DEFAULT_LEVEL_TARGETS = {"transformer": 0.004, "tiny-ops": 0.01, "decode": 0.01, "leaking": 0.01}
SHARE_OF_PROFILER_TARGET = 0.5
SAMPLE_HZ = 100

# The time goes where the target is tightest, and the steps are longest.
DEFAULT_LEVEL_SECONDS = {"transformer": 190, "tiny-ops": 90, "decode": 80, "leaking": 30}
LEVEL_OP_SECONDS = {"transformer": 35, "tiny-ops": 50, "decode": 20}
OTHER_SECONDS = 5
# Long blocks keep small what switching costs, which is timed with them.
LONG_BLOCK_SECONDS = 0.4

STEP = Comparison("step", block_seconds=LONG_BLOCK_SECONDS)
PASSING = STEP._replace(arm="paused")
NO_CHANGE = STEP._replace(arm="unhooked")
DELAYED = STEP._replace(arm="planted")
ONE_DETAILED = Comparison("one detailed", base="step", block_seconds=0)
OP = Comparison("op")
PROFILER = Comparison("profiler", untimed_steps=1)
PEERS = {
    "`torch.profiler`, shapes alone": PROFILER._replace(arm="profiler shapes"),
    "memray": PROFILER._replace(arm="memray"),
    "viztracer": PROFILER._replace(arm="viztracer"),
}


def row(name: str, result: Result, target: Target | None = None) -> Figure:
    return Figure(name, result.added, ADDED, result.basis(), target)


class Measurement:
    def __init__(self, setting: Setting, workload: str, twins: Twins) -> None:
        self.setting, self.workload, self.twins = setting, workload, twins
        self.short_seconds = OTHER_SECONDS * setting.effort

    def default_level(self) -> Iterator[Figure]:
        seconds = DEFAULT_LEVEL_SECONDS[self.workload] * self.setting.effort
        results = self.twins.measure(seconds, *[STEP] * 4, PASSING, NO_CHANGE, DELAYED)
        period = self.twins.auto_period
        detailed = self.twins.measure_one(self.short_seconds, ONE_DETAILED)
        schedule = detailed.added.times(detailed.block_steps / period)
        whole = intervals.total(results[STEP].added, schedule)
        target = Target("at most", DEFAULT_LEVEL_TARGETS[self.workload])
        yield Figure("**Default level**", whole, ADDED, "the sum of the next two", target)
        folding = ", small tensors folded" if self.twins.are_folding else ""
        yield row(f"Level `step`{folding}", results[STEP])
        yield Figure("Scheduled detail", schedule, ADDED, f"one step in {period:,}")
        yield row("Hooks that only pass calls through", results[PASSING])
        yield row("Control: no change", results[NO_CHANGE], Target("reads", 0))
        yield row("Control: a planted delay", results[DELAYED], Target("reads", PLANTED))
        alone = self.twins.measure_one(2 * self.short_seconds, STEP._replace(together=False))
        yield row("Check: level `step`, one twin at a time", alone)

    def level_op(self) -> Iterator[Figure]:
        seconds = LEVEL_OP_SECONDS[self.workload] * self.setting.effort
        results = self.twins.measure(seconds, OP, OP, PROFILER)
        ours, theirs = results[OP], results[PROFILER]
        target = Target("at most", SHARE_OF_PROFILER_TARGET)
        yield row("Level `op`", ours)
        yield row("`torch.profiler`: shapes, memory, stacks", theirs)
        share = intervals.quotient(ours.added, theirs.added)
        yield Figure("**Level `op` over `torch.profiler`**", share, RATIO, "the two above", target)

    def peers(self) -> Iterator[Figure]:
        for name, comparison in PEERS.items():
            yield row(name, self.twins.measure_one(self.short_seconds, comparison))
        # It samples by the wall clock, so a job with half a core would meet twice the samples.
        watcher = functools.partial(py_spy.watching, self.setting.spare_core)
        start_steps = round(py_spy.START_NS / self.twins.step_ns)
        spied = Comparison("unhooked", together=False, untimed_steps=start_steps, watcher=watcher)
        name = f"py-spy at {py_spy.RATE_HZ} Hz"
        try:
            yield row(name, self.twins.measure_one(4 * self.short_seconds, spied))
        except py_spy.Failed as failure:
            yield Figure(name, None, ADDED, str(failure))

    def sampling(self) -> Iterator[Figure]:
        for run in self.twins.runs:
            run.ask("ctl", "on", "sampling", "--sample-hz", SAMPLE_HZ)
        sampled = Comparison("sampled", base="unsampled")
        result = self.twins.measure_one(3 * self.short_seconds, sampled)
        # A lowered rate or a refused perf would flatter the figure.
        notes = {note for run in self.twins.runs for note in run.ask("report")["notes"]}
        caveats = [note for note in notes if "sampl" in note.lower() and "was off" not in note]
        basis = "; ".join([result.basis(), *caveats])
        name = f"Sampling at {SAMPLE_HZ} Hz, on top of level `step`"
        yield Figure(name, result.added, ADDED, basis, Target("at most", 0.01))


def measure(setting: Setting, workload: str, parts: set[str]) -> Table:
    figures: list[Figure] = []
    with twins_of(setting, workload) as twins:
        measurement = Measurement(setting, workload, twins)
        if "default" in parts:
            figures += measurement.default_level()
        if "op" in parts:
            figures += measurement.level_op()
        if "peers" in parts:
            figures += measurement.peers()
        # Last, as it stays on.
        if "sampling" in parts:
            figures += measurement.sampling()
    return Table(f"Time added to `{workload}`, {twins.step_ns / 1e6:.1f} ms a step", figures)
