"""The faults. Each is set up on a rank, and then told before every step whether it is on."""

from __future__ import annotations

import ctypes
import gc
import math
import os
import random
import signal
import tempfile
import time
from dataclasses import dataclass
from multiprocessing import Value
from typing import Any, Callable

import torch

import layouts
from scenario import Scenario

Switch = Callable[[bool], None]


class Batches(torch.utils.data.Dataset[torch.Tensor]):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        self.delay = Value("d", 0.0, lock=False)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> torch.Tensor:
        time.sleep(self.delay.value)  # a slow sample
        return torch.ones(layouts.BATCH, layouts.WIDTH)


@dataclass
class Target:
    scenario: Scenario
    rank: int
    model: layouts.Model
    batches: Batches
    cleanups: list[Callable[[], Any]]

    @property
    def seconds(self) -> float:
        return self.scenario.size * layouts.STEP_SECONDS[self.scenario.layout]

    @property
    def passes(self) -> int:
        return layouts.MICROBATCHES if self.scenario.layout in ("pipeline", "grid") else 1


def least_cpu_seconds(action: Callable[[], Any]) -> float:
    def once() -> float:
        start = time.thread_time()
        action()
        return time.thread_time() - start

    return min(once() for _ in range(3))


def compute(target: Target) -> Switch:
    def switch(on: bool) -> None:
        target.model.extra_seconds = on * target.seconds / target.passes

    return switch


def uneven(target: Target) -> Switch:
    """The same extra work in every step: on one rank in turn, or else shared out evenly."""
    turns, world = random.Random(target.scenario.seed), target.scenario.world
    share = target.seconds / (world - 1)

    def switch(on: bool) -> None:
        has_turn = turns.randrange(world) == target.rank
        target.model.extra_seconds = has_turn * world * share if on else share

    return switch


def hook(target: Target) -> Switch:
    delay = [0.0]

    def on_gradient(gradient: torch.Tensor) -> None:
        time.sleep(delay[0])  # a slow hook

    target.model.first.weight.register_hook(on_gradient)
    return lambda on: delay.__setitem__(0, on * target.seconds / target.passes)


def loader(target: Target) -> Switch:
    # A worker fetches while the step runs, so only what exceeds the step is felt.
    has_worker = target.scenario.quirk == "workers"
    seconds = target.seconds + has_worker * layouts.STEP_SECONDS[target.scenario.layout]
    return lambda on: setattr(target.batches.delay, "value", on * seconds)


def garbage(target: Target) -> Switch:
    heap: list[list[int]] = [[] for _ in range(50_000)]
    count = int(len(heap) * target.seconds / least_cpu_seconds(gc.collect))
    heap[:] = [[] for _ in range(count)]
    target.cleanups.append(heap.clear)

    def switch(on: bool) -> None:
        if on:
            gc.collect()  # a full collection

    return switch


def checkpoint(target: Target) -> Switch:
    folder = tempfile.TemporaryDirectory()
    target.cleanups.append(folder.cleanup)
    state = [torch.ones(4) for _ in range(100)]

    def save(on: bool = True) -> None:
        if on:
            torch.save(state, os.path.join(folder.name, "state.pt"))  # a checkpoint

    count = math.ceil(len(state) * target.seconds / least_cpu_seconds(save))
    state[:] = [torch.ones(4) for _ in range(count)]
    return save


def hog(target: Target) -> Switch:
    """On the rank's core. Each step of niceness takes a fifth off its weight."""
    niceness = min(19, max(0, round(-math.log(target.scenario.size, 1.25))))
    command = ["nice", "-n", str(niceness), "sh", "-c", "while :; do :; done"]
    pid = os.posix_spawnp("nice", command, os.environ)
    target.cleanups += [lambda: os.kill(pid, signal.SIGKILL), lambda: os.waitpid(pid, 0)]
    return lambda on: os.kill(pid, signal.SIGCONT if on else signal.SIGSTOP)


def link(target: Target) -> Switch:
    """Needs slow_link.c preloaded."""
    delay = ctypes.c_long.in_dll(ctypes.CDLL(None), "slow_link_delay_ns")
    writes_per_step = 24
    return lambda on: setattr(delay, "value", int(on * 1e9 * target.seconds / writes_per_step))


FAULTS: dict[str, Callable[[Target], Switch]] = {
    "compute": compute,
    "stage": compute,
    "uneven": uneven,
    "hook": hook,
    "loader": loader,
    "gc": garbage,
    "io": checkpoint,
    "hog": hog,
    "link": link,
}
