"""Training loops that each lose time in one way, and say how much by their own clocks.

Usage: host_bound.py RESULT.json FAULT...; each fault runs as a restart, in a process of its own.
"""

import gc
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch._dynamo

STEPS = 40


class Samples(torch.utils.data.Dataset):
    def __init__(self, delay):
        self.delay = delay

    def __len__(self):
        return 4 * STEPS

    def __getitem__(self, index):
        if self.delay:
            time.sleep(self.delay)  # slow sample
        return torch.ones(256)


def waited_for_a_cpu():
    return int(Path("/proc/thread-self/schedstat").read_text().split()[1])


class Meter:
    """Adds up the time in its blocks, and apart from that what was spent waiting for a CPU."""

    def __init__(self):
        self.ns = self.waited_ns = 0

    def __enter__(self):
        self.began_ns, self.waited_before_ns = time.perf_counter_ns(), waited_for_a_cpu()

    def __exit__(self, *error):
        took_ns = time.perf_counter_ns() - self.began_ns
        waited_ns = waited_for_a_cpu() - self.waited_before_ns
        self.ns += took_ns - waited_ns
        self.waited_ns += waited_ns


def make_garbage(kept):
    for _ in range(20_000):
        kept.append([[]])  # garbage
    del kept[:-100_000]


def train(fault, folder, results):
    model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.Linear(512, 512))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-5)
    delay = {"loader": 0.003, "workers": 0.012}.get(fault, 0)
    batches = iter(torch.utils.data.DataLoader(Samples(delay), 4, num_workers=fault == "workers"))
    meter, other, kept, hog, waited = Meter(), Meter(), [], None, 0
    state = torch.ones(16 << 20)
    if fault == "gc":
        gc.callbacks.append(
            lambda phase, _: meter.__enter__() if phase == "start" else meter.__exit__()
        )
    if fault == "hog":
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        hog = subprocess.Popen([sys.executable, "-c", "while True: pass", "hog.py"])
    for step in range(1, STEPS + 1):
        with meter if delay else other:
            batch = next(batches)
        if fault == "gc":
            make_garbage(kept)
        if fault == "checkpoint" and step % 10 == 0:
            with meter:
                torch.save(state, Path(folder, "state.pt"))  # checkpoint
        if fault == "stall" and step == 25:
            with meter:
                time.sleep(3.5)  # stall
        model(batch.repeat(128, 1)).sum().backward()
        optimizer.step()
        if step == 1:
            meter.ns, meter.waited_ns, waited = 0, 0, waited_for_a_cpu()
    lost = waited_for_a_cpu() - waited if hog else meter.ns
    results.put({"lost_ns": lost, "waited_ns": meter.waited_ns, "hog": hog and hog.pid})
    if hog:
        hog.kill()


def main():
    fork, results = multiprocessing.get_context("fork"), {}
    gc.freeze()
    for restart, fault in enumerate(sys.argv[2:], 1):
        os.environ["TORCHELASTIC_RESTART_COUNT"] = str(restart)
        with tempfile.TemporaryDirectory() as folder:
            queue = fork.SimpleQueue()
            process = fork.Process(target=train, args=(fault, folder, queue))
            process.start()
            process.join()
            assert process.exitcode == 0
            results[fault] = queue.get()
    Path(sys.argv[1]).write_text(json.dumps(results))


main()
