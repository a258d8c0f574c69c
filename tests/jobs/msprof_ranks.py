"""Two ranks of four steps. Rank 1 comes late to each all-reduce, and sends a tensor to rank 0."""

import os
import sys
import time

import torch
import torch.distributed as dist

import steptrace

rank = 0 if (child := os.fork()) else 1
dist.init_process_group("gloo", init_method=f"file://{sys.argv[1]}", rank=rank, world_size=2)
model = torch.nn.Linear(16, 4)
for _ in range(4):
    with steptrace.range("=1+1"):
        model(torch.ones(8, 16)).sum().backward()
    time.sleep(0.05 * rank)
    dist.all_reduce(model.weight.grad)
    (dist.send if rank else dist.recv)(torch.ones(250), 1 - rank)
    steptrace.step()
dist.destroy_process_group()
if child:
    os.waitpid(child, 0)
os._exit(0)
