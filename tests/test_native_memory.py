"""--native-stacks and --host-heap, on real jobs and beside real allocators."""

import ctypes.util
import shutil
import subprocess
import sys

import pytest

from support.runs import JOBS, marks_job, python_job, the_one_line, trace_files

MB = 1 << 20


@pytest.fixture(params=["glibc", "jemalloc", "tcmalloc_minimal"])
def allocator(request):
    """The environment that makes a job use it."""
    if request.param == "glibc":
        return {}
    library = ctypes.util.find_library(request.param)
    if not library:
        pytest.skip(f"lib{request.param} is not installed")
    return {"LD_PRELOAD": library}


@pytest.fixture(scope="module")
def operators(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operators")
    source = JOBS / "heap_operators.cpp"
    build = ["g++", "-std=c++17", "-g", f"-I{JOBS.parent.parent}/include", source, "-ldl"]
    subprocess.check_call([*build, "-o", folder / "program"])
    subprocess.check_call([*build, "-shared", "-fPIC", "-o", folder / "library.so"])
    return folder


def line_of(name, text):
    lines = (JOBS / name).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if text in line]
    return f"{name}:{number}"


def pool(memory, name):
    [found] = [pool for pool in memory["pools"] if pool["pool"] == name]
    return found


def holders(steptrace, run, name="heap"):
    return pool(steptrace.json("memory", run), name)["holders_at_end"]


def held_by(holders, text):
    return sum(h["bytes"] for h in holders if any(text in frame for frame in h["stack"]))


def test_debug_information_has_one_limit_for_all_libraries(steptrace, tmp_path):
    source, first = tmp_path / "keep.c", tmp_path / "first.so"
    source.write_text(
        'asm(".pushsection .debug_padding; .zero 20 << 20; .popsection");\n'
        "void *malloc(unsigned long), *kept; void keep(int bytes) { kept = malloc(bytes); }\n"
    )
    subprocess.check_call(["cc", "-g", "-shared", "-fPIC", source, "-o", first])
    paths = first, shutil.copy(first, tmp_path / "second.so")
    job = "import ctypes; steptrace.step()"
    job += "".join(f"\nctypes.CDLL('{path}').keep({64 * MB})" for path in paths)
    steptrace("run", "-o", tmp_path / "run", "--host-heap", "--native-stacks", *marks_job(job))
    found = holders(steptrace, tmp_path / "run")
    assert held_by(found, "keep.c:2") == held_by(found, "second.so") == 64 * MB


def test_counts_each_call_once_under_its_function(steptrace, tmp_path, allocator):
    program = shutil.copy(steptrace.build / "jobs/heap_calls", tmp_path)
    steptrace("run", "-o", tmp_path / "run", "--host-heap", "--", program, env=allocator)
    (tmp_path / "heap_calls").unlink()  # as on another machine
    found = holders(steptrace, tmp_path / "run")
    exact = {
        "keep_malloc": MB + 1,
        "keep_calloc": 2 * MB,
        "keep_realloc": 3 * MB,
        "keep_aligned": 4 * MB,
        "keep_both_ends": 5 * MB,
        "keep_remapped": 6 * MB,
        "keep_nothing": 0,
    }
    assert {name: held_by(found, name) for name in exact} == exact
    # About 1,024 samples, so this is six standard deviations.
    assert held_by(found, "keep_small") == pytest.approx(64 * MB, rel=0.19)
    assert held_by(found, line_of("heap_calls.c", "the line of keep_malloc")) == MB + 1
    assert held_by(found, "libsteptrace") == held_by(found, "src/probes") == 0


@pytest.mark.parametrize("host", ["program", "python"])
def test_follows_new_and_delete(steptrace, tmp_path, operators, allocator, host):
    load = f"import ctypes; sys.exit(ctypes.CDLL('{operators}/library.so').work())"
    job = [operators / "program"] if host == "program" else marks_job(load)
    options = ["--host-heap"] + ["--native-stacks"] * (host == "python")
    steptrace("run", "-o", tmp_path, *options, "--", *job, env=allocator)
    found = holders(steptrace, tmp_path)
    assert held_by(found, "cache::grow(int)") == 6 * MB
    assert held_by(found, "cache::churn()") == held_by(found, "operator new") == 0


def test_forks_while_another_thread_allocates(steptrace, tmp_path, allocator):
    job = [steptrace.build / "jobs/heap_calls", "fork"]
    steptrace("run", "-o", tmp_path, "--host-heap", "--", *job, env=allocator)
    assert len(trace_files(tmp_path)) == 22  # with the parent and the launcher


def test_leaves_reused_descriptors_alone(steptrace, tmp_path):
    job = [steptrace.build / "jobs/heap_calls", tmp_path / "file"]
    steptrace("run", "-o", tmp_path / "run", "--host-heap", "--", *job)
    assert (tmp_path / "file").read_bytes() == b""
    assert held_by(holders(steptrace, tmp_path / "run"), "keep_malloc") == MB + 1


def test_the_job_sees_nothing_of_the_unwinder(steptrace, tmp_path):
    code = (
        "import ctypes, os\n"
        "print(os.listdir('/proc/self/fd'), hasattr(ctypes.CDLL(None), 'unw_backtrace'))"
    )
    job = [sys.executable, "-c", code]
    seen = steptrace("run", "-o", tmp_path, "--native-stacks", "--", *job).stdout
    assert seen == subprocess.check_output(job, text=True)


def test_a_process_with_nothing_but_a_heap_leaves_no_file(steptrace, tmp_path):
    job = f"{sys.executable} -c 'print(len(bytearray(9999999)))' | cat"
    assert steptrace("run", "-o", tmp_path, "--host-heap", "sh", "-c", job).stdout == "9999999\n"
    assert len(trace_files(tmp_path)) == 1  # the launcher's


@pytest.mark.parametrize(
    "preload, cause",
    [([], "must be first in LD_PRELOAD"), (["libc.so.6", "heap"], "another malloc comes before")],
)
def test_says_why_a_bare_preload_has_no_heap(steptrace, tmp_path, preload, cause):
    heap = str(steptrace.library.with_name("libsteptrace-heap.so"))
    libraries = [str(steptrace.library), *(heap if name == "heap" else name for name in preload)]
    env = {"LD_PRELOAD": ":".join(libraries), "STEPTRACE_OUTPUT": tmp_path}
    env = steptrace.env({**env, "STEPTRACE_HOST_HEAP": 1})
    subprocess.check_call([steptrace.build / "jobs/heap_calls"], env=env)
    assert any(cause in note for note in steptrace.json("report", tmp_path)["notes"])


def test_without_libunwind_the_heap_is_counted_and_a_note_says_so(steptrace, tmp_path):
    (tmp_path / "libunwind.so.8").touch()
    job = ["--host-heap", steptrace.build / "jobs/heap_calls"]
    result = steptrace("run", "-o", tmp_path / "run", *job, env={"LD_LIBRARY_PATH": tmp_path})
    assert "need libunwind.so.8" in result.stderr
    assert pool(steptrace.json("memory", tmp_path / "run"), "heap")["live_bytes"] > 21 * MB


def test_an_inner_run_preloads_each_library_once(steptrace, tmp_path):
    inner = [steptrace.binary, "run", "-o", tmp_path / "inner", "printenv", "LD_PRELOAD"]
    outer = ["run", "-o", tmp_path / "outer", "--host-heap", *inner]
    preload = steptrace(*outer, env={"LD_PRELOAD": "libm.so.6"}).stdout.strip().split(":")
    names = [path.rpartition("/")[2] for path in preload]
    assert names == ["libsteptrace-heap.so", "libm.so.6", "libsteptrace.so"]


def test_refuses_a_switch_that_is_neither_on_nor_off(steptrace, tmp_path):
    result = steptrace("run", "-o", tmp_path, "true", env={"STEPTRACE_HOST_HEAP": "y"}, check=False)
    assert "STEPTRACE_HOST_HEAP" in the_one_line(result, 2)


@pytest.mark.torch
def test_finds_a_leak_outside_tensors(steptrace, tmp_path, allocator):
    job = python_job("heap_training.py", "leak")
    steptrace("run", "-o", tmp_path, "--host-heap", "--", *job, env=allocator)
    line = line_of("heap_training.py", "the leaking line")
    [leak] = steptrace.json("memory", tmp_path)["findings"]
    assert leak["kind"] == "leak"
    assert leak["where"].endswith(line)
    assert leak["bytes_per_step"] == pytest.approx(MB, rel=0.01)
    # Its 1 MB of weights are in the tensor pool alone.
    assert held_by(holders(steptrace, tmp_path), line_of("heap_training.py", "Linear")) < MB


@pytest.mark.torch
def test_native_frames_go_below_the_python_line(steptrace, tmp_path):
    job = python_job("heap_training.py")
    steptrace("run", "-o", tmp_path, "--native-stacks", "--host-heap", "--", *job)
    assert steptrace.json("memory", tmp_path)["findings"] == []
    line = line_of("heap_training.py", "Linear")
    weights = [h for h in holders(steptrace, tmp_path, "tensor") if held_by([h], line)]
    assert held_by(weights, "at::detail::empty_cpu(") == MB + 512 * 4
    assert held_by(weights, "_PyEval") == held_by(weights, "src/probes") == 0
