"""Trains under torch.compile, and prints its losses and what Dynamo did."""

import json

import torch
from torch import nn
from torch._dynamo.utils import counters

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1))
compiled_model = torch.compile(model, backend="aot_eager", fullgraph=True)
optimizer = torch.optim.Adam(model.parameters())


@torch.compile(backend="aot_eager")
def forward_and_backward(x):
    loss = model(x).square().mean()
    loss.backward()
    return loss


losses = []
for step in range(8):
    x = torch.randn(4 + step % 2, 8)
    optimizer.zero_grad()
    if step < 4:
        loss = compiled_model(x).square().mean()
        loss.backward()
    else:
        loss = forward_and_backward(x)
    optimizer.step()
    losses.append(loss.item().hex())
breaks = sum(counters["graph_break"].values())
print(json.dumps({"losses": losses, "breaks": breaks, "graphs": dict(counters["stats"])}))
