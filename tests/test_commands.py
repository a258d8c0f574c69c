"""The command line: the job's status and signals, bad input, damaged runs, empty runs."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest

from support.runs import (
    FIND_COLLECTOR,
    marks_job,
    slices,
    stepping_job,
    steps_by_rank,
    the_one_line,
    trace_files,
)

READERS = [["report"], ["ops"], ["export", "--format", "chrome", "-o", "-"], ["host"]]


@pytest.fixture(scope="module")
def long_run(steptrace, tmp_path_factory):
    """Enough ranges to fill several blocks."""
    run = tmp_path_factory.mktemp("long")
    job = """
for step in range(40):
    for index in range(60): steptrace.mark(f"{step} {index} " + os.urandom(400).hex())
    steptrace.step()
"""
    steptrace("run", "-o", run, *marks_job(job))
    return run


@pytest.fixture
def copied(long_run, tmp_path):
    run = shutil.copytree(long_run, tmp_path / "run")
    return run, max(trace_files(run), key=lambda path: path.stat().st_size)


def start(steptrace, run, code, **options):
    command = [steptrace.binary, "run", "-o", run, *marks_job(code)]
    process = subprocess.Popen(
        command, env=steptrace.env(), stdout=subprocess.PIPE, text=True, **options
    )
    return process, process.stdout.readline()


def test_run_exits_as_the_job_did(steptrace, tmp_path):
    assert steptrace("run", "-o", tmp_path, "sh", "-c", "exit 42", check=False).returncode == 42
    job = marks_job("steptrace.step()\nwith steptrace.range('last'): os.kill(os.getpid(), 9)")
    assert steptrace("run", "-o", tmp_path, *job, check=False).returncode == -signal.SIGKILL
    assert steptrace.json("report", tmp_path)["attempts"][1]["exit_signal"] == signal.SIGKILL
    assert "last" in [event["name"] for event in slices(steptrace, tmp_path)]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGHUP])
def test_run_passes_signals_on(steptrace, tmp_path, number):
    job = f"import signal\nsignal.signal({int(number)}, lambda *_: sys.exit(5))\n"
    process, _ = start(steptrace, tmp_path, job + "print(flush=True); time.sleep(60)")
    with process:
        process.send_signal(number)
        assert process.wait() == 5


def test_a_signal_to_the_whole_group_arrives_once(steptrace, tmp_path):
    job = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print(flush=True)
signal.sigwait([signal.SIGTERM])
sys.exit(0 if signal.sigtimedwait([signal.SIGTERM], 0.3) else 6)
"""
    process, _ = start(steptrace, tmp_path, job, start_new_session=True)
    with process:
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait() == 6


def test_the_job_gets_the_terminal_and_one_interrupt(steptrace, tmp_path):
    job = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("owner", os.tcgetpgrp(0) == os.getpgrp(), flush=True)
signal.sigwait([signal.SIGINT])
sys.exit(0 if signal.sigtimedwait([signal.SIGINT], 0.3) else 6)
"""
    terminal, job_side = os.openpty()
    command = ["setsid", "--ctty", "--wait", steptrace.binary, "run", "-o", tmp_path]
    streams = {"stdin": job_side, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, *marks_job(job)], env=steptrace.env(), **streams) as process:
        assert process.stdout.readline() == b"owner True\n"
        os.write(terminal, b"\x03")
        assert process.wait() == 6
    os.close(terminal)
    os.close(job_side)


def test_the_job_inherits_signal_settings_and_descriptors_unchanged(steptrace, tmp_path):
    job = ["sh", "-c", "grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd"]
    untraced = subprocess.run(job, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert steptrace("run", "-o", tmp_path, *job).stdout == untraced.stdout


def test_a_live_run_reads(steptrace, tmp_path):
    job = "steptrace.step(); steptrace.step(); print(flush=True); time.sleep(60)"
    process, _ = start(steptrace, tmp_path, job)
    with process:
        report = steptrace.json("report", tmp_path)
        process.terminate()
    assert steps_by_rank(report) == {0: 2}
    assert "still running" in report["notes"][0]


def test_a_full_ring_drops_detail_counts_it_and_keeps_the_steps(steptrace, tmp_path):
    job = f"""
import gc, signal
gc.disable()  # its pauses are events too
steptrace.step()
{FIND_COLLECTOR}
os.kill(collector, signal.SIGSTOP)
try:
    for _ in range(20):
        for _ in range(1000): steptrace.mark("m" * 1000)
        steptrace.step()
finally:
    os.kill(collector, signal.SIGCONT)
"""
    steptrace("run", "-o", tmp_path, *marks_job(job), tmp_path)
    report = steptrace.json("report", tmp_path)
    kept = sum(event["name"] == "m" * 1000 for event in slices(steptrace, tmp_path))
    assert steps_by_rank(report) == {0: 21}
    assert 0 < kept == 20_000 - report["lost_events"] < 20_000
    assert "events were lost" in report["notes"][0]


@pytest.mark.parametrize("clock", ["", "monotonic"])
def test_times_agree_with_the_jobs_own_clock(steptrace, tmp_path, clock):
    job = """
steptrace.step()
before = time.monotonic_ns(); steptrace.step(); inner = time.monotonic_ns()
time.sleep(0.3)
slept = time.monotonic_ns() - inner; steptrace.step()
print(slept, time.monotonic_ns() - before)
"""
    started = time.time_ns()
    done = steptrace("run", "-o", tmp_path, *marks_job(job), env={"STEPTRACE_CLOCK": clock})
    least, most = map(int, done.stdout.split())
    report = steptrace.json("report", tmp_path, "--steps", "3")
    assert least - 5000 <= report["ranks"][0]["median_step_ns"] <= most + 5000
    assert started <= report["attempts"][0]["begin_ns"] <= time.time_ns()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "no command"),
        (["fly"], "unknown command 'fly'"),
        (["run"], "no command to run"),
        (["run", "-o"], "--output needs a value"),
        (["run", "--loud", "true"], "unknown option '--loud'"),
        (["run", "--level", "loud", "true"], "unknown level 'loud'"),
        (["run", "--steps", "9-3", "true"], "ends before it starts"),
        (["run", "--level", "step", "--steps", "3", "true"], "level step has none"),
        (["report"], "no run given"),
        (["report", "x", "--rank", "one"], "'one' is not a list"),
        (["ops", "x", "--from", "soon"], "'soon' is not a number of seconds"),
        (["export", "x", "-o", "y"], "--format is needed"),
        (["export", "x", "--format", "gif", "-o", "y"], "unknown format 'gif'"),
    ],
)
def test_wrong_usage(steptrace, tmp_path, words, cause):
    assert cause in the_one_line(steptrace(*words, check=False, cwd=tmp_path), 2)
    assert list(tmp_path.iterdir()) == []


def test_a_command_that_cannot_run(steptrace, tmp_path):
    (tmp_path / "plain").write_text("")
    for name, cause in [("no-such", "command not found"), ("./plain", "Permission denied")]:
        line = the_one_line(steptrace("run", name, check=False, cwd=tmp_path), 1)
        assert f"cannot run {name}: {cause}" in line
    assert [path.name for path in tmp_path.iterdir()] == ["plain"]


@pytest.mark.parametrize("directory", ["/proc/run", "/dev/null/run", "/sys"])
def test_an_unusable_directory_is_refused_before_the_job_starts(steptrace, directory):
    line = the_one_line(steptrace("run", "-o", directory, "echo", "started", check=False), 1)
    assert os.path.dirname(directory) in line


@pytest.mark.parametrize("reader", READERS)
def test_a_path_that_is_no_run(steptrace, tmp_path, reader):
    (tmp_path / "notes.txt").write_text("hello")
    for path, cause in [
        (tmp_path / "absent", "No such file"),
        (tmp_path, "is not a steptrace run"),
        (tmp_path / "notes.txt", "is not a steptrace run"),
    ]:
        line = the_one_line(steptrace(*reader, path, check=False), 1)
        assert str(path) in line
        assert cause in line


@pytest.mark.parametrize(
    ("option", "recorded"),
    [("--rank", "has rank 0"), ("--steps", "has steps 1-40"), ("--attempt", "has attempt 1")],
)
def test_asking_for_what_was_not_recorded(steptrace, long_run, option, recorded):
    assert recorded in the_one_line(steptrace("report", long_run, option, "99", check=False), 1)


def test_selecting_steps_and_times(steptrace, long_run):
    [rank] = steptrace.json("report", long_run, "--steps", "5,30-32,39-")["ranks"]
    assert (rank["steps"], rank["first_step"], rank["last_step"]) == (6, 5, 40)
    assert steps_by_rank(steptrace.json("report", long_run, "--from", "0", "--to", "999")) == {
        0: 40
    }
    late = steptrace("report", long_run, "--from", "999", check=False)
    assert "--from is after the end" in the_one_line(late, 1)


def test_a_cut_file_is_read_up_to_the_cut(steptrace, copied):
    run, file = copied
    os.truncate(file, file.stat().st_size * 2 // 3)
    report = steptrace.json("report", run)
    assert 0 < report["ranks"][0]["steps"] == report["ranks"][0]["last_step"] < 40
    assert sum(f"{file} is cut short" in note for note in report["notes"]) == 1


def test_a_corrupt_file_is_read_around_the_damage(steptrace, copied):
    run, file = copied
    with file.open("r+b") as stream:
        stream.seek(file.stat().st_size // 2)
        stream.write(b"\xff" * 100)
    report = steptrace.json("report", run)
    [rank] = report["ranks"]
    assert (rank["first_step"], rank["last_step"]) == (1, 40)
    assert rank["steps"] < 40
    assert report["notes"] == [f"{file} is corrupt in places; the rest of it was read."]
    assert "is corrupt" in steptrace(*READERS[2], run).stderr


@pytest.mark.parametrize("content", [b"", b"not a trace" * 100])
def test_a_run_with_nothing_readable(steptrace, copied, content):
    run, file = copied
    file.write_bytes(content)
    assert str(file) in steptrace("report", run).stdout
    for other in trace_files(run):
        other.write_bytes(content)
    assert ".stt is c" in the_one_line(steptrace("report", run, check=False), 1)


def test_a_failed_export_leaves_no_file(steptrace, long_run, tmp_path):
    words = ["export", long_run, "--format", "chrome", "-o", tmp_path / "out.json"]
    limited = ["sh", "-c", 'ulimit -f 8; exec "$@"', "sh", steptrace.binary, *words]
    assert "File too large" in the_one_line(
        subprocess.run(limited, capture_output=True, text=True), 1
    )
    assert list(tmp_path.iterdir()) == []


def test_an_empty_run_says_why(steptrace, tmp_path):
    source = tmp_path / "static.c"
    source.write_text("int main(void) { return 0; }")
    static = ["cc", "-static", "-nostdlib", "-e", "main", source, "-o", tmp_path / "static"]
    subprocess.run(static, check=True)
    nap = [sys.executable, "-c", "import time; time.sleep(0.5)"]
    for command, cause in [
        ([tmp_path / "static"], "static is statically linked"),
        (["sh", "-c", f"env -u LD_PRELOAD {shlex.join(nap)}; true"], "a wrapper must have cleared"),
        (nap, "no process used PyTorch, MindSpore, MPI or steptrace's marks"),
    ]:
        done = steptrace("run", "-o", tmp_path / "run", *command, check=False)
        assert "Nothing was traced" in done.stderr
        assert cause in done.stderr
        report = steptrace.json("report", tmp_path / "run")
        assert report["ranks"] == []
        assert cause in report["notes"][0]


def test_paths_with_spaces_and_cjk(steptrace, tmp_path):
    home = tmp_path / "安装 dir"
    for part in ["bin", "lib"]:
        shutil.copytree(steptrace.build / part, home / part)
    command = [home / "bin" / "steptrace", "run", "-o", "~/运行 1", *stepping_job(2)]
    subprocess.run(command, env=steptrace.env({"HOME": home}), check=True)
    assert steps_by_rank(steptrace.json("report", home / "运行 1")) == {0: 2}
