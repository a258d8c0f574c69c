"""Compiles a chosen function, and one that calls another. Prints what Dynamo did."""

import io
import json

import torch
from torch._dynamo.utils import counters


def inlined(x, scale=2):
    return x.sin() * scale


def whole(x):
    return inlined(x).sum()


def broken(x):
    x = inlined(x)
    torch._dynamo.graph_break()
    return x.sum()


results = []
for function in (whole, broken):
    compiled = torch.compile(function, backend="eager", fullgraph=function is whole)
    results += [compiled(torch.full((4,), float(i))).item() for i in range(3)]
results.append(inlined(torch.ones(1)).item())
for _ in range(20):
    torch.save(results, io.BytesIO())  # saves
breaks = sum(counters["graph_break"].values())
print(json.dumps({"results": results, "breaks": breaks, "graphs": dict(counters["stats"])}))


def defined_last():
    """Until here, the script's globals are watched."""
