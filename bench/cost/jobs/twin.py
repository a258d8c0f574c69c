"""Runs blocks of steps on orders from its input, and answers with their times.

Usage: steptrace run -- python -m cost.jobs.twin WORKLOAD WARM_UP_STEPS
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import sys
import time

import workloads
from cost.jobs import switches
from cost.jobs.arms import ARMS
from cost.twins import PLANTED

# Long enough for small tensors to be folded, if they ever will be.
SECONDS_TO_FOLD = 5


class OwnClock:
    """Wall time, less what this thread spent waiting for its core. Time asleep counts."""

    def __init__(self) -> None:
        self._statistics = os.open("/proc/thread-self/schedstat", os.O_RDONLY)

    def _waited_ns(self) -> int:
        return int(os.pread(self._statistics, 128, 0).split()[1])

    def __call__(self) -> int:
        while True:
            waited_ns, now_ns = self._waited_ns(), time.perf_counter_ns()
            if self._waited_ns() == waited_ns:
                return now_ns - waited_ns


def time_block(step: workloads.Step, arm: str, count: int, clock: OwnClock) -> int:
    began_ns = clock()
    if arm == "one detailed":
        switches.set_mode(switches.LEVEL_OP)
        step()
        switches.set_mode(switches.LEVEL_STEP)
        count -= 1
    for _ in range(count):
        step()
    if arm == "planted":
        until_ns = began_ns + (clock() - began_ns) * (1 + PLANTED)
        while clock() < until_ns:
            pass
    return clock() - began_ns


def keep_freed_memory() -> None:
    """Else malloc gives pages back, and steps take thousands of page faults or none, by chance."""
    trim_threshold, mmap_threshold = -1, -3
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(trim_threshold, 1 << 30)
    mallopt(mmap_threshold, 32 << 20)


def main() -> None:
    keep_freed_memory()
    step, clock = workloads.make(sys.argv[1]), OwnClock()
    # At the default level, which meanwhile settles on its schedule.
    for _ in range(int(sys.argv[2])):
        step()
    end = time.monotonic() + SECONDS_TO_FOLD
    while time.monotonic() < end:
        step()
    print(os.getpid(), flush=True)
    arm, entered = "", contextlib.ExitStack()
    for line in sys.stdin:
        order, argument = json.loads(line)
        answer = None
        if order == "time":
            answer = time_block(step, arm, argument, clock)
        elif order == "run":
            for _ in range(argument):
                step()
        else:
            entered.close()
            switches.set_mode(switches.PAUSED)
            arm = argument
            entered.enter_context(ARMS[arm]())
        print(json.dumps(answer), flush=True)
    entered.close()


if __name__ == "__main__":
    main()
