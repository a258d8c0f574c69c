"""Trains a small transformer for 6 steps, and prints its losses and what torch.profiler saw."""

import json
import sys
from collections import Counter

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile, record_function
from torch.utils.data import DataLoader

PROFILED_STEP = 4

torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
model = nn.Sequential(nn.Embedding(50, 32), nn.TransformerEncoder(layer, 2), nn.Linear(32, 50))
optimizer = torch.optim.AdamW(model.parameters())
batches = iter(DataLoader(torch.randint(50, (24, 16)), batch_size=4, shuffle=True))


def step():
    tokens = next(batches)
    optimizer.zero_grad()
    with record_function("my range"):
        loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    torch.cat([torch.ones(2, 3, dtype=torch.bfloat16), torch.ones(5, 3, dtype=torch.bfloat16)])
    torch.ones(1, 2, 1, 2, 1, 300, dtype=torch.int16).neg()
    torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]).tanh()
    loss.backward()
    value = loss.item().hex()
    optimizer.step()
    return value


result = {"losses": []}
for number in range(1, 7):
    if number == PROFILED_STEP and "--profile" in sys.argv:
        with profile(activities=[ProfilerActivity.CPU], record_shapes=True) as profiler:
            result["losses"].append(step())
        events = profiler.profiler.kineto_results.events()
        result["calls"] = Counter(event.name() for event in events)
        # With 2.1's microseconds, which nested calls the table merges changes from run to run.
        if hasattr(events[0], "start_ns"):
            result["counts"] = {row.key: row.count for row in profiler.key_averages()}
        result["addmm_shapes"] = [
            event.input_shapes[:3] for event in profiler.events() if event.name == "aten::addmm"
        ]
    else:
        result["losses"].append(step())
print(json.dumps(result))
