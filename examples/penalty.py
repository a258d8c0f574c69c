"""A job before and after a change that costs memory: python examples/penalty.py [--penalty]

With --penalty, the loss gets a term for the size of the weights, which copies them all.
"""

import sys

import torch
from torch import nn


def main() -> None:
    model = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 1024))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    for _ in range(30):
        loss = model(torch.randn(64, 256)).square().mean()
        if "--penalty" in sys.argv:
            weights = torch.cat([weight.flatten() for weight in model.parameters()])
            loss = loss + 1e-4 * weights.dot(weights)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    main()
