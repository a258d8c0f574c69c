"""What a block of steps can run under. Starting and stopping an arm is not timed."""

from __future__ import annotations

import contextlib
import os
import tempfile
from typing import Callable, ContextManager, Iterator

import torch

from cost.jobs import hooks, switches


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
    activities = [torch.profiler.ProfilerActivity.CPU]
    with hooks.removed(), torch.profiler.profile(activities=activities, **options):
        yield


@contextlib.contextmanager
def under_memray() -> Iterator[None]:
    import memray

    with tempfile.TemporaryDirectory() as folder:
        tracker = memray.Tracker(os.path.join(folder, "capture"))
        with hooks.removed(), tracker:
            yield


@contextlib.contextmanager
def under_viztracer() -> Iterator[None]:
    import viztracer

    tracer = viztracer.VizTracer(verbose=0, register_global=False)
    with hooks.removed():
        tracer.start()
        yield
        tracer.stop()
    tracer.clear()


ARMS: dict[str, Callable[[], ContextManager[None]]] = {
    "unhooked": hooks.removed,
    "planted": hooks.removed,
    "paused": contextlib.nullcontext,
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
