"""For each order on its input, profiles some steps and times `export_chrome_trace` alone.

Usage: python -m cost.jobs.profiled WORKLOAD WARM_UP_STEPS STEPS PATH
"""

import sys
import time

import torch

import workloads


def main() -> None:
    step = workloads.make(sys.argv[1])
    for _ in range(int(sys.argv[2])):
        step()
    for _ in sys.stdin:
        # Without stacks, which would add a slice for every Python call to its file alone.
        with torch.profiler.profile(
            activities=[torch.profiler.ProfilerActivity.CPU],
            record_shapes=True,
            profile_memory=True,
        ) as profile:
            for _ in range(int(sys.argv[3])):
                step()
        began = time.perf_counter()
        profile.export_chrome_trace(sys.argv[4])
        print(time.perf_counter() - began, flush=True)


if __name__ == "__main__":
    main()
