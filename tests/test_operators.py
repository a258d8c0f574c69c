"""Operators against torch.profiler, and the job's own results against an untraced run."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from support.runs import JOBS, counts, foreign_libtorch, marks_job, python_job, slices


def untraced(steptrace, command):
    done = subprocess.run(command, env=steptrace.env(), capture_output=True, text=True, check=True)
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def reference(steptrace):
    return untraced(steptrace, python_job("encoder_training.py", "--profile"))


@pytest.fixture(scope="module")
def traced(steptrace, tmp_path_factory):
    run = tmp_path_factory.mktemp("operators")
    job = python_job("encoder_training.py", "--profile")
    return run, json.loads(steptrace("run", "-o", run, "--level", "op", *job).stdout)


@pytest.mark.torch
def test_losses_and_torch_profilers_own_results_are_unchanged(reference, traced):
    assert traced[1] == reference


@pytest.mark.torch
@pytest.mark.parametrize("step", [3, 4, 5], ids=["before", "beside", "after the profiler"])
def test_calls_equal_torch_profilers(steptrace, reference, traced, step):
    events = slices(steptrace, traced[0], "--steps", step)
    calls = [e["name"] for e in events if e["cat"] in ("operator", "backward_node", "range")]
    assert len(reference["calls"]) > 80
    assert Counter(calls) == reference["calls"]


@pytest.mark.torch
@pytest.mark.parametrize("step", [3, 4, 5], ids=["before", "beside", "after the profiler"])
def test_counts_equal_torch_profilers(steptrace, reference, traced, step):
    if "counts" not in reference:
        pytest.skip("this torch.profiler's own table differs from run to run")
    ops = steptrace.json("ops", traced[0], "--steps", step)
    assert ops["detailed_steps"] == [step]
    assert len(reference["counts"]) > 80
    assert counts(ops) == reference["counts"]
    assert all(0 <= row["self_ns"] <= row["total_ns"] for row in ops["ops"])


@pytest.mark.torch
def test_self_times_fit_in_their_steps(steptrace, traced):
    ops = steptrace.json("ops", traced[0], "--steps", "3")
    [rank] = steptrace.json("report", traced[0], "--steps", "3")["ranks"]
    assert 0 < sum(row["self_ns"] for row in ops["ops"]) <= rank["median_step_ns"]
    assert steptrace.json("ops", traced[0])["detailed_steps"] == [1, 2, 3, 4, 5, 6]


@pytest.mark.torch
def test_shapes_and_dtypes(steptrace, reference, traced):
    inputs = {}
    for event in sorted(slices(steptrace, traced[0], "--steps", "3"), key=lambda e: e["ts"]):
        inputs.setdefault(event["name"], []).append(event.get("args", {}).get("inputs"))
    assert inputs["aten::addmm"] == [
        ", ".join(f"float32{shape}" for shape in shapes) + ", -, -"
        for shapes in reference["addmm_shapes"]
    ]
    assert "(bfloat16[2, 3], bfloat16[5, 3]), -" in inputs["aten::cat"]
    assert inputs["aten::neg"] == ["int16[1, 2, 1, 2, 1, 300]"]
    assert inputs["aten::embedding"][0].startswith("float32[50, 32], int64[4, 16], -")
    assert inputs["aten::tanh"][0] == "?"


@pytest.mark.torch
@pytest.mark.long
def test_level_step_has_phases_and_ranges_and_no_operator(steptrace, reference, tmp_path):
    done = steptrace("run", "-o", tmp_path, "--level", "step", *python_job("encoder_training.py"))
    assert json.loads(done.stdout)["losses"] == reference["losses"]
    names = {event["name"] for event in slices(steptrace, tmp_path)}
    assert names >= {"loader", "forward", "backward", "optimizer", "my range", "step 6"}
    assert not any(name.startswith("aten::") for name in names)
    ops = steptrace.json("ops", tmp_path)
    assert ops["ops"] == ops["detailed_steps"] == []
    assert "--level op" in ops["notes"][0]


@pytest.mark.torch
@pytest.mark.long
def test_torch_compile_gives_the_same_graphs_and_losses(steptrace, tmp_path):
    job = python_job("compiled_training.py")
    done = steptrace("run", "-o", tmp_path, "--level", "op", *job)
    assert json.loads(done.stdout) == untraced(steptrace, job)
    report = steptrace.json("report", tmp_path)
    assert (report["ranks"][0]["steps"], report["notes"]) == (8, [])
    events = slices(steptrace, tmp_path)
    assert any(event["name"] == "compile" for event in events)
    assert sum(event["name"] == "backward" for event in events) == 8


@pytest.mark.long
def test_generate_has_a_step_for_each_token(steptrace, tmp_path):
    job = """
import torch, transformers
config = transformers.GPT2Config(n_layer=2, n_embd=32, n_head=2)
model = transformers.GPT2LMHeadModel(config).eval()
model.generate(torch.tensor([[1, 2, 3]]), min_new_tokens=9, max_new_tokens=9, pad_token_id=0)
"""
    steptrace("run", "-o", tmp_path, sys.executable, "-c", job)
    [rank] = steptrace.json("report", tmp_path)["ranks"]
    assert (rank["steps"], rank["step_source"]) == (9, "model_call")
    assert counts(steptrace.json("ops", tmp_path))["aten::addmm"] == 8


@pytest.mark.torch
@pytest.mark.long
def test_an_untested_version_that_passes_its_self_checks_is_traced(steptrace, tmp_path):
    job = """
import sys, types
sys.modules["torch.version"] = version = types.ModuleType("torch.version")
import importlib.util, pathlib
source = pathlib.Path(importlib.util.find_spec("torch").origin).with_name("version.py")
exec(source.read_text(), vars(version))
version.__version__ = "2.99.0"
import builtins
real_import = builtins.__import__
def with_version(*args, **options):
    if "torch" in sys.modules:
        sys.modules["torch"].version = version
    return real_import(*args, **options)
builtins.__import__ = with_version
import torch
model = torch.nn.Linear(2, 2)
for _ in range(4): model(torch.ones(2))
"""
    steptrace("run", "-o", tmp_path, sys.executable, "-c", job)
    ops = steptrace.json("ops", tmp_path)
    assert counts(ops)["aten::linear"] == 1
    [note] = ops["notes"]
    assert "PyTorch 2.99.0 is not a version that steptrace was tested with" in note


@pytest.mark.parametrize(
    ("flags", "reason"), [([], "callbacks were not found"), (["-DCRASHES"], "did not survive")]
)
def test_an_unknown_version_degrades_with_a_note(steptrace, tmp_path, flags, reason):
    foreign = JOBS / "foreign_torch"
    library = foreign_libtorch(tmp_path, *flags)
    job = marks_job(f"sys.path.insert(0, {str(foreign)!r})\nimport torch\nsteptrace.step()")
    steptrace("run", "-o", tmp_path / "run", *job, env={"FOREIGN_LIBTORCH": library})
    report = steptrace.json("report", tmp_path / "run")
    assert report["ranks"][0]["steps"] == 1
    notes = "\n".join(report["notes"])
    assert "PyTorch 9.0.0" in notes
    assert reason in notes
    assert "record_function cannot be hooked" in notes


@pytest.mark.torch
@pytest.mark.long
def test_doctor_finds_everything_working(steptrace):
    rows = [
        line.split() for line in steptrace("doctor", "--python", sys.executable).stdout.split("\n")
    ]
    working = {row[1] for row in rows if row[:1] == ["ok"]}
    assert working >= {"framework", "steps", "phases", "ranges", "operators", "shapes", "links"}
