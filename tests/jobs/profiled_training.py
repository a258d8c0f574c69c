"""Two gloo ranks under torch.profiler. Rank 1 is late in every step, and rank 0 keeps a tensor."""

import json
import os
import sys
import time

import torch
import torch.distributed as dist

directory = sys.argv[1]
model = torch.nn.Linear(16, 4)
# The first optimizer imports much, which the ranks then share.
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
rank = int(os.fork() == 0)
dist.init_process_group("gloo", f"file://{directory}/.store", rank=rank, world_size=2)
model = torch.nn.parallel.DistributedDataParallel(model)
batches = iter(torch.utils.data.DataLoader(torch.ones(100, 16), batch_size=2))
kept = []


def keep():  # keeps
    kept.append(torch.empty(1 << 18))


with torch.profiler.profile(
    activities=[torch.profiler.ProfilerActivity.CPU],
    schedule=torch.profiler.schedule(wait=1, warmup=1, active=12, repeat=1),
    on_trace_ready=torch.profiler.tensorboard_trace_handler(directory, use_gzip=rank == 1),
    record_shapes=True,
    profile_memory=True,
    with_stack=True,
) as profiler:
    for _ in range(14):
        loss = model(next(batches)).sum()
        time.sleep(0.1 if rank else 0.02)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if not rank:
            keep()
        profiler.step()

dist.barrier()
if not rank:
    print(json.dumps({row.key: row.count for row in profiler.key_averages()}), flush=True)
    os.wait()
os._exit(0)
