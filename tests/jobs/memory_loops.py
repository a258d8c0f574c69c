"""Leaking and healthy loops, each in a forked child that calls itself a rank of its own.

A comment names each line that a test expects to be blamed.
"""

import collections
import os
import queue
import random
import sys
import threading
import time

import torch
from torch import nn
from torch.utils.data import DataLoader

STEPS = 60
LOOPS = []


def loop(function):
    LOOPS.append(function)
    return function


def train(each_step, steps=STEPS, batch=lambda step: 8, kind=torch.optim.Adam):
    model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64))  # model
    optimizer = kind(model.parameters(), lr=1e-3)
    for step in range(1, steps + 1):
        x = torch.ones(batch(step), 64)
        y = model(x)  # forward
        loss = y.square().mean()  # loss
        optimizer.zero_grad()
        loss.backward()  # backward
        each_step(step, loss, model)
        optimizer.step()  # optimizer


@loop
def leak_losses():
    losses = []
    train(lambda step, loss, model: losses.append(loss))


@loop
def leak_graphs():
    kept = []
    x = torch.ones(8, 64)

    def evaluate(step, loss, model):
        kept.append(model(x).sum())  # graph

    train(evaluate)


@loop
def leak_every_tenth():
    kept = []

    def keep(step, loss, model):
        if step % 10 == 0:
            kept.append(torch.empty(10_000, dtype=torch.uint8))  # tenth

    train(keep)


@loop
def leak_from_step_41():
    kept = []

    def keep(step, loss, model):
        if step == 1 or step > 40:
            kept.append(torch.empty(3, dtype=torch.uint8))  # late

    train(keep)


@loop
def leak_by_concatenation():
    history = [torch.empty(0)]

    def keep(step, loss, model):
        history[0] = torch.cat([history[0], torch.ones(25)])  # concatenation

    train(keep)


@loop
def leak_beside_larger_tensors_of_one_line():
    kept, latest = [], [None]

    # As if in torch's own files, so that one line of ours has both stacks.
    source = "(torch.empty(1),\n torch.empty(random.randrange(1, 9999)))"
    inside_torch = compile(source, torch.__file__, "eval")

    def keep(step, loss, model):
        small, latest[0] = eval(inside_torch)  # shared
        kept.append(small)

    train(keep)


@loop
def leak_in_tensors_of_a_worker():
    kept = []

    def collate(_):
        kept.append(torch.ones(2 << 20, dtype=torch.uint8))  # worker
        return 0

    batches = iter(
        DataLoader(range(STEPS), collate_fn=collate, num_workers=1, multiprocessing_context="fork")
    )
    train(lambda *_: (next(batches), time.sleep(0.01)))


@loop
def leak_outside_tensors():
    kept = []
    train(lambda *_: (kept.append(b"x" * (2 << 20)), time.sleep(0.01)))


@loop
def leak_in_a_worker():
    class Hoarder(list):
        def __getitem__(self, index):
            self.append(b"x" * (2 << 20))
            return torch.ones(4)

        def __len__(self):
            return STEPS

    batches = iter(DataLoader(Hoarder(), num_workers=1, multiprocessing_context="fork"))
    train(lambda *_: (next(batches), time.sleep(0.01)))


@loop
def healthy_plain():
    train(lambda *_: None)


@loop
def healthy_warm_up():
    kept = []
    train(lambda step, *_: step <= 8 and kept.append(torch.empty(1000)))


@loop
def healthy_bounded_cache():
    cache = collections.deque(maxlen=45)
    train(lambda *_: cache.append(torch.empty(1000)))


@loop
def healthy_cache_by_key():
    cache = {}
    train(lambda *_: cache.setdefault(random.randrange(20), torch.empty(1000)), steps=200)


@loop
def healthy_list_emptied_each_epoch():
    kept = []
    train(lambda step, loss, _: kept.clear() if step % 21 == 0 else kept.append(loss))


@loop
def healthy_varying_shapes():
    train(lambda *_: None, batch=lambda step: random.randrange(1, 200))


@loop
def healthy_shapes_sorted_by_length():
    train(lambda *_: None, batch=lambda step: step)


@loop
def healthy_gradual_unfreezing():
    model = nn.Sequential(*[nn.Linear(8, 8) for _ in range(30)]).requires_grad_(False)
    optimizer = torch.optim.Adam(model.parameters())
    for layer in reversed(model):
        layer.requires_grad_(True)
        optimizer.zero_grad()
        model(torch.ones(8)).sum().backward()
        optimizer.step()


@loop
def healthy_gradient_accumulation():
    model = nn.Linear(64, 64)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    for index in range(4 * STEPS + 3):
        model(torch.ones(8, 64)).mean().backward()
        if index % 4 == 3:
            optimizer.step()
            optimizer.zero_grad()


@loop
def healthy_growing_kv_cache():
    class Decoder(nn.Linear):
        def forward(self, x, cache):
            return torch.cat([cache, super().forward(x)])

    model, cache = Decoder(64, 64), torch.empty(0, 64)
    tokens = []
    with torch.no_grad():
        for _ in range(STEPS):
            cache = model(torch.ones(1, 64), cache)
            tokens.append(cache[-1].argmax())


@loop
def healthy_threaded_server():
    model, requests = nn.Linear(256, 256), queue.Queue()
    kv_cache = torch.empty(300, 256, 256)  # touched bit by bit, so RSS grows and the pool does not

    def serve():
        while (request := requests.get()) is not None:
            with torch.no_grad():
                kv_cache[request[0]] = model(request[1])
            time.sleep(0.003)

    threads = [threading.Thread(target=serve) for _ in range(3)]
    for thread in threads:
        thread.start()
    slots = iter(range(300))
    for burst in [20, 5, 60, 35, 80, 100]:
        for _ in range(burst):
            requests.put((next(slots), torch.ones(256, 256)))
        time.sleep(0.2)
    for _ in threads:
        requests.put(None)
    for thread in threads:
        thread.join()


@loop
def healthy_recovers_from_a_failed_allocation():
    def try_too_much(step, *_):
        try:
            if step == 7:
                torch.empty(1 << 50, dtype=torch.uint8)  # survived
        except RuntimeError:
            pass

    train(try_too_much)


@loop
def frees_on_another_thread():
    blocks = queue.Queue(maxsize=1)

    def consume():
        while blocks.get() is not None:
            blocks.task_done()

    thread = threading.Thread(target=consume)
    thread.start()
    for _ in range(3000):
        blocks.put(torch.empty(4096, dtype=torch.uint8))
        blocks.join()
    blocks.put(None)
    thread.join()


@loop
def library_with_mapped_weights():
    source = "def fit(model, kept):\n    kept.append(model(torch.ones(512, 64)))"
    library = {"torch": torch}
    exec(compile(source, "/v/site-packages/tuner/fit.py", "exec"), library)
    model, kept = nn.Linear(64, 64, bias=False), []
    model.weight.data = torch.frombuffer(bytearray(4 * 64 * 64), dtype=torch.float).view(64, 64)
    library["fit"](model, kept)  # fit


if __name__ == "__main__":
    import torch._dynamo  # the first optimizer imports it, which takes seconds

    for rank, function in enumerate([globals()[name] for name in sys.argv[1:]] or LOOPS):
        print(function.__name__, flush=True)
        if os.fork() == 0:
            os.environ["RANK"] = str(rank)
            random.seed(0)
            function()
            os._exit(0)
        if os.wait()[1]:
            sys.exit(f"{function.__name__} failed")
