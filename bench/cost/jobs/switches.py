"""The switches that libsteptrace.so has for benchmarks."""

import ctypes
import sys

PAUSED, LEVEL_STEP, LEVEL_OP = 0, 1, 2

_process = ctypes.CDLL(None)


def set_mode(mode: int) -> None:
    _process.steptrace_bench_set(mode)


def set_sampling(on: bool) -> None:
    switch = _process.steptrace_bench_sample
    switch.restype = ctypes.c_bool
    if not switch(on):
        sys.exit("this process is not being sampled")
