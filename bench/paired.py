"""Times adjacent steps with and without a change, and prints the pairs as JSON.

Separate processes differ by tens of percent, so a cost of 0.5% shows only within one process.
Usage: steptrace run --level op -- python paired.py WORKLOAD PAIRS
"""

from __future__ import annotations

import ctypes
import json
import random
import statistics
import sys
import time
from typing import Callable

import torch

import workloads

# The modes of steptrace_bench_set.
PASS_THROUGH, LEVEL_STEP, LEVEL_OP = 0, 1, 2

WARM_UP_STEPS = 20
PLANTED = 0.005


def main() -> None:
    step, pairs = workloads.make(sys.argv[1]), int(sys.argv[2])
    set_mode = ctypes.CDLL(None).steptrace_bench_set
    set_mode.restype = None

    def timed(mode: int = PASS_THROUGH, spin_ns: int = 0) -> int:
        set_mode(mode)
        start = time.perf_counter_ns()
        step()
        until = time.perf_counter_ns() + spin_ns
        while time.perf_counter_ns() < until:
            pass
        return time.perf_counter_ns() - start

    def profiled() -> int:
        # Starting and stopping are not timed, and neither are the steps that they leave cold.
        with torch.profiler.profile(
            activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True
        ):
            timed()
            ns = timed()
        timed()
        return ns

    def pair(changed: Callable[[], int]) -> tuple[int, int]:
        if random.getrandbits(1):
            return timed(), changed()
        changed_ns = changed()
        return timed(), changed_ns

    for mode in (LEVEL_OP, LEVEL_STEP):
        for _ in range(WARM_UP_STEPS):
            timed(mode)
    planted_ns = round(PLANTED * statistics.median(timed() for _ in range(WARM_UP_STEPS)))

    small: dict[str, Callable[[], int]] = {
        "no change": timed,
        "planted": lambda: timed(spin_ns=planted_ns),
        "step": lambda: timed(LEVEL_STEP),
    }
    results: dict[str, list[tuple[int, int]]] = {name: [] for name in small}
    # In turn, so that the controls meet the same noise as the measurement.
    for _ in range(pairs):
        for name, changed in small.items():
            results[name].append(pair(changed))
    # Large costs need fewer pairs.
    results["op"] = [pair(lambda: timed(LEVEL_OP)) for _ in range(max(pairs // 3, 6))]
    results["torch.profiler"] = [pair(profiled) for _ in range(max(pairs // 6, 6))]
    print(json.dumps({"planted_ns": planted_ns, "pairs": results}))


if __name__ == "__main__":
    main()
