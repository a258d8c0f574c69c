"""A collector that is killed or stalled, under `run` and under a bare LD_PRELOAD."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

from support.runs import JOBS, foreign_libtorch, slices, stepping_job, steps_by_rank
from support.trouble import Job, line, troubles, wait_until

# Each job has its run directory as its argument, and signals only that run's collector.
PRELUDE = """
import gc, os, signal, subprocess, sys, time, steptrace
gc.disable()  # its pauses are events too
def collectors():
    def is_ours(pid):
        try: words = open(f"/proc/{pid}/cmdline", "rb").read().split(bytes(1))
        except OSError: return False
        return words[1:3] == [b"collector", os.fsencode(sys.argv[1])]
    return [int(pid) for pid in os.listdir("/proc") if is_ours(pid)]
def await_collector(meanwhile=lambda: time.sleep(0.01)):
    deadline = time.monotonic() + 30
    while not collectors():
        assert time.monotonic() < deadline
        meanwhile()
    return collectors()[0]
def kill_collector():
    pid = await_collector()
    os.kill(pid, signal.SIGKILL)
    while pid in collectors(): pass
def write_out():
    subprocess.run([os.environ["TOOL"], "report", sys.argv[1]], capture_output=True)
steps = 0
def step(pause=0.002):
    global steps
    steps += 1
    steptrace.mark(f"in {steps}")
    time.sleep(pause)
    steptrace.step()
"""

either_way = pytest.mark.parametrize("way", ["run", "preload"])


def trace(steptrace, way, run, job, env=None, library=None):
    command = [sys.executable, "-c", PRELUDE + job, run]
    env = {"TOOL": steptrace.binary, **(env or {})}
    if way == "run":
        return steptrace("run", "-o", run, *command, env=env, timeout=60)
    env = steptrace.env(
        {"LD_PRELOAD": library or steptrace.library, "STEPTRACE_OUTPUT": run, **env}
    )
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


def faults_found(report):
    """These jobs rightly have slow steps: they look for the collector, on a loaded machine."""
    return [finding for finding in report["findings"] if finding["kind"] != "slow_steps"]


def steps_marked(steptrace, run):
    events = slices(steptrace, run)
    return [int(event["name"][3:]) for event in events if event["name"].startswith("in ")]


@either_way
def test_a_killed_collector_is_replaced(steptrace, tmp_path, way):
    job = """
for _ in range(2):
    for _ in range(20): step()
    write_out()
    for _ in range(30):
        for _ in range(300): steptrace.mark("filler")
        step(0)
    time.sleep(0.03)  # for the collector to take them
    kill_collector()
    await_collector(step)
for _ in range(20): step()
print(steps)
"""
    done = trace(steptrace, way, tmp_path, job)
    assert done.returncode == 0
    assert way == "run" or done.stderr == ""
    total, report = int(done.stdout), steptrace.json("report", tmp_path)
    assert (steps_by_rank(report), report["other_processes"]) == ({0: total}, [])
    assert (report["ranks"][0]["workers"], faults_found(report)) == ([], [])
    assert any("collector was killed" in note for note in report["notes"])
    assert not any("No end" in note for note in report["notes"])
    seen = steps_marked(steptrace, tmp_path)
    assert seen == sorted(set(seen))
    assert seen[:20] + seen[-20:] == [*range(1, 21), *range(total - 19, total + 1)]
    # The ends of steps, and the collector's own samples, are events too.
    fillers = sum(event["name"] == "filler" for event in slices(steptrace, tmp_path))
    missing = 18000 - fillers + total - len(seen)
    assert missing <= report["lost_events"] <= missing + 300
    last = slices(steptrace, tmp_path, "--steps", total)
    assert [event["name"] for event in last if event["name"].startswith("in ")] == [f"in {total}"]


def test_a_job_that_ends_before_it_notices_is_still_recorded(steptrace, tmp_path):
    done = trace(steptrace, "preload", tmp_path, "step(); write_out(); kill_collector(); step()")
    assert (done.returncode, done.stderr) == (0, "")
    assert steps_marked(steptrace, tmp_path) == [1, 2]


def test_run_replaces_the_collector_of_a_job_that_records_nothing_more(steptrace, tmp_path):
    job = """
step(); write_out(); kill_collector()
await_collector(); write_out()
steptrace.mark("in 2")
os._exit(0)
"""
    trace(steptrace, "run", tmp_path, job)
    assert steps_marked(steptrace, tmp_path) == [1, 2]


def test_stacks_keep_their_names_and_a_refilled_cache_is_no_leak(steptrace, tmp_path):
    job = f"""
import collections, ctypes
sys.path.insert(0, {str(JOBS / "foreign_torch")!r})
import torch
library = ctypes.CDLL(os.environ["FOREIGN_LIBTORCH"])
library.allocate.restype = ctypes.c_void_p
def early(): return library.allocate(64 << 20)
def late(): return library.allocate(32 << 20)
def cached(): return ctypes.c_void_p(library.allocate(1 << 16))
def leaked(): return [library.allocate(1 << 10) for _ in range(50)]
step()
kept, cache = [early()], collections.deque(cached() for _ in range(300))
for i in range(200):
    if i == 40:
        write_out(); kill_collector(); await_collector(step)
        kept.append(late())
    library.release(cache.popleft())
    cache.append(cached())
    if i >= 40: leaked()
    step(0)
"""
    run, env = tmp_path / "run", {"FOREIGN_LIBTORCH": foreign_libtorch(tmp_path, "-DALLOCATES")}
    assert trace(steptrace, "preload", run, job, env).returncode == 0

    def largest_holder(*options):
        holder = steptrace.json("memory", run, *options)["pools"][0]["holders_at_end"][0]
        return holder["bytes"], holder["stack"][0].split()[0]

    assert largest_holder("--steps", "1-30") == (64 << 20, "early")
    assert largest_holder() == (32 << 20, "late")
    memory = steptrace.json("memory", run)
    [leak] = memory["findings"]
    assert leak["bytes_per_step"] == pytest.approx(50 << 10, rel=0.05)
    for answer in memory, steptrace.json("report", run):
        assert any("start again from zero" in note for note in answer["notes"])


@pytest.mark.quiet
def test_job_and_collector_killed_together(steptrace, tmp_path):
    job = """
for _ in range(5): step()
collector = await_collector()
steptrace.range("never left").__enter__()
until = time.monotonic() + float(os.environ["SECONDS"])
times = []
def kept_from_cpu(): return int(open(f"/proc/{collector}/schedstat").read().split()[1]) / 1e9
while time.monotonic() < until:
    step(0.001)
    times.append((steps, time.monotonic()))
now = time.monotonic()
os.kill(collector, signal.SIGSTOP)
while open(f"/proc/{collector}/stat").read().split()[2] != "T": pass
must_be_kept = now - 0.25 - kept_from_cpu()
os.kill(collector, signal.SIGKILL)
print(max((number for number, at in times if at < must_be_kept), default=0), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    for seconds in 0.39, 0.46, 0.53:
        run = tmp_path / str(seconds)
        done = trace(steptrace, "preload", run, job, {"SECONDS": seconds})
        assert done.returncode == -signal.SIGKILL
        seen = steps_marked(steptrace, run)
        assert seen == list(range(1, len(seen) + 1))
        assert len(seen) >= int(done.stdout)
        assert any("cut off" in note for note in steptrace.json("report", run)["notes"])


# The collector goes on only after the job and its child have done their work.
STEPS = 30000
STALLED_JOB = f"""
step()
collector = await_collector()
stall()
try:
    ready, done = os.pipe(), os.pipe()
    if not os.fork():
        steptrace.mark("attached meanwhile")
        os.write(ready[1], b".")
        os.read(done[0], 1)
        os._exit(0)
    os.read(ready[0], 1)
    if not os.fork():
        steptrace.mark("came and went")
        os._exit(0)
    os.wait()
    for _ in range(9000): steptrace.mark("m" * 1000)
    for _ in range({STEPS}): steptrace.step()
finally:
    go_on()
write_out()
os.write(done[1], b".")
os.wait()
steptrace.mark("afterwards")
steptrace.step()
"""


def check_stalled_run(steptrace, run, done):
    assert done.returncode == 0
    assert "untraced" not in done.stderr
    report = steptrace.json("report", run)
    assert (steps_by_rank(report), faults_found(report)) == ({0: STEPS + 2}, [])
    assert any("began and ended while the collector was stalled" in n for n in report["notes"])
    assert not any("schedstat" in note for note in report["notes"])
    names = Counter(event["name"] for event in slices(steptrace, run))
    assert names["afterwards"] == names["attached meanwhile"] == 1
    steps_seen = sum(count for name, count in names.items() if name.startswith("step"))
    assert report["lost_events"] == pytest.approx(
        9000 - names["m" * 1000] + STEPS + 3 - steps_seen, abs=2
    )
    assert steps_seen < STEPS


@either_way
def test_a_stopped_collector_holds_up_nobody(steptrace, tmp_path, way):
    job = """
def stall(): os.kill(collector, signal.SIGSTOP)
def go_on(): os.kill(collector, signal.SIGCONT)
"""
    check_stalled_run(steptrace, tmp_path, trace(steptrace, way, tmp_path, job + STALLED_JOB))


def test_a_stalled_disk_holds_up_nobody(steptrace, tmp_path):
    """In a copy of the installation, whose collector has a stand-in for the disk."""
    flag, disk, program = tmp_path / "stalled", tmp_path / "disk.so", tmp_path / "bin/steptrace"
    source = JOBS / "stalling_disk/stalling_disk.c"
    subprocess.check_call(["cc", "-shared", "-fPIC", f'-DFLAG="{flag}"', source, "-o", disk])
    for folder in "bin", "lib":
        (tmp_path / folder).mkdir()
    program.write_text(f'#!/bin/sh\nLD_PRELOAD={disk} exec {steptrace.binary} "$@"\n')
    program.chmod(0o700)
    library = shutil.copy(steptrace.library, tmp_path / "lib")
    job = f"""
def stall():
    open("{flag}", "w").close()
    steptrace.mark("for the disk")
    time.sleep(0.5)
def go_on(): os.unlink("{flag}")
"""
    run = tmp_path / "run"
    done = trace(steptrace, "preload", run, job + STALLED_JOB, library=library)
    check_stalled_run(steptrace, run, done)


def test_run_ends_with_its_job_though_the_collector_is_stopped(steptrace, tmp_path):
    job = "step(); collector = await_collector(); print(collector); os.kill(collector, 19)"
    done = trace(steptrace, "run", tmp_path, job)
    os.kill(int(done.stdout), signal.SIGCONT)
    assert "The run is incomplete: the collector is stopped" in done.stderr
    assert steps_by_rank(steptrace.json("report", tmp_path)) == {0: 1}


def test_without_system_v_memory_the_collector_lends_the_ring(steptrace, tmp_path):
    if subprocess.run(["unshare", "--ipc", "true"], capture_output=True).returncode:
        pytest.skip("cannot make an IPC namespace")
    steptrace("run", "-o", tmp_path, "unshare", "--ipc", *stepping_job(10))
    report = steptrace.json("report", tmp_path)
    assert (steps_by_rank(report), report["notes"], report["other_processes"]) == ({0: 10}, [], [])


@pytest.mark.torch
@pytest.mark.long
def test_a_hang_keeps_its_culprit_across_killed_collectors(steptrace, tmp_path):
    """One is killed before it has noticed the hang, and the next after."""

    def has_another_collector(old):
        with contextlib.suppress(AssertionError):
            return job.collector() != old

    def replace_collector():
        old = job.collector()
        os.kill(old, signal.SIGKILL)
        wait_until(lambda: has_another_collector(old), "a new collector")

    def all_have_stepped():
        report = steptrace("report", job.run, "--json", check=False).stdout
        return report and steps_by_rank(json.loads(report)) == dict.fromkeys(range(4), 3)

    with Job(steptrace, tmp_path, "sleeps", options=("--hang-after", "2")) as job:
        wait_until(all_have_stepped, "three steps")
        time.sleep(0.5)
        all_have_stepped()
        for _ in range(2):
            replace_collector()
            job.await_words("HANG  Rank 2 ")
        time.sleep(0.5)
        [hang] = troubles(steptrace, job.run)
    assert (hang["ranks"], hang["waiting_ranks"], hang["where"]) == ([2], [0, 1, 3], line("sleep"))
    assert hang["collective"]["where"] == line("all_reduce")
    assert "is over" not in job.said()
