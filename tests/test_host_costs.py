"""Where a step's time goes on the host, and the findings when one cause takes over a tenth."""

import json
import os
import re
from pathlib import Path

import pytest

from support.runs import line_of, marks_job, python_job

pytestmark = [pytest.mark.quiet, pytest.mark.long]

JOB = "host_bound.py"
FAULTS = ["none", "loader", "workers", "gc", "checkpoint", "hog", "stall"]


@pytest.fixture(scope="module")
def jobs(steptrace, tmp_path_factory):
    """Each fault's report, and what the job measured itself."""
    folder = tmp_path_factory.mktemp("host")
    steptrace("run", "-o", folder / "run", "--", *python_job(JOB, folder / "truth", *FAULTS))
    truth = json.loads((folder / "truth").read_text())
    first = steptrace.json("report", folder / "run")["attempt"] - len(FAULTS) + 1
    return {
        fault: (steptrace.json("report", folder / "run", "--attempt", attempt), truth[fault])
        for attempt, fault in enumerate(FAULTS, first)
    }


def findings_of(report, cause):
    return [finding for finding in report["findings"] if finding["cause"] == cause]


@pytest.mark.torch
@pytest.mark.parametrize(
    ("fault", "cause", "comment"),
    [
        ("loader", "dataloader", "slow sample"),
        ("workers", "dataloader", "slow sample"),
        ("gc", "gc", "garbage"),
        ("checkpoint", "io", "checkpoint"),
        ("stall", "unknown", "stall"),
    ],
)
def test_names_the_cause_its_line_and_the_time_lost(jobs, fault, cause, comment):
    report, truth = jobs[fault]
    [finding] = findings_of(report, cause)
    assert (finding["kind"], finding["ranks"]) == ("slow_steps", [0])
    assert finding["where"] == line_of(JOB, comment)
    assert finding["where"] in finding["message"]
    # The kernel does not say in which part of a step a thread waited for a CPU.
    least_ns, most_ns = truth["lost_ns"], truth["lost_ns"] + truth["waited_ns"]
    assert 0.8 * least_ns <= finding["lost_ns"] <= 1.2 * most_ns
    assert report["slowdown"] >= finding["slowdown"] > 1.1
    assert finding["state"] == ("resolved" if fault == "stall" else "active")


@pytest.mark.torch
def test_names_the_process_that_took_the_core(jobs):
    report, truth = jobs["hog"]
    [finding] = findings_of(report, "cpu_contention")
    assert finding["rival_pid"] == truth["hog"]
    # The two share one core. Time from before the job must not dilute that.
    assert 40 <= int(re.search(r"hog.py\) took (\d+)% of a CPU", finding["message"])[1]) <= 60
    assert finding["lost_ns"] == pytest.approx(truth["lost_ns"], rel=0.2)


@pytest.mark.torch
def test_a_healthy_loop_has_none_of_them(jobs):
    report, _ = jobs["none"]
    assert not [each for each in report["findings"] if each["cause"] in ("dataloader", "gc", "io")]


@pytest.mark.torch
@pytest.mark.parametrize("split", ["mean_phase_ns", "mean_part_ns", "mean_thread_ns"])
def test_each_split_adds_up_to_the_step(jobs, split):
    for report, _ in jobs.values():
        [rank] = report["ranks"]
        assert min(rank[split].values()) >= 0
        assert sum(rank[split].values()) == rank["mean_step_ns"]


BUSY_AND_ASLEEP = """
import json, threading
def spin(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until: pass
def totals():
    faults = open("/proc/thread-self/stat").read().rpartition(")")[2].split()[7]
    return time.thread_time_ns(), int(faults)
steptrace.step(); time.sleep(0.1); steptrace.step()
before = totals()
for _ in range(10):
    spin(0.04); time.sleep(0.06); b"x" * (40 << 20); time.sleep(0.03)
    steptrace.step()
print(json.dumps([after - first for after, first in zip(totals(), before)]))
time.sleep(0.1)
"""


def test_a_thread_s_time_and_faults_agree_with_the_kernel(steptrace, tmp_path):
    result = steptrace("run", "-o", tmp_path, "--", *marks_job(BUSY_AND_ASLEEP))
    cpu_ns, faults = json.loads(result.stdout)
    [thread] = steptrace.json("host", tmp_path, "--steps", "3-12")["threads"]
    assert thread["on_cpu_ns"] == pytest.approx(cpu_ns, rel=0.1)
    assert thread["minor_faults"] == pytest.approx(faults, rel=0.1)
    assert thread["blocked_ns"] >= 0.8e9


@pytest.fixture
def half_a_cpu():
    """A cgroup of the test's own. Its list of processes."""
    for root, name, limit in (("cpu", "cpu.cfs_quota_us", "50000"), ("", "cpu.max", "50000")):
        group = Path("/sys/fs/cgroup", root, f"steptrace-test-{os.getpid()}")
        if not (group.parent / "cgroup.procs").exists() or not os.access(group.parent, os.W_OK):
            continue
        group.mkdir()
        try:
            if (group / name).exists():
                (group / name).write_text(limit)
                yield group / "cgroup.procs"
                return
        finally:
            group.rmdir()
    pytest.skip("no cgroup with a CPU quota can be made here")


def test_names_a_cgroup_s_quota(steptrace, tmp_path, half_a_cpu):
    job = marks_job(
        f"open('{half_a_cpu}', 'w').write('0')\n"
        "for _ in range(20):\n"
        "    until = time.thread_time() + 0.05\n"
        "    while time.thread_time() < until: pass\n"
        "    steptrace.step()"
    )
    steptrace("run", "-o", tmp_path, "--", *job)
    report = steptrace.json("report", tmp_path)
    [finding] = findings_of(report, "cpu_contention")
    assert "out of CPU quota" in finding["message"]
    [rank] = report["ranks"]
    assert rank["mean_throttled_ns"] == pytest.approx(rank["mean_step_ns"] / 2, rel=0.3)


def test_a_slow_disk_write_is_io_with_its_file(steptrace, tmp_path):
    job = marks_job(
        "data = bytes(32 << 20)\n"
        "for _ in range(12):\n"
        f"    with open('{tmp_path}/log.bin', 'wb') as file: file.write(data)\n"
        "    steptrace.step()"
    )
    steptrace("run", "-o", tmp_path / "run", "--host-sys", "osrt", "--", *job)
    finding = findings_of(steptrace.json("report", tmp_path / "run"), "io")[0]
    assert finding["where"] == "<string>:4"
    assert any(f"{tmp_path}/log.bin" in line for line in finding["evidence"])
