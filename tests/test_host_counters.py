"""--host-sys on real processes, compared with /proc."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from support.runs import marks_job, python_job, stepping_job, the_one_line

MIB = 1 << 20
EVERYTHING = ["--host-sys", "cpu,mem,disk,network"]


@contextlib.contextmanager
def started(steptrace, command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        list(map(str, command)), env=steptrace.env(), text=True, **pipes
    ) as child:
        try:
            yield child
        finally:
            child.stdin.close()
            child.terminate()


def counters(steptrace, run, role, *options):
    rows = steptrace.json("host", run, *options)["counters"]
    return {
        " ".join(filter(None, [row["name"], row["device"]])): row
        for row in rows
        if row["role"] == role
    }


def await_readings(steptrace, run, role, name, more):
    def count():
        result = steptrace("host", run, "--json", check=False)
        rows = json.loads(result.stdout)["counters"] if result.returncode == 0 else []
        return sum(row["readings"] for row in rows if (row["role"], row["name"]) == (role, name))

    wanted, deadline = count() + more, time.monotonic() + 60
    while count() < wanted:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def machine_now():
    lines = Path("/proc/net/dev").read_text().splitlines()
    [loopback] = [line.split(":")[1].split() for line in lines if line.strip().startswith("lo:")]
    ticks = Path("/proc/stat").read_text().split()
    tick_ns = 10**9 // os.sysconf("SC_CLK_TCK")
    return {
        "network_sent lo": int(loopback[8]),
        "cpus_user": (int(ticks[1]) + int(ticks[2])) * tick_ns,
        "cpus_steal": int(ticks[8]) * tick_ns,
    }


@pytest.fixture(scope="module")
def loaded(steptrace, tmp_path_factory):
    directory = tmp_path_factory.mktemp("counters")
    run, job = directory / "out", python_job("host_load.py", directory / "data")
    seen = {"run": run, "machine_before": machine_now()}
    with started(steptrace, [steptrace.binary, "run", "-o", run, *EVERYTHING, *job]) as child:
        seen.update(json.loads(child.stdout.readline()))
        seen["machine_after_work"] = machine_now()
        await_readings(steptrace, run, "rank", "cpu", 3)
        child.stdin.close()
        assert child.wait() == 0
    return {**seen, "machine_after": machine_now()}


def test_a_process_agrees_with_proc(steptrace, loaded):
    got, before, after = (
        counters(steptrace, loaded["run"], "rank"),
        loaded["before"],
        loaded["after"],
    )
    assert after["io_written"] - before["io_written"] == 24 * MIB
    printed = len(json.dumps({"before": before, "after": after})) + 1
    assert got["io_written"]["last"] == after["io_written"] + printed
    assert got["io_written"]["total"] == 24 * MIB + printed
    assert got["storage_written"]["last"] == after["storage_written"]
    assert got["storage_written"]["total"] == after["storage_written"] - before["storage_written"]
    assert got["resident"]["peak"] >= after["resident"] - MIB > 96 * MIB
    assert got["resident"]["total"] is None
    assert got["cpu"]["total"] >= 500_000_000
    # Ending the process adds a little, if a reading catches it.
    for name, slack in [("cpu", 100_000_000), ("cpu_user", 50_000_000), ("minor_faults", 200)]:
        assert after[name] <= got[name]["last"] <= after[name] + slack, name
    cpu = got["cpu"]
    assert cpu["mean"] == pytest.approx(cpu["total"] / cpu["elapsed_ns"], abs=0.001)
    assert cpu["mean"] <= cpu["peak"] >= cpu["p98"]


def test_the_machine_agrees_with_proc(steptrace, loaded):
    got = counters(steptrace, loaded["run"], "machine")
    for name, before in loaded["machine_before"].items():
        assert loaded["machine_after_work"][name] <= got[name]["last"], name
        assert got[name]["last"] <= loaded["machine_after"][name], name
        assert got[name]["total"] <= loaded["machine_after"][name] - before, name
    assert got["network_sent lo"]["total"] >= 32 * MIB
    assert got["cpus"]["last"] == os.cpu_count()
    assert got["memory_total"]["last"] == int(Path("/proc/meminfo").read_text().split()[1]) * 1024


def test_the_timelines_rates_add_up_to_the_totals(steptrace, loaded):
    exported = steptrace("export", loaded["run"], "--format", "chrome", "-o", "-").stdout
    events = json.loads(exported)["traceEvents"]
    points = [(e["ts"] / 1e6, e["args"]["bytes/s"]) for e in events if e["name"] == "io_written"]
    area = sum(rate * (end - begin) for (begin, rate), (end, _) in zip(points, points[1:]))
    assert area == pytest.approx(24 * MIB, rel=0.001)
    assert points[-1][1] == 0


def test_the_machine_is_no_process(steptrace, loaded):
    report = steptrace.json("report", loaded["run"])
    assert [rank["rank"] for rank in report["ranks"]] == [0]
    assert "no rank" not in steptrace("report", loaded["run"]).stdout
    assert "helper" not in steptrace("memory", loaded["run"]).stdout
    assert "has attempt 1" in steptrace("report", loaded["run"], "--attempt", 2, check=False).stderr


def test_a_selection_keeps_the_machine_of_its_rank(steptrace, loaded):
    whole = counters(steptrace, loaded["run"], "machine")["network_sent lo"]
    part = counters(steptrace, loaded["run"], "machine", "--rank", 0, "--steps", 2)
    assert part["network_sent lo"]["total"] >= 32 * MIB
    assert part["network_sent lo"]["readings"] < whole["readings"]


def test_the_table_has_units(steptrace, loaded):
    lines = [line.split() for line in steptrace("host", loaded["run"]).stdout.splitlines()]
    [written] = [line for line in lines if line[:1] == ["io_written"]]
    assert written[1:3] == ["24.0", "MiB"]
    assert written[-1].endswith("B/s")


def test_only_what_was_asked_for_is_taken(steptrace, tmp_path):
    steptrace("run", "-o", tmp_path, *stepping_job(2))
    assert steptrace.json("host", tmp_path)["counters"] == []
    steptrace("run", "-o", tmp_path, "--host-sys", "network", *stepping_job(2))
    assert counters(steptrace, tmp_path, "rank") == {}
    assert "tcp_retransmits" in counters(steptrace, tmp_path, "machine")
    assert "cpus" not in counters(steptrace, tmp_path, "machine")


@pytest.mark.parametrize("ending", ["exit", "interrupt"])
def test_a_running_process_is_followed(steptrace, tmp_path, ending):
    code = "print(flush=True); input(); open('/dev/null', 'wb', 0).write(bytes(123456)); input()"
    with started(steptrace, marks_job(code)) as target:
        target.stdout.readline()
        command = [steptrace.binary, "run", "-o", tmp_path, *EVERYTHING, "--pid", target.pid]
        # A suite that runs in the background would pass on an ignored SIGINT.
        outer = signal.signal(signal.SIGINT, signal.default_int_handler)
        with started(steptrace, command) as watcher:
            signal.signal(signal.SIGINT, outer)
            await_readings(steptrace, tmp_path, "helper", "cpu", 1)
            print(file=target.stdin, flush=True)
            await_readings(steptrace, tmp_path, "helper", "cpu", 15)
            if ending == "exit":
                print(file=target.stdin, flush=True)
            else:
                watcher.send_signal(signal.SIGINT)
            assert watcher.wait(60) == 0
            assert f"See: steptrace host {tmp_path}" in watcher.stderr.read()
        assert ending == "exit" or target.poll() is None
    written = counters(steptrace, tmp_path, "helper")["io_written"]
    assert (written["pid"], written["total"]) == (target.pid, 123456)


def test_the_machine_alone_for_a_time(steptrace, tmp_path):
    steptrace("run", "-o", tmp_path, "--host-sys", "cpu", "--host-sys-hz", 20, "--duration", 0.3)
    rows = steptrace.json("host", tmp_path)["counters"]
    assert {row["role"] for row in rows} == {"machine"}
    assert all(row["elapsed_ns"] >= 300_000_000 for row in rows)
    assert counters(steptrace, tmp_path, "machine")["cpus"]["mean"] == os.cpu_count()


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--host-sys cpu --pid 2147483647", 1, "no process with pid 2147483647"),
        ("--host-sys cpu --pid me", 2, "'me' is not a process id"),
        ("--host-sys cpu --pid OWN true", 2, "--pid or a command, not both"),
        ("--host-sys cpu,osrt --pid OWN", 2, "osrt works from inside a job"),
        ("--host-sys cpu --sample-hz 50 --pid OWN", 2, "--sample-hz works from inside a job"),
        ("--pid OWN", 2, "add --host-sys"),
        ("--host-sys cpu --duration 1 --delay 1", 2, "--delay works from inside a job"),
        ("--host-sys cpu --duration 0", 2, "'0' is not a number of seconds above 0"),
        ("--host-sys cpu", 2, "no command to run"),
    ],
)
def test_mistakes_are_named(steptrace, tmp_path, options, status, message):
    words = options.replace("OWN", str(os.getpid())).split()
    result = steptrace("run", "-o", tmp_path / "out", *words, check=False)
    assert message in the_one_line(result, status)
    assert not (tmp_path / "out").exists()


def test_a_thread_is_no_process(steptrace, tmp_path):
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    try:
        result = steptrace(
            "run", "-o", tmp_path, *EVERYTHING, "--pid", thread.native_id, check=False
        )
    finally:
        done.set()
    assert f"its process is {os.getpid()}" in the_one_line(result, 1)
