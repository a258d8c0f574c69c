"""Jobs that die suddenly, treat their own process roughly, or start again."""

import ctypes.util
import platform
import random
import signal
import struct
import subprocess
from collections import Counter

import pytest

from support.runs import marks_job, slices, stepping_job, steps_by_rank, torchrun, trace_files

DEATHS = {"kill": signal.SIGKILL, "segfault": signal.SIGSEGV, "abort": signal.SIGABRT}


def marks(steptrace, run):
    return [event["name"] for event in slices(steptrace, run) if event["ph"] != "X"]


def library(name):
    return ctypes.util.find_library(name) or pytest.skip(f"lib{name} is not installed")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("death", DEATHS)
def test_a_sudden_death_loses_nothing(steptrace, tmp_path, death, seed):
    run, microseconds = tmp_path / "run", int(10 ** random.Random(f"{death}{seed}").uniform(2, 5.5))
    job = [steptrace.build / "jobs/sudden_death", death, microseconds, tmp_path / "counts"]
    assert steptrace("run", "-o", run, *job, check=False).returncode == -DEATHS[death]
    events = slices(steptrace, run)
    for thread, finished in enumerate(struct.unpack("3q", (tmp_path / "counts").read_bytes())):
        numbers = [int(e["name"][2:]) for e in events if e["name"].startswith(f"{thread} ")]
        assert numbers in (list(range(finished)), list(range(finished + 1)))
    still_open = {e["name"] for e in events if e.get("args", {}).get("state") == "still open"}
    assert still_open == {"open 0", "open 1", "open 2"}
    for command in "report", "ops":
        [note] = [note for note in steptrace.json(command, run)["notes"] if "still open" in note]
        assert all(name in note for name in still_open)
        assert "closed" not in note
    assert steptrace.json("report", run)["lost_events"] == 0


@pytest.mark.parametrize(("forks", "options"), [(2000, []), (300, ["--host-heap"])])
def test_forks_while_threads_allocate_and_load(steptrace, tmp_path, forks, options):
    job = [steptrace.build / "jobs/fork_storm", forks, library("zstd")]
    steptrace("run", "-o", tmp_path, *options, *job)
    assert Counter(marks(steptrace, tmp_path)) == {"child": forks // 25, "after exec": forks // 50}
    assert steps_by_rank(steptrace.json("report", tmp_path)) == {0: 2}


def test_a_job_that_closes_everything_moves_and_handles_every_signal(steptrace, tmp_path):
    job = """
import signal
seen = []
for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
    signal.signal(number, lambda number, _: (seen.append(number), steptrace.mark("handled")))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
def state():
    lines = open("/proc/self/status").read().splitlines()
    return [line for line in lines if line.startswith(("Sig", "Shd", "Threads")) and line[3] != "Q"]
before, result = state(), os.path.abspath("result")
for _ in range(3):
    os.closerange(0, 1 << 16)
    os.chdir("/")
    steptrace.step()
    assert os.open("/dev/null", os.O_RDONLY) == 0
    signal.raise_signal(signal.SIGUSR1)
with open(result, "w") as file:
    print(state() == before, seen == [signal.SIGUSR1] * 3, file=file)
"""
    env = steptrace.env({"LD_PRELOAD": steptrace.library, "STEPTRACE_OUTPUT": "out"})
    subprocess.run(marks_job(job), env=env, cwd=tmp_path, check=True, timeout=60)
    assert (tmp_path / "result").read_text() == "True True\n"
    assert steps_by_rank(steptrace.json("report", tmp_path / "out")) == {0: 3}
    assert marks(steptrace, tmp_path / "out") == ["handled"] * 3


@pytest.mark.parametrize("comes_first", [True, False])
@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc_minimal"])
def test_another_allocator_before_or_after_us(steptrace, tmp_path, allocator, comes_first):
    order = [library(allocator), str(steptrace.library)][:: 1 if comes_first else -1]
    env = steptrace.env({"LD_PRELOAD": ":".join(order), "STEPTRACE_OUTPUT": tmp_path})
    job = [steptrace.build / "jobs/fork_storm", "50", library("zstd")]
    done = subprocess.run(job, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert Counter(marks(steptrace, tmp_path)) == {"child": 2, "after exec": 1}


def test_an_inner_run_keeps_its_own_job(steptrace, tmp_path):
    inner = list(map(str, [steptrace.binary, "run", "-o", tmp_path / "inner", *stepping_job(5)]))
    job = f"import subprocess; steptrace.step(); subprocess.check_call({inner}); steptrace.step()"
    steptrace("run", "-o", tmp_path / "outer", *marks_job(job))
    for name, steps in ("outer", 2), ("inner", 5):
        report = steptrace.json("report", tmp_path / name)
        assert (steps_by_rank(report), report["notes"]) == ({0: steps}, [])


def test_an_outer_run_with_nothing_of_its_own_says_why(steptrace, tmp_path):
    inner = [steptrace.binary, "run", "-o", tmp_path / "inner", *stepping_job(5)]
    steptrace("run", "-o", tmp_path / "outer", *inner)
    assert steps_by_rank(steptrace.json("report", tmp_path / "inner")) == {0: 5}
    assert "another steptrace run" in steptrace("report", tmp_path / "outer").stdout


def test_an_inner_run_into_the_same_directory(steptrace, tmp_path):
    run = ["run", "-o", tmp_path]
    steptrace(*run, steptrace.binary, *run, *stepping_job(5))
    report = steptrace.json("report", tmp_path)
    assert (steps_by_rank(report), report["notes"]) == ({0: 5}, [])


def test_a_requeued_job_overwrites_nothing(steptrace, tmp_path):
    killed = marks_job("steptrace.step(); os.kill(os.getpid(), 9)")
    steptrace("run", *killed, env={"SLURM_JOB_ID": 7}, cwd=tmp_path, check=False)
    run = tmp_path / "steptrace-7"
    before = {path: path.read_bytes() for path in trace_files(run)}
    steptrace(
        "run", *stepping_job(3), env={"SLURM_JOB_ID": 7, "SLURM_RESTART_COUNT": 1}, cwd=tmp_path
    )
    assert {path: path.read_bytes() for path in before} == before
    report = steptrace.json("report", run)
    assert (report["attempt"], steps_by_rank(report)) == (2, {0: 3})
    assert steps_by_rank(steptrace.json("report", run, "--attempt", 1)) == {0: 1}


@pytest.mark.torch
def test_each_restart_by_torchrun_is_an_attempt(steptrace, tmp_path):
    job = f"""
restart, rank = int(os.environ["TORCHELASTIC_RESTART_COUNT"]), os.environ["RANK"]
for _ in range(2 + restart): steptrace.step()
if not restart and rank == "0":
    open({str(tmp_path / "ready")!r}, "w").close()
    time.sleep(60)
elif not restart:
    while not os.path.exists({str(tmp_path / "ready")!r}): time.sleep(0.01)
    sys.exit(5)
"""
    options = ["--max-restarts", 1, "--monitor-interval", 0.1, "--no-python"]
    run = tmp_path / "run"
    steptrace("run", "-o", run, "--", *torchrun(*options, *marks_job(job)))
    report = steptrace.json("report", run)
    assert (report["attempt"], steps_by_rank(report), report["findings"]) == (2, {0: 3, 1: 3}, [])
    first = steptrace.json("report", run, "--attempt", 1)
    assert steps_by_rank(first) == {0: 2, 1: 2}
    assert [(finding["kind"], finding["ranks"]) for finding in first["findings"]] == [
        ("crash", [1])
    ]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "aarch64"), reason="it uses clone() here")
def test_the_library_avoids_what_old_glibc_lacks_or_breaks(steptrace):
    """glibc 2.17's clone() overwrites the caller's thread id, and its next lock never returns."""
    listed = subprocess.check_output(["nm", "-Du", steptrace.library], text=True)
    needed = {word.partition("@")[0] for word in listed.split()}
    assert "shmget" in needed
    assert not needed & {"clone", "memfd_create", "reallocarray"}
