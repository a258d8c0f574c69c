"""A child of the job that records nothing pays next to nothing, in counts and not in time."""

import subprocess
import sys
from collections import Counter

import pytest

CANNOT_TRACE = 77
# Mapping the library and a page that forks wipe. Nothing is created, started or connected to.
OF_LOADING = {"openat", "read", "pread64", "close", "fstat", "newfstatat", "readlink", "readlinkat"}
OF_LOADING |= {"mmap", "munmap", "mprotect", "madvise", "brk", "futex", "getrandom"}
OF_LOADING |= {"clock_gettime"}
# Python's layout is proven by reads through one pipe.
OF_PYTHON = OF_LOADING | {"pipe2", "write", "gettid"}


@pytest.fixture(scope="module")
def inherited(steptrace, tmp_path_factory):
    run = tmp_path_factory.mktemp("start_up") / "run"
    lines = steptrace("run", "-o", run, "--", "env", "-0").stdout.split("\0")
    env = dict(line.split("=", 1) for line in lines if line)
    return {**env, "STEPTRACE_OUTPUT": str(run.with_name("untouched"))}


@pytest.mark.parametrize(
    ("command", "kinds", "most"),
    [
        (["/bin/true"], OF_LOADING, 24),
        (["/bin/sh", "-c", ":"], OF_LOADING, 24),
        ([sys.executable, "-I", "-c", "pass"], OF_PYTHON, 100),
    ],
    ids=["true", "sh", "python"],
)
def test_adds_few_system_calls(steptrace, inherited, tmp_path, command, kinds, most):
    env = dict(inherited)
    library = env.pop("LD_PRELOAD")

    def calls(preload):
        lister = steptrace.build / "jobs" / "list_system_calls"
        done = subprocess.run(
            [lister, preload, *command], env=env, cwd=tmp_path, capture_output=True, text=True
        )
        if done.returncode == CANNOT_TRACE:
            pytest.skip("this system does not let a process list its child's system calls")
        assert (done.returncode, done.stderr) == (0, "")
        return Counter(done.stdout.split())

    added = calls(library) - calls("")
    assert set(added) <= kinds
    assert added["openat"] == len(library.split(":"))
    assert added["pipe2"] <= 1
    # The library's path is resolved, with a call for each of its parts.
    links = added.pop("readlink", 0) + added.pop("readlinkat", 0)
    assert links <= str(steptrace.library).count("/")
    assert sum(added.values()) <= most + 10 * (added["openat"] - 1), added
