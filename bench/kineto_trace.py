"""Writes a PyTorch profiler trace of any size, laid out as the profiler does for a GPU job."""

from __future__ import annotations

from pathlib import Path
from typing import Callable

LAYERS = 500
LAYERS_PER_COLLECTIVE = 25
LAYER_US = 200
STEP_US = 2 * LAYERS * LAYER_US + 1000
START_US = 4_000_000_000_000
MAIN, AUTOGRAD = 4515, 4602
GEMM = "ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_stages_32x5_tn"
ELEMENTWISE = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<c10::BFloat16>, "
    "at::detail::Array<char*, 3> >(int, at::native::CUDAFunctor_add<c10::BFloat16>, "
    "at::detail::Array<char*, 3>)"
)
NCCL = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevComm*, unsigned long, ncclWork*)"
KERNEL_ARGS = """
      "queued": 0, "device": 0, "context": 1,
      "registers per thread": 96,
      "shared memory": 87568,
      "blocks per SM": 0.074074,
      "warps per SM": 1.259259,
      "grid": [8, 1, 1],
      "block": [544, 1, 1],
      "est. achieved occupancy %": 12"""
COLLECTIVE_ARGS = (
    ', "Collective name": "allreduce", "In msg nelems": 6637568, "Out msg nelems": 6637568, '
    '"Group size": 2, "dtype": "BFloat16", "In split size": "[]", "Out split size": "[]", '
    '"Process Group Name": "0", "Process Group Ranks": "[0, 1]"'
)
OPERATORS = ["aten::linear", "aten::t", "aten::transpose", "aten::as_strided", "aten::addmm"]


def slice_text(category: str, name: str, place: str, us: int, length: int, args: str) -> str:
    return f"""
  {{
    "ph": "X", "cat": "{category}", "name": "{name}", {place},
    "ts": {us}.{us * 7 % 1000:03}, "dur": {length}.125,
    "args": {{
      {args}
    }}
  }},"""


def arrow_text(phase: str, category: str, link: int, place: str, us: int) -> str:
    return f"""
  {{
    "ph": "{phase}", "id": {link}, {place}, "ts": {us}.{us * 7 % 1000:03},
    "cat": "{category}", "name": "{category}"
  }},"""


def on_thread(thread: int) -> str:
    return f'"pid": {MAIN}, "tid": {thread}'


def layer_us(step: int, layer: int) -> int:
    """Layers from LAYERS on are the backward pass."""
    return START_US + step * STEP_US + 10 + layer * LAYER_US


def operators(step: int, backward: bool) -> str:
    place, texts = on_thread(AUTOGRAD if backward else MAIN), []
    if not backward:
        name, us = f"ProfilerStep#{step + 1}", START_US + step * STEP_US
        texts.append(slice_text("user_annotation", name, place, us, STEP_US - 2, '"Ev Idx": 0'))
    for layer in range(LAYERS):
        us = layer_us(step, layer + LAYERS * backward)
        sequence = step * LAYERS + (LAYERS - layer if backward else layer + 1)
        names = OPERATORS
        if backward:
            names = ["autograd::engine::evaluate_function: MmBackward0", "MmBackward0", *names[2:]]
        for depth, name in enumerate(names):
            args = f'"External id": {us % 10**9 + depth},"Ev Idx": {us % 10**9 + depth}, '
            args += f'"Input Dims": [[2048, {layer % 8 + 1}024], [1024, 4096], []], '
            args += '"Input type": ["c10::BFloat16", "c10::BFloat16", "Scalar"]'
            if depth < 2:
                args += f', "Fwd thread id": {int(backward)}, "Sequence number": {sequence}'
            texts.append(slice_text("cpu_op", name, place, us + 2 * depth, 150 - 4 * depth, args))
            if depth == 1:
                texts.append(arrow_text("sf"[backward], "fwdbwd", sequence, place, us + 2))
    return "".join(texts)


def kernels(step: int) -> str:
    texts = []
    for layer in range(2 * LAYERS):
        names = [GEMM, ELEMENTWISE]
        if layer >= LAYERS and layer % LAYERS_PER_COLLECTIVE == 0:
            names.append(NCCL)
        for index, name in enumerate(names):
            us, link = layer_us(step, layer) + 20 + 30 * index, (step * 2 * LAYERS + layer) * 4 + 1
            link += index
            stream = 20 if name == NCCL else 7
            host = on_thread(AUTOGRAD if layer >= LAYERS else MAIN)
            device, ids = (
                f'"pid": 0, "tid": {stream}',
                f'"External id": {link}, "correlation": {link}',
            )
            args = f'{ids}, "stream": {stream},{KERNEL_ARGS}{COLLECTIVE_ARGS * (name == NCCL)}'
            texts += [
                slice_text("kernel", name, device, us + 10, (28, 150, 900)[index], args),
                arrow_text("f", "ac2g", link, device, us + 10),
                slice_text("cuda_runtime", "cudaLaunchKernel", host, us, 8, f'{ids}, "cbid": 211'),
                arrow_text("s", "ac2g", link, host, us),
            ]
    return "".join(texts)


def write_trace(path: Path, rank: int, size: int) -> int:
    """Writes about `size` bytes, and gives the number of steps."""
    parts: list[Callable[[int], str]] = [
        lambda step: operators(step, backward=True),
        lambda step: operators(step, backward=False),
        kernels,
    ]
    steps = max(2, round(size / sum(len(part(100)) for part in parts)))
    with path.open("w") as file:
        file.write('{\n  "schemaVersion": 1,\n')
        file.write(
            f'  "distributedInfo": {{"backend": "nccl", "rank": {rank}, "world_size": 2}},\n'
        )
        file.write('  "baseTimeNanoseconds": 1711964646000000000,\n  "traceEvents": [')
        for part in parts:
            for step in range(steps):
                file.write(part(step))
        file.write('\n  {"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", ')
        file.write(f'"ts": {START_US + steps * STEP_US}}}\n  ]\n}}\n')
    return steps
