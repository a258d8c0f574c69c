"""Writes files as sysTrace does, and a simulated job to fill them."""

import random

LOADER = "torch.utils.data.dataloader@_BaseDataLoaderIter@__next__"
FORWARD = "megatron.core.pipeline_parallel@schedules@forward_step"
BACKWARD = "torch@autograd@backward"
SYNCHRONIZE = "torch_npu@npu@synchronize"
UNKNOWN, IN_LOADER, IN_FORWARD, IN_BACKWARD, IN_SYNC = range(5)
START_US = 1_750_000_000_000_000
MARKER_HEADER = (
    "Flag,Id,Kind,Name,SourceKind,Timestamp,msptiObjectId_Ds_DeviceId,msptiObjectId_Ds_StreamId,"
    "msptiObjectId_Pt_ProcessId,msptiObjectId_Pt_ThreadId\n"
)


def varint(number):
    out = bytearray()
    while number >= 0x80:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def message(*values):
    """Field 1 first. A list repeats its field, and zero and None are left out, as in proto3."""
    out = []
    for number, value in enumerate(values, 1):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, (str, bytes)):
                data = item.encode() if isinstance(item, str) else item
                out.append(varint(number << 3 | 2) + varint(len(data)) + data)
            elif item:
                out.append(varint(number << 3) + varint(item))
    return b"".join(out)


def stage(count, name, begin_us, end_us, frames=(), gc=None):
    return message(count, name, begin_us, end_us, list(frames), gc and message(*gc))


def timeline(rank, stages, job="NONE"):
    return message(stages, rank, 0, job)


def allocation(address, step, stage_type, size, frames=()):
    return message(address, step, stage_type, size, [message(*frame) for frame in frames])


def memory(rank, allocations, frees):
    return message(rank, allocations, [message(*free) for free in frees])


def marker_rows(number, name, issued_ns, begin_ns, end_ns, device):
    """The host's two rows, and the device's."""
    return (
        f"16,{number},1,{name},0,{issued_ns},70,71,70,71\n"
        f"32,{number},1,,0,{issued_ns + 20_000},70,71,70,71\n",
        f"16,{number},1,,1,{begin_ns},{device},5,{device},5\n"
        f"32,{number},1,,1,{end_ns},{device},5,{device},5\n",
    )


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


class Job:
    """
    Pairs of ranks gather after each of 4 layers of 10 ms, and all reduce after a backward pass of
    20 ms. Ranks 0 to 3 are on one node. `slow` computes `factor` times as long.
    """

    def __init__(self, ranks=8, steps=30, slow=None, factor=1.5, start_us=START_US):
        self.stages = [[] for _ in range(ranks)]
        self.calls = [[] for _ in range(ranks)]
        self.noise = random.Random(1)
        self.speeds = [factor if rank == slow else 1 for rank in range(ranks)]
        self.now = [start_us] * ranks
        self.step_starts = []
        for step in range(steps):
            self.step(step)

    def meet(self, members, name, work_us, issued_us):
        for rank in members:
            self.now[rank] += int(work_us * self.speeds[rank] * self.noise.uniform(0.99, 1.01))
        end = max(self.now[rank] for rank in members) + 500
        for rank in members:
            self.calls[rank].append(
                (name, issued_us, self.now[rank], end + self.noise.randrange(9))
            )
            self.now[rank] = end

    def step(self, count):
        ranks, start = range(len(self.now)), self.now[0]
        self.step_starts.append(start)
        self.now = [start + 1000] * len(ranks)
        for layer in range(4):
            for first in ranks[::2]:
                name = f"comm:HcclAllGather!group_name_{first + 1}!bfp16!4096"
                self.meet(ranks[first : first + 2], name, 10_000, start + 1500 + 500 * layer)
        self.meet(ranks, "comm:HcclAllreduce!group_name_0!fp32!1000000", 20_000, start + 5000)
        for rank in ranks:
            self.stages[rank] += [
                stage(count, LOADER, start, start + 1000, ["__next__@d.py:3", "main@train.py:9"]),
                stage(count, FORWARD, start + 1100, start + 4100),
                stage(count, BACKWARD, start + 4200, start + 6200),
                stage(count, SYNCHRONIZE, start + 6300, self.now[rank] - 10),
            ]

    def write_timelines(self, root, with_loader=range(1000), pid=100):
        for rank, stages in enumerate(self.stages):
            kept = [each for each in stages if rank in with_loader or b"dataloader" not in each]
            name = f"node{rank // 4}--{rank:05}--{pid + rank}.timeline"
            write(root / "timeline" / name, timeline(rank, kept, "pretrain-7"))

    def write_markers(self, root, window=lambda rank: slice(None), skew_us=0):
        """Each rank counts its ids from where its window opens."""
        for rank, calls in enumerate(self.calls):
            skew = skew_us * (rank // 4)
            rows = [
                marker_rows(number, name, *((time + skew) * 1000 for time in times), rank % 4)
                for number, (name, *times) in enumerate(calls[window(rank)])
            ]
            # The device's rows come in buffers of their own, later.
            batches = [rows[at : at + 16] for at in range(0, len(rows), 16)]
            text = "".join(row[side] for batch in batches for side in (0, 1) for row in batch)
            name = f"hccl_activity-10.0.0.{rank // 4}-.{rank}.csv"
            write(root / "mspti" / name, MARKER_HEADER + text)

    def step_us(self):
        return (self.step_starts[-1] - self.step_starts[0]) / (len(self.step_starts) - 1)
