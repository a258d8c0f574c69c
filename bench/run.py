"""Measures what steptrace costs, beside its targets and its peers. See docs/performance.md."""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import math
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Iterator

from cost import disk, event, instructions, overhead, own_cpu, reading, start_up, timelines
from cost.figures import Table
from cost.setting import BENCH, Setting, fail, prepare_environment

WORKLOADS = ["transformer", "tiny-ops", "decode"]
OVERHEAD_PARTS = ["default", "op", "peers", "sampling"]
OTHER_PARTS = {
    "event": ("Recording one event from C", event.measure),
    "collector": ("Share of a core beside one rank of `transformer`", own_cpu.measure),
    "disk": ("Disk", disk.measure),
    "ops": ("Events that `ops` reads", reading.measure),
    "export": ("Speed of export over `export_chrome_trace`", timelines.measure),
    "start-up": ("Time added to a process that records nothing", start_up.measure),
}
PARTS = ["instructions", *OVERHEAD_PARTS, *OTHER_PARTS]
PACKAGES = ["torch", "transformers", "memray", "py-spy", "viztracer"]
QUICK_EFFORT = 0.02


def tables(setting: Setting, parts: set[str]) -> Iterator[Table]:
    if "instructions" in parts:
        yield instructions.table(instructions.count(setting))
    if parts.intersection(OVERHEAD_PARTS):
        for workload in setting.workloads:
            yield overhead.measure(setting, workload, parts)
    if "default" in parts and "tiny-ops" in setting.workloads:
        yield overhead.measure(setting, "leaking", {"default"})
    for name, (title, measure) in OTHER_PARTS.items():
        if name in parts:
            yield Table(title, list(measure(setting)))


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    try:
        versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES)
    except importlib.metadata.PackageNotFoundError as error:
        fail(f"{error}; `make bench` installs requirements/bench.txt")
    return (
        f"{next(models, os.uname().machine)}, {len(os.sched_getaffinity(0))} cores; "
        f"Python {sys.version.split()[0]}, {versions}"
    )


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=BENCH.parent / "build")
    add("--only", nargs="+", choices=PARTS, metavar="PART", help=f"of: {', '.join(PARTS)}")
    add("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    add("--effort", type=positive, default=1, help="4 halves the intervals, in four times as long")
    add("--quick", action="store_true", help="only show that it works; leaves out `instructions`")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    parts = set(args.only or (set(PARTS) - {"instructions"} if args.quick else PARTS))
    effort = QUICK_EFFORT if args.quick else args.effort
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        fail("it needs two cores: one for the job, and one for the collector")
    if not (args.build / "jobs" / "count_events").exists():
        fail(f"{args.build} lacks the benchmarks' programs; `make jobs` builds them")
    prepare_environment(args.build)
    machine = describe_machine()
    done: list[Table] = []

    def save() -> None:
        if args.json:
            figures = [table.as_json() for table in done]
            document = {"machine": machine, "effort": effort, "tables": figures}
            try:
                args.json.write_text(json.dumps(document, indent=1) + "\n")
            except OSError as error:
                fail(str(error))

    save()
    print(f"{machine}.\nBrackets hold 95% intervals.", flush=True)
    if args.quick:
        print("This is a quick run, whose figures mean little.", flush=True)
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(args.build.resolve(), Path(scratch), args.workloads, effort, cores)
        for table in tables(setting, parts):
            done.append(table)
            save()
            print(f"\n{table.markdown()}", flush=True)
            print(f"({time.monotonic() - began:.0f} s so far)", file=sys.stderr)


if __name__ == "__main__":
    main()
