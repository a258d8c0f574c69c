"""torchrun and gloo on two nodes with skewed clocks, with a run on each."""

import shutil
import signal
import subprocess
import sys

import pytest

from support.nodes import assert_aligned, assert_is_slow, finish, found, hosts_by_rank, two_nodes
from support.runs import JOBS, line_of, steps_by_rank
from support.trouble import troubles, wait_until

pytestmark = [pytest.mark.torch, pytest.mark.long]

JOB = "node_training.py"
HOSTS = {0: "alpha", 1: "beta"}
# It takes a node whose clock is far off for dead.
C10D = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "alpha:29400"]


def static(node):
    return ["--nnodes", 2, "--master-addr", "alpha", "--node-rank", int(node.name == "beta")]


def torchrun(steptrace, node, options, launcher, *arguments, cwd="/"):
    job = [sys.executable, "-m", "torch.distributed.run", *launcher, JOBS / JOB, *arguments]
    # Else gloo finds the addresses of the ranks before a restart in torchrun's store.
    env = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1}
    return node.start(steptrace.binary, "run", *options, "--", *job, cwd=cwd, env=env)


def attempts(steptrace, run):
    count = len(steptrace.json("report", run)["attempts"])
    return [steptrace.json("report", run, "--attempt", n + 1) for n in range(count)]


def await_steps(steptrace, run, world_size):
    def have_stepped():
        if steptrace("report", run, check=False).returncode:
            return False
        ranks = steptrace.json("report", run)["ranks"]
        return sum(r["step_source"] == "optimizer" and r["steps"] > 5 for r in ranks) == world_size

    wait_until(have_stepped, f"steps on {world_size} ranks")


def test_static_rendezvous_twice_into_separate_directories(steptrace, tmp_path):
    """Nothing but the ranks and the times tells which launches belong together."""
    with two_nodes(steptrace, tmp_path, 3 * 3600) as nodes:
        for steps in 12, 40:
            jobs = [
                torchrun(steptrace, n, ["-o", n.directory / "out"], static(n), steps, "slow", 1)
                for n in nodes
            ]
            for job in jobs:
                finish(job)
    for node in nodes:
        subprocess.run(["cp", "-r", f"{node.directory}/out/.", tmp_path / "copied"], check=True)
        if shutil.which("rsync"):
            subprocess.run(
                ["rsync", "-a", f"{node.directory}/out/", tmp_path / "synced"], check=True
            )
    for name in ["copied", "synced"] if shutil.which("rsync") else ["copied"]:
        first, second = attempts(steptrace, tmp_path / name)
        assert (steps_by_rank(first), steps_by_rank(second)) == ({0: 12, 1: 12}, {0: 40, 1: 40})
        assert hosts_by_rank(second) == HOSTS
        assert_aligned(second, 3 * 3600)
        assert_is_slow(second, 1, "beta")


def test_c10d_rendezvous_and_a_restart_in_the_default_directory(steptrace, tmp_path):
    launcher = [*C10D, "--nnodes", 2, "--rdzv-id", "tuning", "--max-restarts", 1]
    with two_nodes(steptrace, tmp_path, -4) as nodes:
        jobs = [
            torchrun(steptrace, node, [], launcher, 20, "fails-once", 1, cwd=tmp_path)
            for node in nodes
        ]
        said = "".join(finish(job) for job in jobs)
    assert said.count("ranks finished 20 steps") == 1
    first, second = attempts(steptrace, tmp_path / "steptrace-tuning")
    assert hosts_by_rank(first) == hosts_by_rank(second) == HOSTS
    [crash] = found(first, "crash", "hang")
    assert (crash["ranks"], crash["step"]) == ([1], 10) and "(beta," in crash["message"]
    assert steps_by_rank(second) == {0: 20, 1: 20} and found(second, "crash", "hang") == []
    assert_aligned(second, -4)


def test_a_node_joins_an_elastic_job_and_is_then_killed(steptrace, tmp_path):
    """torchrun counts no restart for a node that joins."""
    run = tmp_path / "run"
    launcher = [*C10D, "--nnodes", "1:2", "--rdzv-conf", "last_call_timeout=1"]
    with two_nodes(steptrace, tmp_path, 3) as (alpha, beta):
        job = torchrun(steptrace, alpha, ["-o", run], [*launcher, "--nproc-per-node", 2], 100000)
        await_steps(steptrace, run, 2)
        torchrun(steptrace, beta, ["-o", run], launcher, 100000)
        await_steps(steptrace, run, 3)
        beta.signal(signal.SIGKILL)
        said = finish(job, status=1)
    alone, joined = attempts(steptrace, run)
    assert hosts_by_rank(alone) == {0: "alpha", 1: "alpha"} and found(alone, "crash") == []
    assert hosts_by_rank(joined) == {0: "alpha", 1: "alpha", 2: "beta"}
    [crash] = found(joined, "crash", "hang")
    assert crash["ranks"] == [2] and "(beta): the record stops" in crash["message"]
    assert "Rank 2 (beta" in said


def test_a_hang_is_named_live_and_not_pinned_on_another_without_its_node(steptrace, tmp_path):
    run = tmp_path / "run"
    with two_nodes(steptrace, tmp_path, 7) as nodes:
        options = ["-o", run, "--hang-after", 3]
        jobs = [torchrun(steptrace, node, options, static(node), 20, "hangs", 1) for node in nodes]
        place = line_of(JOB, "hangs")
        wait_until(lambda: any(place in job.said.read_text() for job in jobs), "run names the hang")
        [hang] = troubles(steptrace, run)
    assert (hang["ranks"], hang["where"]) == ([1], place) and "(beta," in hang["message"]
    [hang] = troubles(steptrace, run / "alpha")
    assert hang["ranks"] == [1] and "no record" in hang["message"]
