"""Jobs that hang or die, and jobs that only seem to.

`trouble.py DIRECTORY SCENARIO...` imports torch once and forks the ranks of all scenarios at once.
It reaps them, and leaves their pids and statuses in DIRECTORY. Where a scenario waits to be let
go, it waits for DIRECTORY/go. Without a DIRECTORY ("-"), it is one rank under torchrun.
"""

import ctypes
import datetime
import faulthandler
import importlib
import os
import queue
import resource
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import torch
import torch.distributed as dist

SCENARIOS = {}
FAULTY_STEP = 4


def scenario(size, joins=True):
    def register(function):
        SCENARIOS[function.__name__] = function, size, joins
        return function

    return register


def train(rank, fault=None, culprit=1, steps=10, batches=None, model=None):
    model = model or torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step, batch in enumerate(batches or [torch.ones(2, 4)] * steps, 1):
        model(batch).sum().backward()  # backward
        if fault and step == FAULTY_STEP and culprit in (rank, None):
            fault()  # fault
        if dist.is_initialized():
            dist.all_reduce(torch.ones(4))  # all_reduce
        optimizer.step()


def sleep():
    time.sleep(600)  # sleep


def released():
    return Path(sys.argv[1], "go").exists()


def join(name, rank, size, seconds=600):
    store = f"file://{sys.argv[1]}/{name}.store"
    timeout = datetime.timedelta(seconds=seconds)
    dist.init_process_group("gloo", store, timeout, world_size=size, rank=rank)  # join


# Hangs


@scenario(4)
def sleeps(rank):
    train(rank, sleep, culprit=2)


@scenario(2)
def sleeps_under_ddp(rank):
    class Model(torch.nn.Linear):
        calls = 0

        def forward(self, batch):
            self.calls += 1
            if rank == 1 and self.calls == FAULTY_STEP:
                sleep()
            return super().forward(batch)

    train(rank, model=torch.nn.parallel.DistributedDataParallel(Model(4, 1)))


@scenario(2)
def spins_in_c(rank):
    def spin():
        os.nice(10)
        sum(range(1 << 60))  # holds the GIL

    train(rank, spin)


@scenario(2)
def loops_in_python(rank):
    def busy():
        os.nice(10)
        count = 0
        while count >= 0:
            count += 1
            count %= 1000

    train(rank, busy)


@scenario(2)
def is_stopped(rank):
    train(rank, lambda: os.kill(os.getpid(), signal.SIGSTOP))  # stop


@scenario(2)
def is_stopped_in_a_collective(rank):
    def stop_inside():
        if rank == 1:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGSTOP)).start()
            return
        other = Path(sys.argv[1], "is_stopped_in_a_collective.1.pid").read_text()
        while ") T " not in Path(f"/proc/{other}/stat").read_text():
            time.sleep(0.05)

    train(rank, stop_inside, culprit=None)


class Samples(torch.utils.data.Dataset):
    def __init__(self, fault):
        self.fault = fault

    def __len__(self):
        return 40

    def __getitem__(self, index):
        if index == 11 and self.fault:
            self.fault()
        return torch.ones(4)


def loader(fault):
    return torch.utils.data.DataLoader(Samples(fault), batch_size=2, num_workers=2)


@scenario(2)
def has_a_stuck_worker(rank):
    train(rank, batches=loader(sleep if rank == 1 else None))


@scenario(3)
def calls_another_operation(rank):
    train(rank, lambda: dist.all_gather([torch.ones(4)] * 3, torch.ones(4)))  # all_gather


@scenario(2)
def calls_another_group(rank):
    other = dist.new_group()
    train(rank, lambda: dist.all_reduce(torch.ones(4), group=other))  # other group


@scenario(2)
def both_receive(rank):
    train(rank, lambda: dist.recv(torch.ones(1), 1 - rank), culprit=None)  # recv


@scenario(4)
def stalls_a_pipeline(rank):
    model = torch.nn.Linear(4, 4)
    for step in range(1, 10):
        if rank > 0:
            dist.recv(torch.ones(4), rank - 1)
        model(torch.ones(4)).sum().backward()
        if rank == 1 and step == FAULTY_STEP:
            sleep()
        if rank < 3:
            dist.send(torch.ones(4), rank + 1)


@scenario(1, joins=False)
def hangs_alone(rank):
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(10):
        model(torch.ones(4)).sum().backward()
        optimizer.step()
        if step == FAULTY_STEP:
            sleep()


@scenario(2)
def hangs_in_the_first_step(rank):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    if rank == 1:
        sleep()
    train(rank, model=model)


@scenario(3, joins=False)
def never_arrives(rank):
    if rank == 2:
        sleep()
    join("never_arrives", rank, 3)


@scenario(2)
def times_out(rank):
    hasty = dist.new_group(timeout=datetime.timedelta(seconds=4))
    train(rank, sleep if rank == 1 else lambda: dist.barrier(hasty), culprit=None)


@scenario(2)
def recovers(rank):
    def wait():
        while not released():
            time.sleep(0.1)

    train(rank, wait)
    dist.barrier()


@scenario(2)
def lingers(rank):
    threading.Thread(target=sleep).start()
    train(rank, fail)


@scenario(1, joins=False)
def hangs_between_tokens(_):
    code = compile("serve(wait)", "/site-packages/transformers/generation/utils.py", "exec")
    exec(code, {"serve": serve, "wait": lambda token: token < 5 or sleep()})


# No hangs


def serve(wait):
    model = torch.nn.Linear(4, 1)
    for request in range(10):
        wait(request)
        with torch.no_grad():
            model(torch.ones(4))


@scenario(1, joins=False)
def idle_server(_):
    serve(lambda request: request < 5 or queue.Queue().get())


@scenario(2)
def idle_parallel_server(rank):
    def wait(request):
        if rank == 0 and request == 5:
            queue.Queue().get()
        dist.broadcast(torch.ones(1), 0)

    serve(wait)


@scenario(2)
def checkpoints(rank):
    def save():
        with open(os.devnull, "wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 16))
                time.sleep(0.05)

    train(rank, save)


@scenario(2)
def evaluates(rank):
    def evaluate():
        model = torch.nn.Linear(4, 1)
        while True:
            model(torch.ones(4))
            time.sleep(0.05)

    train(rank, evaluate)


@scenario(2)
def runs_a_tool(rank):
    copy = "import time\nwhile True: open('/dev/zero', 'rb').read(1 << 20), time.sleep(0.05)"
    train(rank, lambda: subprocess.run([sys.executable, "-c", copy], check=True))


@scenario(2)
def reaches_new_lines(rank):
    train(rank, lambda: exec("time.sleep(0.2)\n" * 3000))


@scenario(2)
def starts_slowly(rank):
    while rank == 1:
        sum(range(1 << 20))
        time.sleep(0.02)
    dist.barrier()


@scenario(1, joins=False)
def works_after_training(rank):
    train(rank)
    sleep()


@scenario(2)
def is_paused(rank):
    train(rank, lambda: os.kill(os.getpid(), signal.SIGSTOP), culprit=None)


# Deaths


def fail():
    raise ValueError("bad batch\nand more")  # raise


@scenario(3)
def raises(rank):
    train(rank, fail)


@scenario(2)
def raises_and_cleans_up(rank):
    try:
        train(rank, fail)
    finally:
        dist.destroy_process_group()
        time.sleep(rank)


@scenario(2)
def raises_under_a_handler(rank):
    try:
        train(rank, fail)
    except Exception:
        sys.exit(1)


@scenario(2)
def raises_past_its_own_hook(rank):
    sys.excepthook = lambda *_: None
    train(rank, fail)


@scenario(2)
def all_raise(rank):
    train(rank, fail, culprit=None)


@scenario(2)
def exits(rank):
    train(rank, lambda: sys.exit(3))  # exit


@scenario(2)
def leaves_early(rank):
    train(rank, steps=3 if rank == 1 else 10)


def segfault():
    faulthandler.disable()
    signal.signal(signal.SIGSEGV, signal.SIG_DFL)
    ctypes.string_at(0)


@scenario(2)
def segfaults(rank):
    train(rank, segfault)


@scenario(2)
def aborts(rank):
    train(rank, os.abort)


@scenario(2)
def is_killed(rank):
    train(rank, lambda: os.kill(os.getpid(), signal.SIGKILL))


@scenario(2)
def loses_a_worker(rank):
    def die():
        Path(sys.argv[1], "loses_a_worker.worker.pid").write_text(str(os.getpid()))
        segfault()

    train(rank, batches=loader(die if rank == 1 else None))


@scenario(2)
def loses_a_workers_connection(rank):
    """PyTorch raises this in place of its own message if the worker is not quite dead yet."""

    def die():
        Path(sys.argv[1], "loses_a_workers_connection.worker.pid").write_text(str(os.getpid()))
        segfault()

    try:
        train(rank, batches=loader(die if rank == 1 else None))
    except RuntimeError:
        if rank == 0:
            raise
        raise ConnectionResetError(104, "Connection reset by peer") from None


@scenario(2)
def ends_well(rank):
    train(rank)
    dist.barrier()


@scenario(2)
def runs_on(rank):
    def announce():
        Path(sys.argv[1], f"runs_on.{rank}.ready").touch()
        while True:
            dist.barrier()
            time.sleep(0.02)

    train(rank, announce, culprit=None)


@scenario(1, joins=False)
def raises_alone(rank):
    train(rank, fail, culprit=0)


def fork_all(directory, names):
    """Returns in each child, so that it ends as a script does."""
    children = {}
    for name in names:
        for rank in range(SCENARIOS[name][1]):
            child = os.fork()
            if child == 0:
                (directory / f"{name}.{rank}.pid").write_text(str(os.getpid()))
                return name, rank
            children[child] = f"{name}.{rank}"
    while children:
        child, status = os.wait()
        (directory / f"{children.pop(child)}.status").write_text(str(status))
    os._exit(0)


def main():
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.argv[1] == "-":
        dist.init_process_group("gloo")
        return SCENARIOS[sys.argv[2]][0](dist.get_rank())
    importlib.import_module("torch._dynamo")  # or each rank's first optimizer would
    importlib.import_module("gc").freeze()  # or each rank's exit would copy the heap
    name, rank = fork_all(Path(sys.argv[1]), sys.argv[2:])
    function, size, joins = SCENARIOS[name]
    if size > 1:
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(size))
    if joins:
        join(name, rank, size)
    return function(rank)


main()
