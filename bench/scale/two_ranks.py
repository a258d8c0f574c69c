"""The `transformer` workload on two ranks, of which rank 1 is slow in the second half."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path

import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import workloads

DELAY_SECONDS = 0.04


def main() -> None:
    dist.init_process_group("gloo")
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[dist.get_rank() % len(cores)]})
    run_step = workloads.transformer(DistributedDataParallel)
    steps = int(sys.argv[1])
    for step in range(1, steps + 1):
        if dist.get_rank() == 1 and step > steps // 2:
            time.sleep(DELAY_SECONDS)
        run_step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
