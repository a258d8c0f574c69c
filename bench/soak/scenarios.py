"""What the soak runs. Counts are those of the whole 20 minutes, and shrink with the time."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from pathlib import Path

FULL_SECONDS = 1200
FULL_EVENTS = 500_000_000


def scaled(count: int, seconds: int) -> int:
    return math.ceil(count * seconds / FULL_SECONDS)


@dataclass(frozen=True)
class Scenario:
    name: str
    job: str  # a kind of soak_job.c, or a workload
    count: int  # events, threads, names or steps
    options: str = ""
    switches: int = 0  # how often `ctl` turns detail on and off

    @property
    def uses_torch(self) -> bool:
        return self.name.startswith("torch")

    @property
    def is_small(self) -> bool:
        """Whether its exports fit on a disk."""
        return self.name not in ("c-events", "c-names", "torch-op")

    def command(self, build: Path, seconds: int) -> list[str]:
        program = [str(build / "jobs" / "soak_job")]
        if self.uses_torch:
            program = [sys.executable, str(Path(__file__).with_name("torch_job.py"))]
        return [*program, self.job, str(seconds), str(scaled(self.count, seconds))]


SCENARIOS = [
    Scenario("c-events", "events", 400_000_000),
    Scenario("c-idle", "events", 0),
    Scenario("c-short-threads", "threads", 100_000),
    Scenario("c-living-threads", "crowd", 100_000),
    Scenario("c-names", "names", 10_000_000),
    Scenario("torch-op", "tiny-ops", 24_000, "--level op"),
    Scenario("torch-sampled", "transformer", 600, "--sample-hz --host-sys cpu,mem,disk,network"),
    Scenario("torch-idle", "tiny-ops", 6_000, "--level op --steps 1000000000"),
    Scenario("torch-switched", "tiny-ops", 6_000, "--level step", switches=1000),
]
