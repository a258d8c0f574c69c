"""steptrace.step(), .range() and .mark(), with and without a tracer."""

import json
import subprocess
import sys

import pytest

MARKS = r"""
import asyncio, sys, threading
import steptrace

@steptrace.range("decorated")
def countdown(n):
    "Its own docstring."
    return countdown(n - 1) if n else "result"

@steptrace.range("awaited")
async def wait():
    await asyncio.sleep(0.02)
    return "result"

for _ in range(3):
    with steptrace.range("block"):
        steptrace.mark("instant")
    steptrace.step()

assert countdown(1) == "result"
assert (countdown.__name__, countdown.__doc__) == ("countdown", "Its own docstring.")
assert asyncio.run(wait()) == "result"

thread = threading.Thread(target=countdown, args=(0,))
thread.start()
thread.join()

reused = steptrace.range("reused")
with reused, reused:
    pass

try:
    with steptrace.range("raises"):
        raise KeyError
except KeyError:
    print("propagated")

for name in ("数据 \"加载\"", b"bytes", b"invalid \xff", "lone \ud800", ""):
    with steptrace.range(name):
        steptrace.mark(name)
assert "torch" not in sys.modules
"""

COMPILED = r"""
import steptrace  # before torch, and not called until Dynamo traces it
import torch

def graphs_of(function, **options):
    graphs = []
    def backend(graph, inputs):
        graphs.append([node.target for node in graph.graph.nodes if node.op.startswith("call")])
        return graph.forward
    torch._dynamo.reset()
    compiled = torch.compile(function, backend=backend, **options)
    for _ in range(3):
        assert torch.equal(compiled(torch.ones(4)), torch.ones(4).sin().cos())
    return graphs

@steptrace.range("compiled")
def decorated(x):
    return x.cos()

def marked(x):
    with steptrace.range("compiled"):
        x = x.sin()
        steptrace.mark("compiled")
    x = decorated(x)
    steptrace.step()
    return x

def decorates(x):
    @steptrace.range("compiled")
    def inner(y):
        return y.sin()
    return inner(x).cos()

@steptrace.range("compiled")
def outermost(x):
    return x.sin().cos()

def breaks_by_itself(x):
    with steptrace.range("compiled"):
        x = x.sin()
        torch._dynamo.graph_break()
        return x.cos()

assert graphs_of(marked, fullgraph=True) == [["sin", "cos"]]
assert graphs_of(decorates, fullgraph=True) == [["sin", "cos"]]
assert graphs_of(outermost, fullgraph=True) == [["sin", "cos"]]
assert graphs_of(breaks_by_itself) == [["sin"], ["cos"]]
with steptrace.range("eager"):
    pass
"""


def run_untraced(steptrace, script):
    result = subprocess.run(
        [sys.executable, "-c", script], env=steptrace.env(), capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result


def timeline(steptrace, run):
    path = run.with_suffix(".json")
    steptrace("export", run, "--format", "chrome", "-o", path)
    return json.loads(path.read_text(encoding="utf-8"))["traceEvents"]


def names(events, phases):
    return [event["name"] for event in events if event["ph"] in phases]


def test_marks_do_nothing_without_a_tracer(steptrace):
    result = run_untraced(steptrace, MARKS)
    assert (result.stdout, result.stderr) == ("propagated\n", "")


def test_marks_are_recorded(steptrace, tmp_path):
    run = tmp_path / "run"
    assert steptrace("run", "-o", run, "--", sys.executable, "-c", MARKS).stdout == "propagated\n"
    assert [rank["steps"] for rank in steptrace.json("report", run)["ranks"]] == [3]

    events = timeline(steptrace, run)
    ranges, marks = names(events, "XBb"), names(events, "iIn")
    expected = {"block": 3, "decorated": 3, "awaited": 1, "reused": 2, "raises": 1}
    assert {name: ranges.count(name) for name in expected} == expected
    assert marks.count("instant") == 3
    for name in ('数据 "加载"', "bytes", r"lone \ud800"):
        assert name in ranges
        assert name in marks
    assert any(name.startswith("invalid ") for name in ranges)


@pytest.mark.torch
@pytest.mark.long
def test_untraced_marks_add_no_graph_break(steptrace):
    run_untraced(steptrace, COMPILED)


@pytest.mark.torch
@pytest.mark.long
def test_traced_marks_add_no_graph_break(steptrace, tmp_path):
    run = tmp_path / "run"
    steptrace("run", "-o", run, "--", sys.executable, "-c", COMPILED)
    recorded = names(timeline(steptrace, run), "XBbiIn")
    assert "eager" in recorded
    assert "compiled" not in recorded
