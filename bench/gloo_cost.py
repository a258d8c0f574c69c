"""Prints what recording adds to a blocking gloo all_reduce, in a group of one.

Usage: steptrace run --level step -- python gloo_cost.py
"""

import ctypes
import random
import statistics
import time

import torch
import torch.distributed as dist

PAIRS, CALLS = 2000, 20


def main() -> None:
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    set_mode, tensor = ctypes.CDLL(None).steptrace_bench_set, torch.ones(1)

    def cpu_ns_per_call(mode: int) -> float:
        set_mode(mode)
        start = time.process_time_ns()
        for _ in range(CALLS):
            dist.all_reduce(tensor)
        return (time.process_time_ns() - start) / CALLS

    pairs = [{m: cpu_ns_per_call(m) for m in random.sample((0, 1), 2)} for _ in range(PAIRS)]
    added = statistics.median(pair[1] - pair[0] for pair in pairs)
    whole = statistics.median(pair[0] for pair in pairs)
    print(f"{added:.0f} ns of CPU time added to {whole:.0f} ns")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
