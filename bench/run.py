"""Measures what steptrace costs: per event, on disk, and per step beside torch.profiler."""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
# Steps of tiny-ops are short, so it can afford this many times the pairs.
PAIRS_FACTOR = {"transformer": 1, "tiny-ops": 3}
# In its steady state, level auto records operators on one step in this many.
AUTO_PERIOD = 500
SAMPLE_HZ = 100


class Estimate(NamedTuple):
    median: float
    low: float
    high: float


def estimate(samples: list[float]) -> Estimate:
    """The median, and its 95% interval from order statistics, which assumes no distribution."""
    ordered, n = sorted(samples), len(samples)
    # How many samples lie below the true median is binomial: cut off at most 2.5% on each side.
    cut, ways, tail = 0, 1, 1
    while 40 * tail <= 2**n:
        cut += 1
        ways = ways * (n - cut + 1) // cut
        tail += ways
    if cut == 0:
        return Estimate(statistics.median(ordered), -math.inf, math.inf)
    return Estimate(statistics.median(ordered), ordered[cut - 1], ordered[-cut])


class Run:
    """A finished run of a job under steptrace."""

    def __init__(
        self, build: Path, scratch: str, level: str, *job: object, options: tuple[object, ...] = ()
    ) -> None:
        self.binary = build / "bin" / "steptrace"
        self.directory = Path(tempfile.mkdtemp(dir=scratch))
        self.output = self._call(
            "run", "-o", self.directory, "--level", level, *options, "--", *job
        )
        # Dropping an event is cheaper than recording it, so a loss would flatter every figure.
        lost = self.read("report")["lost_events"]
        if lost:
            sys.exit(f"bench: {lost} events were lost; is the machine busy?")

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.directory.rglob("*") if path.is_file())

    def read(self, command: str) -> Any:
        return json.loads(self._call(command, self.directory, "--json"))

    def _call(self, *args: object) -> str:
        command = [str(arg) for arg in (self.binary, *args)]
        env = {**os.environ, "OMP_NUM_THREADS": "1"}
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        if result.returncode != 0:
            sys.exit(f"bench: {' '.join(command)} failed:\n{result.stderr}")
        return result.stdout


def event_cost(build: Path, scratch: str, bursts: int) -> None:
    print("\nRecording one event from C (aim: 30 ns)")
    run = Run(build, scratch, "op", build / "jobs" / "event_cost", bursts)
    columns = zip(*(map(float, line.split()) for line in run.output.splitlines()))
    for name, samples in zip(("mark", "range begin or end"), columns):
        ns = estimate(list(samples))
        print(f"  {name:<20}{ns.median:6.1f} ns  [{ns.low:.1f}, {ns.high:.1f}]")


def disk_cost(build: Path, scratch: str, steps: int) -> None:
    print(f"\nBytes on disk per operator, {steps} steps at level op (aim: 8)")
    for workload in PAIRS_FACTOR:
        run = Run(build, scratch, "op", sys.executable, HERE / "workloads.py", workload, steps)
        size = run.size()
        count = sum(row["count"] for row in run.read("ops")["ops"])
        if count == 0:
            sys.exit("bench: no operator was recorded; steptrace doctor says why")
        print(f"  {workload:<20}{size / count:6.2f}     {size:,} bytes, {count:,} operators")
    print(f"\nBytes on disk per rank and step, {steps} steps at level auto (aim: 2,000)")
    for workload in PAIRS_FACTOR:
        run = Run(build, scratch, "auto", sys.executable, HERE / "workloads.py", workload, steps)
        print(f"  {workload:<20}{run.size() / steps:6,.0f}     {run.size():,} bytes")


def overhead(build: Path, scratch: str, workload: str, count: int) -> None:
    run = Run(build, scratch, "op", sys.executable, HERE / "paired.py", workload, count)
    result = json.loads(run.output.splitlines()[-1])
    pairs = result["pairs"]
    step_ns = statistics.median(plain for plain, _ in pairs["planted"])
    costs = {
        name: estimate([changed / plain - 1 for plain, changed in times])
        for name, times in pairs.items()
    }
    auto = Estimate(*(a + (b - a) / AUTO_PERIOD for a, b in zip(costs["step"], costs["op"])))

    def row(label: str, cost: Estimate, basis: str) -> None:
        interval = f"[{cost.low:+.2%}, {cost.high:+.2%}]"
        print(f"  {label:<24}{cost.median:+8.2%}  {interval:<22}{basis}")

    def measured(label: str, name: str) -> None:
        row(label, costs[name], f"{len(pairs[name])} pairs")

    print(f"\nOverhead on {workload}, {step_ns / 1e6:.2f} ms a step")
    measured("level step", "step")
    row("level auto", auto, f"derived: step, with op on 1 step in {AUTO_PERIOD}")
    measured("level op", "op")
    measured("torch.profiler, shapes", "torch.profiler")
    measured("control: no change", "no change")
    measured(f"control: {result['planted_ns'] / step_ns:.2%} planted", "planted")


def sampling_cost(build: Path, scratch: str, workload: str, count: int) -> None:
    job = (sys.executable, HERE / "paired_sampling.py", workload, count)
    run = Run(build, scratch, "step", *job, options=("--sample-hz", SAMPLE_HZ))
    # A lowered rate or a refused perf would flatter the figure.
    for note in run.read("report")["notes"]:
        if "sampl" in note.lower():
            print(f"  note: {note}")
    for name, times in json.loads(run.output.splitlines()[-1]).items():
        cost = estimate([changed / plain - 1 for plain, changed in times])
        interval = f"[{cost.low:+.2%}, {cost.high:+.2%}]"
        print(f"  {workload + ', ' + name:<32}{cost.median:+8.2%}  {interval:<22}{count} pairs")


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    torch = subprocess.check_output(
        [sys.executable, "-c", "import torch; print(torch.__version__)"], text=True
    )
    return (
        f"{next(models, os.uname().machine)}, {len(os.sched_getaffinity(0))} cores, "
        f"Python {sys.version.split()[0]}, torch {torch.strip()}"
    )


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parent / "build")
    parser.add_argument("--only", choices=["event", "disk", "overhead", "sampling"])
    parser.add_argument("--bursts", type=positive, default=30, help="of 50,000 events each")
    parser.add_argument("--steps", type=positive, default=200, help="for bytes on disk")
    parser.add_argument("--pairs", type=positive, default=600, help="of steps, per comparison")
    args = parser.parse_args()
    build = args.build.resolve()

    print(describe_machine())
    print("Figures are medians, with 95% intervals in brackets.")
    with tempfile.TemporaryDirectory() as scratch:
        if args.only in (None, "event"):
            event_cost(build, scratch, args.bursts)
        if args.only in (None, "disk"):
            disk_cost(build, scratch, args.steps)
        if args.only in (None, "overhead"):
            for workload, factor in PAIRS_FACTOR.items():
                overhead(build, scratch, workload, args.pairs * factor)
            print(
                "\nBoth steps of a pair have the hooks in place, so what a hook costs when it only"
            )
            print("passes a call through is in both arms and in none of these figures.")
        if args.only in (None, "sampling"):
            print(f"\nSampling at {SAMPLE_HZ} Hz, on top of level step (aim: 1%)")
            for workload in PAIRS_FACTOR:
                sampling_cost(build, scratch, workload, max(args.pairs // 3, 6))


if __name__ == "__main__":
    main()
