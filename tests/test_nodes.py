"""An MPI job on two nodes with clocks hours apart, and copies of its run that lack a part."""

import json
import os
import shlex
import shutil
import signal
import sys

import pytest

from support.nodes import (
    assert_aligned,
    assert_is_slow,
    finish,
    found,
    hosts_by_rank,
    mpi_steps,
    two_nodes,
)
from support.runs import marks_job, steps_by_rank, trace_files
from support.trouble import troubles, wait_until

AHEAD_S = -7203.5
HOSTS = {0: "alpha", 1: "alpha", 2: "beta", 3: "beta"}
STEPS = 30
# It stands in for ssh, which passes on no variables. nsenter cannot go from one node to the other.
REMOTE_SHELL = """#!/bin/sh
shift
echo "$*" > {requests}
exec sleep 1000
"""


class Cluster:
    def __init__(self, steptrace, directory, program, nodes):
        self.steptrace, self.directory, self.program = steptrace, directory, program
        self.alpha, self.beta = nodes
        self.run, self.shell = directory / "run", directory / "remote-shell"
        self.requests = directory / "requests"
        os.mkfifo(self.requests)
        self.shell.write_text(REMOTE_SHELL.format(requests=shlex.quote(str(self.requests))))
        self.shell.chmod(0o755)

    def mpirun(self, *task, outside=(), options=()):
        settings = {
            "plm_rsh_agent": self.shell,
            "btl": "self,tcp",
            "pml": "ob1",
            "mpi_yield_when_idle": 1,
            "rtc": "^hwloc",
            # The nodes of all tests have the same names and pids, but each its own /run.
            "orte_tmpdir_base": "/run",
        }
        words = [word for setting in settings.items() for word in ("--mca", *setting)]
        self.beta.start("sh", "-c", 'eval "$(cat "$0")"', self.requests)
        return self.alpha.start(
            *outside,
            *("mpirun", "--allow-run-as-root", "--bind-to", "none", "-H", "alpha:2,beta:2"),
            *words,
            *options,
            *task,
            cwd=self.directory,
        )

    def per_task(self, *arguments, options=()):
        return self.mpirun(self.steptrace.binary, "run", *options, "--", self.program, *arguments)

    def await_steps(self, count):
        def have_stepped():
            done = self.steptrace("report", self.run, "--json", check=False)
            return done.returncode == 0 and self.has_steps(count)

        wait_until(have_stepped, "steps on all ranks")

    def has_steps(self, count):
        ranks = self.steptrace.json("report", self.run)["ranks"]
        return sum(r["step_source"] != "time" and r["steps"] >= count for r in ranks) == 4


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return mpi_steps(tmp_path_factory.mktemp("program"))


@pytest.fixture
def cluster(steptrace, tmp_path, program):
    with two_nodes(steptrace, tmp_path, AHEAD_S) as nodes:
        yield Cluster(steptrace, tmp_path, program, nodes)


@pytest.fixture(scope="module")
def slow(steptrace, tmp_path_factory, program):
    """A run for each task, into the default directory."""
    directory = tmp_path_factory.mktemp("slow")
    with two_nodes(steptrace, directory, AHEAD_S) as nodes:
        cluster = Cluster(steptrace, directory, program, nodes)
        cluster.said = finish(cluster.per_task(STEPS, "slow", 3))
    [cluster.run] = directory.glob("steptrace-*")
    return cluster


def assert_whole(report):
    assert (len(report["attempts"]), hosts_by_rank(report)) == (1, HOSTS)
    assert set(steps_by_rank(report).values()) == {STEPS}
    [attempt] = report["attempts"]
    assert attempt["end_ns"] - attempt["begin_ns"] < 240e9
    assert_aligned(report, AHEAD_S)
    assert_is_slow(report, 3, "beta")
    assert [note.split(" is ")[0] for note in report["notes"]] == ["The clock of beta"]


def test_a_run_for_each_task_is_one_attempt(steptrace, slow):
    assert_whole(steptrace.json("report", slow.run))


def test_one_task_gives_the_verdict(slow):
    assert slow.said.count("ranks finished") == 1 and f"4 ranks finished {STEPS} steps" in slow.said
    assert "Rank 3 (beta" in slow.said
    assert "No end" not in slow.said and "no record" not in slow.said


@pytest.mark.parametrize(
    "places",
    [
        {"alpha": "alpha", "beta": "beta"},
        {"a/alpha": "alpha", "b/beta": "beta"},
        {"alpha": "alpha", "out/beta": "beta"},
        {"a/alpha": "alpha", "a/beta": "beta", "b/alpha": "alpha", "b/beta": "beta"},
    ],
    ids=["merged", "side by side", "one inside the other", "twice"],
)
def test_directories_copied_together(steptrace, slow, tmp_path, places):
    for place, node in places.items():
        shutil.copytree(slow.run / node, tmp_path / place, copy_function=shutil.copyfile)
    assert_whole(steptrace.json("report", tmp_path))


@pytest.fixture
def copy(slow, tmp_path):
    return shutil.copytree(slow.run, tmp_path / "copy")


def cut_in_half(directory):
    for path in directory.glob("*.stt"):
        os.truncate(path, path.stat().st_size // 2)


def notes_of(report):
    return "\n".join(report["notes"])


def test_a_missing_node_is_named_and_nobody_blamed_for_it(steptrace, copy):
    for path in (copy / "beta").iterdir():
        path.unlink()
    report = steptrace.json("report", copy)
    assert steps_by_rank(report) == {0: STEPS, 1: STEPS}
    assert "no record of ranks 2-3" in notes_of(report)
    assert f"no trace files in {copy / 'beta'}" in notes_of(report)
    # Tests that share the cores are a true cause of slowness.
    assert [
        f for f in report["findings"] if f["cause"] != "cpu_contention" and f["slowdown"] > 1.5
    ] == []


def test_a_copy_under_way_is_named(steptrace, copy):
    for path in (copy / "beta").glob("*.stt"):
        path.rename(path.with_name(f".{path.name}.Xa3b9Q"))
    assert f"not read, in {copy / 'beta'}" in notes_of(steptrace.json("report", copy))


def test_a_half_copied_node_is_named_and_the_rest_analysed(steptrace, copy):
    cut_in_half(copy / "beta")
    report = steptrace.json("report", copy)
    steps = steps_by_rank(report)
    assert (len(report["attempts"]), steps[0]) == (1, STEPS) and 0 < steps[3] < STEPS
    assert "cut off. (ranks 2-3 on beta)" in notes_of(report)
    assert_is_slow(report, 3, "beta")


def test_a_hole_among_the_files_is_named(steptrace, tmp_path):
    job = marks_job("for _ in range(900): steptrace.mark(os.urandom(125).hex()); steptrace.step()")
    steptrace("run", "-o", tmp_path, "--storage-limit", "1MB", "--", *job)
    assert "missing" not in notes_of(steptrace.json("report", tmp_path))
    [second] = [path for path in trace_files(tmp_path) if path.name.endswith(".000001.stt")]
    second.unlink()
    report = steptrace.json("report", tmp_path)
    assert f"Some files of rank 0 on {os.uname().nodename} are missing" in notes_of(report)
    assert report["ranks"][0]["last_step"] == 900 > report["ranks"][0]["steps"]


def test_the_fuller_of_two_copies_is_read(steptrace, slow, tmp_path):
    for name in "ab":
        shutil.copytree(slow.run, tmp_path / name)
    cut_in_half(tmp_path / "a" / "beta")
    cut_in_half(tmp_path / "b" / "alpha")
    assert_whole(steptrace.json("report", tmp_path))


def test_a_hang_is_named_live_from_outside_mpirun(steptrace, cluster):
    outside = [steptrace.binary, "run", "-o", cluster.run, "--hang-after", 1, "--"]
    names = "LD_PRELOAD", "STEPTRACE_OUTPUT", "STEPTRACE_LAUNCH", "STEPTRACE_HANG_AFTER"
    passed_on = [word for name in names for word in ("-x", name)]
    job = cluster.mpirun(cluster.program, STEPS, "hangs", 2, outside=outside, options=passed_on)
    wait_until(lambda: "Rank 2 (beta" in job.said.read_text(), "run names the hang")
    [hang] = troubles(steptrace, cluster.run, "--from", 0)
    assert (hang["kind"], hang["ranks"], hang["step"]) == ("hang", [2], 10)
    assert hang["stalled_ns"] < 240e9


def test_a_frozen_node_is_named(steptrace, cluster):
    job = cluster.per_task(100000, options=["-o", cluster.run, "--hang-after", 1])
    cluster.await_steps(3)
    cluster.beta.signal(signal.SIGSTOP)
    wait_until(lambda: "Ranks 2-3 (beta" in job.said.read_text(), "run names the node")
    report = steptrace.json("report", cluster.run)
    [hang] = found(report, "hang", "crash")
    assert (hang["kind"], hang["ranks"], hang["waiting_ranks"]) == ("hang", [2, 3], [0, 1])
    assert "The record of ranks 2-3 on beta stops" in notes_of(report)


@pytest.mark.long
def test_a_slow_rank_and_a_node_that_thaws_are_told_live_and_once(steptrace, cluster):
    told = cluster.directory / "told"
    told.touch()
    options = ["-o", cluster.run, "--hang-after", 2, "--on-finding", f"cat >> {told}"]
    cluster.per_task(100000, "slow", 3, options=options)
    watch = cluster.alpha.start(steptrace.binary, "watch", cluster.run)

    def tellings(kind):
        findings = map(json.loads, told.read_text().split("\n")[:-1])
        return [(f["state"], f["ranks"]) for f in findings if f["kind"] == kind]

    wait_until(lambda: ("active", [3]) in tellings("slow_rank"), "the slow rank")
    wait_until(lambda: "Rank 3 (beta" in watch.said.read_text(), "watch names it")
    assert tellings("slow_rank").count(("active", [3])) == 1
    cluster.beta.signal(signal.SIGSTOP)
    wait_until(lambda: tellings("hang"), "the frozen node")
    cluster.beta.signal(signal.SIGCONT)
    wait_until(lambda: len(tellings("hang")) > 1, "the end of the hang")
    assert tellings("hang") == [("active", [2, 3]), ("resolved", [2, 3])]


@pytest.mark.long
def test_a_crash_comes_first_whatever_the_clocks_say(steptrace, cluster):
    finish(cluster.per_task(STEPS, "crashes", 1, options=["-o", cluster.run]), status=None)
    [crash] = wait_until(lambda: troubles(steptrace, cluster.run), "the crash")
    assert (crash["kind"], crash["ranks"], crash["exit_signal"]) == ("crash", [1], signal.SIGILL)


@pytest.mark.long
def test_those_that_mpirun_ends_for_a_killed_node_are_not_blamed(steptrace, cluster):
    job = cluster.per_task(100000, options=["-o", cluster.run])
    cluster.await_steps(3)
    cluster.beta.signal(signal.SIGKILL)
    finish(job, status=None)
    wait_until(lambda: not cluster.alpha.pids(), "the end of alpha's collector")
    report = steptrace.json("report", cluster.run)
    assert all(finding["ranks"] == [2, 3] for finding in found(report, "hang", "crash"))
    assert "ranks 2-3 on beta" in notes_of(report)


def test_two_nodes_with_one_name_stay_apart(steptrace, cluster):
    rename = (
        "import os, socket, sys; socket.sethostname('twin'); os.execv(sys.argv[1], sys.argv[1:])"
    )
    run = [steptrace.binary, "run", "-o", cluster.run, "--", cluster.program, STEPS, "slow", 3]
    finish(cluster.mpirun("unshare", "--uts", sys.executable, "-Sc", rename, *run))
    report = steptrace.json("report", cluster.run)
    alpha, beta = (f"twin+{node.boot[:8]}" for node in (cluster.alpha, cluster.beta))
    assert hosts_by_rank(report) == {0: alpha, 1: alpha, 2: beta, 3: beta}
    assert_aligned(report, AHEAD_S)
    assert_is_slow(report, 3, beta)
    first, second = sorted(cluster.run.glob("twin*"))
    assert first.name == "twin" and second.name in (alpha, beta)
    assert len(list(first.glob("*.stt"))) == len(list(second.glob("*.stt"))) == 4
