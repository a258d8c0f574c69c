"""The job of the stored runs. tests/test_formats.py expects its figures, and its line numbers."""

import os
import time

import torch
import torch.distributed as dist

# The ranks begin after the imports, whose stacks would make up most of the run.
torch.optim.SGD([torch.nn.Parameter()], lr=0.01)
children = [os.fork()]
children += [os.fork()] if children[0] else []
if all(children):
    raise SystemExit(max(os.wait()[1] for _ in children) != 0)

dist.init_process_group("gloo", rank=len(children) - 1, world_size=2)
weight = torch.ones(16, 16, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.01)
kept = []
for _ in range(24):
    with torch.profiler.record_function("work"):
        time.sleep(0.04 if dist.get_rank() == 0 else 0.01)
        loss = torch.mm(weight, weight).sum()
    optimizer.zero_grad()
    loss.backward()
    dist.all_reduce(weight.grad)
    if dist.get_rank() == 1:
        kept.append(torch.zeros(1 << 18))
    optimizer.step()
dist.destroy_process_group()
