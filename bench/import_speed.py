"""Measures importing: its speed beside Holistic Trace Analysis, and its memory on a large trace."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from kineto_trace import write_trace

MB = 10**6
# Only the loading is timed, and not Python's start or its imports.
LOAD_IN_HTA = """
import sys, time
from hta.trace_analysis import TraceAnalysis
began = time.perf_counter()
TraceAnalysis(trace_dir=sys.argv[1])
print(time.perf_counter() - began)
"""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def measure(*command: object) -> Cost:
    began = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, stderr=errors)
        assert child.stdout
        output = child.stdout.read().decode()
        _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode:
            errors.seek(0)
            sys.exit(f"{command[0]} failed:\n{errors.read().decode()}")
    return Cost(time.perf_counter() - began, usage.ru_maxrss * 1024, output)


def measure_all(build: Path, path: Path, steps: int) -> dict[str, Cost]:
    tool = build / "bin" / "steptrace"
    costs = {"import alone": measure(build / "jobs" / "import_alone", path)}
    for command in ("ops", "report"):
        costs[f"steptrace {command}"] = measure(tool, command, path, "--json")
    found = {rank["steps"] for rank in json.loads(costs["steptrace report"].output)["ranks"]}
    if found != {steps}:
        sys.exit(f"{steps} steps were written, and the report has {found}")
    return costs


def size_of(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.iterdir())


def compare_with_hta(build: Path, directory: Path, size: int, rounds: int) -> None:
    steps = [write_trace(directory / f"rank-{rank}.json", rank, size // 2) for rank in (0, 1)][0]
    size = size_of(directory)
    results = []
    for _ in range(rounds):
        hta = measure(sys.executable, "-c", LOAD_IN_HTA, directory)
        hta = hta._replace(seconds=float(hta.output.split()[-1]))
        results.append({"Holistic Trace Analysis": hta, **measure_all(build, directory, steps)})
    print(f"Two ranks, {size / MB:.0f} MB in all; medians of {rounds} rounds, by the wall clock")
    for name in results[0]:
        seconds = statistics.median(costs[name].seconds for costs in results)
        ratios = [
            costs["Holistic Trace Analysis"].seconds / costs[name].seconds for costs in results
        ]
        print(
            f"  {name:24} {size / MB / seconds:6.1f} MB/s {statistics.median(ratios):6.1f} times "
            f"as fast ({min(ratios):.1f} to {max(ratios):.1f})"
        )


def measure_large(build: Path, directory: Path, size: int) -> None:
    steps = write_trace(directory / "rank-0.json", 0, size)
    size = size_of(directory)
    print(f"One rank, {size / MB:.0f} MB; one round")
    for name, cost in measure_all(build, directory, steps).items():
        speed = size / MB / cost.seconds
        print(f"  {name:24} {speed:6.1f} MB/s {cost.peak_bytes / MB:6.0f} MB of memory at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--compare-mb", type=int, default=200, help="0 leaves out the comparison")
    parser.add_argument("--large-mb", type=int, default=5000, help="0 leaves out the large trace")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.compare_mb:
        with tempfile.TemporaryDirectory() as scratch:
            compare_with_hta(options.build, Path(scratch), options.compare_mb * MB, options.rounds)
    if options.large_mb:
        with tempfile.TemporaryDirectory() as scratch:
            measure_large(options.build, Path(scratch), options.large_mb * MB)


if __name__ == "__main__":
    main()
