"""Many ranks, and the summaries that spread their reading over tasks."""

import json
import os
import resource
import shutil
import subprocess

import pytest

from support.runs import the_one_line, trace_files

RANKS, STEPS, STRAGGLER = 200, 60, 77


def generate(steptrace, run, ranks, *more):
    subprocess.run(
        [
            steptrace.build / "jobs" / "generate_run",
            run,
            str(ranks),
            str(STEPS),
            str(STRAGGLER % ranks),
            *more,
        ],
        check=True,
    )
    return run


@pytest.fixture(scope="module")
def large(steptrace, tmp_path_factory):
    return generate(steptrace, tmp_path_factory.mktemp("scale") / "run", RANKS, "leak")


@pytest.fixture
def small(steptrace, tmp_path):
    return generate(steptrace, tmp_path / "run", 24, "leak")


def few_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))


def report(steptrace, run, *options, **more):
    return steptrace("report", run, "--json", *options, **more)


@pytest.mark.parametrize("options", [(), ("--steps", "2-"), ("--from", "0.05")])
def test_the_straggler_is_found_among_more_ranks_than_files_may_be_open(steptrace, large, options):
    found = json.loads(report(steptrace, large, *options, preexec_fn=few_files).stdout)
    assert [rank["rank"] for rank in found["ranks"]] == list(range(RANKS))
    leak, slow = found["findings"]
    assert (slow["kind"], slow["ranks"], slow["cause"]) == ("slow_rank", [STRAGGLER], "compute")
    assert (slow["step"], slow["where"]) == (STEPS // 2 + 1, "train.py:20")
    assert slow["lost_ns_per_step"] == pytest.approx(50e6, rel=0.03)
    assert (leak["ranks"], leak["where"]) == (list(range(RANKS)), "train.py:30")
    assert (leak["bytes_per_step"], leak["pid"]) == (8192, 1000 + STRAGGLER % 8)
    assert f"those of rank {STRAGGLER};" in leak["evidence"][-1]
    for node, clock in enumerate(found["clocks"]):
        assert clock["offset_ns"] == pytest.approx(node * 618033989 % 2e9, abs=100e3)


def test_leaks_are_the_same_as_when_every_rank_is_read_in_turn(steptrace, large):
    [leak] = json.loads(steptrace("memory", large, "--json").stdout)["findings"]
    assert json.loads(report(steptrace, large).stdout)["findings"][0] == leak


@pytest.mark.parametrize("command", ["report", "ops"])
def test_one_core_and_no_temporary_file_give_the_same_answer(steptrace, large, command):
    def answer(**more):
        return steptrace(command, large, "--json", **more).stdout

    expected = answer()
    one_core = {min(os.sched_getaffinity(0))}
    assert answer(preexec_fn=lambda: os.sched_setaffinity(0, one_core)) == expected
    assert answer(env={"TMPDIR": str(large / "none")}) == expected
    cramped = answer(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50000,) * 2))
    assert cramped == expected


@pytest.mark.long
def test_clocks_are_aligned_by_a_sample_of_a_large_run(steptrace, tmp_path):
    subprocess.run(
        [steptrace.build / "jobs" / "generate_run", tmp_path, "24", "20000", "5"], check=True
    )
    found = steptrace.json("report", tmp_path)
    [slow] = found["findings"]
    assert slow["ranks"] == [5] and 10001 <= slow["step"] < 10100
    assert f"since about step {slow['step']}" in slow["message"]
    offsets = [clock["offset_ns"] for clock in found["clocks"]]
    assert offsets == pytest.approx([0, 618033989, 1236067978], abs=100e3)


def blank_out(file):
    """Keeps its size, and its end, which describes the process."""
    data = file.read_bytes()
    file.write_bytes(data[:1000] + bytes(2000) + data[3000:])


def test_tasks_share_out_the_nodes_and_the_report_is_identical(steptrace, small):
    expected = report(steptrace, small).stdout
    said = [
        steptrace(
            "summarize", small, env={"SLURM_PROCID": task, "SLURM_STEP_NUM_TASKS": "2"}
        ).stdout
        for task in "01"
    ]
    assert said == [
        "Task 0 of 2: 16 ranks on 2 nodes summarized.\n",
        "Task 1 of 2: 8 ranks on 1 node summarized.\n",
    ]
    # So only its summary can give the same answer.
    blank_out(trace_files(small)[-1])
    merged = report(steptrace, small)
    assert (merged.stdout, merged.stderr) == (expected, "")


@pytest.mark.skipif(not shutil.which("mpirun"), reason="no mpirun")
def test_mpirun_spreads_the_work(steptrace, small):
    expected = report(steptrace, small).stdout
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "3"]
    said = subprocess.check_output([*mpirun, steptrace.binary, "summarize", small])
    assert sorted(said.decode().splitlines()) == [
        f"Task {task} of 3: 8 ranks on 1 node summarized." for task in range(3)
    ]
    merged = report(steptrace, small)
    assert (merged.stdout, merged.stderr) == (expected, "")


def test_missing_damaged_and_stale_summaries_are_made_up_for(steptrace, small):
    steptrace("summarize", small)
    (small / "node0" / ".summary").unlink()
    damaged = small / "node1" / ".summary"
    damaged.write_bytes(damaged.read_bytes()[:-20] + bytes(20))
    cut = trace_files(small)[-1]
    cut.write_bytes(cut.read_bytes()[:-3000])
    merged = report(steptrace, small)
    assert "For 10 of 24 ranks there is no summary" in merged.stderr
    for summary in small.glob("*/.summary"):
        summary.unlink()
    assert merged.stdout == report(steptrace, small).stdout


def test_a_selection_is_not_answered_from_summaries_of_the_whole(steptrace, small):
    options = ("--steps", "1-20", "--rank", "3-9")
    expected = report(steptrace, small, *options).stdout
    steptrace("summarize", small)
    assert report(steptrace, small, *options).stdout == expected
    assert [rank["steps"] for rank in json.loads(expected)["ranks"]] == [20] * 7


def test_mistakes_are_named(steptrace, small, tmp_path):
    assert "is not I/N" in the_one_line(
        steptrace("summarize", small, "--task", "2/2", check=False), 2
    )
    assert "cannot read" in the_one_line(steptrace("summarize", tmp_path / "none", check=False), 1)
    (tmp_path / "empty").mkdir()
    assert "not a steptrace run" in the_one_line(
        steptrace("summarize", tmp_path / "empty", check=False), 1
    )
