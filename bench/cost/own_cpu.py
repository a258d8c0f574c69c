"""The CPU time of steptrace's own processes, beside one rank at the default level."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Iterator

from cost import intervals
from cost.figures import SHARE, Figure, Target
from cost.setting import Setting, job
from cost.traced import Traced

WINDOWS = 12
# Long enough to hold the periodic work of each process.
WINDOW_SECONDS = 5
WARM_UP_STEPS = 25


def cpu_seconds(pid: int) -> float:
    """Of all its threads, and of the children that it has waited for."""
    clock = ~pid << 3 | 2  # what clock_getcpuclockid gives
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return time.clock_gettime(clock) + (int(fields[13]) + int(fields[14])) / os.sysconf(
        "SC_CLK_TCK"
    )


def measure(setting: Setting) -> Iterator[Figure]:
    windows, seconds = setting.scaled(WINDOWS, 2), WINDOW_SECONDS * min(setting.effort * 10, 1)
    with Traced(setting, job("endless", "transformer", WARM_UP_STEPS)) as run:
        run.receive()
        run.keep_off_job_core()
        processes = run.own_processes()
        collector = [pid for pid, words in processes.items() if words[1] == "collector"]
        groups = (collector, [pid for pid in processes if pid not in collector])

        def reading() -> list[float]:
            return [time.monotonic(), *(sum(map(cpu_seconds, group)) for group in groups)]

        readings = [reading()]
        for _ in range(windows):
            time.sleep(seconds)
            readings.append(reading())
        run.finish()

    def share(column: int) -> intervals.Estimate:
        spans = zip(readings, readings[1:])
        return intervals.ratio_of_sums([(b[column] - a[column], b[0] - a[0]) for a, b in spans])

    basis = f"{windows} windows of {seconds:g} s"
    yield Figure("The collector", share(1), SHARE, basis, Target("at most", 0.01))
    yield Figure("`run` and its live reader", share(2), SHARE, basis)
