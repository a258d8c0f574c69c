"""A loop with one planted case of each waste, and a leak. Usage: wasteful_training.py [oom]"""

import contextlib
import sys

import torch

KB = 256  # of float32
model = torch.nn.Linear(64, 32)
optimizer = torch.optim.Adam(model.parameters())
counter = torch.zeros(1)
kept = []


def scratch():
    torch.ones(40 * KB).sum()


def plant(step):
    early = torch.empty(301 * KB)  # allocated early
    early.view(-1, 2)  # reads only the sizes
    scratch()
    early[5:].fill_(1)
    del early

    late = torch.ones(302 * KB)  # freed late
    late.add_(1)
    scratch()
    del late

    timely = torch.ones(303 * KB)  # in time
    timely.mul_(2).add_(1)
    del timely

    if step == 3:
        idle = torch.ones(304 * KB)  # long idle
        idle.neg_()
        for _ in range(3100):
            counter.neg_()
        torch._foreach_neg_([counter, idle])


for step in range(1, 9):
    plant(step)
    kept.append(torch.ones(1024 * KB))  # leaks
    if step == 2:
        cache = torch.ones(305 * KB)  # fills once
    if step == 4 and "oom" in sys.argv:
        with contextlib.suppress(RuntimeError):
            torch.empty(1 << 58)  # fails
    optimizer.zero_grad()
    model(torch.ones(8, 64)).square().mean().backward()
    optimizer.step()
print("arguments:", *sys.argv[1:])
