"""Runs 40 steps. With `leak`, each keeps 1 MB outside tensors."""

import sys

import torch

import steptrace

model = torch.nn.Linear(512, 512)
history = []
for _ in range(40):
    model.zero_grad()
    model(torch.ones(64, 512)).sum().backward()
    record = bytearray(1 << 20)  # the leaking line
    if "leak" in sys.argv:
        history.append(record)
    steptrace.step()
