"""Times adjacent blocks of steps with and without CPU sampling, and prints the pairs as JSON.

A median over single steps would miss the cost where most steps are too short to meet a sample.
Usage: steptrace run --level step --sample-hz 100 -- python paired_sampling.py WORKLOAD PAIRS
"""

from __future__ import annotations

import ctypes
import json
import random
import sys
import time

import workloads

BLOCK_NS = 60_000_000
# Long enough for the collector to have read the libraries' symbols, which it does once.
WARM_UP_NS = 2_000_000_000


def main() -> None:
    step, pairs = workloads.make(sys.argv[1]), int(sys.argv[2])
    set_sampling = ctypes.CDLL(None).steptrace_bench_sample
    set_sampling.restype = ctypes.c_bool

    def steps_in(ns: int) -> int:
        count, until = 0, time.perf_counter_ns() + ns
        while time.perf_counter_ns() < until:
            step()
            count += 1
        return count

    steps_in(WARM_UP_NS)
    block = range(steps_in(BLOCK_NS))

    def timed(sampled: bool) -> int:
        if not set_sampling(sampled):
            sys.exit("this process is not being sampled")
        start = time.perf_counter_ns()
        for _ in block:
            step()
        return time.perf_counter_ns() - start

    def pair(sampled: bool) -> tuple[int, int]:
        if random.getrandbits(1):
            return timed(False), timed(sampled)
        changed_ns = timed(sampled)
        return timed(False), changed_ns

    results = [(pair(True), pair(False)) for _ in range(pairs)]
    print(json.dumps(dict(zip(("sampled", "control: no change"), zip(*results)))))


if __name__ == "__main__":
    main()
