"""Runs loops of many shapes, each in a forked child that calls itself a rank of its own."""

import os
import sys
import threading
import time

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile, schedule
from torch.utils.data import DataLoader

import steptrace

X = torch.ones(2, 4)
LOOPS = []


def expect(steps, source, first=1):
    def register(loop):
        LOOPS.append((loop, steps, source, first))
        return loop

    return register


def trainable(kind=torch.optim.SGD):
    model = nn.Linear(4, 4)
    return model, kind(model.parameters(), lr=0.01)


def train(model, optimizer, count=1):
    for _ in range(count):
        optimizer.zero_grad()
        model(X).sum().backward()
        optimizer.step()


def batches(count):
    return DataLoader(torch.ones(count, 4))


def stepping_profiler():
    return profile(activities=[ProfilerActivity.CPU], schedule=schedule(wait=1, warmup=1, active=9))


@expect(7, "optimizer")
def plain():
    train(*trainable(), 7)


@expect(3, "optimizer")
def gradient_accumulation():
    model, optimizer = trainable()
    for index, batch in enumerate(batches(12)):
        model(batch).sum().backward()
        if index % 4 == 3:
            optimizer.step()


@expect(5, "optimizer")
def two_optimizers_of_one_class():
    generator, critic = trainable(), trainable()
    for _ in range(5):
        train(*critic)
        train(*generator)


@expect(7, "optimizer")
def optimizer_replaced_midway():
    first, second = trainable(), trainable()
    train(*first, 4)
    train(*second, 3)


@expect(4, "optimizer")
def subclass_calls_super():
    class Logged(torch.optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    trainable()  # has SGD's own step wrapped too
    train(*trainable(Logged), 4)


@expect(3, "optimizer")
def closure():
    model, optimizer = trainable(torch.optim.LBFGS)

    def loss():
        optimizer.zero_grad()
        value = model(X).square().sum()
        value.backward()
        return value

    for _ in range(3):
        optimizer.step(loss)


@expect(6, "optimizer")
def evaluation_before_and_between():
    model = nn.Linear(4, 4)
    optimizer = None
    for _ in range(2):
        for batch in batches(5):
            model(batch)
        optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.01)
        train(model, optimizer, 3)


@expect(8, "loader")
def two_epochs_of_inference():
    model = nn.Linear(4, 4)
    for _ in range(2):
        for batch in batches(4):
            model(batch)


@expect(4, "loader")
def zipped_loaders():
    model = nn.Linear(4, 4)
    for left, right in zip(batches(4), batches(4)):
        model(left + right)


@expect(6, "model_call")
def batches_loaded_beforehand():
    model = nn.Linear(4, 4)
    for batch in list(batches(3)) * 2:
        model(batch)


@expect(5, "model_call")
def chain_of_models_with_a_shared_activation():
    encoder, decoder, activation = nn.Linear(4, 4), nn.Linear(4, 4), nn.ReLU()
    for _ in range(5):
        activation(decoder(activation(encoder(X))))


@expect(5, "backward")
def updates_by_hand():
    weight = torch.ones(4, requires_grad=True)
    for _ in range(5):
        (weight * X).sum().backward()
        weight.data -= weight.grad


@expect(6, "mark")
def marks_win():
    pair = trainable()
    for _ in range(6):
        train(*pair)
        steptrace.step()
    train(*pair, 2)


@expect(6, "optimizer")
def late_marks_are_labels():
    pair = trainable()
    train(*pair, 4)
    for _ in range(2):
        train(*pair)
        steptrace.step()
        steptrace.step()


@expect(7, "optimizer", first=0)
def profiler_steps_keep_their_numbers():
    pair = trainable()
    with stepping_profiler() as profiler:
        for _ in range(4):
            train(*pair)
            profiler.step()
    train(*pair, 3)


@expect(7, "optimizer")
def late_profiler_steps_are_labels():
    pair = trainable()
    train(*pair, 3)
    with stepping_profiler() as profiler:
        for _ in range(4):
            train(*pair)
            profiler.step()


@expect(2 + 1 + 36, "model_call")  # the 64 calls that it takes to notice make one step
def models_go_on_after_the_loader():
    model = nn.Linear(4, 4)
    for batch in batches(2):
        model(batch)
    for _ in range(64 + 36):
        model(X)


@expect(20 + 2 * 5, "model_call")
def tokens_and_then_a_pipeline():
    model = nn.Linear(4, 4)
    for _ in range(20):
        model(X)
    for batch in batches(2):
        for _ in range(5):
            model(batch)


@expect(2, "loader")
def warm_up_and_then_a_pipeline():
    model = nn.Linear(4, 4)
    for _ in range(3):
        model(X)
    for batch in batches(2):
        for _ in range(20):
            model(batch)


@expect(5, "optimizer")
def closure_that_is_the_whole_step():
    model, optimizer = trainable()
    optimizer.register_step_post_hook(lambda *_: time.sleep(0.005))

    def training_step():
        time.sleep(0.02)
        model(X).sum().backward()

    for _ in range(5):
        optimizer.step(training_step)


@expect(1, "optimizer")
def optimizer_stops():
    model, optimizer = trainable()
    train(model, optimizer)
    for _ in range(3000):
        model(X)


@expect(4, "optimizer")
def backward_inside_a_module():
    class Trainer(nn.Module):
        def forward(self, pair):
            train(*pair)

    trainer, pair = Trainer(), trainable()
    for _ in range(4):
        trainer(pair)


@expect(5, "optimizer")
def loader_in_the_background():
    model, optimizer = trainable()
    model.register_forward_hook(lambda *_: time.sleep(0.02))
    slow = DataLoader(range(99), collate_fn=lambda _: time.sleep(0.005))
    threading.Thread(target=list, args=(slow,), daemon=True).start()
    train(model, optimizer, 5)


@expect(2, "time")
def nothing_repeats():
    nn.Linear(4, 4)(X)
    time.sleep(1.2)


@expect(6, "optimizer")
def known_phase_times():
    class Sleep(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            time.sleep(0.02)
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            time.sleep(0.03)
            return gradient

    model, optimizer = trainable()
    model.register_forward_hook(lambda module, inputs, output: Sleep.apply(output))
    optimizer.register_step_pre_hook(lambda *_: time.sleep(0.005))
    for _ in DataLoader(range(6), collate_fn=lambda _: time.sleep(0.01)):
        train(model, optimizer)


if __name__ == "__main__":
    import torch._dynamo  # the first optimizer imports it, which takes seconds

    for rank, (loop, steps, source, first) in enumerate(LOOPS):
        print(loop.__name__, steps, source, first, flush=True)
        if os.fork() == 0:
            os.environ["RANK"] = str(rank)
            loop()
            os._exit(0)
        if os.wait()[1]:
            sys.exit(f"{loop.__name__} failed")
