"""What a block of steps can run under. Starting and stopping an arm is not timed."""

from __future__ import annotations

import contextlib
import os
import tempfile
from typing import Callable, ContextManager, Iterator

import torch

from cost.jobs import switches


@contextlib.contextmanager
def in_mode(mode: int) -> Iterator[None]:
    switches.set_mode(mode)
    yield
    switches.set_mode(switches.PAUSED)


@contextlib.contextmanager
def sampled(on: bool) -> Iterator[None]:
    switches.set_sampling(on)
    with in_mode(switches.LEVEL_STEP):
        yield


@contextlib.contextmanager
def under_profiler(**options: bool) -> Iterator[None]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], **options):
        yield


@contextlib.contextmanager
def under_memray() -> Iterator[None]:
    import memray

    with tempfile.TemporaryDirectory() as folder, memray.Tracker(os.path.join(folder, "capture")):
        yield


@contextlib.contextmanager
def under_viztracer() -> Iterator[None]:
    import viztracer

    tracer = viztracer.VizTracer(verbose=0, register_global=False)
    tracer.start()
    yield
    tracer.stop()
    tracer.clear()


ARMS: dict[str, Callable[[], ContextManager[None]]] = {
    "paused": contextlib.nullcontext,
    "planted": contextlib.nullcontext,
    "step": lambda: in_mode(switches.LEVEL_STEP),
    "one detailed": lambda: in_mode(switches.LEVEL_STEP),
    "op": lambda: in_mode(switches.LEVEL_OP),
    "unsampled": lambda: sampled(False),
    "sampled": lambda: sampled(True),
    "profiler": lambda: under_profiler(record_shapes=True, profile_memory=True, with_stack=True),
    "profiler shapes": lambda: under_profiler(record_shapes=True),
    "memray": under_memray,
    "viztracer": under_viztracer,
}
