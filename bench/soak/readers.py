"""Runs every reader on a run, and takes the peak of its memory."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

DIRECTORY_FORMATS = ("msprof", "kineto")


@dataclass
class Reading:
    name: str
    peak: int
    seconds: float
    status: int


def scratch(run: Path, name: str) -> Path:
    return run.with_suffix(f".{name}-export")


def commands(tool: Path, run: Path, has_tensors: bool, is_small: bool) -> dict[str, list[str]]:
    usage = subprocess.check_output([str(tool), "export", "--help"], text=True)
    formats = re.findall(r"-f, --format NAME +(.*)", usage)[0].split(", ")
    found = {name: [name, str(run), "--json"] for name in ("report", "ops", "host", "memory")}
    found["compare"] = ["compare", str(run), str(run), "--json"]
    for name in formats:
        if name in DIRECTORY_FORMATS:
            if is_small:
                found[name] = ["export", str(run), "--format", name, "-o", str(scratch(run, name))]
        # Flame graphs of memory refuse a run that has none.
        elif has_tensors or name not in ("flamegraph", "folded"):
            found[name] = ["export", str(run), "--format", name, "-o", "-"]
    return found


def read(tool: Path, run: Path, name: str, words: list[str]) -> Reading:
    """Only the report is kept: a timeline of the whole run has tens of gigabytes."""
    output = run.with_suffix(".report") if name == "report" else Path(os.devnull)
    start = time.monotonic()
    with output.open("w") as out, run.with_suffix(".log").open("a") as errors:
        process = subprocess.Popen([str(tool), *words], stdout=out, stderr=errors)
    # The kernel's figure is never below the size of this script, from which the reader forked.
    _, process.returncode, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - start
    shutil.rmtree(scratch(run, name), ignore_errors=True)
    return Reading(name, usage.ru_maxrss * 1024, seconds, process.returncode)
