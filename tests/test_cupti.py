"""CUDA kernels, copies and calls, through the real probe and a stand-in for CUPTI."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from support.cuda import REPORT_BLOCK, cuda_job, find, find_under, stand_in_env, table
from support.runs import JOBS, python_job, slices
from support.samples import sample

MANGLED = "_ZN2at6native4fillIfEEvPT_i"
DEMANGLED = "void at::native::fill<float>(float*, int)"
NCCL = "_Z40ncclDevKernel_AllReduce_Sum_f32_RING_LL_P11ncclDevComm"
EVERY_KIND = f"""
cuda.initialise()
cuda.call("cudaGetDevice")
cuda.call("cuCtxGetCurrent")
cuda.call("cudaGraphLaunch", 3000, link=5)
cuda.kernel({MANGLED!r}, 2000, link=5, copies=700)
cuda.call("cuLaunchKernel", 4000, link=6)
cuda.kernel("triton_poi_fused_0", 5000, link=6)
cuda.kernel({NCCL!r}, 6000, stream=20)
cuda.kernel(None, 100)
cuda.copy("HtoD", "Pinned", "Device", 64, 7000)
cuda.copy("PtoP", "Device", "Device", 64, 8000)
cuda.memset("Device", 64, 9000)
steptrace.step()
"""


@pytest.fixture
def trace(steptrace, tmp_path):
    """Runs code on the stand-in, and gives the stand-in's last state."""

    def run(code, *options, **env):
        job = cuda_job(code + "\nprint(json.dumps(cuda.state()))")
        env = stand_in_env(steptrace, **env)
        return json.loads(steptrace("run", "-o", tmp_path, *options, "--", *job, env=env).stdout)

    return run


def notes(steptrace, run):
    return "\n".join(steptrace.json("report", run)["notes"])


def check_every_kind(steptrace, run):
    ops = steptrace.json("ops", run)
    assert table(ops, "device") == {
        DEMANGLED: (700, 1_400_000),
        "triton_poi_fused_0": (1, 5000),
        "(unnamed kernel)": (1, 100),
        "Memcpy HtoD (Pinned -> Device)": (1, 7000),
        "Memcpy PtoP (Device -> Device)": (1, 8000),
        "Memset (Device)": (1, 9000),
    }
    assert table(ops, "api") == {"cudaGraphLaunch": (1, 3000), "cuLaunchKernel": (1, 4000)}
    [(name, figures)] = table(ops, "collectives").items()
    assert "AllReduce" in name
    assert figures == (1, 6000)


@pytest.mark.parametrize(
    "env",
    [
        {"CUPTI_STAND_IN_VERSION": 13},
        {"CUPTI_STAND_IN_VERSION": 26},
        {"CUPTI_STAND_IN_VERSION": 130202, "CUPTI_STAND_IN_WSL": 1},
    ],
    ids=str,
)
def test_records_every_kind_of_work(steptrace, trace, tmp_path, env):
    state = trace(EVERY_KIND, "--level", "kernel", **env)
    check_every_kind(steptrace, tmp_path)
    assert (state["flushes_by_job"], state["pool_limit"]) == (0, 16)
    report = steptrace.json("report", tmp_path)
    assert (report["ranks"][0]["device"], report["lost_events"]) == ("cuda:0", 0)


def test_calls_are_on_the_thread_that_made_them(steptrace, trace, tmp_path):
    code = 'cuda.initialise(); steptrace.mark("here"); cuda.call("cudaLaunchKernel", 10)'
    trace(code, "--level", "kernel")
    events = {event["name"]: event for event in slices(steptrace, tmp_path)}
    assert events["cudaLaunchKernel"]["tid"] == events["here"]["tid"]


@pytest.mark.parametrize(
    ("name", "kernels", "nccl"),
    [("a100-nccl", (6080, 401_445_000), (80, 190_345_000)), ("alexnet", (79, 10_692_000), (0, 0))],
)
def test_a_replayed_run_gives_its_right_answers(steptrace, tmp_path, name, kernels, nccl):
    [path] = sample(f"kineto/{name}").glob("*.json.gz")
    job = python_job("cuda_replay.py", path)
    steptrace("run", "-o", tmp_path, "--level", "kernel", "--", *job, env=stand_in_env(steptrace))

    expected = {"device": {}, "api": {}, "collectives": {}}
    sides = dict.fromkeys(("kernel", "gpu_memcpy", "gpu_memset"), "device") | {
        "cuda_runtime": "api"
    }
    for event in json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]:
        side, name = sides.get(event.get("cat")), event["name"][:1024]
        if side and (side == "device" or event["dur"] <= 100_000):
            rows = expected["collectives" if name.startswith("nccl") else side]
            count, ns = rows.get(name, (0, 0))
            rows[name] = (count + 1, ns + event["dur"] * 1000)
    ops = steptrace.json("ops", tmp_path)
    found = {side: table(ops, side) for side in expected}
    assert found == expected

    def total(rows):
        return sum(count for count, _ in rows), sum(ns for _, ns in rows)

    computing = [row for name, row in found["device"].items() if not name.startswith("Mem")]
    assert total([*computing, *found["collectives"].values()]) == kernels
    assert total(found["collectives"].values()) == nccl


@pytest.mark.parametrize("level", ["step", "auto", "op"])
def test_lower_levels_leave_cupti_to_other_profilers(trace, level):
    code = """
assert "CUDA_INJECTION64_PATH" not in os.environ
cuda.ctypes.CDLL(None).InitializeInjection()
for _ in range(12): steptrace.step()
assert len(os.listdir("/proc/self/task")) == 1
"""
    assert trace(code, "--level", level)["subscriptions"] == 0


def test_windows_hold_their_steps_and_give_cupti_back(steptrace, trace, tmp_path):
    code = """
cuda.initialise()
assert cuda.state()["subscriptions"] == 0
for step in range(1, 6):
    cuda.call("cudaLaunchKernel", link=step)
    # It is still running when its step ends.
    cuda.kernel(f"of step {step}", 100_000_000, cuda.now(), link=step)
    steptrace.step()
    if step in (2, 4):
        cuda.wait_until(lambda: not cuda.state()["subscribed"], cuda.synchronise)
assert cuda.subscribe("torch.profiler") == 0
"""
    state = trace(code, "--steps", "2,4")
    assert table(steptrace.json("ops", tmp_path), "device") == {
        "of step 2": (1, 100_000_000),
        "of step 4": (1, 100_000_000),
    }
    assert (state["teardowns"], state["pool_limit"], state["thread_ids"]) == (2, 250, 0)
    assert "CUPTI" not in notes(steptrace, tmp_path)
    assert steptrace.json("report", tmp_path)["partly_detailed_steps"] == [3, 5]


def test_ctl_orders_kernels_in_a_run_without_injection(steptrace, trace, tmp_path):
    order = [str(steptrace.binary), "ctl", str(tmp_path), "start", "--level=kernel", "--steps=1"]
    code = f"""
import subprocess
from ctypes import CDLL, c_long
# As PyTorch's allocator reports a block on cuda:0.
CDLL(None)[{REPORT_BLOCK!r}](*map(c_long, (4096, 512, 512, 512, 1)))
steptrace.step()
ctl = subprocess.Popen({order!r}, stdout=sys.stderr)
cuda.wait_until(lambda: cuda.state()["recording"], steptrace.step)
cuda.kernel("ordered", 1000, cuda.now())
steptrace.step()
assert ctl.wait() == 0 and not cuda.state()["recording"]
"""
    trace(code, "--level", "step")
    assert list(table(steptrace.json("ops", tmp_path), "device")) == ["ordered"]


def test_a_timed_window_opens_and_closes_in_a_job_without_steps(steptrace, trace, tmp_path):
    code = """
cuda.initialise()
cuda.wait_until(lambda: cuda.state()["recording"])
cuda.kernel("inside")
cuda.wait_until(lambda: not cuda.state()["recording"])
cuda.kernel("after")
"""
    trace(code, "--delay", "0.3", "--duration", "1.5")
    assert list(table(steptrace.json("ops", tmp_path), "device")) == ["inside"]


@pytest.mark.parametrize(
    ("env", "reason"),
    [({"CUPTI_STAND_IN_VERSION": 23}, "before CUDA 12.6"), ({"TEARDOWN_CUPTI": 0}, "TEARDOWN")],
)
def test_no_teardown_where_it_is_unsafe(steptrace, trace, tmp_path, env, reason):
    code = """
cuda.initialise()
cuda.kernel("k")
steptrace.step()
cuda.wait_until(lambda: not cuda.state()["subscribed"], cuda.synchronise)
"""
    state = trace(code, "--steps", "1", **env)
    assert (state["teardowns"], state["pool_limit"], state["thread_ids"]) == (0, 250, 0)
    assert re.search(f"CUPTI stays attached.*{reason}", notes(steptrace, tmp_path))


@pytest.mark.parametrize(
    ("first", "env", "said"),
    [
        ('cuda.subscribe("Nsight Systems")', {}, "one client, and Nsight Systems has it"),
        ('cuda.subscribe("x")', {"CUPTI_STAND_IN_VERSION": 24}, "such as torch.profiler"),
        ("", {"CUDA_INJECTION64_PATH": "/no/libtool.so"}, "gives it to /no/libtool.so"),
        ("", {"CUPTI_STAND_IN_VERSION": 140000}, "version 140000 is not of CUDA 11 to 13"),
    ],
)
def test_stands_down_with_a_note_and_traces_the_host(steptrace, trace, tmp_path, first, env, said):
    state = trace(first + EVERY_KIND, "--level", "kernel", **env)
    assert (state["recording"], state["pool_limit"]) == (0, 250)
    report = steptrace.json("report", tmp_path)
    assert report["ranks"][0]["steps"] == 1
    assert any(said in note for note in report["notes"])


def test_a_cupti_newer_than_the_driver_is_not_called(steptrace, trace, tmp_path):
    library = shutil.copy(stand_in_env(steptrace)["CUPTI_STAND_IN"], tmp_path / "libcupti.so.13")
    env = {"CUPTI_STAND_IN": library, "CUPTI_STAND_IN_DRIVER": 12080}
    assert trace(EVERY_KIND, "--level", "kernel", **env)["subscriptions"] == 0
    assert "older than libcupti" in notes(steptrace, tmp_path)


def test_a_client_that_takes_the_buffers_is_not_torn_down(steptrace, trace, tmp_path):
    code = """
cuda.initialise()
cuda.kernel("k", 100_000_000_000, cuda.now())
ignore = cuda.ctypes.CDLL(None).getpid
cuda.cupti.cuptiActivityRegisterCallbacks(ignore, ignore)
cuda.cupti.cuptiActivityFlushAll(1)
steptrace.step()
cuda.wait_until(lambda: not cuda.state()["subscribed"], cuda.synchronise)
"""
    assert trace(code, "--steps", "1")["teardowns"] == 0
    assert "another profiler starts" in notes(steptrace, tmp_path)


def test_buffers_are_bounded_and_every_loss_is_counted(steptrace, trace, tmp_path):
    code = """
cuda.initialise()
cuda.kernel("finished")
cuda.kernel("never ends", 10**12, cuda.now(), copies=200_000)
steptrace.step()
"""
    assert trace(code, "--level", "kernel")["most_held_bytes"] == 32 << 20
    report = steptrace.json("report", tmp_path)
    assert report["lost_events"] == 200_000
    assert any("CUPTI dropped records" in note for note in report["notes"])
    assert list(table(steptrace.json("ops", tmp_path), "device")) == ["finished"]


def test_a_killed_job_keeps_what_was_flushed_and_its_forks_leave_cupti_alone(steptrace, tmp_path):
    code = """
cuda.initialise()
cuda.kernel("before the end")
if os.fork() == 0:
    steptrace.step(), steptrace.step()
    sys.exit()
assert os.wait()[1] == 0
for _ in range(2):
    cuda.wait_until(lambda: cuda.state()["held"] == 0)
    cuda.call("cudaGetDevice")
os.kill(os.getpid(), 9)
"""
    job, env = cuda_job(code), stand_in_env(steptrace)
    result = steptrace("run", "-o", tmp_path, "--steps", "1", "--", *job, env=env, check=False)
    assert result.returncode in (-9, 137)
    assert "before the end" in {event["name"] for event in slices(steptrace, tmp_path)}


def each_found(name):
    found = [pytest.param(root, path, id=str(path)) for root, path in find(name)]
    missing = pytest.mark.skip(f"no {name} in CUDA_HOME, this Python or STEPTRACE_CUDAS")
    return found or [pytest.param(None, None, marks=missing)]


@pytest.mark.torch
@pytest.mark.parametrize(("root", "header"), each_found("cupti_activity.h"))
def test_our_declarations_equal_nvidias(root, header, tmp_path):
    text = "".join(path.read_text("latin-1") for path in header.parent.glob("cupti_activity*.h"))
    checks = []
    # Earlier versions are from before CUDA 11.
    for check, record, first in [
        ("KERNEL", "Kernel", 4),
        ("COPY", "Memcpy", 3),
        ("PEER_COPY", "MemcpyPtoP", 2),
        ("SET", "Memset", 2),
    ]:
        numbers = [
            n for n in re.findall(rf"}} CUpti_Activity{record}(\d+);", text) if int(n) >= first
        ]
        assert numbers
        checks += [f"{check}(CUpti_Activity{record}{number});" for number in numbers]
    # The wheels leave this header to the compiler's package.
    (tmp_path / "crt").mkdir()
    (tmp_path / "crt" / "host_defines.h").write_text(
        "#define __device_builtin__\n#define __host__\n#define __device__\n"
        "#define __align__(n) __attribute__((aligned(n)))\n#define __builtin_align__ __align__\n"
    )
    folders = [header.parent, *(path.parent for path in find_under(root, "cuda.h")), tmp_path]
    includes = [f"-I{folder}" for folder in (JOBS.parent.parent / "src", *folders)]
    source = JOBS / "cupti_headers" / "layout.c"
    command = ["cc", "-E", f"-DCHECK_HEADERS={' '.join(checks)}", *includes, source]
    expanded = subprocess.check_output(command)
    assert b"CUpti_ActivityKernel5, name" in expanded
    subprocess.run(["cc", "-fsyntax-only", "-xc", "-"], input=expanded, check=True)


@pytest.mark.torch
@pytest.mark.parametrize(("root", "library"), each_found("libcupti.so.*"))
def test_the_real_library_walks_the_records_and_names_the_calls(
    steptrace, trace, tmp_path, root, library
):
    code = f"from ctypes import *; CDLL({str(library)!r}).cuptiGetVersion(byref(c_int()))"
    small_stack = ["sh", "-c", 'ulimit -s 256; ulimit -c 0; exec "$@"', "sh"]
    if subprocess.run([*small_stack, sys.executable, "-c", code]).returncode:
        pytest.skip("this libcupti crashes without a driver")
    trace(EVERY_KIND, "--level", "kernel", CUPTI_STAND_IN_REAL=library)
    check_every_kind(steptrace, tmp_path)


@pytest.mark.torch
@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="there is a driver")
@pytest.mark.parametrize(("root", "library"), each_found("libcupti.so.*"))
def test_the_real_library_without_a_driver_gives_a_note(steptrace, tmp_path, root, library):
    code = "import ctypes, steptrace; ctypes.CDLL(None).InitializeInjection(); steptrace.step()"
    env = {"LD_LIBRARY_PATH": library.parent, "CUDA_HOME": tmp_path}
    job = [sys.executable, "-c", code]
    steptrace("run", "-o", tmp_path, "--level", "kernel", "--", *job, env=env)
    assert "the driver is missing" in notes(steptrace, tmp_path)
