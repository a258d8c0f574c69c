"""Five steps on each rank, with loader workers, overlapping ranges and awkward names."""

import torch
import torch.distributed as dist
from torch.profiler import record_function

import steptrace


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, index):
        with steptrace.range("sample"):
            return torch.full((8,), float(index))


def annotate():
    first, second = record_function("first"), record_function("second")
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    with record_function('say "hi" \\ bye'), record_function("前向传播"):
        steptrace.mark("checkpoint")
    with steptrace.range(b"bad \xff\xfe bytes"), steptrace.range("two\nlines"):
        pass


def main():
    dist.init_process_group("gloo")
    layers = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    model = torch.nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in torch.utils.data.DataLoader(Samples(), batch_size=4, num_workers=2):
        annotate()
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
