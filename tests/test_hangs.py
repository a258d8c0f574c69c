"""Hangs of real gloo jobs, and jobs that only look hung."""

import os
import signal
import time

import pytest

from support.ageing import aged
from support.trouble import Job, line, troubles, wait_until

pytestmark = pytest.mark.torch

# The culprits, the comment of the line to blame (if it is one line), and what the message says.
HANGS = {
    "sleeps": ([2], "sleep", "which rank 2 has not entered"),
    "sleeps_under_ddp": ([1], "sleep", "(forward)"),
    "spins_in_c": ([1], "holds the GIL", "running at"),
    "loops_in_python": ([1], None, "running at"),
    "is_stopped": ([1], "stop", "stopped by a signal"),
    "is_stopped_in_a_collective": ([1], "all_reduce", "rank 1 has entered too"),
    "has_a_stuck_worker": ([1], "sleep", "waiting for loader worker 1"),
    "calls_another_operation": ([1], "all_gather", "a different call"),
    "calls_another_group": ([1], "other group", "deadlocked in all_reduce number 0 of group 1"),
    "both_receive": ([0, 1], "recv", "deadlocked in recv"),
    "stalls_a_pipeline": ([1], "sleep", "rank 1 has not answered"),
    "hangs_alone": ([0], "sleep", "no progress"),
    "hangs_between_tokens": ([0], "sleep", "no progress"),
    "hangs_in_the_first_step": ([1], "sleep", "before any step had ended"),
    "never_arrives": ([2], None, "in init_process_group"),
    "times_out": ([1], "sleep", "waits in barrier"),
}
NO_HANGS = [
    "idle_server",
    "idle_parallel_server",
    "checkpoints",
    "evaluates",
    "runs_a_tool",
    "reaches_new_lines",
    "starts_slowly",
    "works_after_training",
    "is_paused",
]


def names_as_expected(findings, name):
    ranks, comment, words = HANGS[name]
    return [(f["kind"], f["ranks"], words in f["message"]) for f in findings] == [
        ("hang", ranks, True)
    ] and (not comment or findings[0]["where"] == line(comment))


@pytest.fixture(scope="module")
def hung(steptrace, tmp_path_factory):
    """Each scenario's findings while it hangs, and once everything has been killed."""
    directory = tmp_path_factory.mktemp("hangs")
    with Job(steptrace, directory, *NO_HANGS, *HANGS, options=("--hang-after", "2")) as job:
        wait_until((directory / "times_out.0.status").exists, "the timeout")
        deadline, live = time.monotonic() + 20, {}
        for name in HANGS:
            # On a crowded machine, some have yet to reach their fault.
            while not names_as_expected(live.get(name, []), name):
                live[name] = troubles(steptrace, job.part(name))
                if time.monotonic() > deadline:
                    break
        live.update({name: troubles(steptrace, job.part(name)) for name in NO_HANGS})
        workers = job.workers("has_a_stuck_worker")
        os.kill(job.collector(), signal.SIGKILL)
    job.live = live
    job.dead = {name: job.part(name) for name in HANGS}
    job.dead["has_a_stuck_worker"] = job.part("has_a_stuck_worker", others=workers)
    return job


@pytest.mark.parametrize("name", HANGS)
def test_the_culprit_is_named_live_and_after_every_process_is_killed(steptrace, hung, name):
    after = troubles(steptrace, hung.dead[name])
    assert names_as_expected(hung.live[name], name), hung.live[name]
    assert names_as_expected(after, name), after
    assert after[0]["id"] == hung.live[name][0]["id"]


@pytest.mark.parametrize("name", HANGS)
def test_ageing_keeps_the_culprit(steptrace, hung, name):
    old = troubles(steptrace, aged(steptrace, hung.dead[name], 1024))
    assert names_as_expected(old, name), old


@pytest.mark.parametrize("name", NO_HANGS)
def test_idleness_and_slow_progress_are_no_hang(steptrace, hung, name):
    assert hung.live[name] == []
    ranks = steptrace.json("report", hung.part(name))["ranks"]
    assert ranks
    assert name == "starts_slowly" or all(rank["steps"] >= 3 for rank in ranks)


def test_the_collective_and_the_grouped_stacks(steptrace, hung):
    [hang] = hung.live["sleeps"]
    assert (hang["step"], hang["waiting_ranks"], hang["state"]) == (4, [0, 1, 3], "active")
    assert hang["collective"] == {
        "operation": "all_reduce",
        "group": "0",
        "members": "0-3",
        "sequence": 3,
        "where": line("all_reduce"),
    }
    culprit, waiters = [stack for stack in hang["stacks"] if stack["thread"] == "main"]
    assert (culprit["ranks"], culprit["state"], waiters["ranks"]) == ([2], "sleeping", [0, 1, 3])
    assert [frame["function"] for frame in culprit["frames"][:3]] == ["sleep", "train", "sleeps"]
    assert waiters["frames"][0]["function"] == "all_reduce"
    text = steptrace("report", hung.dead["sleeps"]).stdout
    assert f"  Rank 2, sleeping:\n    sleep ({line('sleep')})\n" in text
    assert "  Ranks 0-1, 3, sleeping:\n    all_reduce (torch/distributed/" in text


def test_a_stuck_worker_has_its_own_stack(hung):
    [hang] = hung.live["has_a_stuck_worker"]
    assert hang["cause"] == "dataloader"
    functions = [
        [frame["function"] for frame in stack["frames"][:2]]
        for stack in hang["stacks"]
        if stack["role"] == "loader_worker"
    ]
    assert ["sleep", "__getitem__"] in functions


def test_a_pipeline_is_followed_back(hung):
    assert hung.live["stalls_a_pipeline"][0]["waiting_ranks"] == [0, 2, 3]


def test_ranks_without_a_record_are_named(steptrace, hung):
    [hang] = troubles(steptrace, hung.part("sleeps", "[012]"))
    assert hang["ranks"] == [2]
    assert any("Rank 3 has no record" in line for line in hang["evidence"])
    [hang] = troubles(steptrace, hung.part("sleeps", "[013]"))
    assert (hang["ranks"], hang["where"]) == ([2], None)
    assert "no record" in hang["message"]


@pytest.fixture(scope="module")
def watched(steptrace, tmp_path_factory):
    with (
        Job(steptrace, tmp_path_factory.mktemp("default"), "sleeps", options=()) as by_default,
        Job(steptrace, tmp_path_factory.mktemp("recovers"), "recovers") as recovers,
    ):
        yield by_default, recovers


@pytest.mark.long
def test_run_says_when_a_hang_is_over_and_leaves_no_finding(steptrace, watched):
    job = watched[1]
    job.await_words("HANG  Rank 1 ")
    (job.directory / "go").touch()
    assert job.process.wait(120) == 0
    assert job.said().count("HANG") == job.said().count("The hang is over.") == 1
    assert troubles(steptrace, job.run) == []


def test_run_prints_a_hang_once_by_default_and_again_when_it_is_killed(steptrace, watched):
    job = watched[0]
    job.await_words("HANG  Rank 2 ")
    job.await_words(f"sleep ({line('sleep')})")
    job.end(signal.SIGTERM)
    said = job.said()
    assert (said.count("HANG"), said.count("rank 2 has not entered")) == (1, 2)
    assert "is over" not in said
    [hang] = troubles(steptrace, job.run)
    assert (hang["kind"], hang["ranks"]) == ("hang", [2])
    assert hang["stalled_ns"] >= 10e9
