"""The jobs of `make test-device`, which print what they saw as JSON. Usage: DEVICE JOB [PAIRS]"""

from __future__ import annotations

import contextlib
import csv
import ctypes
import importlib
import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable

import torch
from torch import nn

from device_check import COLLECTIVES, GRAPH_REPLAYS, TIMED_STEPS, WARM_UP, WINDOW, is_compared

Step = Callable[[], None]

with contextlib.suppress(ImportError):
    importlib.import_module("torch_npu")


def count(kind: str) -> int:
    return int(getattr(torch, kind).device_count()) if hasattr(torch, kind) else 0


def find() -> dict[str, Any]:
    kind = next((kind for kind in ("npu", "cuda") if count(kind)), None)
    name = getattr(torch, kind).get_device_name(0) if kind else None
    return {"kind": kind, "count": count(kind) if kind else 0, "name": name}


def training(kind: str) -> Step:
    width, batch = (32, 8) if kind == "cpu" else (2048, 1024)
    layers = [layer for _ in range(8) for layer in (nn.Linear(width, width), nn.GELU())]
    model = nn.Sequential(*layers).to(kind)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    inputs = torch.randn(batch, width)

    # It ends with the optimizer, as steptrace's steps do.
    def step() -> None:
        optimizer.zero_grad()
        model(inputs.to(kind)).square().mean().backward()
        optimizer.step()

    return step


def repeat(kind: str, step: Step, steps: int) -> int:
    """Gives the nanoseconds until the device has finished."""
    start = time.perf_counter_ns()
    for _ in range(steps):
        step()
    if kind != "cpu":
        getattr(torch, kind).synchronize()
    return time.perf_counter_ns() - start


def profile(kind: str, step: Step, steps: int) -> list[tuple[str, float]]:
    """Each task's name and nanoseconds, by the framework's profiler."""
    with tempfile.TemporaryDirectory() as folder:
        if kind == "npu":
            profiler = sys.modules["torch_npu"].profiler
            with profiler.profile(on_trace_ready=profiler.tensorboard_trace_handler(folder)):
                repeat(kind, step, steps)
            [table] = Path(folder).rglob("kernel_details.csv")
            rows = csv.DictReader(table.read_text().splitlines())
            return [(row["Type"], float(row["Duration(us)"]) * 1000) for row in rows]
        with torch.profiler.profile() as session:
            repeat(kind, step, steps)
        session.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    wanted = ("cpu_op",) if kind == "cpu" else ("kernel", "gpu_memcpy", "gpu_memset")
    tasks = [(e["name"], e["dur"] * 1000) for e in events if e.get("cat") in wanted]
    return [task for task in tasks if is_compared(kind, task[0])]


def profiled(kind: str) -> object:
    step = training(kind)
    repeat(kind, step, WARM_UP)
    return profile(kind, step, WINDOW)


def plain(kind: str) -> object:
    return repeat(kind, training(kind), WARM_UP + WINDOW + 1)


def memory(kind: str) -> object:
    step = training(kind)
    repeat(kind, step, WARM_UP)
    device = getattr(torch, kind)
    print(json.dumps([device.max_memory_allocated(), device.memory_allocated()]), flush=True)
    os._exit(0)  # before anything more is freed


def exhaust(kind: str) -> object:
    repeat(kind, training(kind), WARM_UP)
    return torch.empty(1 << 42, dtype=torch.uint8, device=kind)


def graph(kind: str) -> object:
    """The graph is made before the window, and is still in use after it."""
    step, values, captured = training(kind), torch.ones(1024, device=kind), torch.cuda.CUDAGraph()
    values.cos_()
    with torch.cuda.graph(captured):
        values.cos_()
    repeat(kind, step, WARM_UP)
    repeat(kind, captured.replay, GRAPH_REPLAYS)
    repeat(kind, step, WINDOW)
    for _ in range(100):
        repeat(kind, captured.replay, 1)
        time.sleep(0.02)
    return len(profile(kind, step, 1))


def collectives(kind: str) -> object:
    if kind != "cpu":
        getattr(torch, kind).set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group({"cuda": "nccl", "npu": "hccl", "cpu": "gloo"}[kind])
    step, values = training(kind), torch.zeros(1 << 20, device=kind)
    for _ in range(COLLECTIVES):
        torch.distributed.all_reduce(values)
        repeat(kind, step, 1)
    torch.distributed.destroy_process_group()
    return None


def paired(kind: str) -> object:
    """Ratios of adjacent steps in random order. The modes are those of steptrace_bench_set."""
    step, set_mode = training(kind), ctypes.CDLL(None).steptrace_bench_set

    def ratio(mode: int) -> float:
        ns = [0, 0]
        for changed in random.sample(range(2), 2):
            set_mode(mode if changed else 0)
            ns[changed] = repeat(kind, step, 1)
        return ns[1] / ns[0]

    repeat(kind, step, WARM_UP)
    modes, pairs = {"no change": 0, "level step": 1, "level op": 2}, int(sys.argv[3])
    return {name: [ratio(mode) for _ in range(pairs)] for name, mode in modes.items()}


def around_window(kind: str) -> object:
    """The times of steps before a window, inside it, and once it has been given up."""
    step = training(kind)
    repeat(kind, step, WARM_UP)
    before, inside = ([repeat(kind, step, 1) for _ in range(TIMED_STEPS)] for _ in range(2))
    until = time.monotonic() + 2
    while time.monotonic() < until:
        repeat(kind, step, 1)
    return before, inside, [repeat(kind, step, 1) for _ in range(TIMED_STEPS)]


if __name__ == "__main__":
    result = find() if sys.argv[2] == "find" else globals()[sys.argv[2]](sys.argv[1])
    print("\n" + json.dumps(result))
