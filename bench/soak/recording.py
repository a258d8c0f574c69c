"""Runs one scenario traced and untraced, side by side, and follows the memory of both."""

from __future__ import annotations

import json
import os
import re
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from scenarios import Scenario, scaled

# Freed tensors go back to the kernel at once, so that the allocator's luck is no part of RSS.
JOB_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "MALLOC_MMAP_THRESHOLD_": "65536"}
BLOCK_HEADER = struct.Struct("<6xHI8xI40x")
EVENT_BLOCK = 1


@dataclass
class Memory:
    """Readings in bytes, evenly spread over a process's work."""

    resident: list[int] = field(default_factory=list)
    peak: int = 0

    def add(self, resident_kb: str, peak_kb: str) -> None:
        self.resident.append(int(resident_kb) * 1024)
        self.peak = max(self.peak, int(peak_kb) * 1024)

    def quarter(self, number: int) -> list[int]:
        count = len(self.resident)
        return self.resident[count * (number - 1) // 4 : count * number // 4]

    @property
    def growth(self) -> int:
        """The first quarter is warm-up. Bursts come and go; what is kept raises the floor."""
        last = self.quarter(4)
        return min(last[len(last) // 2 :]) - min(self.quarter(2))


@dataclass
class Recording:
    traced: Memory = field(default_factory=Memory)
    untraced: Memory = field(default_factory=Memory)
    collector: Memory = field(default_factory=Memory)
    switches: int = 0

    @property
    def added(self) -> int:
        between_steps = max(self.traced.resident) - max(self.untraced.resident)
        return max(between_steps, self.traced.peak - self.untraced.peak)


def find_collector(run: Path) -> Path | None:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cmdline").read_bytes().split(b"\0")[1:3] == [b"collector", bytes(run)]:
                return process
    return None


def follow(command: list[str], job: Memory, collector: Memory, run: Path | None) -> None:
    environment = {**os.environ, **JOB_ENVIRONMENT}
    log = run.with_suffix(".log") if run else Path(os.devnull)
    with log.open("w") as errors, subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=errors, text=True
    ) as process:
        assert process.stdout
        found = None
        for line in process.stdout:
            job.add(*line.split())
            found = found or (find_collector(run) if run else None)
            if found:
                # It may leave before the last lines are read.
                with suppress(OSError, KeyError):
                    status = dict(re.findall(r"(Vm\w+):\s+(\d+)", (found / "status").read_text()))
                    collector.add(status["VmRSS"], status["VmHWM"])
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} exited with {process.returncode}; see {log}")


def switch(tool: Path, run: Path, times: int, seconds: int, into: Recording, over: Event) -> None:
    while not into.traced.resident and not over.wait(0.05):
        pass
    start, interval = time.monotonic(), 0.9 * seconds / times / 2
    for turn in range(2 * times):
        if over.wait(start + turn * interval - time.monotonic()):
            return
        order = ["stop"] if turn % 2 else ["start"]
        done = subprocess.run([str(tool), "ctl", str(run), *order], capture_output=True)
        if done.returncode:
            return
        into.switches += turn % 2


def record(scenario: Scenario, build: Path, run: Path, seconds: int) -> Recording:
    tool, job = build / "bin" / "steptrace", scenario.command(build, seconds)
    traced = [str(tool), "run", "-o", str(run), *scenario.options.split(), "--", *job]
    result, over = Recording(), Event()
    with ThreadPoolExecutor(2) as pool:
        helpers = [pool.submit(follow, job, result.untraced, Memory(), None)]
        if scenario.switches:
            times = scaled(scenario.switches, seconds)
            helpers.append(pool.submit(switch, tool, run, times, seconds, result, over))
        try:
            follow(traced, result.traced, result.collector, run)
        finally:
            over.set()
        for helper in helpers:
            helper.result()
    readings = {
        name: getattr(result, name).resident for name in ("traced", "untraced", "collector")
    }
    run.with_suffix(".json").write_text(json.dumps(readings))
    return result


def stored_events(run: Path) -> int:
    """By the headers of the blocks: see docs/format.md."""
    total = 0
    for path in run.glob("*/*.stt"):
        with path.open("rb") as file:
            for header in iter(lambda: file.read(BLOCK_HEADER.size), b""):
                kind, size, events = BLOCK_HEADER.unpack(header)
                total += events if kind == EVENT_BLOCK else 0
                file.seek(size, os.SEEK_CUR)
    return total
