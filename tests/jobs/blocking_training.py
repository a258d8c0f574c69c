"""Steps that sleep and save, fed by two loader workers that read a file."""

import sys
import time

import torch


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        with open(sys.argv[1], "rb", buffering=0) as file:
            return torch.tensor([float(len(file.read(1000)))])  # read


model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-9)
for batch in torch.utils.data.DataLoader(Samples(), num_workers=2):
    model(batch).sum().backward()
    time.sleep(0.01)  # sleep
    torch.save(model.state_dict(), sys.argv[2])  # save
    optimizer.step()
