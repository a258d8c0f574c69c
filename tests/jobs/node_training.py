"""Usage: node_training.py STEPS [slow|hangs|fails-once RANK]. One rank of a gloo job."""

import os
import sys
import time

import torch
import torch.distributed as dist

FAULTY_STEP = 10

restart = int(os.environ.get("TORCHELASTIC_RESTART_COUNT", 0))
dist.init_process_group("gloo")
fault = sys.argv[2] if sys.argv[3:] == [str(dist.get_rank())] else None
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(1, int(sys.argv[1]) + 1):
    model(torch.ones(4)).sum().backward()
    time.sleep(0.06 if fault == "slow" else 0.02)
    if step == FAULTY_STEP and fault == "hangs":
        time.sleep(600)  # hangs
    if step == FAULTY_STEP and fault == "fails-once" and not restart:
        raise ValueError("planted")
    dist.all_reduce(model.weight.grad)
    optimizer.step()
dist.destroy_process_group()
