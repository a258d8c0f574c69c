"""Replays the CUDA work of a PyTorch profiler trace as one step. Usage: cuda_replay.py TRACE"""

import gzip
import json
import re
import sys
import time

import cuda_device as cuda

import steptrace

# A longer call, or a longer pause between two events, would keep the test waiting.
LONGEST_US = 100_000


def events_of(path):
    with gzip.open(path) as file:
        events = json.load(file)["traceEvents"]
    kinds = ("kernel", "gpu_memcpy", "gpu_memset", "cuda_runtime")
    kept = [e for e in events if e.get("cat") in kinds and e["dur"] <= LONGEST_US]
    return sorted(kept, key=lambda event: event["ts"])


def close_long_pauses(events):
    """Gives each event a start in ns from 0, and returns the end of the last."""
    removed = reached = events[0]["ts"]
    for event in events:
        if event["ts"] - reached > LONGEST_US:
            removed += event["ts"] - reached
        reached = max(reached, event["ts"] + event["dur"])
        event["start"] = (event["ts"] - removed) * 1000
    return (reached - removed) * 1000


def play(event, origin):
    name, facts = event["name"], event["args"]
    when = {"ns": event["dur"] * 1000, "start": origin + event["start"]}
    when["link"] = facts["correlation"]
    if event["cat"] == "cuda_runtime":
        cuda.call(name, number=facts["cbid"], **when)
    elif event["cat"] == "kernel":
        cuda.kernel(name, stream=facts["stream"], **when)
    else:
        task = cuda.copy if event["cat"] == "gpu_memcpy" else cuda.memset
        task(*re.findall(r"\w+", name)[1:], facts["bytes"], stream=facts["stream"], **when)


cuda.initialise()
events = events_of(sys.argv[1])
length, origin = close_long_pauses(events), cuda.now()
for event in events:
    play(event, origin)
time.sleep(max(origin + length - cuda.now(), 0) / 1e9)
steptrace.step()
