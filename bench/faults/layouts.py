"""Small parallel jobs. Each layout gives the function that runs one step's forward and backward."""

from __future__ import annotations

import time
from typing import Any, Callable

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

WIDTH, BATCH, MICROBATCHES = 64, 16, 4
# Roughly a healthy step, and how often in it a stage runs forward.
STEP_SECONDS = {
    "alone": 0.03,
    "pair": 0.04,
    "ddp": 0.05,
    "groups": 0.05,
    "pipeline": 0.075,
    "grid": 0.055,
}

Step = Callable[[torch.Tensor], None]


def spin(seconds: float) -> None:
    """Uses so much CPU time, however long that takes."""
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        torch.ones(64, 64).mm(torch.ones(64, 64))


class Device(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, batch: torch.Tensor, seconds: float) -> torch.Tensor:
        context.seconds = 2 * seconds
        time.sleep(seconds)
        return batch.clone()

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        time.sleep(context.seconds)
        return gradients[0], None


class Model(nn.Module):  # type: ignore[misc]
    """Two layers around a device that takes `seconds` forward, or around real work if that is 0."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        inner = WIDTH if seconds else 512
        self.first, self.last = nn.Linear(WIDTH, inner), nn.Linear(inner, WIDTH)
        self.middle = nn.Identity() if seconds else nn.Linear(inner, inner)
        self.seconds, self.extra_seconds = seconds, 0.0

    def forward(self, batch: torch.Tensor) -> Any:
        hidden = self.first(batch)
        if self.seconds:
            hidden = Device.apply(hidden, self.seconds)
            time.sleep(self.extra_seconds)  # a slow device
        else:
            hidden = self.middle(hidden.repeat(64, 1)).relu()
            spin(self.extra_seconds)  # a slow CPU
        return self.last(hidden)


def own_group(*groups: list[int]) -> Any:
    made = [dist.new_group(ranks) for ranks in groups]
    return next(group for group, ranks in zip(made, groups) if dist.get_rank() in ranks)


def data_parallel(model: Model) -> Step:
    wrapped = DistributedDataParallel(model) if dist.is_initialized() else model
    return lambda batch: wrapped(batch).square().mean().backward()


def two_groups(model: Model) -> Step:
    """Tensor parallel in rows and data parallel in columns, so a delay reaches one rank in turn."""
    row, column = own_group([0, 1], [2, 3]), own_group([0, 2], [1, 3])

    def step(batch: torch.Tensor) -> None:
        output = model(batch)
        dist.all_reduce(torch.zeros(WIDTH, WIDTH), group=row)
        output.square().mean().backward()
        dist.all_reduce(model.first.weight.grad, group=column)

    return step


def pipeline(model: Model, stages: int) -> Step:
    rank = dist.get_rank()
    is_first, is_last = rank % stages == 0, rank % stages == stages - 1
    replicas = own_group([0, 2], [1, 3]) if stages == 2 else None

    def receive(sender: int) -> torch.Tensor:
        tensor = torch.empty(BATCH, WIDTH)
        dist.recv(tensor, sender)
        return tensor

    def step(batch: torch.Tensor) -> None:
        passes, sends = [], []
        for _ in range(MICROBATCHES):
            given = (batch.clone() if is_first else receive(rank - 1)).requires_grad_()
            passes.append((given, model(given)))
            if not is_last:
                sends.append(dist.isend(passes[-1][1].detach(), rank + 1))
        for given, output in passes:
            output.backward(torch.ones_like(output) if is_last else receive(rank + 1))
            if not is_first:
                sends.append(dist.isend(given.grad, rank - 1))
        for send in filter(None, sends):
            send.wait()
        if replicas is not None:
            dist.all_reduce(model.first.weight.grad, group=replicas)

    return step


def make(layout: str) -> tuple[Model, Step]:
    if layout in ("pipeline", "grid"):
        model = Model(0.003)
        return model, pipeline(model, 4 if layout == "pipeline" else 2)
    model = Model(0 if layout in ("alone", "pair") else 0.015)
    return model, two_groups(model) if layout == "groups" else data_parallel(model)
