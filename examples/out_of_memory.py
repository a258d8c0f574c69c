"""A job that leaks until an allocation fails: python examples/out_of_memory.py

It first limits its own memory, so the machine never runs short.
"""

import ctypes
import os
import resource

import torch
from torch import nn

M_MMAP_THRESHOLD = -3


def limit_growth(allowed: int) -> None:
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1 << 20)  # so that freed tensors leave no holes
    with open("/proc/self/statm") as sizes:
        limit = int(sizes.read().split()[5]) * os.sysconf("SC_PAGESIZE") + allowed
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def main() -> None:
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2048))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    limit_growth(300 << 20)

    predictions = []
    for _ in range(1000):
        logits = model(torch.randn(1024, 64))
        optimizer.zero_grad()
        logits.square().mean().backward()
        optimizer.step()
        predictions.append(logits.detach().softmax(dim=1))  # kept for ever


if __name__ == "__main__":
    main()
