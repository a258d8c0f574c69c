"""Known holders: a spike, a cache that is dropped, and a leak on rank 1."""

import os

import torch

STEPS, SPIKE_STEP, CACHE_DROP_STEP = 200, 7, 20
SPIKE_BYTES, CACHE_BYTES, LEAK_BYTES, ODD_BYTES = 4 << 20, 1 << 20, 4096, 300_000
ODD_NAME = "a;b\n</script><b id=injected>前向</b>"


def make_spike():
    return torch.empty(SPIKE_BYTES, dtype=torch.uint8)


def make_cache():
    return torch.empty(CACHE_BYTES, dtype=torch.uint8)


def make_leak():
    return torch.empty(LEAK_BYTES, dtype=torch.uint8)


def make_odd():
    return torch.empty(ODD_BYTES, dtype=torch.uint8)


def train(rank):
    names = {"co_name": ODD_NAME}
    if hasattr(make_odd.__code__, "co_qualname"):
        names["co_qualname"] = ODD_NAME
    make_odd.__code__ = make_odd.__code__.replace(**names)
    model = torch.nn.Sequential(torch.nn.Linear(64, 512), torch.nn.Tanh(), torch.nn.Linear(512, 64))
    optimizer = torch.optim.Adam(model.parameters())
    kept = {"odd": make_odd(), "leaked": []}
    kept["cache"] = make_cache()
    for step in range(1, STEPS + 1):
        optimizer.zero_grad()
        model(torch.ones(32, 64)).sum().backward()
        if step == SPIKE_STEP:
            make_spike()
        if step == CACHE_DROP_STEP:
            del kept["cache"]
        if rank == 1:
            kept["leaked"].append(make_leak())
        optimizer.step()


if __name__ == "__main__":
    train(int(os.environ["RANK"]))
