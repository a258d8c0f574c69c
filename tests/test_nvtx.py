"""NVTX, through NVIDIA's own headers and Python package. Neither needs a device."""

import importlib.util
import subprocess
import sys
import sysconfig
from collections import Counter
from pathlib import Path

import pytest

from support.runs import JOBS, slices, steps_by_rank

VARIABLE = "NVTX_INJECTION64_PATH"


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    packages = Path(sysconfig.get_path("purelib"))
    folders = [*packages.glob("nvidia/*/include"), Path("/usr/local/cuda/include")]
    found = [folder for folder in folders if (folder / "nvtx3/nvToolsExt.h").exists()]
    if not found:
        pytest.skip("NVTX's headers are missing: pip install nvidia-nvtx")
    program = tmp_path_factory.mktemp("nvtx") / "calls"
    includes = ["-I", found[0], "-I", JOBS.parent.parent / "src"]
    subprocess.check_call(
        ["cc", *includes, JOBS / "nvtx/calls.c", "-o", program, "-ldl", "-pthread"]
    )
    return program


def test_every_call_is_recorded(steptrace, calls, tmp_path):
    steptrace("run", "-o", tmp_path, "--level", "step", "--", calls)
    events = slices(steptrace, tmp_path)
    names = Counter(event["name"] for event in events)
    once = [
        *("outer", "mine:registered", "wide \u00e9\u4e2d\U0001f600", "pushed", "narrow mark"),
        *("wide mark", "event mark", "wide:mark", "mine:started", "wide start", "event start"),
        *("ends elsewhere", "(name not kept)"),
    ]
    assert {name: names[name] for name in once} == dict.fromkeys(once, 1)
    assert (names["deep"], names["step start"], names["NCCL:ncclAllReduce"]) == (64, 4, 0)
    ends = {event["name"]: event["ts"] + event.get("dur", 0) for event in events}
    assert ends["outer"] <= ends["narrow mark"] <= ends["mine:registered"]
    report = steptrace.json("report", tmp_path)
    assert steps_by_rank(report) == {0: 4}
    assert "over 64 deep" in str(report["notes"])
    assert "too many different names" in str(report["notes"])


def test_vendors_domains_are_detail(steptrace, calls, tmp_path):
    steptrace("run", "-o", tmp_path, "--level", "op", "--", calls)
    assert "NCCL:ncclAllReduce" in {event["name"] for event in slices(steptrace, tmp_path)}


def test_a_child_without_the_preload_is_left_alone(steptrace, calls, tmp_path):
    result = steptrace("run", "-o", tmp_path, "--", "env", "-u", "LD_PRELOAD", calls)
    assert result.stdout == "no tool\n"


def test_another_tool_keeps_the_variable(steptrace, tmp_path):
    job = f"import os, steptrace; steptrace.step(); print(os.environ['{VARIABLE}'])"
    other = {VARIABLE: "/opt/libtool.so"}
    result = steptrace("run", "-o", tmp_path, "--", sys.executable, "-c", job, env=other)
    assert result.stdout == "/opt/libtool.so\n"
    assert f"{VARIABLE} was already set" in str(steptrace.json("report", tmp_path)["notes"])


@pytest.mark.skipif(not importlib.util.find_spec("nvtx"), reason="needs pip install nvtx")
def test_the_python_package_under_a_bare_preload(steptrace, tmp_path):
    job = """
import nvtx
for _ in range(3):
    with nvtx.annotate("step start"):
        with nvtx.annotate("load", color="red", domain="data", category="io", payload=7):
            nvtx.mark("loaded")
        nvtx.end_range(nvtx.start_range("copy"))
"""
    bare = {"LD_PRELOAD": steptrace.library, "STEPTRACE_OUTPUT": tmp_path}
    subprocess.check_call([sys.executable, "-c", job], env=steptrace.env(bare))
    names = Counter(event["name"] for event in slices(steptrace, tmp_path))
    assert [names[name] for name in ("data:load", "loaded", "copy")] == [3, 3, 3]
    assert steps_by_rank(steptrace.json("report", tmp_path)) == {0: 3}
