"""A job of two ranks that hangs: torchrun --nproc-per-node 2 examples/hang.py

In step 10, rank 1 waits for an upload that never ends. Rank 0 gives up on it after 20 seconds.
"""

import threading
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def upload_metrics() -> None:
    threading.Event().wait()  # as if for a server that does not answer


def main() -> None:
    dist.init_process_group("gloo")
    group = dist.new_group(timeout=timedelta(seconds=20))
    model = DistributedDataParallel(nn.Linear(256, 10), process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    for step in range(1, 41):
        if step == 10 and dist.get_rank() == 1:
            upload_metrics()
        loss = model(torch.randn(128, 256)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    main()
