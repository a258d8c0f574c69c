"""Slow ranks in real gloo jobs, from the accuracy benchmark's stock of faults."""

import json
import shutil
import subprocess
from collections import defaultdict

import pytest

import trial
from scenario import Scenario
from support.perfetto import start_perfetto
from support.runs import slices, trace_files

FAULTS = trial.HERE

pytestmark = [pytest.mark.torch, pytest.mark.quiet]

SCENARIOS = {
    "hook": Scenario("ddp", "hook", [2], 0.6, steps=35),
    "groups": Scenario("groups", "compute", [3], 0.6, "first", steps=30),
    "pipeline": Scenario("pipeline", "compute", [1], 0.6, steps=30),
    "stage": Scenario("pipeline", "stage", [2], 0.6, "first", steps=25),
    "loader": Scenario("ddp", "loader", [1], 0.6, steps=30),
    "link": Scenario("groups", "link", [1], 0.8, steps=30),
    "two": Scenario("ddp", "compute", [0, 3], 0.6, steps=30),
    "evaluation": Scenario("ddp", quirk="evaluation", steps=35),
}
FAULTY = [name for name, scenario in SCENARIOS.items() if scenario.fault]


@pytest.fixture(scope="module")
def trials(steptrace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    trial.record(steptrace.build, folder, list(SCENARIOS.values()), steptrace.env())
    return dict(zip(SCENARIOS, trial.load(steptrace.build, folder)))


def place(file, comment):
    lines = (FAULTS / file).read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if line.endswith(f"  # {comment}")]
    return f"{FAULTS / file}:{number}"


def blamed(report):
    """Whatever else runs on the machine may add findings of contention, which are true too."""
    return [each for each in report["findings"] if each["cause"] != "cpu_contention"]


def move(steptrace, each, copy, ranks, offset_ns=0, drift_ppm=0):
    command = [steptrace.build / "jobs" / "move_ranks", each.run, copy, ranks, "far"]
    env = steptrace.env({"ATTEMPT": each.attempt})
    subprocess.run([*command, str(offset_ns), str(drift_ppm)], env=env, check=True)
    return copy


@pytest.mark.parametrize("name", FAULTY)
def test_names_the_rank_the_cause_and_the_cost(trials, name):
    each = trials[name]
    findings = blamed(each.report())
    assert sorted(rank for finding in findings for rank in finding["ranks"]) == each.scenario.ranks
    for finding in findings:
        assert (finding["kind"], finding["cause"]) == each.scenario.verdict()
        assert finding["step"] == pytest.approx(each.scenario.onset, abs=2)
        assert finding["state"] == "active"
        assert finding["advice"]
        assert finding["slowdown"] > 1.2


@pytest.mark.parametrize(
    ("name", "phase", "file", "comment"),
    [
        ("hook", "backward", "inject.py", "a slow hook"),
        ("groups", "forward", "layouts.py", "a slow device"),
        ("loader", "loader", "inject.py", "a slow sample"),
    ],
)
def test_names_the_phase_and_the_line(trials, name, phase, file, comment):
    [finding] = blamed(trials[name].report())
    assert (finding["phase"], finding["where"]) == (phase, place(file, comment))


def test_an_evaluation_on_one_rank_is_no_fault(trials):
    assert blamed(trials["evaluation"].report()) == []


def test_too_few_steps_are_said_to_be_so(trials):
    report = trials["groups"].report(last_step=5)
    assert not [each for each in report["findings"] if each["kind"] == "slow_rank"]
    assert any("too few steps" in note for note in report["notes"])


def test_reports_bandwidth_and_the_uses_of_a_step(trials):
    report = trials["groups"].report()
    routes = [each for each in report["communication"] if each["operation"] == "all_reduce"]
    assert sorted(each["members"] for each in routes) == ["0,2", "0-1", "1,3", "2-3"]
    for route in routes:
        assert route["mean_bytes"] == 64 * 64 * 4
        assert route["count"] == trials["groups"].scenario.judged_steps - 1
        assert route["bytes_per_second"] > 0
    uses = [rank["mean_use_ns"] for rank in report["ranks"]]
    assert max(range(4), key=lambda rank: uses[rank]["compute"]) == 3
    assert min(range(4), key=lambda rank: uses[rank]["idle"]) == 3


@pytest.mark.parametrize("name", ["hook", "pipeline"])
@pytest.mark.parametrize("offset_ns", [3 * 10**9, -3 * 10**9])
def test_a_clock_that_is_off_is_found_and_not_blamed(steptrace, trials, tmp_path, name, offset_ns):
    each = trials[name]
    report = steptrace.json("report", move(steptrace, each, tmp_path, "3", offset_ns))
    [finding], [unmoved] = blamed(report), blamed(each.report())
    assert finding["ranks"] == each.scenario.ranks
    assert finding["slowdown"] == pytest.approx(unmoved["slowdown"], rel=0.03)
    _, far = report["clocks"]
    assert far["host"] == "far"
    assert abs(far["offset_ns"] - offset_ns) <= far["error_ns"] < 50e6
    assert any("The clock of far is 3.00 s" in note for note in report["notes"])


def test_a_timeline_is_on_one_clock(steptrace, trials, tmp_path):
    run = move(steptrace, trials["hook"], tmp_path, "2-3", 3 * 10**9, 200)
    calls = defaultdict(list)
    for each in slices(steptrace, run, "--steps", "5-30"):
        if each["cat"] == "collective":
            calls[each["args"]["sequence"]].append((each["ts"], each["ts"] + each["dur"]))
    assert len(calls) == 26
    for members in calls.values():
        assert len(members) == 4
        assert max(issued for issued, _ in members) <= min(done for _, done in members)


def test_a_node_is_named_when_all_its_ranks_are_slow(steptrace, trials, tmp_path):
    [finding] = blamed(steptrace.json("report", move(steptrace, trials["two"], tmp_path, "0,3")))
    assert (finding["ranks"], finding["node"]) == ([0, 3], "far")


def test_a_missing_rank_is_named_and_the_rest_are_judged(steptrace, trials, tmp_path):
    run = move(steptrace, trials["hook"], tmp_path, "1")
    shutil.rmtree(run / "far")
    assert trace_files(run)
    report = steptrace.json("report", run)
    assert [finding["ranks"] for finding in blamed(report)] == [[2]]
    assert any("no record of rank 1" in note for note in report["notes"])


@pytest.mark.parametrize("form", ["perfetto", "chrome"])
@pytest.mark.long
def test_perfetto_links_the_members_of_a_call(steptrace, trials, tmp_path, form):
    each = trials["pipeline"]
    options = ["--attempt", each.attempt, "--steps", "5-6", "--format", form, "-o", tmp_path / form]
    steptrace("export", each.run, *options)
    with start_perfetto() as opener, opener(tmp_path / form) as timeline:
        assert timeline.problems() == []
        links = timeline.query(
            "select a.name, b.name from flow"
            " join slice a on a.id = slice_out join slice b on b.id = slice_in"
        )
    assert len(links) == 2 * 4 * 3 * 2  # steps, microbatches, boundaries, directions
    assert all(sorted(names) == ["recv", "send"] for names in links), json.dumps(links)
