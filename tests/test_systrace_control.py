"""
`steptrace systrace run`, and sysTrace's control commands. These reach every job of the user's, so
each test narrows them to its own with SYSTRACE_DUMP_PATH.
"""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from support.runs import stepping_job, steps_by_rank, the_one_line
from test_control import puppet_under


@contextmanager
def running(steptrace, env):
    with puppet_under(steptrace, ["systrace", "run"], env=env) as job:
        job("steps(2)")
        yield job


def test_both_generations_steer_the_jobs_that_they_find(steptrace, tmp_path):
    def cli(line, **options):
        return steptrace("systrace", *line.split(), env={"SYSTRACE_DUMP_PATH": tmp_path}, **options)

    def state(name="a"):
        return steptrace.json("ctl", tmp_path / name)["ranks"][0]

    def wait_until_off(source):
        deadline = time.monotonic() + 120
        while state()["sources"][source] == "on":
            assert time.monotonic() < deadline
            time.sleep(0.2)

    with running(steptrace, {"SYSTRACE_DUMP_PATH": tmp_path / "a", "RANK_ID": 3}):
        assert cli("interval L3=0.002").stdout == cli("interval L1=10").stdout == "OK\n"
        assert cli("print").stdout == (
            "Current settings:\n  L0: true\n  L1: true\n  L2: true\n  L3: false\n"
            "  L1_interval: 10\n  L2_interval: 5\n  L3_interval: 0.002\n"
        )
        assert cli("set L2=false").stdout == "OK\n"
        assert [state()["sources"][source] for source in ("memory", "osrt")] == ["off", "off"]
        cli("set L2=true")
        assert cli("print L2").stdout == "L2: true\nL2_interval: 5\n"
        assert "steps and phases cannot be switched off" in cli("set L0=false").stderr
        assert state()["sources"]["gc"] == "off"
        assert "collectives cannot be switched off" in cli("set L1=false").stderr

        # What was on for good outlasts a duration, and what was off does not.
        cli("enable HBM")
        cli("enable HBM duration=0.01")
        cli("set L3=true")
        wait_until_off("counters")
        assert state()["sources"]["memory"] == "on"
        timed = steptrace.json("ctl", tmp_path / "a", "on", "counters", "--duration", 0.01)
        assert timed["ranks"][0]["sources"]["counters"] == "on"
        wait_until_off("counters")

        acknowledged = cli("enable MSPTI event=marker,kernel duration=90")
        assert acknowledged.stdout == f"[ACK] {tmp_path / 'a'}, rank 3: SUCCESS\n"
        assert (state()["window"], state()["ns_left"]) == ("waiting", 90 * 10**9)
        cli("disable MSPTI")
        assert state()["window"] is None

        env = {"SYSTRACE_DUMP_PATH": tmp_path / "b", "STEPTRACE_HOST_SYS": "mem"}
        with running(steptrace, env):
            assert cli("enable CPU").stdout.count("SUCCESS") == 2
            refused = cli("enable GIL pid=1", check=False)
            assert refused.returncode == 1
            assert f"{tmp_path / 'b'}, rank 0: FAILED" in refused.stdout
            assert "--host-sys osrt" in refused.stderr
            assert "pid= is not honoured" in refused.stderr
            cli(f"disable CPU --run {tmp_path / 'b'}")
            assert [state(name)["sources"]["counters"] for name in "ab"] == ["on", "off"]
    assert any("'counters' was off" in n for n in steptrace.json("report", tmp_path / "a")["notes"])


def test_variables_and_the_function_list(steptrace, tmp_path):
    functions = tmp_path / "PyFuncList"
    functions.write_text("# ours\nGC\r\ntorch@autograd@grad\njson@JSONEncoder@encode  \nbroken\n")
    env = {
        "SYSTRACE_DUMP_PATH": tmp_path / "dump",
        "STEPTRACE_PYFUNCLIST": functions,
        "ENV_ARGO_WORKFLOW_NAME": "pretrain-7",
        "RANK_ID": 2,
        "SYSTRACE_LOG_LEVEL": "DEBUG",
    }
    code = (
        "import json, os, time, steptrace\n"
        "for _ in range(3): json.dumps([], indent=1); time.sleep(0.03); steptrace.step()\n"
        f"open({str(tmp_path / 'saved')!r}, 'w').close()"
    )
    result = steptrace(
        "systrace", "run", "--osrt-threshold", 0, sys.executable, "-c", code, env=env
    )
    assert "line 5: 'broken' is not timed" in result.stderr
    assert "SYSTRACE_LOG_LEVEL is not honoured" in result.stderr
    assert "autograd" not in result.stderr

    def converted(name, folder):
        text = steptrace("systrace", name, "--output", "-", cwd=tmp_path / "dump" / folder).stdout
        return json.loads(text)["traceEvents"]

    calls = [e for e in converted("convert_pytorch_to_timeline", "timeline") if e["name"] != "GC"]
    assert [(e["name"], e["pid"], e["args"]["stage_id"], e["args"]["comm"]) for e in calls] == [
        ("json@JSONEncoder@encode", 2, step, "pretrain-7") for step in (1, 2, 3)
    ]
    assert calls[0]["args"]["stack_frames"][-1] == "<module>@<string>:2"
    files = {
        (e["tid"], e["args"]["file_name"]) for e in converted("convert_io_to_timeline", "io_trace")
    }
    assert ("IO_OPEN", str(tmp_path / "saved")) in files
    assert {e["pid"] for e in converted("convert_osprobe_to_timeline", "osprobe")} == {2}


def test_a_bare_preload_takes_the_dump_path(steptrace, tmp_path):
    env = steptrace.env({"SYSTRACE_DUMP_PATH": tmp_path, "LD_PRELOAD": steptrace.library})
    subprocess.check_call(stepping_job(3), env=env)
    assert steps_by_rank(steptrace.json("report", tmp_path)) == {0: 3}


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("print", 1, "no traced job of this user is running"),
        ("enable Ftrace cpu_list=0-3", 1, "Ftrace is not honoured"),
        ("enable Disk", 2, "not 'Disk'"),
        ("enable IO duration=soon", 2, "'soon' is not a number of seconds"),
        ("enable MSPTI event=memcpy", 2, "unknown event 'memcpy'"),
        ("set L4=true", 2, "unknown level 'L4'"),
        ("set L1=yes", 2, "neither true nor false"),
        ("interval L0=1", 2, "unknown level 'L0'"),
        ("interval L1=0", 2, "minutes above 0"),
        ("start", 2, "unknown action 'start'"),
    ],
)
def test_mistakes(steptrace, tmp_path, line, status, cause):
    result = steptrace("systrace", *line.split(), env={"SYSTRACE_DUMP_PATH": tmp_path}, check=False)
    assert cause in the_one_line(result, status)
