"""Runs out of memory by a `leak` or a `spike`, limited in its `address` space or `cgroup`."""

import resource
import sys
import time
from pathlib import Path

import torch

cause, limit = sys.argv[1:3]
ROOM, BLOCK = 400 << 20, 8 << 20

model = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
kept = [torch.ones(3 * BLOCK, dtype=torch.uint8)]  # early
for step in range(1, 1000):
    model(torch.ones(8)).sum().backward()
    if step == 2 and limit == "address":
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + ROOM, mapped + ROOM))
    if cause == "leak":
        kept.append(torch.ones(BLOCK, dtype=torch.uint8))  # leak
    elif step == 20:
        kept.append(torch.ones(4 * ROOM, dtype=torch.uint8))  # spike
    time.sleep(0.01)
    optimizer.step()
