"""Eight ranks on simulated cards: eight_ranks.py hccl|nccl [slow] [leak] [hang].

Card 5 is slow, rank 2 leaks device memory, and card 6 never ends a kernel of the last step.
"""

import ctypes
import os
import signal
import sys
import threading

from cards import open_card, stand_in, start_ranks, words

import steptrace

STEPS, LAYERS, LAYER_MS = 40, 3, 10
HANG_SECONDS = 3
HBM_OF_APPLICATION = 33 << 56 | 1 << 14 | 1 << 10

rank = start_ranks(8)
kind, *faults = sys.argv[1:]
card = open_card(kind, rank)
world = card.communicator("world", 8, rank)
all_reduce = card.function("AllReduce")
if "leak" in faults:
    driver, linked = stand_in("ascend_hal"), ctypes.CDLL(None)


def allocate(size):
    block = ctypes.c_void_p()
    linked.halMemAlloc(ctypes.byref(block), *words(size, HBM_OF_APPLICATION | rank))  # allocates
    return block


for step in range(1, STEPS + 1):
    if "leak" in faults:
        activations = allocate(8 << 20)
        if rank != 2:
            linked.halMemFree(activations)
    if "hang" in faults and step == STEPS and rank == 6:
        card.compute(3_600_000)
    for _ in range(LAYERS):
        card.compute(LAYER_MS * (1.5 if "slow" in faults and rank == 5 else 1))
        all_reduce(*words(0, 0, 1 << 18, card.FLOAT32, 0, world, card.stream))  # reduces
    if "hang" in faults and step == STEPS:
        threading.Timer(HANG_SECONDS, os.kill, [os.getpid(), signal.SIGKILL]).start()
    card.wait()
    steptrace.step()
