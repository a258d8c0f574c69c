"""What the library adds to the start and end of a process that records nothing."""

from __future__ import annotations

import os
import random
import shutil
import sys
import time
from typing import Iterator

from cost import intervals
from cost.figures import MILLISECONDS, Figure, Target
from cost.setting import Setting, fail, output_of

PAIRS = 300


def time_ns(command: list[str], environment: dict[str, str]) -> int:
    began_ns = time.perf_counter_ns()
    if os.waitpid(os.posix_spawn(command[0], command, environment), 0)[1] != 0:
        fail(f"{command} failed")
    return time.perf_counter_ns() - began_ns


def measure(setting: Setting) -> Iterator[Figure]:
    launch = (setting.steptrace, "run", "-o", setting.new_folder() / "run", "--", "env", "-0")
    traced = dict(entry.split("=", 1) for entry in output_of(*launch).split("\0") if entry)
    bare = {name: value for name, value in traced.items() if name != "LD_PRELOAD"}
    programs = {
        "`true`, in C": [shutil.which("true") or fail("there is no `true`")],
        "`python -c pass`": [sys.executable, "-c", "pass"],
    }
    os.sched_setaffinity(0, {setting.job_core})
    for name, command in programs.items():
        pairs = [
            {on: time_ns(command, traced if on else bare) for on in random.sample((False, True), 2)}
            for _ in range(setting.scaled(PAIRS, 6))
        ]
        added = intervals.median([pair[True] - pair[False] for pair in pairs])
        whole = intervals.median([pair[False] for pair in pairs])
        basis = f"on {whole.value / 1e6:.2f} ms; median of {len(pairs)} pairs"
        yield Figure(name, added, MILLISECONDS, basis, Target("at most", 1e6))
    os.sched_setaffinity(0, setting.cores)
