"""Runs a workload on ranks that never talk. They are forks, to import PyTorch only once.

Usage: python -m cost.jobs.ranks WORKLOAD RANKS STEPS
"""

import os
import sys

import torch._dynamo  # noqa: F401  # which the first optimizer would import in each rank

import workloads


def main() -> None:
    workload, ranks, steps = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    for rank in range(ranks):
        if os.fork() == 0:
            os.environ.update(RANK=str(rank), WORLD_SIZE=str(ranks))
            step = workloads.make(workload)
            for _ in range(steps):
                step()
            os._exit(0)
    if any(os.wait()[1] for _ in range(ranks)):
        sys.exit("a rank failed")


if __name__ == "__main__":
    main()
