"""Loops that make enough small tensors to be folded, each in a forked child that is a rank.

Usage: many_small_tensors.py STEPTRACE RUN
"""

import atexit
import os
import subprocess
import sys
import threading
import time

import torch

import steptrace

SMALL, LARGE = 24, 10_000
latest = []


def block(size):
    return torch.empty(size, dtype=torch.int8)


def small_blocks():
    """By one call, so that they come fast enough on a slow machine too."""
    return torch._foreach_neg(latest[:1] * 25)


def step(extra=lambda: None):
    """At its peak it holds 50 small blocks, a large one, and the one from the step before."""
    for _ in range(12):
        held = small_blocks()
        large = block(LARGE)
        held += small_blocks()
        del large, held
    latest[0] = block(SMALL)
    extra()
    steptrace.step()


def steps(count, extra=lambda: None):
    for _ in range(count):
        step(extra)
    return count


def ask(command, *words):
    options = [sys.argv[2], *words, "--rank", os.environ["RANK"]]
    return subprocess.Popen([sys.argv[1], command, *options], stdout=subprocess.PIPE, text=True)


def steps_while(process):
    count = 0
    while process.poll() is None:
        count += steps(10)
    return count


def steps_until_folded():
    count, deadline = 0, time.monotonic() + 60
    while time.monotonic() < deadline:
        count += steps(1000)
        memory = ask("memory")
        count += steps_while(memory)
        if "short-lived" in memory.stdout.read():
            return count + steps(10)
    sys.exit("its tensors were never folded")


def through_detail():
    steps_until_folded()
    steps_while(ask("ctl", "start", "--steps", "2"))
    steps(20)
    latest.extend(block(SMALL) for _ in range(7))
    block(LARGE // 2)  # the totals go out before it
    latest.clear()


def on_a_thread_that_ends():
    thread = threading.Thread(target=through_detail)
    thread.start()
    thread.join()
    # That returns before the thread's destructors have run, which record its last totals.
    while os.path.exists(f"/proc/self/task/{thread.native_id}"):
        time.sleep(0.01)
    os._exit(len(latest))


def leak():
    kept = []
    print("leak", steps_until_folded() + 1, flush=True)
    steps(60, lambda: kept.append(torch.empty(4, dtype=torch.uint8)))  # leak


def freed_elsewhere():
    def free_on_a_thread():
        thread = threading.Thread(target=[block(SMALL)].clear)
        thread.start()
        thread.join()

    steps_until_folded()
    steps(20, free_on_a_thread)
    if os.fork() == 0:
        latest[0] = block(SMALL)
        os._exit(0)
    assert os.wait()[1] == 0
    steps(20)


def ends_within_a_step():
    steps_until_folded()
    atexit._clear()
    latest.extend(block(SMALL) for _ in range(7))


if __name__ == "__main__":
    for rank, loop in enumerate([on_a_thread_that_ends, leak, freed_elsewhere, ends_within_a_step]):
        if os.fork() == 0:
            os.environ["RANK"] = str(rank)
            latest.append(block(SMALL))
            loop()
            sys.exit()
    sys.exit(sum(os.wait()[1] != 0 for _ in range(4)))
