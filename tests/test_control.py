"""Steering a running job: `steptrace ctl`, --delay, --duration and --budget."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.runs import counts, python_job, the_one_line

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="a second user needs root")


class Puppet:
    def __init__(self, process):
        self.process = process

    def __call__(self, code):
        print(code, file=self.process.stdin, flush=True)
        assert select.select([self.process.stdout], [], [], 120)[0], f"no answer to {code}"
        return json.loads(self.process.stdout.readline())


def puppet(steptrace, run, *options, torch=False, env=None):
    return puppet_under(steptrace, ["run", "-o", run, *options], torch=torch, env=env)


@contextmanager
def puppet_under(steptrace, words, torch=False, env=None):
    command = [steptrace.binary, *words, "--", *python_job("puppet.py", *["torch"] * torch)]
    with subprocess.Popen(
        list(map(str, command)),
        env=steptrace.env(env),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            running = Puppet(process)
            running("0")
            yield running
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode == 0


def state(steptrace, run, *words):
    [rank] = steptrace.json("ctl", run, *words)["ranks"]
    return rank


@pytest.mark.torch
def test_windows_open_and_close_and_leave_no_callback(steptrace, tmp_path):
    with puppet(steptrace, tmp_path, "--level", "step", torch=True) as job:
        job("steps(4, 'sin')")
        asked = state(steptrace, tmp_path, "start", "--steps", 3)
        assert (asked["step"], asked["window"], asked["steps_left"]) == (5, "waiting", 3)
        job("steps(2, 'cos')")
        now = state(steptrace, tmp_path)
        assert (now["level"], now["window"], now["steps_left"]) == ("op", "open", 2)
        assert job("has_callback()")
        job("steps(4, 'cos')")
        assert not job("has_callback()")

        steptrace("ctl", tmp_path, "start", "--level", "kernel")
        job("steps(3, 'tan')")
        assert "kernel until stopped" in steptrace("ctl", tmp_path).stdout
        steptrace("ctl", tmp_path, "stop")
        job("steps(1)")
        assert not job("has_callback()")

        steptrace("ctl", tmp_path, "start", "--duration", 0.2)
        seen = job("(steps(1), has_callback(), time.sleep(0.25), steps(1), has_callback())")
        assert (seen[1], seen[4]) == (True, False)

        # A step that does not end is switched inside.
        steptrace("ctl", tmp_path, "start", "--duration", 0.1)
        job("(operate_until('log', True), operate_until('log', False), steps(1))")

        steptrace("ctl", tmp_path, "off", "memory")
        job("bool(globals().update(unseen=torch.empty(1 << 20)))")
        steptrace("ctl", tmp_path, "on", "memory")
        job("bool(globals().update(seen=torch.empty(1 << 10)))")
    ops = steptrace.json("ops", tmp_path)
    assert ops["detailed_steps"] == [6, 7, 8, 12, 13, 14, 16]
    assert [counts(ops).get(f"aten::{name}") for name in ("sin", "cos", "tan")] == [None, 3, 2]
    assert any("leave out step 17" in note for note in ops["notes"])
    assert counts(steptrace.json("ops", tmp_path, "--steps", 17))["aten::log"] > 0
    [pool] = steptrace.json("memory", tmp_path)["pools"]
    assert pool["live_bytes"] == 4 << 10


def test_a_window_that_never_opens_is_noted(steptrace, tmp_path):
    job = [sys.executable, "-c", "import steptrace\nfor _ in range(3): steptrace.step()"]
    for option, value, count in [("--steps", 9, 1), ("--delay", 900, 1), ("--steps", 2, 0)]:
        run = tmp_path / str(value)
        steptrace("run", "-o", run, option, value, *job)
        notes = steptrace.json("report", run)["notes"]
        assert sum(f"window of {option}" in note for note in notes) == count


@pytest.mark.torch
def test_a_job_without_steps_obeys_its_delay_and_orders(steptrace, tmp_path):
    launched = time.time()
    with puppet(steptrace, tmp_path, "--delay", 4, torch=True) as job:
        assert job("operate_until('sin', True)") >= launched + 4
        steptrace("ctl", tmp_path, "stop")
        job("operate_until('cos', False)")
        assert state(steptrace, tmp_path, "start", "--steps", 2)["ns_left"] == 2 * 10**9
        steptrace("ctl", tmp_path, "start", "--duration", 0.5)
        job("(operate_until('cos', True), operate_until('tan', False), operate('exp'))")
    found = counts(steptrace.json("ops", tmp_path))
    assert found.get("aten::sin", 0) <= 1 <= found["aten::tan"]
    assert "aten::exp" not in found
    [rank] = steptrace.json("report", tmp_path)["ranks"]
    assert (rank["step_source"], rank["level"]) == ("time", "kernel")


@pytest.mark.parametrize("work", ["steps(1)", "steptrace.mark('busy')"])
def test_a_duration_ends_by_itself(steptrace, tmp_path, work):
    launched = time.time()
    with puppet(steptrace, tmp_path, "--level", "op", env={"STEPTRACE_DURATION": 1}) as job:
        job(work)
        levels = [state(steptrace, tmp_path)["level"]]
        assert levels == ["op"] or time.time() >= launched + 1
        while levels[-1] == "op":
            assert time.time() < launched + 60
            job(f"(time.sleep(0.05), {work})")
            levels.append(state(steptrace, tmp_path)["level"])
        assert time.time() >= launched + 1


@pytest.mark.torch
@pytest.mark.long
def test_auto_details_what_follows_an_anomaly_and_states_its_cost(steptrace, tmp_path):
    with puppet(steptrace, tmp_path, "--budget", "50%", torch=True) as job:
        job("(steps(44, 'sin', 0.01), steps(1, 'sin', 0.3), steps(15, 'sin', 0.01))")
        assert state(steptrace, tmp_path)["auto_period"] == 10
        steptrace("ctl", tmp_path, "off", "auto")
        job("steps(100, 'sin')")
        steptrace("ctl", tmp_path, "on", "auto")
        job("[(operate('sin'), i % 100 or steps(1)) for i in range(1200)] and None")
    report = steptrace.json("report", tmp_path)
    # A busy machine may put a step's end off, or bring an anomaly of its own first.
    first, second = report["anomaly_steps"][:2]
    assert 18 < first <= 56
    assert second == first + 1
    detailed = set(steptrace.json("ops", tmp_path)["detailed_steps"])
    assert detailed - set(report["anomaly_steps"]) == {3, 20, 170} - set(report["anomaly_steps"])
    overhead = report["overhead"]
    assert overhead["budget_percent"] == 50
    assert 0 < overhead["detail_percent"] <= overhead["percent"] < 50
    assert overhead["percent"] == report["ranks"][0]["overhead_percent"]
    text = steptrace("report", tmp_path).stdout
    assert "Estimated overhead: " in text
    assert "Events lost: none." in text


def test_sources_are_switched(steptrace, tmp_path):
    options = ["--python-function", "__main__:chosen", "--host-sys", "osrt"]
    with puppet(steptrace, tmp_path, *options) as job:
        job("(gc.disable(), steps(1), chosen(), steps(1))")
        off = state(steptrace, tmp_path, "off", "gc,functions", "osrt")["sources"]
        assert {off[name] for name in ("gc", "functions", "osrt", "sampling", "counters")} == {
            "off"
        }
        job("(steps(1), chosen(), spin(0.05), steps(1))")
        every = "gc,functions,osrt,sampling,counters,device-counters"
        on = state(steptrace, tmp_path, "on", every, "--sample-hz=500")
        assert (set(on["sources"].values()), on["sample_hz"]) == ({"on"}, 500)
        job("(steps(1), chosen(), spin(0.3), steps(1))")
        steptrace("ctl", tmp_path, "off", "sampling", "counters")
        job("(steps(1), spin(0.25), steps(1))")

    def seen(step):
        host = steptrace.json("host", tmp_path, "--steps", step)
        tables = ("functions", "gc", "blocking_calls", "hot_functions", "counters")
        return {table for table in tables if host[table]}

    assert seen(2) == {"functions", "gc", "blocking_calls"}
    assert seen(4) == set()
    assert seen(6) == {"functions", "gc", "blocking_calls", "hot_functions", "counters"}
    assert seen(8) <= {"blocking_calls"}
    notes = steptrace.json("report", tmp_path)["notes"]
    assert sum("was off for part of the run" in note for note in notes) == 6


def test_it_says_what_cannot_be_done(steptrace, tmp_path):
    with puppet(steptrace, tmp_path, "--budget", 0) as job:
        job("steps(2)")
        for source, hint in (
            ("osrt", "--host-sys osrt"),
            ("functions", "--python-f"),
            ("auto", "budget"),
        ):
            refused = steptrace("ctl", tmp_path, "on", source, check=False)
            assert refused.returncode == 1
            assert hint in refused.stderr
        assert "Nothing that records operators" in steptrace("ctl", tmp_path, "start").stderr
        the_one_line(steptrace("ctl", tmp_path, "stop", "--rank", 3, check=False), 1)
    assert "has ended" in the_one_line(steptrace("ctl", tmp_path, check=False), 1)
    assert list((tmp_path / ".control").iterdir()) == []


def test_ranks_are_chosen_and_agree_on_their_steps(steptrace, tmp_path):
    def rank(number):
        return puppet(steptrace, tmp_path, "--run-id", "x", "--level", "step", env={"RANK": number})

    def levels():
        return [rank["level"] for rank in steptrace.json("ctl", tmp_path)["ranks"]]

    with rank(0) as first, rank(1) as second:
        first("steps(3, None, 0.11)"), second("steps(2, None, 0.11)")
        steptrace("ctl", tmp_path, "start", "--steps", 1)
        first("steps(1)"), second("steps(2)")
        assert levels() == ["step", "step"]
        first("steps(1)"), second("steps(1)")
        assert levels() == ["op", "op"]
        steptrace("ctl", tmp_path, "start", "--rank", 1)
        first("steps(1)"), second("steps(1)")
        assert levels() == ["step", "op"]


def test_orders_need_only_the_directory(steptrace, tmp_path):
    """Under another name for the run, the collector's socket is not found, as on another node."""
    with puppet(steptrace, tmp_path / "run") as job:
        job("steps(2)")
        steptrace("ctl", tmp_path / "run")
        (tmp_path / "mounted").symlink_to("run")
        assert state(steptrace, tmp_path / "mounted", "start")["window"] == "waiting"
        job("steps(1)")
        assert state(steptrace, tmp_path / "mounted")["level"] == "op"


def collector_of(run):
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_bytes().split(b"\0")
        except OSError:
            continue
        if words[1:3] == [b"collector", os.fsencode(run)]:
            return int(process.name)


def test_orders_outlast_a_collector(steptrace, tmp_path):
    with puppet(steptrace, tmp_path, "--level", "step") as job:
        job("steps(2)")
        steptrace("ctl", tmp_path, "off", "gc")
        steptrace("ctl", tmp_path, "start")
        job("steps(1)")
        os.kill(collector_of(tmp_path), signal.SIGKILL)
        job("steps(3, None, 0.15)")
        now = state(steptrace, tmp_path)
        assert (now["level"], now["pending"], now["sources"]["gc"]) == ("op", False, "off")
        steptrace("ctl", tmp_path, "stop")
        job("steps(1)")
        assert state(steptrace, tmp_path)["level"] == "step"


def test_only_a_file_of_the_owners_alone_is_obeyed(steptrace, tmp_path):
    run, folder = tmp_path / "run", tmp_path / "run" / ".control"
    with puppet(steptrace, run) as job:
        job("steps(2)")
        steptrace("ctl", run)
        (tmp_path / "mounted").symlink_to("run")
        # A real order is copied while the collector is stopped, and then withdrawn.
        collector = collector_of(run)
        os.kill(collector, signal.SIGSTOP)
        try:
            command = [steptrace.binary, "ctl", tmp_path / "mounted", "off", "gc", "--timeout=1"]
            with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as ctl:
                while not (orders := list(folder.glob("[!.]*.order"))):
                    assert ctl.poll() is None
                    time.sleep(0.01)
                [order] = orders
                content = order.read_bytes()
                assert "No collector answered for rank 0" in ctl.stderr.read()
            assert (ctl.returncode, order.exists()) == (1, False)
        finally:
            os.kill(collector, signal.SIGCONT)

        def is_obeyed():
            obeyed = state(steptrace, run)["sources"]["gc"] == "off"
            order.unlink(missing_ok=True)
            return obeyed

        def write(path, data=content, mode=0o600):
            path.write_bytes(data)
            path.chmod(mode)
            return path

        elsewhere = write(tmp_path / "elsewhere")
        order.symlink_to(elsewhere)
        assert not is_obeyed()
        os.link(elsewhere, order)
        assert not is_obeyed()
        os.mkfifo(order)
        assert not is_obeyed()
        for spoilt in content[:-1], b"\xff" * len(content):
            write(order, spoilt)
            assert not is_obeyed()
        elsewhere.chmod(0o620)
        elsewhere.rename(order)
        assert not is_obeyed()
        if os.geteuid() == 0:
            os.chown(write(elsewhere), NOBODY, NOBODY)
            elsewhere.rename(order)
            assert not is_obeyed()

        folder.chmod(0o770)
        write(order)
        assert "owner alone" in the_one_line(steptrace("ctl", run, check=False), 1)
        steptrace("report", run)
        assert order.exists()
        folder.chmod(0o700)
        assert is_obeyed()

        folder.rename(tmp_path / "moved")
        folder.symlink_to(tmp_path / "moved")
        assert "owner alone" in the_one_line(steptrace("ctl", run, check=False), 1)


KNOCK = """
import os, socket, sys
os.setgid(65534), os.setuid(65534)
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as door:
    door.settimeout(60)
    door.connect("\\0" + sys.argv[1])
    print(door.recv(1))
"""


@needs_root
def test_another_user_can_neither_command_nor_feed(steptrace):
    with tempfile.TemporaryDirectory() as name:
        shared = Path(name)
        run = shared / "run"
        shared.chmod(0o755)
        shutil.copy(steptrace.binary, shared)
        with puppet(steptrace, run) as job:
            job("steps(2)")
            steptrace("report", run)
            # One of the owner's group can read the run.
            command = [shared / "steptrace", "ctl", run, "start"]
            refused = subprocess.run(command, user=NOBODY, capture_output=True, text=True)
            assert "only the run's owner" in the_one_line(refused, 1)
            assert state(steptrace, run)["window"] is None

            listener = os.readlink(f"/proc/{collector_of(run)}/fd/3")
            rows = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
            [address] = [row[7][1:] for row in rows if f"socket:[{row[6]}]" == listener]
            # It hangs up, where it would wait for its owner's request.
            assert subprocess.check_output([sys.executable, "-c", KNOCK, address]) == b"b''\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("ctl", "no run given"),
        ("ctl out pause", "unknown action 'pause'"),
        ("ctl out off collectives", "'collectives' cannot be switched"),
        ("ctl out on", "no source given"),
        ("ctl out stop --steps 3", "go with start"),
        ("ctl out start --steps 0", "'0' is not a number from 1"),
        ("ctl out start --steps 1 --duration 1", "not both"),
        ("ctl out start --duration soon", "'soon' is not a number of seconds"),
        ("ctl out start --level auto", "neither op nor kernel"),
        ("run --delay -1 true", "bad delay: '-1'"),
        ("run --duration 0 true", "above 0"),
        ("run --level step --delay 5 true", "level step has none"),
        ("run --budget 101 true", "bad budget: '101'"),
        ("run --budget % true", "bad budget: '%'"),
    ],
)
def test_mistakes_are_named(steptrace, tmp_path, words, cause):
    assert cause in the_one_line(steptrace(*words.split(), check=False, cwd=tmp_path), 2)
