"""Trains with MindSpore in the way that its argument names, and prints the final weights."""

import os
import sys
import tempfile

import mindspore as ms
import numpy as np
from mindspore import dataset, mint, nn

STEPS = 12


def batches():
    values = np.random.default_rng(0).random((STEPS * 4, 9), dtype=np.float32)
    columns = {"x": values[:, :8], "y": values[:, 8:]}
    return dataset.NumpySlicesDataset(columns, shuffle=False).batch(4)


def by_hand(net, optimizer, decorate=lambda step: step, loader=True):
    loss = nn.MSELoss()

    def forward(x, y):
        return loss(net(x), y)

    gradient = ms.value_and_grad(forward, None, net.trainable_params())

    @decorate
    def train_step(x, y):
        value, gradients = gradient(x, y)
        optimizer(gradients)
        return value

    fixed = [(ms.ops.ones((4, 8)), ms.ops.ones((4, 1)))] * STEPS
    for x, y in batches().create_tuple_iterator(num_epochs=1) if loader else fixed:
        train_step(x, y).asnumpy()


def by_model(net, optimizer):
    ms.Model(net, nn.MSELoss(), optimizer).train(1, batches(), dataset_sink_mode=False)


way = sys.argv[1]
ms.set_seed(0)
ms.set_device("CPU")
ms.set_context(mode=ms.GRAPH_MODE if way == "graph" else ms.PYNATIVE_MODE)
net = nn.SequentialCell(nn.Dense(8, 16), nn.ReLU(), nn.Dense(16, 1))
optimizer = (mint.optim.SGD if way == "mint" else nn.SGD)(net.trainable_params(), 0.01)
if way in ("model", "graph"):
    by_model(net, optimizer)
elif way == "jit":
    by_hand(net, optimizer, ms.jit, loader=False)
else:
    by_hand(net, optimizer)
with tempfile.TemporaryDirectory() as folder:
    ms.save_checkpoint(net, os.path.join(folder, "net.ckpt"))  # saves
print([weight.asnumpy().tobytes().hex() for weight in net.trainable_params()])
