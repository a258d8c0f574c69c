"""--host-sys osrt on real jobs, read through `steptrace host`."""

import ctypes
import os
import platform
import subprocess

import pytest

from support.runs import line_of, marks_job, python_job, slices

NAP_NS = 20_000_000
EVERY_CALL = ["--host-sys", "osrt", "--osrt-threshold", "0"]


@pytest.fixture
def scene(steptrace, tmp_path):
    """Runs a part of blocking_calls.c, which checks its own results, and gives the rows."""

    def run(name, *options):
        job = [steptrace.build / "jobs" / "blocking_calls", name]
        steptrace("run", "-o", "run", *(options or EVERY_CALL), *job, cwd=tmp_path)
        return steptrace.json("host", tmp_path / "run")["blocking_calls"]

    return run


def by_call(rows):
    return {(row["name"], row["file"]): row for row in rows}


def files(rows):
    return {row["file"] for row in rows}


def test_file_calls_have_their_file_and_bytes(scene, tmp_path):
    rows = scene("files")
    seen = {
        (row["name"], row["file"].replace(f"{tmp_path}/", ""), row["bytes"], row["io"])
        for row in rows
    }
    assert seen == {
        ("mkdir", "data", None, True),
        ("open", "data", None, True),
        ("open", "data/first", None, True),
        ("write", "data/first", 100, True),
        ("pread", "data/first", 60, True),
        ("fsync", "data/first", None, True),
        ("flock", "data/first", None, False),
        ("close", "data/first", None, True),
        ("stat", "data/first", None, True),
        ("open", "second", None, True),
        ("write", "second", 200, True),
        ("open", "/dev/null", None, False),
        ("write", "/dev/null", 300, False),
        ("fopen", "second", None, True),
        ("fread", "second", 200, True),
        ("fclose", "second", None, True),
        ("rename", "second", None, True),
        ("unlink", "data/first", None, True),
        ("opendir", "data", None, True),
        ("readdir", "data", None, True),
        ("closedir", "data", None, True),
        ("write", "pipe", 3, False),
        ("read", "pipe", 3, False),
        ("send", "socket", 4, False),
        ("open", "fifo", None, False),
    }
    assert {row["count"] for row in rows} == {1}


def test_failed_calls_keep_their_errno_and_get_no_false_name(scene, tmp_path):
    assert files(scene("failures")) == {f"{tmp_path}/absent", "/", None}


def test_a_descriptor_that_is_reused_during_a_call_does_not_name_it(scene):
    [read] = [row for row in scene("reuse") if row["name"] == "read"]
    assert (read["file"], read["io"], read["bytes"]) == (None, False, 1)


def test_waits_for_locks(scene):
    rows = by_call(scene("locks", "--host-sys", "osrt"))
    for name in ["pthread_mutex_lock", "pthread_rwlock_wrlock", "sem_wait", "pthread_cond_wait"]:
        assert rows[name, None]["max_ns"] >= NAP_NS
    assert rows["usleep", None]["count"] == 4
    assert min(row["min_ns"] for row in rows.values()) >= 1_000_000


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "sem_clockwait"), reason="needs glibc 2.30")
def test_waits_by_a_chosen_clock(scene):
    names = {row["name"] for row in scene("clock_waits")}
    assert names == {"sem_clockwait", "pthread_mutex_clocklock", "pthread_cond_clockwait"}


def test_a_free_lock_is_not_timed(scene):
    assert scene("free_locks") == []


def test_locks_keep_their_errors(scene):
    assert ("pthread_cond_timedwait", None) in by_call(scene("lock_errors"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has two versions")
def test_an_old_program_gets_the_old_condition_variables(scene):
    assert [row["name"] for row in scene("old_condition")] == ["pthread_cond_timedwait"]


@pytest.mark.parametrize("more", [[], ["--native-stacks", "--host-heap"]], ids=str)
def test_cancellation_comes_where_it_would_untraced(scene, tmp_path, more):
    assert ("mkdir", f"{tmp_path}/made") in by_call(scene("cancel", *EVERY_CALL, *more))


def test_signals_interrupt_calls_and_handlers_may_call_or_jump(scene):
    rows = by_call(scene("interrupts"))
    assert rows["poll", None]["total_ns"] >= NAP_NS
    assert {("access", "/from-handler"), ("access", "/after-jump")} <= rows.keys()


def test_a_fork_records_as_itself_and_a_vfork_not_at_all(scene):
    rows = by_call(scene("children"))
    assert rows["waitpid", None]["count"] == 2
    assert rows["access", "/in-fork"]["role"] == "helper"
    assert ("access", "/in-vfork") not in rows


def test_nothing_is_recorded_while_paused(scene):
    assert files(scene("paused")) == {"/resumed"}


def test_native_stacks_blame_the_jobs_own_line(scene):
    rows = scene("files", *EVERY_CALL, "--native-stacks")
    assert rows
    assert [row["where"] for row in rows if "blocking_calls" not in row["where"]] == []


def test_the_job_has_no_further_descriptor(steptrace, tmp_path):
    job = marks_job("steptrace.step(); time.sleep(0.01); print(os.listdir('/proc/self/fd'))")
    untraced = subprocess.run(
        job, env=steptrace.env(), capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert steptrace("run", "-o", tmp_path, *EVERY_CALL, *job).stdout == untraced.stdout


def test_the_tries_for_the_gil_are_one_wait(steptrace, tmp_path):
    # PyDLL keeps the GIL during the call, and the other thread asks for it every 5 ms.
    job = """
import ctypes, threading
steptrace.step()
done = False
def spin():
    while not done: pass
threading.Thread(target=spin).start()
ctypes.PyDLL(None).usleep(500_000)
done = True
"""
    steptrace("run", "-o", tmp_path, "--host-sys", "osrt", *marks_job(job))
    rows = by_call(steptrace.json("host", tmp_path)["blocking_calls"])
    assert ("pthread_cond_timedwait", None) not in rows
    assert rows["GIL wait", None]["max_ns"] > 50_000_000
    assert rows["GIL wait", None]["count"] < 50


def test_steps_choose_calls_and_the_timeline_has_them(steptrace, tmp_path):
    job = "for step in range(4):\n steptrace.step()\n for _ in range(step): os.system('sleep 0.01')"
    steptrace("run", "-o", tmp_path, "--host-sys", "osrt", *marks_job(job))
    tables = steptrace.json("host", tmp_path, "--steps", "4")
    assert by_call(tables["blocking_calls"])["system", None]["count"] == 2
    assert tables["call_threshold_ns"] == 1_000_000
    assert sum(event["name"] == "system" for event in slices(steptrace, tmp_path)) == 6
    assert "Other blocking calls, rank 0:" in steptrace("host", tmp_path).stdout


@pytest.mark.torch
@pytest.mark.long
def test_a_training_job_gets_its_files_and_lines(steptrace, tmp_path):
    data, saved, run = tmp_path / "data.bin", tmp_path / "model.pt", tmp_path / "run"
    data.write_bytes(bytes(5000))
    job = python_job("blocking_training.py", data, saved)
    steptrace("run", "-o", run, *EVERY_CALL, *job)
    rows = steptrace.json("host", run, "--steps", "1-")["blocking_calls"]
    read = by_call(rows)["read", str(data)]
    assert (read["role"], read["rank"], read["count"]) == ("loader_worker", 0, 4)
    assert (read["bytes"], read["where"]) == (4000, line_of("blocking_training.py", "read"))
    saves = [row for row in rows if row["file"] == str(saved)]
    assert {row["where"] for row in saves} == {line_of("blocking_training.py", "save")}
    assert sum(row["bytes"] or 0 for row in saves) >= saved.stat().st_size
    [sleep] = [row for row in rows if row["where"] == line_of("blocking_training.py", "sleep")]
    assert sleep["count"] == 4
    assert sleep["min_ns"] >= 10_000_000


def test_other_runs_do_not_load_the_library_and_host_says_how(steptrace, tmp_path):
    job = marks_job("steptrace.step(); print(open('/proc/self/maps').read())")
    assert "osrt.so" not in steptrace("run", "-o", tmp_path, *job).stdout
    text = steptrace("host", tmp_path).stdout
    for option in ["--python-function", "--sample-hz", "--host-sys osrt", "--host-sys cpu"]:
        assert option in text
    assert steptrace.json("host", tmp_path)["call_threshold_ns"] is None


@pytest.mark.parametrize("with_library", [False, True])
def test_bare_preloading_needs_the_library_too(steptrace, tmp_path, with_library):
    libraries = [steptrace.library, steptrace.library.with_name("libsteptrace-osrt.so")]
    variables = {
        "LD_PRELOAD": os.pathsep.join(map(str, libraries[: 1 + with_library])),
        "STEPTRACE_OUTPUT": tmp_path,
        "STEPTRACE_HOST_SYS": "osrt",
    }
    job = marks_job("steptrace.step(); time.sleep(0.01); steptrace.step()")
    subprocess.run(job, env=steptrace.env(variables), check=True)
    tables = steptrace.json("host", tmp_path)
    assert bool(tables["blocking_calls"]) == with_library
    assert any("add libsteptrace-osrt.so" in note for note in tables["notes"]) != with_library
