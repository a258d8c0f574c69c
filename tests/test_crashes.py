"""Which rank failed first, on real gloo jobs."""

import signal

import pytest

from support.runs import JOBS, marks_job, torchrun
from support.trouble import JOB, Job, line, troubles, wait_until

pytestmark = pytest.mark.torch
BAD_BATCH = {"exception": "ValueError: bad batch", "where": line("raise"), "step": 4}

# The number of ranks, and fields of the finding.
CRASHES = {
    "raises": (3, {**BAD_BATCH, "ranks": [1]}),
    "raises_and_cleans_up": (2, {**BAD_BATCH, "ranks": [1]}),
    "raises_under_a_handler": (2, {**BAD_BATCH, "ranks": [1]}),
    "raises_past_its_own_hook": (2, {**BAD_BATCH, "ranks": [1]}),
    "all_raise": (2, {**BAD_BATCH, "ranks": [0, 1]}),
    "raises_alone": (1, {**BAD_BATCH, "ranks": [0], "exit_code": 1}),
    "exits": (2, {"ranks": [1], "exit_code": 3, "where": line("exit"), "exception": None}),
    "leaves_early": (2, {"ranks": [1], "exit_code": 0, "step": 4}),
    "segfaults": (2, {"ranks": [1], "step": 4}),
    "aborts": (2, {"ranks": [1], "step": 4}),
    "is_killed": (2, {"ranks": [1], "step": 4}),
    "loses_a_worker": (2, {"ranks": [1], "cause": "dataloader"}),
    "loses_a_workers_connection": (2, {"ranks": [1], "cause": "dataloader"}),
}


@pytest.fixture(scope="module")
def died(steptrace, tmp_path_factory):
    directory = tmp_path_factory.mktemp("crashes")
    # On a busy machine a failed rank takes over 10 s to exit, and its peer truly hangs so long.
    with Job(steptrace, directory, *CRASHES, "ends_well", options=("--hang-after", 240)) as job:
        job.process.wait(240)
    return job


@pytest.mark.parametrize("name", CRASHES)
def test_the_rank_that_failed_first_is_named(steptrace, died, name):
    size, fields = CRASHES[name]
    run = died.part(name)
    assert len(steptrace.json("report", run)["ranks"]) == size
    [crash] = troubles(steptrace, run)
    assert {key: crash[key] for key in ("kind", *fields)} == {"kind": "crash", **fields}


@pytest.mark.parametrize(
    ("name", "number"),
    [("segfaults", signal.SIGSEGV), ("aborts", signal.SIGABRT), ("is_killed", signal.SIGKILL)],
)
def test_a_signal_comes_with_the_last_known_place(steptrace, died, name, number):
    [crash] = troubles(steptrace, died.part(name))
    assert crash["where"].startswith(str(JOBS / JOB))
    assert crash["evidence"] == ["Rank 0 then failed in communication."]
    # Before Linux 6.15, the parent may reap a process before its status has been read.
    assert crash["exit_signal"] == number or "ended without calling exit" in crash["message"]


def test_a_rank_that_leaves_early_is_named_with_the_call_it_missed(steptrace, died):
    [crash] = troubles(steptrace, died.part("leaves_early"))
    assert (crash["collective"]["sequence"], crash["collective"]["where"]) == (
        3,
        line("all_reduce"),
    )


@pytest.mark.parametrize("name", ["loses_a_worker", "loses_a_workers_connection"])
def test_a_dead_worker_is_named(steptrace, died, name):
    [crash] = troubles(steptrace, died.part(name))
    assert "DataLoader worker" in crash["exception"] or "ConnectionReset" in crash["exception"]
    assert crash["evidence"][0].startswith("Loader worker 1 ")


def test_a_survivor_is_not_blamed_for_a_rank_without_a_record(steptrace, died):
    [crash] = troubles(steptrace, died.part("is_killed", "0"))
    assert 0 not in crash["ranks"] and "no record is in this run" in crash["message"]


def test_a_clean_end_is_no_crash(steptrace, died):
    run = died.part("ends_well")
    assert [rank["steps"] for rank in steptrace.json("report", run)["ranks"]] == [10, 10]
    assert troubles(steptrace, run) == []


@pytest.mark.long
def test_a_rank_that_lingers_after_its_exception(steptrace, tmp_path):
    with Job(steptrace, tmp_path, "lingers") as job:
        job.await_words("CRASH  Rank 1 ")
        job.end(signal.SIGTERM)
    crash, hang = troubles(steptrace, job.run)
    assert (crash["kind"], crash["ranks"], crash["where"]) == ("crash", [1], line("raise"))
    assert (hang["kind"], hang["ranks"], hang["waiting_ranks"]) == ("hang", [1], [0])


@pytest.mark.long
def test_torchrun_ends_the_others(steptrace, tmp_path):
    job = torchrun(JOBS / JOB, "-", "is_killed")
    result = steptrace("run", "-o", tmp_path, "--level", "step", "--", *job, check=False)
    [crash] = troubles(steptrace, tmp_path)
    assert (crash["kind"], crash["ranks"], crash["step"]) == ("crash", [1], 4)
    assert f"steptrace: {crash['message']}" in result.stderr


@pytest.mark.long
def test_a_job_that_is_ended_as_a_whole_has_not_crashed(steptrace, tmp_path):
    with Job(steptrace, tmp_path, "runs_on", options=()) as job:
        wait_until(lambda: len(list(tmp_path.glob("*.ready"))) == 2, "the loop")
        job.end(signal.SIGKILL)
    wait_until(
        lambda: (
            [rank["ended"] for rank in steptrace.json("report", job.run)["ranks"]] == [True, True]
        ),
        "the end",
    )
    assert troubles(steptrace, job.run) == []


@pytest.mark.parametrize(
    ("code", "crashes"),
    [
        ("steptrace.step(); raise KeyError('k')", True),
        ("steptrace.step(); os._exit(7)", True),
        ("steptrace.mark('no step'); raise KeyError('k')", False),
        ("steptrace.step(); raise KeyboardInterrupt", False),
        ("steptrace.step(); os.kill(0, 15); time.sleep(60)", False),
        ("steptrace.step()\ntry: sys.exit(2)\nexcept SystemExit: pass", False),
    ],
)
def test_a_single_process_without_torch(steptrace, tmp_path, code, crashes):
    steptrace("run", "-o", tmp_path, "--", *marks_job(code), check=False)
    assert [finding["kind"] for finding in troubles(steptrace, tmp_path)] == ["crash"] * crashes
