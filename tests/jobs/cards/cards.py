"""Simulated cards, by way of the stand-ins in the folder STAND_INS."""

import ctypes
import os
import subprocess
import sys
from ctypes import byref, c_void_p

MS = 1_000_000
TALLY = ("synchronisations", "live_events", "most_events", "queries_by_job", "spoilt_captures")


def stand_in(name, mode=ctypes.RTLD_LOCAL):
    return ctypes.CDLL(f"{os.environ['STAND_INS']}/lib{name}.so", mode)


def words(*values):
    return [c_void_p(value) if isinstance(value, int) else value for value in values]


def start_ranks(count):
    """In the launcher, runs the ranks and exits. In a rank, gives its number."""
    if "RANK" in os.environ:
        return int(os.environ["RANK"])
    command = [sys.executable, *sys.argv]
    ranks = [
        subprocess.Popen(command, env={**os.environ, "RANK": str(rank), "WORLD_SIZE": str(count)})
        for rank in range(count)
    ]
    sys.exit(max(abs(rank.wait()) for rank in ranks))


class Card:
    def compute(self, ms, stream=None):
        self.runtime.stand_in_compute(stream or self.stream, c_void_p(int(ms * MS)))

    def tally(self):
        self.runtime.stand_in_tally.restype = ctypes.POINTER(ctypes.c_int)
        return dict(zip(TALLY, self.runtime.stand_in_tally()))


class Npu(Card):
    FLOAT32 = 4

    def __init__(self, device):
        self.runtime, self.library = stand_in("ascendcl"), stand_in("hccl")
        self.device = device
        self.runtime.aclrtSetDevice(device)
        self.stream = self.new_stream()

    def new_stream(self):
        stream = c_void_p()
        self.runtime.aclrtCreateStream(byref(stream))
        return stream

    def function(self, name):
        return getattr(self.library, "Hccl" + name)

    def communicator(self, name, size, place):
        made = c_void_p()
        self.library.HcclCommInitRootInfoConfig(size, name.encode(), place, None, byref(made))
        return made

    def wait(self):
        self.runtime.aclrtSynchronizeStream(self.stream)

    def capture(self, stream, begins):
        (self.runtime.aclmdlRICaptureBegin if begins else self.runtime.aclmdlRICaptureEnd)(stream)

    def reset(self):
        self.runtime.aclrtDestroyStream(self.stream)
        self.runtime.aclrtResetDevice(self.device)


class Id(ctypes.Structure):
    _fields_ = (("text", ctypes.c_char * 128),)


class Gpu(Card):
    FLOAT32 = 7

    def __init__(self, device, static=False):
        """Nothing can stand in for a static NCCL, nor for one that is called by its handle."""
        self.runtime, self.library = stand_in("cuda"), stand_in("nccl")
        self.linked = ctypes.CDLL(None)
        self.scope = self.library if static else self.linked
        self.runtime.cudaSetDevice(device)
        self.stream = self.new_stream()

    def new_stream(self):
        stream = c_void_p()
        self.runtime.cuStreamCreate(byref(stream))
        return stream

    def function(self, name):
        return getattr(self.scope, "nccl" + name)

    def communicator(self, name, size, place):
        made = c_void_p()
        self.function("CommInitRankConfig")(byref(made), size, Id(name.encode()), place, None)
        return made

    def wait(self):
        self.linked.cudaStreamSynchronize(self.stream)

    def capture(self, stream, begins):
        (self.runtime.cuStreamBeginCapture if begins else self.runtime.cuStreamEndCapture)(stream)

    def reset(self):
        self.linked.cudaDeviceReset()


def open_card(kind, device):
    return Npu(device) if kind == "hccl" else Gpu(device, static=kind == "static-nccl")
