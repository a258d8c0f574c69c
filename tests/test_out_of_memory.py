"""What a job that ran out of memory leaves behind, and Python stacks on every Python at hand."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest

from support.ageing import check_ageing_keeps_the_failure
from support.pythons import VERSIONS, find_python
from support.runs import FIND_COLLECTOR, JOBS, foreign_libtorch, line_of, python_job

BLOCK = 8 << 20


def line(comment):
    return line_of("memory_exhaustion.py", comment)


@pytest.mark.torch
def test_a_leak_that_ends_in_a_failed_allocation(steptrace, tmp_path):
    job = python_job("memory_exhaustion.py", "leak", "address")
    done = steptrace("run", "-o", tmp_path, *job, check=False)
    assert done.returncode == 1
    assert f"asking for 8.00 MiB at {line('leak')}" in done.stderr
    memory = steptrace.json("memory", tmp_path)
    (oom, leak), [failure] = memory["findings"], memory["failed_allocations"]
    assert (oom["kind"], oom["oom_cause"], oom["requested_bytes"]) == ("oom", "leak", BLOCK)
    assert (leak["kind"], leak["bytes_per_step"]) == ("leak", BLOCK)
    assert leak["steps_left"] is None
    assert "more steps" not in leak["message"]
    assert oom["where"] == leak["where"] == line("leak")
    assert [(holder["where"], holder["bytes"]) for holder in failure["holders"][:2]] == [
        (line("leak"), BLOCK * (oom["step"] - 1)),
        (line("early"), 3 * BLOCK),
    ]
    assert failure["limit"] == "address space"
    check_ageing_keeps_the_failure(steptrace, tmp_path)


@pytest.mark.torch
@pytest.mark.long
def test_a_spike(steptrace, tmp_path):
    job = python_job("memory_exhaustion.py", "spike", "address")
    steptrace("run", "-o", tmp_path, "sh", "-c", '"$@" | cat', "sh", *job)  # hides the status
    [oom] = steptrace.json("report", tmp_path)["findings"]
    assert (oom["oom_cause"], oom["requested_bytes"], oom["step"]) == ("spike", 1600 << 20, 20)
    assert oom["where"] == line("spike")
    assert f"24.0 MiB in 1 block held by {line('early')} since step 1." in oom["evidence"]
    assert "in the rest of the process" in oom["evidence"][0]
    check_ageing_keeps_the_failure(steptrace, tmp_path)


@pytest.fixture
def small_cgroup():
    """A group inside our own, so that it can only tighten the limits that we have."""
    groups = dict(row.split(":", 2)[1:] for row in Path("/proc/self/cgroup").read_text().split())
    old = "memory" in groups
    own = "/sys/fs/cgroup" + ("/memory" + groups["memory"] if old else groups.get("", ""))
    group = Path(own) / f"steptrace-test-{os.getpid()}"
    try:
        group.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a memory cgroup: {error}")
    try:
        limit = group / ("memory.limit_in_bytes" if old else "memory.max")
        if not limit.exists() or len(Path("/proc/swaps").read_text().splitlines()) > 1:
            pytest.skip("the cgroup has no memory controller, or the machine would swap")
        limit.write_text(str(1200 << 20))
        yield group
    finally:
        while (group / "cgroup.procs").read_text():
            time.sleep(0.05)
        group.rmdir()


@pytest.mark.torch
@pytest.mark.parametrize("cause", ["leak", "spike"])
@pytest.mark.long
def test_a_kill_by_the_kernel(steptrace, tmp_path, small_cgroup, cause):
    enter = ["sh", "-c", f'echo $$ > {small_cgroup}/cgroup.procs; exec "$@"', "sh"]
    job = python_job("memory_exhaustion.py", cause, "cgroup")
    done = steptrace("run", "-o", tmp_path, *enter, *job, check=False)
    assert done.returncode == -signal.SIGKILL
    memory = steptrace.json("memory", tmp_path)
    oom = memory["findings"][0]
    assert (oom["kind"], oom["oom_cause"], oom["where"]) == ("oom", cause, line(cause))
    assert "killed by the kernel" in oom["message"]
    [process] = memory["processes"]
    assert (process["limit"], process["limit_bytes"]) == ("cgroup", 1200 << 20)


def test_a_plain_kill_is_no_lack_of_memory(steptrace, tmp_path):
    job = "import os, steptrace; steptrace.step(); os.kill(os.getpid(), 9)"
    steptrace("run", "-o", tmp_path, sys.executable, "-c", job, check=False)
    assert steptrace.json("report", tmp_path)["findings"] == []


# The stand-in's allocator is called through ctypes, which gives up the GIL.
STAND_IN = f"""
import ctypes, os, sys, steptrace
sys.path.insert(0, {str(JOBS / "foreign_torch")!r})
import torch
library = ctypes.CDLL(os.environ["FOREIGN_LIBTORCH"])
library.allocate.restype = ctypes.c_void_p
"""


def test_lost_frees_are_not_taken_for_a_leak(steptrace, tmp_path):
    job = f"""
steptrace.step()
{FIND_COLLECTOR}
blocks = []
for _ in range(20):
    blocks.append(ctypes.c_void_p(library.allocate(100)))
    steptrace.step()
os.kill(collector, 19)
try:
    for _ in range(9000): steptrace.mark("m" * 1000)
    for _ in range(500): steptrace.mark("")
    for block in blocks: library.release(block)
finally:
    os.kill(collector, 18)
steptrace.step()
"""
    run, env = tmp_path / "run", {"FOREIGN_LIBTORCH": foreign_libtorch(tmp_path, "-DALLOCATES")}
    steptrace("run", "-o", run, sys.executable, "-c", STAND_IN + job, run, env=env)
    memory = steptrace.json("memory", run)
    assert (memory["pools"][0]["live_bytes"], memory["findings"]) == (2000, [])
    assert any("lost events could explain it" in note for note in memory["notes"])


@pytest.mark.parametrize("version", VERSIONS)
def test_stacks_equal_pythons_own(steptrace, tmp_path, version):
    job = """
import json, traceback
expected = {}
def note(size):
    frames = traceback.extract_stack()[:-1]
    expected[size] = ["%s (%s:%d)" % (f.name, f.filename, f.lineno) for f in reversed(frames)]
    return size
# Each code object is freed before the next is made, which then takes its address.
for size in range(1, 60):
    source = "\\n" * size + (
        "class Thing:\\n"
        " def __init__(self, n): n and library.allocate(note(n))\\n"
        "def \\u6b65(n): yield [Thing(k) for k in [0] * 99 + [n]]\\n"
        "next(\\u6b65(size))"
    )
    exec(compile(source, "/caf\\xe9/%d.py" % size, "exec"), dict(globals()))
    import gc; gc.collect()
print(json.dumps(expected))
"""
    env = {"FOREIGN_LIBTORCH": foreign_libtorch(tmp_path, "-DALLOCATES")}
    done = steptrace(
        "run", "-o", tmp_path / "run", find_python(version), "-c", STAND_IN + job, env=env
    )
    [pool] = steptrace.json("memory", tmp_path / "run")["pools"]
    stacks = {str(holder["bytes"]): holder["stack"] for holder in pool["holders_at_end"]}
    assert stacks == json.loads(done.stdout)
