"""Plays the CUDA driver and a device for the CUPTI stand-in, in jobs that import it."""

import ctypes
import json
import os
import struct
import time

cupti = ctypes.CDLL(os.environ["CUPTI_STAND_IN"])
cupti.stand_in_state.restype = ctypes.c_char_p

DIRECTIONS = {"HtoD": 1, "DtoH": 2, "DtoD": 8, "PtoP": 10}
MEMORIES = {"Unknown": 0, "Pageable": 1, "Pinned": 2, "Device": 3}
CALLS = {"cudaGetDevice": 17, "cudaLaunchKernel": 211, "cudaGraphLaunch": 311}
DRIVER_CALLS = {"cuLaunchKernel": 307, "cuCtxGetCurrent": 304}
STREAM_SYNCHRONIZE = 131


def initialise():
    """As cuInit does."""
    path = os.environ.get("CUDA_INJECTION64_PATH")
    if path and os.path.exists(path):
        assert ctypes.CDLL(path).InitializeInjection() == 1


def now():
    ns = ctypes.c_uint64()
    cupti.cuptiGetTimestamp(ctypes.byref(ns))
    return ns.value


def state():
    return json.loads(cupti.stand_in_state())


def add(fields, name=None, copies=1):
    """Fields are (offset, format, values...). All other bytes hold rubbish."""
    record = ctypes.create_string_buffer(b"\xab" * 255)
    for offset, form, *values in fields:
        struct.pack_into("=" + form, record, offset, *values)
    cupti.stand_in_add(record, name and name.encode(), ctypes.c_size_t(copies))


def times(ns, start):
    start = now() - max(ns, 0) if start is None else start
    return start, start + ns


def kernel(name, ns=1000, start=None, link=1, stream=7, device=0, copies=1):
    where = [(40, "I", device), (48, "I", stream), (92, "I", link)]
    add([(0, "I", 10), (16, "QQ", *times(ns, start)), *where], name, copies)


def copy(direction, source, target, size, ns=1000, start=None, link=1, stream=7):
    kind, link_at = (22, 60) if direction == "PtoP" else (1, 44)
    what = (0, "IBBB", kind, DIRECTIONS[direction], MEMORIES[source], MEMORIES[target])
    add([what, (8, "QQQI", size, *times(ns, start), 0), (40, "I", stream), (link_at, "I", link)])


def memset(memory, size, ns=1000, start=None, link=1, stream=7):
    where = [(40, "II", stream, link), (50, "H", MEMORIES[memory])]
    add([(0, "I", 2), (8, "QQQI", size, *times(ns, start), 0), *where])


def call(name, ns=1000, start=None, link=1, number=None):
    kind, suffix = (4, "") if name in DRIVER_CALLS else (5, "_v7000")
    number = number or {**CALLS, **DRIVER_CALLS}[name]
    add([(0, "IIQQ", kind, number, *times(ns, start)), (32, "I", link)], name + suffix)


def synchronise():
    cupti.stand_in_call_back(STREAM_SYNCHRONIZE)


def wait_until(condition, meanwhile=lambda: None):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, state()
        meanwhile()
        time.sleep(0.01)


def subscribe(name):
    """As another profiler does. Gives CUPTI's result."""
    text, holder = ctypes.create_string_buffer(name.encode()), ctypes.create_string_buffer(64)
    parameters = struct.pack("NPPN", 32, ctypes.addressof(text), ctypes.addressof(holder), 64)
    ignore = ctypes.CDLL(None).getpid
    return cupti.cuptiSubscribe_v2(ctypes.byref(ctypes.c_void_p()), ignore, None, parameters)
