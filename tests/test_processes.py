"""Following children, telling ranks apart, and sorting launches into attempts."""

import re
import shlex
import subprocess
import sys
from collections import Counter

import pytest

from support.runs import (
    JOBS,
    counts,
    marks_job,
    python_job,
    slices,
    stepping_job,
    steps_by_rank,
    torchrun,
    trace_files,
)


def preloaded(steptrace, command, cwd, **variables):
    env = steptrace.env({"LD_PRELOAD": steptrace.library, **variables})
    return subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, timeout=120)


@pytest.mark.torch
@pytest.mark.long
def test_torchrun_with_loader_workers(steptrace, tmp_path):
    example = JOBS.parent.parent / "examples" / "train.py"
    done = steptrace("run", "-o", tmp_path, "--level", "op", "--", *torchrun(example))
    assert "steptrace: 2 ranks finished" in done.stderr
    report = steptrace.json("report", tmp_path)
    assert [rank["rank"] for rank in report["ranks"]] == [0, 1]
    assert report["ranks"][0]["steps"] == report["ranks"][1]["steps"] > 10
    assert (report["lost_events"], report["notes"], report["other_processes"]) == (0, [], [])
    workers = [worker for rank in report["ranks"] for worker in rank["workers"]]
    assert all(rank["workers"] for rank in report["ranks"])
    assert {worker["role"] for worker in workers} == {"loader_worker"}
    # The launcher's own record, and none for torchrun's agent.
    assert len(trace_files(tmp_path)) == 1 + 2 + len(workers)
    ops = counts(steptrace.json("ops", tmp_path, "--rank", "1", "--steps", "5"))
    assert ops["c10d::allreduce_"] == ops["gloo:all_reduce"] >= 1


@pytest.mark.torch
@pytest.mark.long
def test_ranks_from_the_process_group_with_workers_of_every_start_method(steptrace, tmp_path):
    job = python_job("spawned_ranks.py", tmp_path / "store")
    done = steptrace("run", "-o", tmp_path / "run", *job, env={"SLURM_PROCID": 0})
    pids = dict(map(int, line.split()) for line in done.stdout.splitlines())
    report = steptrace.json("report", tmp_path / "run")
    assert {rank["rank"]: rank["pid"] for rank in report["ranks"]} == pids
    assert {rank["rank_source"] for rank in report["ranks"]} == {"process_group"}
    assert steps_by_rank(report) == {0: 6, 1: 3}
    roles = [[worker["role"] for worker in rank["workers"]] for rank in report["ranks"]]
    assert roles == [["loader_worker"] * 2, ["loader_worker"]]
    assert len(report["other_processes"]) == 1


@pytest.mark.parametrize(
    ("variables", "source"),
    [
        ({"RANK": 5, "SLURM_PROCID": 1}, "torchrun"),
        ({"OMPI_COMM_WORLD_RANK": 5, "SLURM_PROCID": 0}, "mpi"),
        ({"PMI_RANK": 5}, "mpi"),
        ({"SLURM_PROCID": 5, "RANK": "-1"}, "slurm"),
        ({"RANK_ID": 5}, "ascend"),
    ],
)
def test_rank_from_variables(steptrace, tmp_path, variables, source):
    steptrace("run", "-o", tmp_path, *stepping_job(2), env=variables)
    [rank] = steptrace.json("report", tmp_path)["ranks"]
    assert (rank["rank"], rank["rank_source"]) == (5, source)


def test_missing_ranks_are_named(steptrace, tmp_path):
    steptrace("run", "-o", tmp_path, *stepping_job(2), env={"RANK": 1, "WORLD_SIZE": 5})
    assert "no record of ranks 0, 2-4" in steptrace("report", tmp_path).stdout


def test_children_without_a_rank_are_told_apart(steptrace, tmp_path):
    script = tmp_path / "job.py"
    script.write_text("""
import multiprocessing, os, steptrace
def work(count):
    for _ in range(count): steptrace.step()
    os._exit(0)
if __name__ == "__main__":
    steptrace.step()
    with steptrace.range("open across the forks"):
        for count, method in enumerate(["fork", "spawn", "forkserver"], 2):
            child = multiprocessing.get_context(method).Process(target=work, args=(count,))
            child.start()
            child.join()
""")
    wrapper = f"cd / && sh -c '{sys.executable} {script}'; true"
    steptrace("run", "-o", "out", "bash", "-c", wrapper, cwd=tmp_path)
    assert steps_by_rank(steptrace.json("report", tmp_path / "out")) == {0: 1, 1: 2, 2: 3, 3: 4}
    assert len(trace_files(tmp_path / "out")) == 1 + 4


def test_a_child_that_inherits_the_rank_is_its_helper(steptrace, tmp_path):
    job = "steptrace.step()\nif not os.fork(): steptrace.step(); os._exit(0)\nos.wait()"
    steptrace("run", "-o", tmp_path, *marks_job(job), env={"RANK": 3})
    [rank] = steptrace.json("report", tmp_path)["ranks"]
    assert [worker["role"] for worker in rank["workers"]] == ["helper"]


def test_a_fork_that_runs_no_handlers_and_an_exec(steptrace, tmp_path):
    job = f"""
import ctypes
steptrace.mark("parent")
fork = getattr(ctypes.PyDLL(None), "_Fork", os.fork)
if not fork():
    steptrace.mark("child")
    os._exit(0)
assert os.wait()[1] == 0
os.execv(sys.executable, {marks_job("steptrace.mark('after exec')")!r})
"""
    steptrace("run", "-o", tmp_path, *marks_job(job))
    marks = {e["name"]: e["pid"] for e in slices(steptrace, tmp_path) if e["ph"] != "X"}
    assert sorted(marks) == ["after exec", "child", "parent"]
    assert len(set(marks.values())) == 3


def test_c_marks(steptrace, tmp_path):
    job = steptrace.build / "jobs" / "marks"
    assert subprocess.run([job], capture_output=True, check=True).stdout == b"done\n"
    assert steptrace("run", "-o", tmp_path, job).stdout == "done\n"
    assert steps_by_rank(steptrace.json("report", tmp_path)) == {0: 4}
    names = Counter(event["name"] for event in slices(steptrace, tmp_path))
    assert [names[name] for name in ["outer", "handed over", "here", "never ended"]] == [4, 4, 4, 1]


@pytest.mark.torch
def test_bare_preload_traces_pytorch(steptrace, tmp_path):
    done = preloaded(steptrace, python_job("encoder_training.py"), tmp_path)
    assert done.returncode == 0
    assert "steptrace: " not in done.stderr
    [run] = tmp_path.glob("steptrace-*")
    report = steptrace.json("report", run)
    assert (steps_by_rank(report), report["notes"]) == ({0: 6}, [])
    assert steptrace.json("ops", run)["detailed_steps"] == [3]


def test_bare_preload_keeps_a_process_tree_in_one_attempt(steptrace, tmp_path):
    job = shlex.join(stepping_job(3))
    script = f"cd /; {job} & {job} & wait"
    assert (
        preloaded(steptrace, ["bash", "-c", script], tmp_path, STEPTRACE_OUTPUT="out").stderr == ""
    )
    assert steps_by_rank(steptrace.json("report", tmp_path / "out")) == {0: 3, 1: 3}


def test_bare_preload_leaves_no_file_without_events(steptrace, tmp_path):
    assert preloaded(steptrace, ["sh", "-c", f"{sys.executable} -c pass"], tmp_path).returncode == 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("adopts_orphans", [False, True])
def test_the_job_cannot_see_a_collector_that_it_started(steptrace, tmp_path, adopts_orphans):
    job = f"""
import ctypes, signal
ctypes.CDLL(None).prctl(36, {int(adopts_orphans)}, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
signal.signal(signal.SIGCHLD, lambda *_: sys.exit("SIGCHLD"))
before = os.listdir("/proc/self/fd"), os.listdir("/proc/self/task")
read_end, write_end = os.pipe()
os.set_inheritable(write_end, True)
steptrace.step()
os.close(write_end)
assert os.read(read_end, 1) == b""
os.close(read_end)
assert (os.listdir("/proc/self/fd"), os.listdir("/proc/self/task")) == before
try: os.wait()
except ChildProcessError: print("no child")
"""
    done = preloaded(steptrace, marks_job(job), tmp_path, STEPTRACE_OUTPUT="out")
    assert (done.returncode, done.stdout, done.stderr) == (0, "no child\n", "")
    assert steps_by_rank(steptrace.json("report", tmp_path / "out")) == {0: 1}


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"STEPTRACE_OUTPUT": "/dev/null/out"}, "/dev/null is not a directory"),
        ({"STEPTRACE_LEVEL": "loud"}, "unknown level 'loud'"),
    ],
)
def test_faults_under_bare_preload_only_warn(steptrace, tmp_path, variables, cause):
    done = preloaded(steptrace, stepping_job(5), tmp_path, **variables)
    [warning] = done.stderr.splitlines()
    assert done.returncode == 0
    assert cause in warning


def test_the_first_process_of_a_container_leaves_a_whole_run(steptrace, tmp_path):
    contained = ["unshare", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*contained, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a pid namespace")
    preloaded(steptrace, [*contained, *stepping_job(10)], tmp_path, STEPTRACE_OUTPUT="out")
    report = steptrace.json("report", tmp_path / "out")
    assert (steps_by_rank(report), report["notes"]) == ({0: 10}, [])


def test_a_job_in_another_network_namespace_is_whole_when_run_returns(steptrace, tmp_path):
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("cannot make a network namespace")
    done = steptrace("run", "-o", "a b", "unshare", "--net", *stepping_job(10), cwd=tmp_path)
    [verdict] = done.stderr.splitlines()
    assert "finished 10 steps" in verdict
    assert verdict.endswith("See: steptrace report 'a b'")


def test_a_warning_never_lands_in_the_jobs_own_file(steptrace, tmp_path):
    job = marks_job("os.close(2); data = open('data', 'w'); steptrace.step()")
    assert preloaded(steptrace, job, tmp_path, STEPTRACE_OUTPUT="/dev/null/out").returncode == 0
    assert (tmp_path / "data").read_text() == ""


def test_an_existing_preload_is_kept(steptrace, tmp_path):
    job = marks_job("print(os.environ['LD_PRELOAD']); steptrace.step()")
    done = steptrace("run", "-o", tmp_path, *job, env={"LD_PRELOAD": "libm.so.6 libutil.so.1"})
    assert done.stdout == f"libm.so.6:libutil.so.1:{steptrace.library}\n"


def test_each_launch_is_a_new_attempt(steptrace, tmp_path):
    steptrace("run", "-o", tmp_path, *marks_job("steptrace.step(); sys.exit(9)"), check=False)
    steptrace("run", "-o", tmp_path, *stepping_job(4))
    newest = steptrace.json("report", tmp_path)
    assert (newest["attempt"], steps_by_rank(newest)) == (2, {0: 4})
    assert [attempt["exit_code"] for attempt in newest["attempts"]] == [9, 0]
    assert steps_by_rank(steptrace.json("report", tmp_path, "--attempt", "1")) == {0: 1}
    assert "Attempt 1 exited with status 9" in steptrace("report", tmp_path).stdout


def test_launches_with_one_job_id_and_restart_count_are_one_attempt(steptrace, tmp_path):
    for restart, rank in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        variables = {"SLURM_JOB_ID": 77, "SLURM_RESTART_COUNT": restart, "SLURM_PROCID": rank}
        steptrace("run", *stepping_job(2 + restart), env=variables, cwd=tmp_path)
    run = tmp_path / "steptrace-77"
    assert steps_by_rank(steptrace.json("report", run)) == {0: 3, 1: 3}
    assert steps_by_rank(steptrace.json("report", run, "--attempt", "1")) == {0: 2, 1: 2}


def test_the_verdict_waits_for_a_rank_that_ends_just_after_the_command(steptrace, tmp_path):
    job = """
import subprocess
work = "import steptrace, sys, time; steptrace.step(); print(flush=True); sys.stdin.read(); "
other = subprocess.Popen(
    [sys.executable, "-c", work + "time.sleep(0.5)"], env={**os.environ, "RANK": "1"},
    stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
)
other.stdout.readline()
steptrace.step()
"""
    done = steptrace("run", "-o", tmp_path, *marks_job(job), env={"RANK": 0})
    [verdict] = done.stderr.splitlines()
    assert verdict.startswith("steptrace: 2 ranks finished 1 step")


def test_the_length_of_a_job_includes_its_start_up(steptrace, tmp_path):
    steptrace("run", "-o", tmp_path, *marks_job("time.sleep(1); steptrace.step()"))
    for command in "report", "watch":
        assert re.search(r"status 0 after [\d.]+ s\.", steptrace(command, tmp_path).stdout)
