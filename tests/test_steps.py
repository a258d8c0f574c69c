"""What counts as a step, and where its time goes."""

import sys

import pytest

from support.runs import counts, python_job, slices

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def loops(steptrace, tmp_path_factory):
    run = tmp_path_factory.mktemp("loops")
    listing = steptrace("run", "-o", run, "--steps", "2", *python_job("step_loops.py")).stdout
    expected = [line.split() for line in listing.splitlines()]
    ranks = steptrace.json("report", run)["ranks"]
    assert len(ranks) == len(expected) > 10
    return run, expected, {row[0]: rank for row, rank in zip(expected, ranks)}


def test_every_loop_has_its_steps_and_says_how_they_were_counted(loops):
    _, expected, ranks = loops
    found = [
        [name, str(rank["steps"]), rank["step_source"], str(rank["first_step"])]
        for name, rank in ranks.items()
    ]
    assert found == expected


def test_each_phase_gets_the_time_that_was_spent_in_it(steptrace, loops):
    run, _, ranks = loops
    number = ranks["known_phase_times"]["rank"]
    [rank] = steptrace.json("report", run, "--rank", number, "--steps", "4")["ranks"]
    phases = rank["mean_phase_ns"]
    for phase, slept_ms in {"loader": 10, "forward": 20, "backward": 30, "optimizer": 5}.items():
        assert phases[phase] >= slept_ms * 999_000
    assert sum(phases.values()) == rank["median_step_ns"]
    assert not rank["forward_inferred"]


def test_a_closure_is_no_work_of_the_optimizer(steptrace, loops):
    run, _, ranks = loops
    number = ranks["closure_that_is_the_whole_step"]["rank"]
    [rank] = steptrace.json("report", run, "--rank", number, "--steps", "4")["ranks"]
    assert rank["mean_phase_ns"]["other"] >= 20 * 999_000
    assert rank["mean_phase_ns"]["optimizer"] >= 5 * 999_000


def test_phases_go_to_the_thread_that_computes_and_may_nest(loops):
    ranks = loops[2]
    assert ranks["loader_in_the_background"]["mean_phase_ns"]["loader"] == 0
    assert ranks["backward_inside_a_module"]["mean_phase_ns"]["backward"] > 0


def test_a_step_that_never_ends_is_noted(steptrace, loops):
    run, _, ranks = loops
    [note] = steptrace.json("report", run, "--rank", ranks["optimizer_stops"]["rank"])["notes"]
    assert "over 1,000 model calls" in note


@pytest.mark.long
def test_auto_does_not_stay_on_in_a_step_that_never_ends(steptrace, tmp_path):
    job = """
import torch, steptrace
model = torch.nn.Linear(2, 2)
steptrace.step(); steptrace.step()
for _ in range(3000): model(torch.ones(2))
steptrace.step()
"""
    steptrace("run", "-o", tmp_path, sys.executable, "-c", job)
    assert sum(event["name"] == "aten::linear" for event in slices(steptrace, tmp_path)) == 1000
    assert steptrace.json("ops", tmp_path)["detailed_steps"] == []


def test_forward_is_inferred_without_a_model_call(loops):
    rank = loops[2]["updates_by_hand"]
    assert rank["forward_inferred"]
    assert rank["mean_phase_ns"]["forward"] > 0


@pytest.mark.parametrize(
    ("loop", "calls"),
    [("gradient_accumulation", 4), ("two_optimizers_of_one_class", 2), ("plain", 1)],
)
def test_a_chosen_step_is_whole_and_alone(steptrace, loops, loop, calls):
    run, _, ranks = loops
    ops = steptrace.json("ops", run, "--rank", ranks[loop]["rank"])
    assert ops["detailed_steps"] == [2]
    assert counts(ops)["aten::linear"] == counts(ops)["AddmmBackward0"] == calls


def test_late_marks_show_as_labels(steptrace, loops):
    run, _, ranks = loops
    events = slices(steptrace, run, "--rank", ranks["late_marks_are_labels"]["rank"])
    assert sum(event["name"] == "step" for event in events) == 4


@pytest.mark.long
def test_auto_details_its_schedule_from_the_first_step_of_a_resumed_job(steptrace, tmp_path):
    # Steps of microseconds could not afford the schedule.
    job = "import time, torch\nm = torch.nn.Linear(2, 2)\n"
    job += "for _ in range(850): m(torch.ones(2)), time.sleep(0.002)"
    steptrace("run", "-o", tmp_path, "--first-step", "201", sys.executable, "-c", job)
    report = steptrace.json("report", tmp_path)
    [rank] = report["ranks"]
    assert (rank["first_step"], rank["last_step"], rank["level"]) == (201, 1050, "auto")
    ops = steptrace.json("ops", tmp_path)
    assert ops["detailed_steps"] == sorted({203, 220, 300, 500, 1000, *report["anomaly_steps"]})
    assert counts(ops)["aten::linear"] == len(ops["detailed_steps"])


@pytest.mark.long
@pytest.mark.quiet
def test_an_evaluation_is_no_anomaly(steptrace, tmp_path):
    job = """
import time, torch
model = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(1, 51):
    model(torch.ones(2)).sum().backward()
    if step == 25:
        model(torch.ones(2))
    time.sleep(0.5 if step in (25, 40) else 0.01)
    optimizer.step()
"""
    steptrace("run", "-o", tmp_path, "--budget", "50%", sys.executable, "-c", job)
    first, _ = steptrace.json("report", tmp_path)["anomaly_steps"]
    assert first >= 42  # later if step 41 is slow too
