"""py-spy, which watches a job from outside."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Iterator

RATE_HZ = 100
# Its first sample may come a while after it says that it samples.
START_NS = 400_000_000


class Failed(Exception):
    """Its text says why there is no figure."""


@contextlib.contextmanager
def watching(core: int, pid: int) -> Iterator[None]:
    """In its default mode, which stops the job for each sample."""
    program = Path(sys.executable).with_name("py-spy")
    options = ["--rate", str(RATE_HZ), "--format", "raw", "--output", os.devnull]
    command = ["taskset", "-c", str(core), str(program), "record", "--pid", str(pid), *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as spy:
        assert spy.stdout
        said = ""
        while "Sampling process" not in said:
            line = spy.stdout.readline()
            if not line:
                reason = said.strip().partition("\n")[0]
                raise Failed(f"it could not attach, which takes the right to ptrace: {reason}")
            said += line
        try:
            yield
        finally:
            spy.send_signal(signal.SIGINT)
            said = spy.communicate()[0]
    # Without samples it would look free.
    if "Samples: " not in said or "Samples: 0 " in said:
        raise Failed(f"it took no samples: {' '.join(said.split())}")
