"""A job of two ranks, of which one turns slow: torchrun --nproc-per-node 2 examples/slow_rank.py

From step 25 on, rank 1 waits longer for each batch, and rank 0 waits for rank 1.
"""

import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader


class Batches:
    def __len__(self) -> int:
        return 50

    def __getitem__(self, index: int) -> torch.Tensor:
        if index + 1 >= 25 and dist.get_rank() == 1:
            time.sleep(0.1)  # as if for a slow file server
        return torch.randn(32, 64)


def main() -> None:
    dist.init_process_group("gloo")
    model = DistributedDataParallel(nn.Linear(64, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    for batch in DataLoader(Batches(), batch_size=None):
        loss = model(batch).square().mean()
        time.sleep(0.1)  # as if for a larger model
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
