"""CPU sampling of real jobs, read through the folded flame graph. Jobs work by their CPU clocks."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.pythons import VERSIONS, find_python
from support.runs import JOBS, line_of, python_job, stepping_job, trace_files

SECOND = 10**9
JOB = "sampled_python.py"


def perf_works(steptrace):
    report = steptrace("doctor", "--python", "true", check=False).stdout
    return re.search(r"^ok +perf ", report, re.MULTILINE) is not None


@pytest.fixture(scope="module")
def perf(steptrace):
    if not perf_works(steptrace):
        pytest.skip("perf_event_open is refused here")


class Profile:
    def __init__(self, steptrace, run, *options):
        exported = steptrace("export", run, "--format", "folded", "--cpu", "-o", "-", *options)
        lines = (line.rsplit(" ", 1) for line in exported.stdout.splitlines())
        self.stacks = {stack: int(ns) for stack, ns in lines}
        self.notes = exported.stderr

    def seconds(self, *parts):
        """In the stacks that hold all these parts, in this order."""
        pattern = re.compile(".*".join(map(re.escape, parts)))
        return sum(ns for stack, ns in self.stacks.items() if pattern.search(stack)) / SECOND


def sample(steptrace, run, *job, hz=200):
    steptrace("run", "-o", run, "--sample-hz", hz, "--", *job)
    return Profile(steptrace, run)


def native_job(steptrace, work):
    return [steptrace.build / "jobs" / "sampled_native", work]


def at(comment):
    return f"({line_of(JOB, comment)})"


def assert_three_to_one(profile):
    major, minor = profile.seconds("major_part", "burn"), profile.seconds("minor_part", "burn")
    assert major / (major + minor) == pytest.approx(0.75, abs=0.07)
    assert major + minor == pytest.approx(1.5, rel=0.25)


def test_python_functions_get_their_share_and_a_sleep_gets_none(steptrace, tmp_path):
    profile = sample(steptrace, tmp_path, *python_job(JOB, "shares"))
    assert_three_to_one(profile)
    assert profile.seconds(at("burning")) > 0.8 * profile.seconds("burn (")
    assert profile.seconds(at("sleeping")) < 0.06


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.quiet
def test_stacks_equal_pythons_own_in_every_thread(steptrace, tmp_path, version):
    job = [find_python(version), JOBS / JOB, "everywhere"]
    done = steptrace("run", "-o", tmp_path, "--sample-hz", 500, "--", *job)
    callers = {
        stack.removeprefix("rank 0;").partition(";report_and_burn (")[0]
        for stack in Profile(steptrace, tmp_path).stacks
        if ";report_and_burn (" in stack
    }
    expected = set(done.stdout.splitlines())
    assert len(expected) == 24
    assert callers == expected


def test_a_call_is_shown_under_the_line_that_made_it(steptrace, tmp_path):
    profile = sample(steptrace, tmp_path, *python_job(JOB, "tiny_calls"), hz=1000)
    lines = profile.seconds(at("calls first")) + profile.seconds(at("calls second"))
    wrong = profile.seconds(at("calls first"), "second (")
    wrong += profile.seconds(at("calls second"), "first (")
    assert lines > 0.2
    assert wrong < 0.01 * lines


def test_native_frames_hang_under_their_own_python_line(steptrace, tmp_path, perf):
    profile = sample(steptrace, tmp_path, *python_job(JOB, "libraries"))
    assert profile.seconds(at("compressing"), ";deflate") > 0.2
    assert profile.seconds(at("hashing"), ";deflate") == 0
    assert profile.seconds(at("compressing"), "libcrypto") == 0
    assert profile.seconds(at("compressing"), "_PyEval_EvalFrameDefault") == 0


def test_a_busy_thread_is_found_among_hundreds(steptrace, tmp_path):
    profile = sample(steptrace, tmp_path, *python_job(JOB, "crowd"))
    assert profile.seconds("_bootstrap (", "burn (") == pytest.approx(1.5, rel=0.35)


def test_a_c_program_is_a_rank_with_whole_stacks(steptrace, tmp_path, perf):
    profile = sample(steptrace, tmp_path, *native_job(steptrace, "shares"))
    assert_three_to_one(profile)
    assert profile.seconds("rank 0;_start (", ";main (", ";major_part (", ";burn (") > 0.8


@pytest.mark.parametrize(
    ("work", "path"),
    [("clock", [";read_the_clock (", "[vdso]"]), ("signal", [";in_handler (", ";burn ("])],
)
def test_unwinding_passes_the_vdso_and_signal_frames(steptrace, tmp_path, perf, work, path):
    profile = sample(steptrace, tmp_path, *native_job(steptrace, work))
    assert profile.seconds(";main (", *path) > 0.2


def test_threads_shorter_than_a_period_are_sampled_or_counted(steptrace, tmp_path, perf):
    profile = sample(steptrace, tmp_path, *native_job(steptrace, "threads"), hz=100)
    assert profile.seconds(";short_thread (") > 0.2
    assert profile.seconds() == pytest.approx(1.2, rel=0.35)


def test_no_system_call_is_interrupted(steptrace, tmp_path):
    job = native_job(steptrace, "blocking")
    assert steptrace("run", "-o", tmp_path, "--sample-hz", 2000, "--", *job).stdout == "0\n"
    assert Profile(steptrace, tmp_path).seconds() > 0.3


def test_shells_and_their_tools_leave_no_file(steptrace, tmp_path):
    script = 'for i in 1 2 3; do ls / | cat >/dev/null; done; env timeout 60 "$@"; sleep 0'
    sample(steptrace, tmp_path, "sh", "-c", script, "sh", *native_job(steptrace, "clock"))
    assert len(steptrace.json("report", tmp_path)["ranks"]) == 1
    assert len(trace_files(tmp_path)) == 2  # with the launcher's


def test_a_systems_program_is_sampled_if_it_is_the_command(steptrace, tmp_path):
    job = ["/usr/bin/awk", "BEGIN { for (i = 0; i < 1e7; i++) sum += i }"]
    assert sample(steptrace, tmp_path, *job).seconds("rank 0;") > 0.05


def test_a_rate_too_high_is_lowered_with_one_note(steptrace, tmp_path):
    profile = sample(steptrace, tmp_path, *native_job(steptrace, "shares"), hz=1_000_000)
    report = steptrace.json("report", tmp_path)
    [rate] = re.findall(r"lowered from 1,000,000 Hz to ([\d,]+) Hz", json.dumps(report["notes"]))
    assert int(rate.replace(",", "")) <= 5000
    assert report["lost_events"] == 0
    assert profile.seconds() == pytest.approx(1.5, rel=0.35)


def test_refused_perf_leaves_python_stacks_and_a_note(steptrace, tmp_path):
    filtered = [steptrace.build / "jobs" / "without_perf", steptrace.binary]
    command = [*filtered, "run", "-o", tmp_path, "--sample-hz", "--", *python_job(JOB, "shares")]
    subprocess.run(command, env=steptrace.env(), check=True)
    profile = Profile(steptrace, tmp_path)
    assert "perf_event_open is refused" in profile.notes
    assert_three_to_one(profile)
    doctor = subprocess.run([*filtered, "doctor", "--python", "true"], capture_output=True)
    assert re.search(rb"^no +perf ", doctor.stdout, re.MULTILINE)
    assert re.search(rb"^ok +stacks ", doctor.stdout, re.MULTILINE)


def test_an_ordinary_user_gets_time_in_system_calls_too(steptrace, perf):
    python = shutil.which("python3", path="/usr/bin") if os.getuid() == 0 else sys.executable
    if not python:
        pytest.skip("no Python that another user may run")
    user = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        for part in ("bin", "lib"):
            shutil.copytree(steptrace.build / part, folder / part)
        job = [python, shutil.copy(JOBS / JOB, folder), "system_calls"]
        command = [folder / "bin/steptrace", "run", "-o", "run", "--sample-hz", "--", *job]
        subprocess.run(command, env=steptrace.env(), cwd=folder, check=True, **user)
        profile = Profile(steptrace, folder / "run")
    reading = at("reading").replace(str(JOBS), name)
    assert profile.seconds(reading) == pytest.approx(0.75, rel=0.35)
    assert profile.seconds("burn (") == pytest.approx(0.75, rel=0.35)
    assert profile.seconds("burn (", "(kernel)") < 0.15


@pytest.fixture(scope="module")
def training(steptrace, tmp_path_factory):
    run = tmp_path_factory.mktemp("training")
    sample(steptrace, run, *python_job("sampled_training.py"))
    return run


@pytest.mark.torch
def test_loader_workers_and_operators_are_sampled(steptrace, training, perf):
    profile = Profile(steptrace, training, "--rank", 0)
    assert profile.seconds("rank 0 loader workers;", "__getitem__ (") == pytest.approx(0.9, rel=0.3)
    if platform.machine() == "x86_64":
        assert profile.seconds("rank 0;", "forward (", "libtorch_cpu.so") > 0.05


@pytest.mark.torch
def test_steps_select_samples_and_can_be_compared(steptrace, training):
    chosen = Profile(steptrace, training, "--steps", "11-20")
    assert chosen.seconds("extra_work (") == pytest.approx(0.3, rel=0.35)
    assert 0.1 < chosen.seconds("loader workers;", "__getitem__ (") < 0.6
    assert Profile(steptrace, training, "--steps", "22-30").seconds("extra_work (") == 0

    options = ["--cpu", "--steps", "11-20", "--baseline", "@22-30", "-o", "-"]
    lines = steptrace("export", training, "--format", "folded", *options).stdout.splitlines()
    sides = [list(map(int, line.split()[-2:])) for line in lines if "extra_work (" in line]
    before, after = map(sum, zip(*sides))
    assert (before, after / SECOND) == (0, chosen.seconds("extra_work ("))
    page = steptrace("export", training, "--format", "flamegraph", *options).stdout
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page, re.DOTALL)[1])
    assert (data["title"], data["unit"]) == ("CPU time", "ns")
    assert sum(node[3] for node in data["nodes"]) == sum(chosen.stacks.values())


def test_a_run_without_samples_says_how_to_get_them(steptrace, tmp_path):
    steptrace("run", "-o", tmp_path, "--", *stepping_job(3))
    profile = Profile(steptrace, tmp_path)
    assert profile.stacks == {}
    assert "record it with --sample-hz" in profile.notes
    for options in (["-f", "chrome"], ["-f", "folded", "--memory", "live"]):
        done = steptrace("export", tmp_path, "--cpu", *options, "-o", "-", check=False)
        assert done.returncode == 2
