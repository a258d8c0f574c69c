"""Training whose loader workers burn CPU, and whose steps 11 to 20 do more than the others."""

import time

import torch


def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(20000))


class Data(torch.utils.data.Dataset):
    def __len__(self):
        return 30

    def __getitem__(self, index):
        burn(0.03)
        return torch.ones(512, 512)


def extra_work():
    burn(0.03)


model = torch.nn.Linear(512, 2048)
optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
for step, batch in enumerate(torch.utils.data.DataLoader(Data(), num_workers=2), 1):
    if 11 <= step <= 20:
        extra_work()
    model(batch).sum().backward()
    optimizer.step()
