"""`steptrace msprof` and a job that is running: --dynamic, and a launch that is killed."""

import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from support.msprof import SAVED, Prof, profs
from support.runs import marks_job, the_one_line
from test_control import puppet


class Prompt:
    def __init__(self, process):
        self.process = process

    def wait_for(self, words):
        said = ""
        while words not in said:
            said += self.process.stdout.read(1) or pytest.fail(f"it ended after {said!r}")
        return said

    def __call__(self, command, answer="(msprof) "):
        print(command, file=self.process.stdin, flush=True)
        return self.wait_for(answer)


@contextmanager
def started(steptrace, *words):
    with subprocess.Popen(
        list(map(str, [steptrace.binary, "msprof", *words])),
        env=steptrace.env(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield Prompt(process)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise


@pytest.mark.torch
def test_each_start_and_stop_on_a_running_job_gives_a_directory(steptrace, tmp_path):
    with puppet(steptrace, tmp_path / "run", "--level", "step", torch=True) as job:
        job("steps(2, 'sin')")
        flags = ["--dynamic=on", f"--pid={job.process.pid}", f"--output={tmp_path}"]
        with started(steptrace, *flags) as prompt:
            prompt.wait_for("(msprof) ")
            assert "has not started" in prompt("stop")
            for name in "cos", "tanh":
                assert "start success" in prompt("start")
                assert "already started" in prompt("start")
                job(f"steps(3, '{name}')")
                prompt("stop", "stop success")
                job("steps(1)")
                said = prompt.wait_for("(msprof) ")
                assert SAVED in said and "No end is recorded" not in said
                job("steps(2, 'sin')")
            prompt("quit", "Profiling finished.")
        assert prompt.process.returncode == 0 and not job("has_callback()")
    first, second = map(Prof, sorted(tmp_path.glob("PROF_*")))
    assert second.path.name.startswith("PROF_000002_")
    assert len(steptrace.json("report", tmp_path)["ranks"]) == 1
    for prof, name in (first, "aten::cos"), (second, "aten::tanh"):
        assert {row["OP Type"] for row in prof.table("op_statistic")} == {name, "aten::ones"}
        assert steptrace.json("report", prof.path)["findings"] == []


def test_a_launched_job_outlives_quit_and_its_end_closes_the_window(steptrace, tmp_path):
    job = marks_job(
        "while not os.path.exists(sys.argv[1]):\n"
        "    steptrace.step()\n    time.sleep(0.01)\nsys.exit(3)"
    )
    for ending in "quit", "":
        out = tmp_path / (ending or "end")
        with started(steptrace, "--dynamic=on", f"--output={out}", *job, out / "done") as prompt:
            prompt("start", "start success")
            if ending:
                prompt(ending, "Waiting for the application")
            (out / "done").touch()
            prompt.wait_for("Profiling finished.")
        assert prompt.process.returncode == 3
        assert [prof.rank for prof in profs(out)] == [0]


def test_attaching_needs_a_traced_process(steptrace, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=tmp_path, env=steptrace.env()) as cat:
        result = steptrace("msprof", "--dynamic=on", f"--pid={cat.pid}", check=False, cwd=tmp_path)
    assert "steptrace run" in the_one_line(result, 1)


def test_a_launch_whose_msprof_was_killed_is_exported_later(steptrace, tmp_path):
    job = marks_job(
        "child = os.fork()\nos.environ['RANK'] = str(int(not child))\n"
        "steptrace.step(); steptrace.step()\nif not child: sys.exit()\n"
        "os.wait(); print('ready', flush=True); input()"
    )
    with started(steptrace, f"--output={tmp_path}", *job) as prompt:
        prompt.wait_for("ready")
        result = steptrace("msprof", "--export=on", f"--output={tmp_path}", check=False)
        assert result.returncode == 1 and "still running" in result.stderr
        os.killpg(prompt.process.pid, signal.SIGKILL)
    steptrace("msprof", "--export=on", f"--output={tmp_path}")
    assert [len(prof.table("step_trace")) for prof in profs(tmp_path)] == [2, 2]
