"""`run --on-finding`, what `run` says while the job goes on, and who says it."""

import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.runs import JOBS, marks_job, stepping_job, the_one_line, trace_files
from support.trouble import Job, children_of, wait_until

CRASH = "for _ in range(5): steptrace.step()\nraise ValueError('planted')"
# Steps until the file named in argv exists, and then runs what it holds.
OBEYS = """
while not os.path.exists(sys.argv[1]): time.sleep(0.05); steptrace.step()
exec(open(sys.argv[1]).read())
"""


def told(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def changes(path, *kinds):
    return [(f["kind"], f["state"]) for f in told(path) if f["kind"] in kinds]


def order(path, code):
    path.with_suffix(".new").write_text(code)
    path.with_suffix(".new").rename(path)


def test_a_crash_reaches_the_command_once_as_report_has_it(steptrace, tmp_path):
    look = f"{sys.executable} -c 'import steptrace; steptrace.step()'"
    command = f"cat >>told; env >env; {look}; echo said; cat /dev/tty"
    job = marks_job("print(os.environ.get('STEPTRACE_ON_FINDING'))\n" + CRASH)
    done = steptrace("run", "-o", "out", "--on-finding", command, *job, cwd=tmp_path, check=False)
    assert (done.returncode, done.stdout) == (1, "None\n")
    report = steptrace.json("report", tmp_path / "out")
    [crash], [given] = report["findings"], told(tmp_path / "told")
    assert given.items() >= crash.items()
    assert (given["type"], given["run"], given["attempt"]) == ("finding", str(tmp_path / "out"), 1)
    assert (len(report["ranks"]), report["other_processes"]) == (1, [])
    assert "libsteptrace" not in (tmp_path / "env").read_text()
    assert "said\n" in done.stderr
    assert f"command for {crash['id']} exited with status 1" in done.stderr


def test_a_healthy_job_runs_no_command_and_leaves_only_its_traces(steptrace, tmp_path):
    steptrace("run", "-o", "out", "--on-finding", "touch told", *stepping_job(9), cwd=tmp_path)
    assert os.listdir(tmp_path) == ["out"]
    assert len(os.listdir(tmp_path / "out")) == 1


def test_the_command_is_not_stored(steptrace, tmp_path):
    steptrace("run", "-o", tmp_path, "--on-finding", "post hunter2", *stepping_job(1))
    unpack = [steptrace.build / "jobs" / "unpack_blocks", *trace_files(tmp_path)]
    stored = subprocess.check_output(unpack)
    assert b"--on-finding" in stored and b"hunter2" not in stored


def test_a_command_that_hangs_is_killed_with_its_children(steptrace, tmp_path):
    env = {
        "STEPTRACE_ON_FINDING": "sleep 600 & echo $! >pid; yes",
        "STEPTRACE_ON_FINDING_LIMIT": 1,
    }
    done = steptrace("run", "-o", "out", *marks_job(CRASH), env=env, cwd=tmp_path, check=False)
    assert done.returncode == 1 and "was killed after 1.00 s" in done.stderr
    assert len(done.stderr) < 100_000
    status = f"/proc/{(tmp_path / 'pid').read_text().strip()}/cwd"
    wait_until(lambda: not os.path.exists(status), "the end of the command's child")


@pytest.mark.long
def test_run_leaves_a_slow_command_behind(steptrace, tmp_path):
    command = "until [ -e go ]; do sleep 0.1; done; cat >told"
    words = ["run", "-o", "out", "--on-finding", command, *marks_job(CRASH)]
    assert "in the background" in steptrace(*words, cwd=tmp_path, check=False).stderr
    (tmp_path / "go").touch()
    wait_until(lambda: told(tmp_path / "told"), "the command")


def test_a_signal_ends_the_wait_and_what_is_left_holds_nothing_of_run(steptrace, tmp_path):
    def has_ended():
        run.send_signal(signal.SIGINT)
        return run.poll() is not None

    command = "touch began; until [ -e go ]; do sleep 0.1; done; cat >told"
    words = [steptrace.binary, "run", "-o", "out", "--on-finding", command, *marks_job(CRASH)]
    reader, writer = os.pipe()
    options = {"cwd": tmp_path, "env": steptrace.env(), "pass_fds": [writer]}
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(words, stderr=writer, preexec_fn=heed, **options) as run:
        os.close(writer)
        wait_until((tmp_path / "began").exists, "the command")
        wait_until(has_ended, "the end of run")
    with open(reader) as said:
        assert "in the background" not in said.read()
    (tmp_path / "go").touch()
    assert run.returncode == 1
    wait_until(lambda: told(tmp_path / "told"), "the command's end")


def test_a_bad_limit_is_refused(steptrace, tmp_path):
    done = steptrace("run", "-o", tmp_path, "--on-finding-limit", "0", "true", check=False)
    assert "'0' is not a number of seconds above 0" in the_one_line(done, 2)


def test_the_variable_works_without_run(steptrace, tmp_path):
    variables = {
        "LD_PRELOAD": steptrace.library,
        "STEPTRACE_OUTPUT": "out",
        "STEPTRACE_ON_FINDING": "cat >>$NAME; exit 4",
        "NAME": "told",
    }
    subprocess.run(marks_job(CRASH), env=steptrace.env(variables), cwd=tmp_path)
    [log] = wait_until(lambda: list(tmp_path.glob("out/*.on-finding.log")), "the log")
    wait_until(lambda: "exited with status 4" in log.read_text(), "the warning")
    assert changes(tmp_path / "told", "crash") == [("crash", "active")]
    assert steptrace.json("report", tmp_path / "out")["notes"] == []


def test_each_attempt_of_a_restarted_job_is_told(steptrace, tmp_path):
    script = 'for i in 0 1 2; do TORCHELASTIC_RESTART_COUNT=$i "$@"; done; exit 1'
    job = ["sh", "-c", script, "sh", *marks_job(CRASH)]
    steptrace("run", "-o", "out", "--on-finding", "cat >>told", *job, cwd=tmp_path, check=False)
    assert [(f["attempt"], f["kind"]) for f in told(tmp_path / "told")] == [
        (attempt, "crash") for attempt in (1, 2, 3)
    ]
    assert steptrace("report", tmp_path / "out").stdout.count("ValueError: planted") == 3


def test_the_verdict_mentions_a_kill(steptrace, tmp_path):
    job = marks_job("steptrace.step(); os.kill(os.getpid(), 9)")
    done = steptrace("run", "-o", tmp_path / "a", *job, check=False)
    assert "The job was ended by signal 9 (Killed) after " in done.stderr
    # Under a launcher of its own, which turns the signal into a status.
    wrapped = ["sh", "-c", '"$@" & sleep 1; wait $!; exit 1', "sh", *job]
    done = steptrace("run", "-o", tmp_path / "b", *wrapped, check=False)
    for text in done.stderr, steptrace("report", tmp_path / "b").stdout:
        assert "The job exited with status 1 after " in text
        assert "Rank 0 was ended by signal 9" in text or "as when killed" in text


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_run_does_not_depend_on_its_lookout(steptrace, tmp_path, number):
    def lookouts():
        return [
            int(pid)
            for pid in children_of(job.process.pid)
            if Path(f"/proc/{pid}/comm").read_text() == "steptrace-live\n"
        ]

    with Job(steptrace, tmp_path, job=[*marks_job(OBEYS), tmp_path / "order"]) as job:
        [lookout] = wait_until(lookouts, "the lookout")
        os.kill(lookout, number)
        order(tmp_path / "order", "steptrace.step(); os._exit(7)")
        assert job.process.wait(120) == 7
        assert job.said().count("1 rank finished") == 1


@contextlib.contextmanager
def launches(steptrace, directory, count):
    """One `run` for each rank, as under srun."""
    with contextlib.ExitStack() as stack:
        jobs = []
        for rank in range(count):
            (own := directory / str(rank)).mkdir()
            options = ["-o", directory / "run", "--run-id", "a"]
            options += ["--on-finding", f"cat >>{directory}/told"]
            job = ["env", f"RANK={rank}", f"WORLD_SIZE={count}", *marks_job(OBEYS), own / "order"]
            jobs.append(stack.enter_context(Job(steptrace, own, options=options, job=job)))
        yield jobs


def judge_among(jobs, directory, term):
    def holder():
        leases = directory.glob(f"run/.live/*.judge.{term}")
        return [line.split()[2] for path in leases for line in path.read_text().splitlines()]

    [launch] = wait_until(holder, "a judge")
    [judge] = [job for job in jobs if launch.endswith(f"-{job.process.pid:x}")]
    return judge


def test_of_several_launches_one_tells_and_the_last_gives_the_verdict(steptrace, tmp_path):
    with launches(steptrace, tmp_path, 3) as jobs:
        judge = judge_among(jobs, tmp_path, 1)
        culprit, last = [job for job in jobs if job is not judge]
        order(culprit.directory / "order", "raise ValueError('planted')")
        assert culprit.process.wait(120) == 1
        wait_until(lambda: changes(tmp_path / "told", "crash"), "the crash, while others run")
        for job in judge, last:
            order(job.directory / "order", "")
            assert job.process.wait(120) == 0
    assert changes(tmp_path / "told", "crash") == [("crash", "active")]
    assert ["3 ranks finished" in job.said() for job in (judge, last)] == [False, True]
    assert "The last launch to end gives the verdict" in judge.said()
    assert "ValueError: planted" in last.said()


@pytest.mark.long
@pytest.mark.parametrize("ends_at_once", [False, True])
def test_another_launch_judges_when_the_judge_dies(steptrace, tmp_path, ends_at_once):
    with launches(steptrace, tmp_path, 2) as jobs:
        judge = judge_among(jobs, tmp_path, 1)
        [heir] = [job for job in jobs if job is not judge]
        judge.end(signal.SIGKILL)
        if not ends_at_once:
            assert judge_among(jobs, tmp_path, 2) is heir
        order(heir.directory / "order", "raise ValueError('planted')")
        assert heir.process.wait(120) == 1
    assert changes(tmp_path / "told", "crash") == [("crash", "active")]
    assert "2 ranks finished" in heir.said()


@pytest.mark.long
def test_the_lease_of_a_killed_job_does_not_cost_the_next_its_verdict(steptrace, tmp_path):
    with launches(steptrace, tmp_path, 1) as jobs:
        judge_among(jobs, tmp_path, 1)
    done = steptrace("run", "-o", tmp_path / "run", "--run-id", "a", *stepping_job(3))
    assert "finished" in done.stderr and "last launch" not in done.stderr


@pytest.fixture
def paced(steptrace, tmp_path):
    if not shutil.which("mpicc"):
        pytest.skip("no mpicc: install Open MPI")
    include = JOBS.parent.parent / "include"
    source, program = JOBS / "mpi" / "paced.c", tmp_path / "paced"
    subprocess.run(["mpicc", source, "-I", include, "-o", program, "-ldl"], check=True)
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", 2]
    job = [*mpirun, "--mca", "mpi_yield_when_idle", 1, program, tmp_path]
    options = ["--hang-after", 2, "--on-finding", f"cat >>{tmp_path}/told"]
    with Job(steptrace, tmp_path, options=options, job=job) as running:
        try:
            yield running
        finally:
            (tmp_path / "stop").touch()
            (tmp_path / "hang").unlink(missing_ok=True)
            running.process.wait(120)


def test_a_slow_rank_is_told_while_the_job_runs(steptrace, tmp_path, paced):
    (tmp_path / "slow").touch()
    paced.await_words("SLOW RANK  Rank 1 ")
    (tmp_path / "stop").touch()
    assert paced.process.wait(120) == 0
    findings = steptrace.json("report", paced.run)["findings"]
    [slow] = [f["id"] for f in findings if (f["kind"], f["ranks"]) == ("slow_rank", [1])]
    assert [f["state"] for f in told(tmp_path / "told") if f["id"] == slow] == ["active"]


@pytest.mark.long
def test_a_slow_rank_and_a_hang_are_told_when_they_begin_and_end(tmp_path, paced):
    for fault, words in ("slow", "SLOW RANK  Rank 1 "), ("hang", "HANG  Rank 1 "):
        (tmp_path / fault).touch()
        paced.await_words(words)
        (tmp_path / fault).unlink()
        paced.await_words("The hang is over." if fault == "hang" else ") is over.")
    (tmp_path / "stop").touch()
    assert paced.process.wait(120) == 0
    assert changes(tmp_path / "told", "slow_rank", "hang")[:4] == [
        (kind, state) for kind in ("slow_rank", "hang") for state in ("active", "resolved")
    ]
