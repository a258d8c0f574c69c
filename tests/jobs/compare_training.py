"""Six steps of training. The words on the command line each plant one difference."""

import sys

import torch

planted = sys.argv[1:]
model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
table = torch.ones(256, 1024)
history = []

for _ in range(6):
    optimizer.zero_grad()
    batch = torch.ones(16, 64).clone()
    if "leak" in planted:
        history.append(table.clone())  # leak
    batch = batch.clone()
    if "drop" not in planted:
        table[:8].exp()  # drop
    torch.zeros(3000 if "grow" in planted else 1000)  # grow
    if "storage" in planted:
        storage = torch.UntypedStorage(5000)  # storage
    model(batch).sum().backward()
    optimizer.step()
