"""Runs scenarios one after another, each as a restart, so that PyTorch is imported only once.

Usage: steptrace run -- python job.py SCENARIOS.json TIMES.json
"""

from __future__ import annotations

import gc
import json
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch._dynamo  # an optimizer would import it in every rank
import torch.distributed as dist
from torch.utils.data import DataLoader

import inject
import layouts
from scenario import Scenario

WARM_UP_STEPS, EVALUATION_PERIOD = 5, 15


def train(scenario: Scenario, rank: int, folder: str) -> None:
    if scenario.layout in ("alone", "pair"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[rank % len(cores)]})
    if scenario.world > 1:
        store = f"file://{folder}/store"
        dist.init_process_group("gloo", init_method=store, rank=rank, world_size=scenario.world)
    model, run_step = layouts.make(scenario.layout)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    target = inject.Target(scenario, rank, model, inject.Batches(scenario.steps), [])
    switch = inject.FAULTS[scenario.fault](target) if rank in scenario.ranks else lambda on: None
    batches = iter(DataLoader(target.batches, None, num_workers=int(scenario.quirk == "workers")))
    ends = [time.perf_counter_ns()]
    for step in range(1, scenario.steps + 1):
        switch(scenario.is_faulty(step))
        batch = next(batches)
        if scenario.quirk == "warm-up" and rank == 0 and step <= WARM_UP_STEPS:
            time.sleep(0.1)
        if scenario.quirk == "evaluation" and rank == 0 and step % EVALUATION_PERIOD < 2:
            with torch.no_grad():
                for _ in range(5):
                    model(batch)
        optimizer.zero_grad()
        run_step(batch)
        optimizer.step()
        ends.append(time.perf_counter_ns())
    for cleanup in target.cleanups:
        cleanup()
    if rank == 0:
        Path(folder, "times").write_text(json.dumps([b - a for a, b in zip(ends, ends[1:])]))
    if scenario.world > 1:
        dist.barrier()
        dist.destroy_process_group()


def run(scenario: Scenario) -> list[int]:
    """Gives the time of each step on rank 0."""
    with tempfile.TemporaryDirectory() as folder:
        fork = multiprocessing.get_context("fork")
        ranks = [
            fork.Process(target=train, args=(scenario, rank, folder))
            for rank in range(scenario.world)
        ]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
        if any(rank.exitcode for rank in ranks):
            sys.exit(f"{scenario} failed")
        times: list[int] = json.loads(Path(folder, "times").read_text())
        return times


def main() -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    gc.freeze()
    times = []
    for restart, fields in enumerate(json.loads(Path(sys.argv[1]).read_text()), 1):
        os.environ["TORCHELASTIC_RESTART_COUNT"] = str(restart)
        times.append(run(Scenario(**fields)))
    Path(sys.argv[2]).write_text(json.dumps(times))


if __name__ == "__main__":
    main()
