"""gloo's collectives, sends and receives, against what each rank of the job really did."""

import json
import re
from collections import Counter

import pytest

from support.collectives import Communication, holds, overlap, part_of_run
from support.runs import line_of, python_job

pytestmark = pytest.mark.torch
JOB = "gloo_scenarios.py"


def trace_scenarios(steptrace, directory, *names):
    job = python_job(JOB, directory, *names)
    steptrace("run", "-o", directory / "run", "--level", "step", "--", *job)

    def open_scenario(name):
        pids = [path.read_text() for path in directory.glob(f"{name}.*.pid")]
        found = Communication(steptrace, part_of_run(directory / "run", pids, directory / name))
        found.said = json.loads((directory / f"{name}.0.json").read_text())
        return found

    return open_scenario


@pytest.fixture(scope="module")
def scenario(steptrace, tmp_path_factory):
    return trace_scenarios(steptrace, tmp_path_factory.mktemp("gloo"))


@pytest.mark.parametrize(
    "name", ["every_kind", "subgroups", "pipeline", "ddp", "comm_hook", "fsdp", "compiled"]
)
def test_every_call_is_found_on_all_of_its_members(steptrace, scenario, name):
    job = scenario(name)
    job.check_that_all_match()
    assert all("started" in call for call in job.by_id.values())
    report = steptrace.json("report", job.run)
    assert report["lost_events"] == 0
    assert not [note for note in report["notes"] if "gloo" in note]


def test_each_kind_has_its_bytes_root_and_line(scenario):
    job = scenario("every_kind")
    expected = [
        ("all_reduce", 40, "all", -1),
        ("all_reduce", 48, "all", -1),
        ("broadcast", 7, "rooted", 2),
        ("reduce", 44, "rooted", 1),
        ("all_gather", 20, "all", -1),
        ("gather", 24, "rooted", 2),
        ("scatter", 36, "rooted", 1),
        ("all_to_all", 48, "all", -1),
        ("barrier", 0, "all", -1),
        ("all_reduce", 12, "all", -1),
        ("all_reduce", -1, "all", -1),
        ("monitored_barrier", 0, "all", -1),
        *[(operation, size, "all", -1) for operation, size in job.said["supported"]],
        ("broadcast", 4, "rooted", 0),
        ("barrier", 0, "all", -1),
    ]
    for rank in range(3):
        assert job.calls(rank, "operation", "bytes", "pattern", "peer") == expected
        assert set(job.calls(rank, "group", "members", "timed_by")) == {("0", "0-2", "gloo")}
        assert job.calls(rank)[0]["where"] == line_of(JOB, "all_reduce")


def test_counts_equal_those_of_torch_profiler(scenario):
    job = scenario("every_kind")
    assert Counter(call["operation"] for call in job.calls(0)[:9]) == job.said["profiler"]


def test_a_blocking_call_finishes_before_its_wait_ends(scenario):
    job = scenario("every_kind")
    for rank in range(3):
        for call, wait in zip(job.calls(rank)[:12], job.spans(rank, "wait")):
            assert wait["thread"] == call["issued"]["thread"]
            assert wait["where"] == call["where"]
            assert call["finished"]["ns"] <= wait["ns"]


def test_subgroups_have_global_ranks_and_names_of_their_own(scenario):
    job = scenario("subgroups")
    broadcasts = job.calls(3, "members", "bytes", "peer", "sequence", operation="broadcast")
    assert broadcasts == [("1,3", 4, 3, 0), ("1,3", 8, 3, 0), ("0,2-3", 12, 3, 0)]
    assert len(set(job.calls(3, "group", operation="broadcast"))) == 3
    expected = [("1,3", 40), ("2-3", 80)] * job.said["has_mesh"]
    expected += [("0,3", 120)] * job.said["splits"]
    assert job.calls(3, "members", "bytes", operation="all_reduce") == expected
    # The default group was destroyed and made again.
    barriers = job.calls(3, "group", "sequence", operation="barrier")
    assert barriers == [("0", 0), ("0#2", 0), ("0#2", 1)]


def test_messages_count_apart_for_each_peer_and_tag(scenario):
    job = scenario("pipeline")
    fields = "peer", "tag", "sequence", "bytes"
    assert job.calls(1, *fields, operation="send") == [
        *[(2, 0, number, 32) for number in range(3)],
        (2, 5, 0, 12),
        *[(0, 9, number, 8) for number in range(2)],
    ]
    assert job.calls(1, operation="send")[0]["where"] == line_of(JOB, "send")
    assert job.calls(1, "sequence", operation="barrier") == [(0,), (1,)]
    assert job.calls(0, *fields, operation="recv", members="0,2") == [(2, 0, 0, 20)]


def test_a_receive_from_anyone_learns_its_peer(scenario):
    job = scenario("pipeline")
    receives = job.calls(0, tag=9)
    assert [call["peer"] for call in receives] == job.said["sources"]
    assert {(call["issued"]["peer"], call["issued"]["sequence"]) for call in receives} == {(-1, -1)}


def test_a_message_finishes_when_it_arrives_and_not_when_it_is_waited_for(scenario):
    job = scenario("pipeline")
    [receive] = job.calls(0, operation="recv", members="0,2")
    [nap] = job.spans(0, "range", "nap")
    assert receive["finished"]["ns"] < nap["ns"]


def test_ddp_reduces_every_gradient_in_every_step(steptrace, scenario):
    job = scenario("ddp")
    assert [rank["steps"] for rank in steptrace.json("report", job.run)["ranks"]] == [6, 6]
    for rank in range(2):
        for step in range(1, 7):
            calls = job.calls(rank, operation="all_reduce", issuing_step=step)
            assert sum(call["bytes"] for call in calls) == job.said["bytes"]
            assert {call["where"] for call in calls} == {line_of(JOB, "backward")}
            waits = [w for w in job.spans(rank, "wait", "DDP gradients") if w["step"] == step]
            assert len(waits) == len(calls) + 1  # copying each bucket lies between two


@pytest.mark.parametrize(
    ("name", "wait", "steps"), [("ddp", "DDP gradients", 6), ("comm_hook", "Future.wait", 3)]
)
def test_a_slow_hook_is_a_wait_only_for_the_other_rank(scenario, name, wait, steps):
    job = scenario(name)
    naps = job.spans(1, "range", "nap")
    assert len(naps) == steps
    assert not any(overlap(nap, own) for nap in naps for own in job.spans(1, "wait"))
    assert any(holds(other, nap["ns"]) for nap in naps for other in job.spans(0, "wait", wait))


def test_only_futures_that_may_be_collectives_are_waits(scenario):
    job = scenario("comm_hook")
    assert job.said["result"] == 7
    lines = {wait["where"] for wait in job.spans(0, "wait", "Future.wait")}
    assert lines == {line_of(JOB, "future")}


def test_fsdp_gathers_and_scatters_in_every_step(scenario):
    job = scenario("fsdp")
    if not job.said:
        pytest.skip("this torch cannot run FSDP without a device")
    counts = Counter(call["operation"] for call in job.calls(0)[:-1])
    assert counts["reduce_scatter"] == 3
    assert counts["all_gather"] == job.said["profiler"]["all_gather"] >= 3
    assert sum(counts.values()) == sum(job.said["profiler"].values())


def test_a_compiled_collective_breaks_no_graph(scenario):
    job = scenario("compiled")
    assert job.said == {"value": [3, 3, 3], "breaks": 0}
    assert job.calls(0, "bytes", operation="all_reduce") == [(12,)]


def test_timeouts_and_a_dead_peer_fail_their_calls_and_end_their_waits(scenario):
    job = scenario("failures")
    assert job.said["errors"] == ["all_reduce", "recv", "monitored_barrier", "backward", "send"]
    assert all("finished" in call for call in job.calls(0))
    failed = [name for (name,) in job.calls(0, "operation", failed=1) if name != "barrier"]
    assert failed == ["all_reduce", "recv", "monitored_barrier", "all_reduce", "send"]
    waits, naps = job.spans(0, "wait"), job.spans(0, "range", "nap")
    assert {"Work.wait", "recv", "monitored_barrier", "DDP gradients"} <= {w["name"] for w in waits}
    assert len(naps) == 5
    assert not any(overlap(nap, wait) for nap in naps for wait in waits)


def test_a_loop_of_collectives_gives_steps(steptrace, scenario):
    job = scenario("no_optimizer")
    for rank in steptrace.json("report", job.run)["ranks"]:
        assert (rank["step_source"], rank["last_step"]) == ("collective", 40)
        steps = job.calls(rank["rank"], "issuing_step", operation="all_gather")
        assert steps == [(max(round, 4),) for round in range(1, 41)]


def test_a_loop_at_start_up_leaves_the_optimizer_its_steps(steptrace, scenario):
    job = scenario("long_start_up")
    for rank in steptrace.json("report", job.run)["ranks"]:
        assert (rank["step_source"], rank["first_step"], rank["steps"]) == ("optimizer", 1, 3)
    assert set(job.calls(0, "issuing_step", "step")[:-1]) == {(1, 1)}


def test_ops_sums_the_calls_without_operators(steptrace, scenario):
    job = scenario("subgroups")
    rows = steptrace.json("ops", job.run, "--rank", 1)["collectives"]
    broadcasts = [row for row in rows if row["name"] == "broadcast"]
    fields = "rank", "side", "group", "members", "count", "bytes"
    assert sorted(tuple(row[field] for field in fields) for row in broadcasts) == [
        (1, "host", "1", "1,3", 1, 4),
        (1, "host", "2", "1,3", 1, 8),
    ]
    spent = sum(call["finished"]["ns"] - call["started"]["ns"] for call in job.calls(1))
    assert sum(row["total_ns"] for row in rows) == sum(row["self_ns"] for row in rows) == spent


def test_ops_takes_the_calls_of_the_chosen_steps(steptrace, scenario):
    job = scenario("ddp")
    ops = steptrace.json("ops", job.run, "--steps", "4-5")
    assert (ops["collectives_first_step"], ops["collectives_last_step"]) == (4, 5)
    assert [(row["rank"], row["name"], row["bytes"]) for row in ops["collectives"]] == [
        (rank, "all_reduce", 2 * job.said["bytes"]) for rank in range(2)
    ]
    text = steptrace("ops", job.run, "--steps", "4-5").stdout
    assert len(re.findall(r"36\.6 KiB +all_reduce +0 +0-1\n", text)) == 2


def test_ops_says_what_failed_and_what_has_no_size(steptrace, scenario):
    rows = steptrace.json("ops", scenario("failures").run, "--rank", 0)["collectives"]
    assert [(row["failed"], row["bytes"]) for row in rows if row["name"] == "recv"] == [(1, 0)]
    rows = steptrace.json("ops", scenario("every_kind").run, "--rank", 0)["collectives"]
    assert [(row["count"], row["bytes"]) for row in rows if row["name"] == "all_reduce"] == [
        (4, None)
    ]


def test_a_group_of_unknown_members_is_left_out_with_a_note(steptrace, scenario):
    job = scenario("bare_group")
    assert job.said == {"sum": 2}
    assert job.calls(0, "operation") == [("barrier",)]
    notes = steptrace.json("report", job.run)["notes"]
    assert any("its members are unknown" in note for note in notes)
