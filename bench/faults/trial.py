"""Traces scenarios, and sets each report beside what was planted."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from scenario import Scenario

HERE = Path(__file__).resolve().parent


@dataclass
class Trial:
    binary: Path
    run: Path
    attempt: int
    scenario: Scenario
    step_ns: list[int]

    def report(self, last_step: int = 0) -> Any:
        steps = f"1-{last_step or self.scenario.judged_steps}"
        options = ["--attempt", str(self.attempt), "--steps", steps, "--json"]
        return json.loads(subprocess.check_output([self.binary, "report", self.run, *options]))

    def is_true(self, finding: Any) -> bool:
        blames_none = self.scenario.fault == "uneven"
        return (
            bool(self.scenario.fault)
            and (finding["kind"], finding["cause"]) == self.scenario.verdict()
            and (blames_none or set(finding["ranks"]) <= set(self.scenario.ranks))
        )

    def is_found(self, report: Any) -> bool:
        """Every planted rank is named with the right cause, and no other rank is called slow."""
        true = [finding for finding in report["findings"] if self.is_true(finding)]
        false = [finding for finding in report["findings"] if not self.is_true(finding)]
        named = {rank for finding in true for rank in finding["ranks"]}
        return (
            bool(true)
            and (self.scenario.fault == "uneven" or named == set(self.scenario.ranks))
            and all(finding["kind"] != "slow_rank" for finding in false)
        )


def record(build: Path, folder: Path, scenarios: list[Scenario], env: Mapping[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "scenarios.json").write_text(json.dumps([asdict(each) for each in scenarios]))
    shim = folder / "slow_link.so"
    compiler = ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC"]
    subprocess.run([*compiler, str(HERE / "slow_link.c"), "-ldl", "-o", str(shim)], check=True)
    job = [sys.executable, HERE / "job.py", folder / "scenarios.json", folder / "times.json"]
    command = [build / "bin" / "steptrace", "run", "-o", folder / "run", "--", *job]
    env = {**env, "OMP_NUM_THREADS": "1", "LD_PRELOAD": str(shim)}
    result = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr)


def load(build: Path, folder: Path) -> list[Trial]:
    binary, run = build / "bin" / "steptrace", folder / "run"
    scenarios = json.loads((folder / "scenarios.json").read_text())
    times = json.loads((folder / "times.json").read_text())
    # The process that forks the ranks may have an attempt of its own, before theirs.
    newest = json.loads(subprocess.check_output([binary, "report", run, "--json"]))["attempt"]
    return [
        Trial(binary, run, attempt, Scenario(**fields), step_ns)
        for attempt, (fields, step_ns) in enumerate(zip(scenarios, times), newest - len(times) + 1)
    ]
