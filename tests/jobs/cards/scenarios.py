"""scenarios.py SCENARIO hccl|nccl|static-nccl: collectives on simulated cards."""

import ctypes
import json
import sys
import time
from ctypes import byref, c_uint32, c_uint64, c_void_p

from cards import open_card, stand_in, start_ranks, words

import steptrace

BY_LINK, BY_HANDLE, GLOBAL_FIRST = range(3)


class Message(ctypes.Structure):
    _fields_ = (
        ("is_receive", c_uint32),
        ("buffer", c_void_p),
        ("count", c_uint64),
        ("type", c_uint32),
        ("peer", c_uint32),
    )


def call(name, *arguments, among=None, stream=None):
    return card.function(name)(*words(*arguments, among or world, stream or card.stream))  # calls


def all_reduce(**options):
    return call("AllReduce", 0, 0, 10, card.FLOAT32, 0, **options)


def only_hccl():
    counts = (c_uint64 * size)(*range(1, size + 1))
    call("Broadcast", 0, 5, card.FLOAT32, 1)
    call("AllGatherV", 0, 7, 0, counts, counts, 11)
    call("ReduceScatterV", 0, counts, counts, 0, 1, 5, 0)
    call("Scatter", 0, 0, 9, 0, 3)
    call("AlltoAll", 0, 2, 3, 0, 2, 3)
    call("AlltoAllV", 0, counts, counts, card.FLOAT32, 0, counts, counts, card.FLOAT32)
    call("Barrier")
    batch = (Message * 2)((0, 0, 3, 0, (rank + 1) % size), (1, 0, 3, 0, (rank - 1) % size))
    call("BatchSendRecv", batch, 2)
    part, places = c_void_p(), (c_uint32 * 2)(rank % 2 + 2, rank % 2)
    arguments = byref(world), 2, places, 7, 1 - rank // 2, 0, byref(part)
    card.function("CreateSubCommConfig")(*words(*arguments))
    call("Broadcast", 0, 1, card.FLOAT32, 0, among=part)


def only_nccl():
    call("Bcast", 0, 5, card.FLOAT32, 1)
    part = c_void_p()
    card.function("CommSplit")(world, rank % 2, rank, byref(part), None)
    all_reduce(among=part)


def everything():
    all_reduce()
    card.wait()
    steptrace.step()
    card.compute(150 if rank == 1 else 0)
    all_reduce()
    call("AllGather", 0, 0, 3, card.FLOAT32)
    call("ReduceScatter", 0, 0, 3, card.FLOAT32, 0)
    call("Reduce", 0, 0, 4, card.FLOAT32, 0, 2)
    card.function("GroupStart")()
    call("Send", 0, 6, card.FLOAT32, (rank + 1) % size)
    call("Recv", 0, 6, card.FLOAT32, (rank - 1) % size)
    card.function("GroupEnd")()  # launches
    only_hccl() if kind == "hccl" else only_nccl()
    steptrace.step()
    card.wait()


def capture():
    """One stream is captured while the poller has calls to watch on another."""
    captured = card.new_stream()
    card.compute(60)
    all_reduce()
    card.capture(captured, True)
    all_reduce(stream=captured)
    time.sleep(0.1)
    card.capture(captured, False)
    all_reduce()
    assert call("AllReduce", 0, 0, 10, 99, 0) != 0
    card.wait()


def flood():
    """The card is too busy to reach any of them."""
    card.compute(3_600_000)
    for _ in range(2100):
        all_reduce()


def abort():
    lonely = card.communicator("lonely", 1, 0)
    stuck = card.new_stream()
    call("Recv", 0, 1, card.FLOAT32, 0, among=lonely, stream=stuck)
    card.function("CommAbort")(lonely)


def task_queue():
    npu = stand_in("torch_npu_hccl")
    for route in BY_LINK, BY_HANDLE, GLOBAL_FIRST:
        npu.npu_work_without_call()
        npu.npu_all_reduce(route, world, card.stream, 2)  # coalesces
        npu.npu_all_reduce(route, world, card.stream, 1)  # reduces one
        steptrace.step()
    npu.npu_empty_queue(c_void_p(rank))
    card.wait()
    npu.npu_find.restype = c_void_p
    default, following = c_void_p(0), c_void_p(-1)
    seen = {
        "absent": [bool(npu.npu_find(route, b"HcclAlltoAllVC")) for route in (1, 2)],
        "present": [bool(npu.npu_find(route, b"HcclAlltoAllV")) for route in (1, 2)],
        "default": [
            npu.npu_sees(default, name) for name in (b"npu_find", b"HcclSend", b"HcclAlltoAllVC")
        ],
        "next": [npu.npu_sees(following, name) for name in (b"npu_find", b"HcclGetRankId")],
        "program": hasattr(ctypes.CDLL(None), "HcclAllGatherV"),
    }
    print(json.dumps(seen))


scenario, kind = sys.argv[1:]
size = 4 if scenario == "everything" else 1
rank = start_ranks(size) if size > 1 else 0
card = open_card(kind, rank + 2)
world = card.communicator("world", size, rank)
globals()[scenario]()
if scenario != "flood":
    card.function("CommDestroy")(world)
    card.reset()
    time.sleep(0.03)
if rank == 0:
    print(json.dumps(card.tally()))
