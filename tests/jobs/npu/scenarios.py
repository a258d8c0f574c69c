"""Jobs on a stand-in NPU. Usage: scenarios.py SCENARIO [ARGUMENT...]"""

import contextlib
import csv
import ctypes
import importlib
import os
import pickle
import sys
from ctypes import byref, c_char_p, c_uint32, c_uint64

import stand_in as npu

MB = 1 << 20
HCCL, APPLICATION = 3, 33
DEVICE = 1
process = ctypes.CDLL(None)


@contextlib.contextmanager
def step():
    mark = npu.range_start(b"step start")
    yield
    npu.range_end(mark)


def allocate(size):
    return npu.allocate(DEVICE, size) or sys.exit(1)


def train(*frameworks):
    modules = [importlib.import_module(name) for name in frameworks]
    allocate(20 * MB)
    for _ in range(12):
        with step():
            scratch = allocate(6 * MB)
            npu.use_workspace(DEVICE, 0x1000, 3 * MB)
            npu.allocate(DEVICE, MB)  # leaks tensors
            npu.release(scratch)
    if "mindspore" in frameworks:
        print("debug allocator:", modules[frameworks.index("mindspore")].has_debug_allocator)
    print(npu.declare("getenv", c_char_p, c_char_p, within=process)(b"LD_PRELOAD").decode())


def leak_everywhere():
    for _ in range(12):
        with step():
            npu.allocate(DEVICE, 4 * MB)  # leaks large tensors
            npu.driver_allocate(DEVICE, HCCL, MB)  # leaks in HCCL
            npu.driver_allocate(DEVICE, APPLICATION, 3 * MB)  # leaks buffers
            npu.run_atb(DEVICE, 0x10000000, 8 * MB)
    npu.run_atb(DEVICE, 0x20000000, 4 * MB)


def fill_by_leak(module):
    allocate(50 * MB)
    for _ in range(30):
        with step():
            if module == "HCCL":
                npu.driver_allocate(DEVICE, HCCL, 4 * MB) or sys.exit(1)  # fills the driver
            else:
                npu.allocate(DEVICE, 4 * MB)  # fills the pool
            # Sizes that alternate are not both kept in the cache when room is short.
            npu.release(allocate(8 * MB))
            npu.release(allocate(6 * MB))


def fill_by_spike():
    for size in (10, 10, 10, 500):
        with step():
            npu.release(allocate(size * MB))


def retry_then_fail(message):
    npu.release(allocate(60 * MB))
    allocate(70 * MB)
    raise RuntimeError(message)


def driver_calls():
    npu.driver_release(npu.driver_allocate(5, HCCL, MB))
    handles = [c_uint64() for _ in range(3)]
    for handle, side in zip(handles, (1, 1, 0)):
        properties = (c_uint32 * 8)(side, 5, 45)
        assert process.halMemCreate(byref(handle), c_uint64(20 * MB), properties, c_uint64(0)) == 0
    assert process.halMemRelease(handles[0]) == 0
    assert process.halMemRelease(handles[0]) == 3
    on_host = c_uint64(2 << 10)
    assert process.halMemAlloc(byref(c_uint64()), c_uint64(MB), on_host) == 0
    npu.driver_allocate(5, 57, 2 * MB)
    assert process.aclmdlSetDump(b"acl.json") == 0


def marks():
    mstx = ctypes.CDLL(
        os.path.realpath(os.environ["NPU_FRAMEWORK"]).replace("npu_framework", "ms_tools_ext")
    )

    def call(name, *arguments):
        types = [c_char_p if isinstance(each, bytes) else c_uint64 for each in arguments]
        return npu.declare("mstx" + name, c_uint64, *types, within=mstx)(*arguments)

    domain = call("DomainCreateA", b"mine")
    assert domain == call("DomainCreateA", b"mine")
    call("MarkA", b"ready", 0x77)
    call("DomainRangeEnd", domain, call("DomainRangeStartA", domain, b"solve", 0))
    for _ in range(3):
        call("RangeEnd", call("RangeStartA", b"step start", 0))


def replay_msleaks(path):
    with open(path) as file:
        rows = sorted(csv.DictReader(file), key=lambda row: int(row["Timestamp(ns)"]))
    blocks = {}
    for row in (row for row in rows if row["Event"] in ("MALLOC", "FREE")):
        facts = {k: int(v, 0) for k, v in (f.split(":") for f in row["Attr"][1:-1].split(","))}
        size = facts["size"] if row["Event"] == "MALLOC" else 0
        if row["Event Type"] == "PTA":
            npu.report_block(0, facts["addr"], size, facts["total"])
        elif size:
            blocks[facts["addr"]] = npu.driver_allocate(0, APPLICATION, size)
        else:
            npu.driver_release(blocks.pop(facts["addr"]))


class PlainData(pickle.Unpickler):
    def find_class(self, module, name):
        raise pickle.UnpicklingError(f"{module}.{name} is no plain data")


def replay_snapshot(path):
    with open(path, "rb") as file:
        snapshot = PlainData(file).load()
    events = max(snapshot["device_traces"], key=len)
    # What predates the recording follows from its end, by undoing every event.
    reserve, live = 0, {}
    for segment in snapshot["segments"]:
        reserve += segment["total_size"]
        address = segment["address"]
        for block in segment["blocks"]:
            if block["state"] == "active_allocated":
                live[address] = block["size"]
            address += block["size"]
    signs = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}
    # Events have the size that was asked for, and the pool reports that of the block.
    for event in reversed(events):
        reserve -= signs.get(event["action"], 0) * event["size"]
        if event["action"] == "alloc":
            event["size"] = live.pop(event["addr"])
        elif event["action"] == "free_requested":
            live[event["addr"]] = event["size"]
    for address, size in live.items():
        npu.report_block(0, address, size, reserve)
    for event in events:
        reserve += signs.get(event["action"], 0) * event["size"]
        if event["action"] in ("alloc", "free_requested"):
            size = event["size"] if event["action"] == "alloc" else 0
            npu.report_block(0, event["addr"], size, reserve)
    # A pool tells of an emptied cache only with its next block.
    for size in (512, 0):
        npu.report_block(0, 0x1000, size, reserve)


def train_with_torch():
    """Shadows a CPU model as autograd would on a device: gradients come from a bare thread."""
    import torch

    class Backward(torch.autograd.Function):
        @staticmethod
        def forward(context, value):
            return value.clone()

        @staticmethod
        def backward(context, gradient):
            thread, device = c_uint64(), c_uint64(DEVICE)
            process.pthread_create(byref(thread), None, npu.library.npu_allocate_gradient, device)
            process.pthread_join(thread, None)
            return gradient

    class Parameter:
        """What the probe asks of a parameter, with its address on the device."""

        address = allocate(8 * MB)

        def data_ptr(self):
            return self.address

        def storage_offset(self):
            return 0

        element_size = storage_offset

    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model._buffers["on_device"] = Parameter()
    for _ in range(2):
        with step():
            Backward.apply(model(torch.ones(2))).sum().backward()  # makes gradients
            for _ in range(3):
                optimizer.step()
    for _ in range(3):
        torch.cuda.nvtx.range_push("from torch")
        torch.cuda.nvtx.range_pop()


globals()[sys.argv[1]](*sys.argv[2:])
