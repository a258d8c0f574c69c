"""Two ranks that know their numbers from the process group alone, each with loader workers."""

import os
import sys

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader


def work(index, store):
    rank = 1 - index
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    os.write(1, b"%d %d\n" % (rank, os.getpid()))  # one write, as both ranks share the pipe
    model = torch.nn.Linear(4, 1)
    for context in [["fork", "spawn"], ["forkserver"]][rank]:
        for batch in DataLoader(torch.ones(3, 4), num_workers=1, multiprocessing_context=context):
            model(batch)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.nn.Linear(4, 1)(torch.ones(4))  # the parent records too, and is no rank
    torch.multiprocessing.spawn(work, args=(sys.argv[1],), nprocs=2)
