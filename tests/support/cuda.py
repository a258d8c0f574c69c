"""Finds NVIDIA's files, and runs jobs on the CUPTI stand-in."""

import os
import sys
import sysconfig
from pathlib import Path

from support.runs import JOBS

REPORT_BLOCK = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
REPORT_FAILURE = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
PACKAGES = Path(sysconfig.get_path("purelib"))
# More toolkits or unpacked wheels, such as those of CUDA 11.
MORE = [Path(folder) for folder in os.environ.get("STEPTRACE_CUDAS", "").split(":") if folder]
ROOTS = [TOOLKIT, PACKAGES, *MORE]


def find_under(root, name):
    folders = ("*", "extras/CUPTI/*", "nvidia/*/*")
    return sorted({path.resolve() for folder in folders for path in root.glob(f"{folder}/{name}")})


def find(name):
    """Pairs of a root and a file in it."""
    return [(root, path) for root in ROOTS for path in find_under(root, name)]


def stand_in_env(steptrace, **more):
    return {"CUPTI_STAND_IN": steptrace.build / "stand_ins" / "libcupti.so", **more}


def cuda_job(code):
    """A job with `cuda` from cuda_device.py, which starts CUDA where it says so."""
    start = f"import json, os, sys, time, steptrace\nsys.path.insert(0, {str(JOBS)!r})\n"
    return [sys.executable, "-c", start + "import cuda_device as cuda\n" + code]


def table(ops, side):
    """Name to count and total, of the side `device` (with copies) or `api`, or of `collectives`."""
    rows = ops.get(side, [r for r in ops["ops"] + ops["copies"] if r["side"] == side])
    return {row["name"]: (row["count"], row["total_ns"]) for row in rows}
