"""Leaks through PyTorch's real CUDA allocator, on a stand-in runtime, until it runs out."""

import json

import torch

import steptrace

# Without the checks of the device that torch.cuda would make.
torch._C._cuda_init()
torch.cuda._initialized = True

kept = []
for step in range(30):
    passing = [torch.empty(size, device="cuda") for size in (1, 1000, 3_000_000 + step)]
    kept.append(torch.empty(1 << 20, device="cuda"))  # leaks
    del passing
    steptrace.step()

cuda = torch.cuda
print(json.dumps([cuda.max_memory_allocated(), cuda.memory_allocated()]), flush=True)
torch.empty(1 << 31, dtype=torch.uint8, device="cuda")  # fails
