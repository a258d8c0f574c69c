"""Rank 2 of 4, with a backend that makes its communicators as torch_npu and ProcessGroupNCCL do."""

import sys
import weakref
from ctypes import RTLD_GLOBAL, byref, c_void_p

from cards import open_card, stand_in, words

kind = sys.argv[1]
card = open_card(kind, 0)
if kind == "nccl":
    stand_in("nccl", RTLD_GLOBAL)  # before the real one, which PyTorch loads

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402


class Done(dist._Work):
    def wait(self, timeout=None):
        return True


class Backend(dist.ProcessGroup):
    splits_from = None

    def __init__(self, store, rank, size, timeout):
        super().__init__(rank, size)
        self.place, self.count, self.made = rank, size, {}
        if Backend.splits_from:
            self.made[None] = c_void_p()
            card.function("CommSplit")(Backend.splits_from, 0, rank, byref(self.made[None]), None)

    def communicator(self, key, size, place):
        if key not in self.made:
            self.made[key] = card.communicator("any", size, place)
        return self.made[key]

    def allreduce(self, tensors, options):
        among = self.communicator(None, self.count, self.place)
        card.function("AllReduce")(*words(0, 0, 1, card.FLOAT32, 0, among, card.stream))
        return Done()

    def send(self, tensors, peer, tag):
        place = int(self.place > peer)
        among = self.communicator(peer, 2, place)
        card.function("Send")(*words(0, 1, card.FLOAT32, 1 - place, among, card.stream))
        return Done()


def train():
    tensor = torch.ones(1)
    dist.all_reduce(tensor)
    gone = weakref.ref(tensor)
    tensor = torch.ones(1)
    assert gone() is None
    dist.all_reduce(tensor, group=dist.new_group([0, 2]))
    dist.all_reduce(tensor, group=dist.new_group([1, 2]))
    dist.send(tensor, 3, group=dist.new_group([0, 2, 3]))
    if kind != "hccl":
        Backend.splits_from = dist.group.WORLD.made[None]
        dist.new_group([2, 3]).allreduce([tensor], None)


dist.Backend.register_backend("cards", Backend, devices=["cpu"])
dist.init_process_group("cards", store=dist.HashStore(), rank=2, world_size=4)
train()
card.wait()
