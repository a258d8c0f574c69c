"""An ordinary data-parallel job on the CPU: torchrun --nproc-per-node 2 examples/train.py

With --leak, rank 1 keeps a tensor from every step. With --slow, rank 0 dawdles from step 15 on.
"""

import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.profiler import record_function
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

STEPS, BATCH, FEATURES, CLASSES = 40, 128, 256, 10


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(0)

    inputs = torch.randn(STEPS * BATCH * dist.get_world_size(), FEATURES)
    labels = (inputs @ torch.randn(FEATURES, CLASSES)).argmax(dim=1)
    dataset = TensorDataset(inputs, labels)
    loader = DataLoader(dataset, BATCH, sampler=DistributedSampler(dataset), num_workers=2)

    model = DistributedDataParallel(
        nn.Sequential(
            nn.Linear(FEATURES, 1024),
            nn.GELU(),
            nn.Linear(1024, 512),
            nn.GELU(),
            nn.Linear(512, CLASSES),
        )
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

    history = []
    for step, (batch, targets) in enumerate(loader, start=1):
        with record_function("augment"):
            batch = batch + 0.1 * torch.randn_like(batch)
        if "--slow" in sys.argv and dist.get_rank() == 0 and step >= 15:
            time.sleep(0.04)  # as if for a slow file server
        logits = model(batch)
        loss = nn.functional.cross_entropy(logits, targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if "--leak" in sys.argv and dist.get_rank() == 1:
            history.append(logits.softmax(dim=1))  # kept for ever
        if step % 10 == 0 and dist.get_rank() == 0:
            print(f"step {step}: loss {loss.item():.3f}")

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
