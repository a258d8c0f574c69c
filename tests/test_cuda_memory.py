"""PyTorch's CUDA caching allocator, as its wheels have it."""

import json
import re
import subprocess

import pytest

from support.cuda import PACKAGES, REPORT_BLOCK, REPORT_FAILURE
from support.runs import line_of, python_job

ALLOCATOR = PACKAGES / "torch" / "lib" / "libc10_cuda.so"

pytestmark = [
    pytest.mark.torch,
    pytest.mark.skipif(not ALLOCATOR.exists(), reason="this PyTorch is built without CUDA"),
]


@pytest.fixture(scope="module")
def traced(steptrace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    (folder / "libcuda.so.1").symlink_to(steptrace.build / "stand_ins" / "libcuda_memory.so")
    env = {"LD_LIBRARY_PATH": folder, "LD_PRELOAD": "libcuda.so.1"}
    options = ["-o", folder / "run", "--level", "step"]
    job = python_job("cuda_memory.py")
    return folder / "run", steptrace("run", *options, "--", *job, env=env, check=False)


@pytest.mark.parametrize("symbol", [REPORT_BLOCK, REPORT_FAILURE])
def test_the_allocator_reports_through_calls_that_can_be_interposed(steptrace, symbol):
    def readelf(option, library):
        return subprocess.check_output(["readelf", "--wide", option, library], text=True)

    assert re.search(rf"(JUMP_SLOT|GLOB_DAT) +0+ {symbol}\b", readelf("--relocs", ALLOCATOR))
    for library in (ALLOCATOR.with_name("libc10.so"), steptrace.library):
        assert re.search(rf"GLOBAL DEFAULT +\d+ {symbol}\b", readelf("--dyn-syms", library))


def test_peak_and_live_bytes_equal_pytorchs(steptrace, traced):
    run, result = traced
    memory = steptrace.json("memory", run)
    [pool] = [pool for pool in memory["pools"] if pool["device"] == "cuda:0"]
    assert [pool["peak_bytes"], pool["live_bytes"]] == json.loads(result.stdout)
    assert (pool["pool"], pool["live_blocks"]) == ("tensor", 30)
    [leak] = [finding for finding in memory["findings"] if finding["kind"] == "leak"]
    assert leak["where"] == line_of("cuda_memory.py", "leaks")


def test_a_failed_request_has_its_size_and_line(steptrace, traced):
    run, result = traced
    if "INTERNAL ASSERT" in result.stderr and "libnvidia-ml" in result.stderr:
        pytest.skip("this PyTorch needs NVML to word its error")
    assert "CUDA out of memory" in result.stderr
    [oom] = [f for f in steptrace.json("memory", run)["findings"] if f["kind"] == "oom"]
    assert (oom["requested_bytes"], oom["where"]) == (1 << 31, line_of("cuda_memory.py", "fails"))
