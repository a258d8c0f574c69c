"""Evaluates each line of its input and prints the result, so that a test sets the pace."""

import ctypes
import gc
import json
import sys
import time
from pathlib import Path

import steptrace

if "torch" in sys.argv:
    import torch


def has_callback():
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"))
    ask = library._ZN2at18hasGlobalCallbacksEv
    ask.restype = ctypes.c_bool
    return ask()


def operate(name):
    getattr(torch, name)(torch.ones(4))


def steps(count, name=None, seconds=0):
    for _ in range(count):
        if name:
            operate(name)
        time.sleep(seconds)
        steptrace.step()


def operate_until(name, callback):
    """Without steps. Gives the time at which the callback came or went."""
    while has_callback() != callback:
        operate(name)
        time.sleep(0.002)
    return time.time()


def chosen():
    gc.collect(1)
    time.sleep(0.02)


def spin(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        pass


steptrace.mark("ready")
for line in sys.stdin:
    print(json.dumps(eval(line)), flush=True)
