"""Real files of other profilers, which are kept outside the project."""

import os
from pathlib import Path

import pytest

DEFAULT = Path(__file__).resolve().parents[3] / "shared" / "samples"


def sample(name):
    path = Path(os.environ.get("STEPTRACE_SAMPLES", DEFAULT), name).resolve()
    if not path.exists():
        pytest.skip(f"needs {name} under STEPTRACE_SAMPLES")
    return path
