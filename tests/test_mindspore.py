"""Steps and phases of real MindSpore jobs on the CPU. `make test-mindspore` runs these."""

import importlib.metadata
import importlib.util
import subprocess
from collections import Counter

import pytest

from support.runs import line_of, python_job, slices

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("mindspore"), reason="no MindSpore; make test-mindspore has it"
)

STEPS = 12
# The network and the loss are both top-level cells, and the loader is asked once too often.
PYNATIVE = {"loader": STEPS + 1, "forward": 2 * STEPS, "backward": STEPS, "optimizer": STEPS}


@pytest.mark.parametrize(
    ("way", "step_source", "phases"),
    [
        ("by_hand", "optimizer", PYNATIVE),
        ("mint", "optimizer", PYNATIVE),
        ("model", "optimizer", PYNATIVE),  # TrainOneStepCell calls its one cell twice
        ("graph", "loader", {"loader": STEPS + 1}),
        ("jit", "model_call", {}),
    ],
)
def test_steps_and_phases(steptrace, tmp_path, way, step_source, phases):
    job = python_job("mindspore_training.py", way)
    plain = subprocess.run(job, env=steptrace.env(), cwd=tmp_path, capture_output=True, text=True)
    assert plain.returncode == 0, plain.stderr
    run = tmp_path / "run"
    assert steptrace("run", "-o", run, *job, cwd=tmp_path).stdout == plain.stdout

    report = steptrace.json("report", run)
    [rank] = report["ranks"]
    assert (rank["steps"], rank["step_source"]) == (STEPS, step_source)
    assert rank["framework"] == f"MindSpore {importlib.metadata.version('mindspore')}"
    pieces = slices(steptrace, run)
    seen = Counter(piece["name"] for piece in pieces if piece["cat"] == "phase")
    assert seen.pop("compile", 0) == (0 if way == "mint" else 1)  # nn.SGD is under jit
    assert seen == phases
    is_one_graph = "forward" not in phases
    notes = [note for note in report["notes"] if "MindSpore" in note]
    assert ["cannot be told apart" in note for note in notes] == [True] * is_one_graph
    [save] = [piece for piece in pieces if piece["name"].endswith(":save_checkpoint")]
    assert line_of("mindspore_training.py", "saves") in save["args"]["stack"]
