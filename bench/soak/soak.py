"""Checks that memory stays flat in the job, the collector and the readers. See docs/limits.md."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import readers
from recording import Recording, record, stored_events
from scenarios import FULL_EVENTS, FULL_SECONDS, SCENARIOS, Scenario, scaled

MB = 1 << 20
MAX_ADDED, MAX_COLLECTOR, MAX_GROWTH, MAX_READER = 16 * MB, 64 * MB, 1 * MB, 256 * MB


class Checks:
    def __init__(self) -> None:
        self.failures: list[str] = []

    def require(self, holds: bool, otherwise: str) -> None:
        if not holds:
            self.failures.append(otherwise)

    def under(self, limit: int, size: int, what: str) -> str:
        self.require(size < limit, f"{what} is {size / MB:.2f} MB; the limit is {limit // MB} MB")
        return f"{size / MB:.2f}"


def print_row(*cells: object) -> None:
    print(f"{cells[0]:<18}" + "".join(f"{cell!s:>13}" for cell in cells[1:]), flush=True)


def judge_recording(scenario: Scenario, found: Recording, events: int, checks: Checks) -> None:
    name = scenario.name
    job_growth = found.traced.growth - found.untraced.growth
    print_row(
        name,
        f"{events:,}",
        checks.under(MAX_ADDED, found.added, f"{name}: memory added to the job"),
        checks.under(MAX_GROWTH, job_growth, f"{name}: growth in the job"),
        checks.under(MAX_COLLECTOR, found.collector.peak, f"{name}: the collector"),
        checks.under(MAX_GROWTH, found.collector.growth, f"{name}: growth in the collector"),
    )


def judge_readers(scenario: Scenario, tool: Path, run: Path, checks: Checks) -> None:
    commands = readers.commands(tool, run, scenario.uses_torch, scenario.is_small)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        readings = list(pool.map(lambda item: readers.read(tool, run, *item), commands.items()))
    cells = []
    for reading in readings:
        what = f"{scenario.name}: {reading.name}"
        checks.require(reading.status == 0, f"{what} failed")
        peak = checks.under(MAX_READER, reading.peak, what)
        cells.append(f"{reading.name} {float(peak):.0f} MB {reading.seconds:.0f} s")
    print(f"{scenario.name:<18}" + ", ".join(cells), flush=True)
    if readings[0].status == 0:
        lost = json.loads(run.with_suffix(".report").read_text())["lost_events"]
        checks.require(lost == 0, f"{scenario.name}: {lost:,} events were lost")


def soak(chosen: list[Scenario], build: Path, folder: Path, seconds: int) -> list[str]:
    checks, total = Checks(), 0
    print(f"Recording {len(chosen)} scenarios for {seconds} s into {folder}\n", flush=True)
    with ThreadPoolExecutor(len(chosen)) as pool:
        recordings = list(pool.map(lambda s: record(s, build, folder / s.name, seconds), chosen))
    print_row("MB", "events", "job: added", "growth", "collector", "growth")
    limits = (MAX_ADDED, MAX_GROWTH, MAX_COLLECTOR, MAX_GROWTH)
    print_row("limit", "", *(limit // MB for limit in limits))
    for scenario, found in zip(chosen, recordings):
        events = stored_events(folder / scenario.name)
        total += events
        judge_recording(scenario, found, events, checks)
        wanted = scaled(scenario.switches, seconds)
        switched = f"detail went on and off {found.switches} times of {wanted}"
        checks.require(found.switches == wanted, f"{scenario.name}: {switched}")
        if wanted:
            print(f"{'':<18}{switched}")
    print_row("all", f"{total:,}")
    if chosen == SCENARIOS:
        least = scaled(FULL_EVENTS, seconds)
        print_row("at least", f"{least:,}")
        checks.require(total >= least, f"only {total:,} events were stored")
    print(f"\nReaders, each limited to {MAX_READER // MB} MB")
    for scenario in chosen:
        judge_readers(scenario, build / "bin" / "steptrace", folder / scenario.name, checks)
    return checks.failures


def main() -> int:
    names = [scenario.name for scenario in SCENARIOS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--seconds", type=int, default=FULL_SECONDS, help="the rates stay the same")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="SCENARIO")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new one, for runs and logs")
    options = parser.parse_args()
    if options.seconds < 8:
        parser.error("--seconds is at least 8")
    chosen = [scenario for scenario in SCENARIOS if scenario.name in options.only]
    if options.keep:
        options.keep.mkdir(parents=True)
    with tempfile.TemporaryDirectory(prefix="soak-", dir=options.build) as scratch:
        folder = Path(options.keep or scratch).resolve()
        failures = soak(chosen, options.build.resolve(), folder, options.seconds)
    print("\n" + "\n".join(f"FAILED {line}" for line in failures) if failures else "\nAll passed.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
