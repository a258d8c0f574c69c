"""Continues prompts with distilgpt2: greedily, by sampling, and through a pipeline."""

import argparse
import json
import time

from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    LogitsProcessor,
    pipeline,
    set_seed,
)

MODEL = "distilbert/distilgpt2"
PROMPTS = ["The secret to a good loaf of bread is", "In 1969,", "My favourite city is"]


class KeepScores(LogitsProcessor):
    def __init__(self):
        self.history = []

    def __call__(self, input_ids, scores):
        self.history.append(scores.softmax(-1))  # the leak
        return scores


class Moderate(LogitsProcessor):
    def __call__(self, input_ids, scores):
        if input_ids.shape[1] == 22:
            time.sleep(3600)  # the hang
        return scores


parser = argparse.ArgumentParser()
parser.add_argument("--tokens", type=int, default=20)
parser.add_argument("--prompts", type=int, default=len(PROMPTS))
parser.add_argument("--greedy-only", action="store_true")
parser.add_argument("--fault", choices=["leak", "hang"])
options = parser.parse_args()
processors = {"leak": [KeepScores()], "hang": [Moderate()]}.get(options.fault)

set_seed(0)
tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL)
tokens = []
for prompt in PROMPTS[: options.prompts]:
    inputs = tokenizer(prompt, return_tensors="pt")
    for sample in [False] if options.greedy_only else [False, True]:
        output = model.generate(
            **inputs, max_new_tokens=options.tokens, do_sample=sample, logits_processor=processors
        )
        tokens += output[0, inputs.input_ids.shape[1] :].tolist()
        print(repr(tokenizer.decode(output[0])))

if not options.greedy_only:
    generator = pipeline("text-generation", model=model, tokenizer=tokenizer)
    for answer in generator(PROMPTS[:2], max_new_tokens=10, min_new_tokens=10):
        print(repr(answer[0]["generated_text"]))
print(json.dumps({"tokens": tokens}))
