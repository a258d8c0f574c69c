"""The benchmark workloads, each a function that runs one step. Usage: workloads.py NAME STEPS"""

from __future__ import annotations

import sys
from typing import Callable

import torch
from torch import nn

Step = Callable[[], None]

LANGUAGE_MODEL = "distilbert/distilgpt2"
PROMPT = (
    "The training job had been running for three days when one of its ranks began to fall behind "
    "the others, and nobody on the team could say why, because"
)


def transformer(wrap: Callable[[nn.Module], nn.Module] = lambda model: model) -> Step:
    """A small but ordinary training step."""
    vocabulary, width = 512, 128
    layer = nn.TransformerEncoderLayer(width, nhead=4, dim_feedforward=512, batch_first=True)
    model = wrap(
        nn.Sequential(
            nn.Embedding(vocabulary, width),
            nn.TransformerEncoder(layer, num_layers=2),
            nn.Linear(width, vocabulary),
        )
    )
    optimizer = torch.optim.AdamW(model.parameters())
    tokens, targets = torch.randint(vocabulary, (2, 8, 64))

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(tokens).flatten(0, 1), targets.flatten()).backward()
        optimizer.step()

    return step


def tiny_ops() -> Step:
    """Operators that do next to nothing: the worst case for a tracer."""
    weight = nn.Parameter(torch.full((4,), 0.9))
    bias = nn.Parameter(torch.full((4,), 0.1))
    # So small a rate that no value reaches zero or a denormal, either of which changes the time.
    optimizer = torch.optim.SGD([weight, bias], lr=1e-9)
    inputs = torch.ones(4)

    def step() -> None:
        optimizer.zero_grad()
        x = inputs
        for _ in range(100):
            x = torch.relu(x * weight + bias)
        x.sum().backward()
        optimizer.step()

    return step


def leaking() -> Step:
    """The same with a leak, so that every small tensor is recorded with its stack."""
    train, kept = tiny_ops(), []

    def step() -> None:
        kept.append(torch.empty(1))
        train()

    return step


def decode() -> Step:
    """One token of greedy batch-1 decoding, with the model's cache of keys and values."""
    # Here, so that the other workloads need PyTorch alone.
    import transformers

    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL).eval()
    prompt = tokenizer(PROMPT, return_tensors="pt").input_ids
    with torch.no_grad():
        cache = model(prompt[:, :-1], use_cache=True).cache
    token = prompt[:, -1:]

    def step() -> None:
        nonlocal token
        with torch.no_grad():
            token = model(token, cache=cache, use_cache=True).logits[:, -1:].argmax(-1)
        # Forgetting the token gives every step the same length of context, and so the same work.
        cache.crop(-1)

    return step


def make(name: str) -> Step:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    makers: dict[str, Callable[[], Step]] = {
        "transformer": transformer,
        "tiny-ops": tiny_ops,
        "leaking": leaking,
        "decode": decode,
    }
    return makers[name]()


if __name__ == "__main__":
    run_step = make(sys.argv[1])
    for _ in range(int(sys.argv[2])):
        run_step()
