"""Forks the ranks of each scenario in turn, after one import.

Usage: gloo_scenarios.py DIRECTORY [SCENARIO...]. A rank leaves its pid in
DIRECTORY/SCENARIO.RANK.pid, and what it knows of its own calls in DIRECTORY/SCENARIO.RANK.json.
"""

import contextlib
import datetime
import importlib
import json
import os
import sys
import time
import traceback
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.autograd.profiler import record_function
from torch.nn.parallel import DistributedDataParallel

SCENARIOS = {}
NAP = 0.05


def scenario(size):
    return lambda function: SCENARIOS.setdefault(function.__name__, (function, size))


def nap():
    with record_function("nap"):
        time.sleep(NAP)


def train(model, steps):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.ones(4, 64)).sum().backward()  # backward
        optimizer.step()


def network():
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 8))


def gloo_events(profile):
    names = [event.name for event in profile.events() if event.name.startswith("gloo:")]
    return {name[5:]: names.count(name) for name in names}


@scenario(3)
def every_kind(rank):
    def floats(count):
        return torch.ones(count)

    def three(count):
        return [floats(count) for _ in range(3)]

    with torch.profiler.profile() as profile:
        dist.all_reduce(floats(10))  # all_reduce
        dist.all_reduce(torch.ones(2, 3, dtype=torch.float64), async_op=True).wait()
        dist.broadcast(torch.ones(7, dtype=torch.uint8), 2)
        dist.reduce(floats(11), 1)
        dist.all_gather(three(5), floats(5))
        dist.gather(floats(6), three(6) if rank == 2 else None, 2)
        dist.scatter(floats(9), three(9) if rank == 1 else None, 1)
        dist.all_to_all_single(floats(12), floats(12))
        dist.barrier()
    dist.all_reduce_coalesced([floats(1), floats(2)])
    dist.all_reduce(floats(100).to_sparse())
    dist.monitored_barrier()
    optional = [
        ("all_gather", 16, lambda: dist.all_gather_into_tensor(floats(12), floats(4))),
        ("reduce_scatter", 60, lambda: dist.reduce_scatter_tensor(floats(5), floats(15))),
        ("all_to_all", 24, lambda: dist.all_to_all(three(2), three(2))),
    ]
    supported = []
    for operation, size, call in optional:
        with contextlib.suppress(RuntimeError):
            call()
            supported.append([operation, size])
    with contextlib.suppress(RuntimeError):
        dist.group.WORLD.allreduce([]).wait()  # refused, and must leave nothing behind
    dist.broadcast(floats(1), 0)
    return {"profiler": gloo_events(profile), "supported": supported}


@scenario(4)
def subgroups(rank):
    for size, ranks in enumerate([[1, 3], [1, 3], [0, 2, 3]], 1):
        group = dist.new_group(ranks)
        if rank in ranks:
            dist.broadcast(torch.ones(size), 3, group=group)
    has_mesh = hasattr(dist, "device_mesh")
    if has_mesh:
        mesh = dist.device_mesh.init_device_mesh("cpu", (2, 2))
        dist.all_reduce(torch.ones(10), group=mesh.get_group(0))
        dist.all_reduce(torch.ones(20), group=mesh.get_group(1))
    splits = False
    with contextlib.suppress(RuntimeError, AttributeError):
        group = dist.split_group(split_ranks=[[0, 3], [1, 2]])
        dist.all_reduce(torch.ones(30), group=group)
        splits = True
    dist.barrier()
    dist.destroy_process_group()
    join("again", rank, 4)
    dist.barrier()
    return {"has_mesh": has_mesh, "splits": splits}


@scenario(3)
def pipeline(rank):
    for _ in range(3):
        if rank > 0:
            dist.recv(torch.empty(8), rank - 1)
        if rank < 2:
            dist.send(torch.ones(8), rank + 1)  # send
    ring = [
        dist.P2POp(dist.isend, torch.ones(3), (rank + 1) % 3, tag=5),
        dist.P2POp(dist.irecv, torch.empty(3), (rank - 1) % 3, tag=5),
    ]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    sources = [dist.recv(torch.empty(2), tag=9) for _ in range(4 if rank == 0 else 0)]
    for _ in range(2 if rank else 0):
        dist.send(torch.ones(2), 0, tag=9)
    ends = dist.new_group([0, 2])
    if rank == 2:
        dist.isend(torch.ones(5), 0, group=ends).wait()
        dist.barrier(ends)
    elif rank == 0:
        work = dist.irecv(torch.empty(5), 2, group=ends)
        dist.barrier(ends)
        nap()
        work.wait()
    dist.barrier()
    return {"sources": sources}


@scenario(2)
def ddp(rank):
    model = DistributedDataParallel(network(), bucket_cap_mb=0.001)
    if rank == 1:
        model.module[0].weight.register_hook(lambda gradient: nap())
    train(model, 6)
    return {"bytes": sum(p.numel() * p.element_size() for p in model.parameters())}


@scenario(2)
def comm_hook(rank):
    def hook(_, bucket):
        if rank == 1:
            nap()
        future = dist.all_reduce(bucket.buffer(), async_op=True).get_future()
        future.wait()  # future
        return future.then(lambda done: done.value()[0])

    model = DistributedDataParallel(network())
    model.register_comm_hook(None, hook)
    train(model, 3)
    unrelated = torch.futures.Future()
    unrelated.set_result(7)
    return {"result": unrelated.wait()}  # unrelated


@scenario(2)
def fsdp(_):
    from torch.distributed import fsdp

    if not hasattr(fsdp, "fully_shard"):
        return None
    model = network()
    fsdp.fully_shard(model, mesh=dist.device_mesh.init_device_mesh("cpu", (2,)))
    with torch.profiler.profile() as profile:
        train(model, 3)
    return {"profiler": gloo_events(profile)}


@scenario(2)
def compiled(_):
    from torch._dynamo.utils import counters
    from torch.distributed._functional_collectives import all_reduce

    def reduced(x):
        return all_reduce(x, "sum", [0, 1]) + 1

    value = torch.compile(reduced, backend="eager", fullgraph=True)(torch.ones(3))
    return {"value": value.tolist(), "breaks": len(counters["graph_break"])}


@scenario(2)
def failures(rank):
    hasty = [dist.new_group(timeout=datetime.timedelta(seconds=2)) for _ in range(3)]
    patient = dist.new_group()
    model = DistributedDataParallel(network(), process_group=dist.new_group())
    errors = []

    def fails(name, call):
        try:
            call()
        except RuntimeError:
            errors.append(name)
        nap()

    if rank == 1:
        dist.barrier(patient)
        os._exit(0)
    soon = datetime.timedelta(seconds=0.1)
    fails("all_reduce", lambda: dist.all_reduce(torch.ones(1), group=hasty[0]))
    fails("recv", lambda: dist.irecv(torch.ones(1), 1, group=hasty[1]).wait(soon))
    fails("monitored_barrier", lambda: dist.monitored_barrier(hasty[2], soon))
    with contextlib.suppress(RuntimeError):
        dist.barrier(patient)
    fails("backward", lambda: train(model, 1))
    fails("send", lambda: dist.send(torch.ones(1), 1))
    return {"errors": errors}


@scenario(2)
def no_optimizer(_):
    dist.broadcast(torch.ones(1), 0)
    dist.barrier()
    for _ in range(40):
        dist.all_reduce(torch.ones(4))
        dist.all_gather([torch.ones(2), torch.ones(2)], torch.ones(2))


@scenario(2)
def long_start_up(_):
    for _ in range(1100):
        dist.broadcast(torch.ones(1), 0)
    for _ in range(30):
        dist.all_reduce(torch.ones(1))
    train(network(), 3)


@scenario(2)
def bare_group(rank):
    group = dist.ProcessGroupGloo(dist.FileStore(f"{sys.argv[1]}/bare.store", 2), rank, 2)
    total = torch.ones(1)
    group.allreduce([total]).wait()
    return {"sum": total.item()}


def join(name, rank, size):
    store = f"file://{sys.argv[1]}/{name}.store"
    timeout = datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", store, timeout, world_size=size, rank=rank)


def run_rank(directory, name, rank):
    function, size = SCENARIOS[name]
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size))
    (directory / f"{name}.{rank}.pid").write_text(str(os.getpid()))
    join(name, rank, size)
    (directory / f"{name}.{rank}.json").write_text(json.dumps(function(rank)))
    if name != "failures":
        dist.barrier()


def main():
    warnings.simplefilter("ignore")
    importlib.import_module("torch._dynamo")  # or each rank's first optimizer would
    directory = Path(sys.argv[1])
    for name in sys.argv[2:] or SCENARIOS:
        children = []
        for rank in range(SCENARIOS[name][1]):
            children.append(os.fork())
            if children[-1] == 0:
                try:
                    run_rank(directory, name, rank)
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
        assert [os.waitpid(child, 0)[1] for child in children] == [0] * len(children), name


main()
