"""Finds the other versions of Python on this machine."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

# CI has time for one of each way of hooking calls: see docs/architecture.md.
VERSIONS = [
    pytest.param(f"3.{minor}", marks=[] if minor in (7, 11, 13) else [pytest.mark.long])
    for minor in range(7, 15)
]


def find_python(version):
    """On PATH, in STEPTRACE_PYTHONS (folders, with colons between), or installed by pyenv."""
    folders = [os.environ["PATH"], os.environ.get("STEPTRACE_PYTHONS", "")]
    folders += map(str, Path.home().glob(f".pyenv/versions/{version}.*/bin"))
    for folder in ":".join(folders).split(":"):
        found = shutil.which(f"python{version}", path=folder)
        if (
            found
            and subprocess.run([found, "-c", "import ctypes"], capture_output=True).returncode == 0
        ):
            return found
    return pytest.skip(f"no python{version}")
