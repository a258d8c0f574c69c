"""Runs a command, and gives the CPU time that it leaves over to a second one.

The second is a shell command that can be broken off and run again, such as a build. It stands still
while a `quiet` test runs, and is ended with the first. Its output and status are dropped.

Usage: spare_time.py CORES_LOCK SPARE_COMMAND COMMAND...
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import IO

POLL_SECONDS = 0.05


def yield_to_all() -> None:
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    # Where the kernel shares CPUs out by session, the policy counts only within ours.
    with contextlib.suppress(OSError):
        Path("/proc/self/autogroup").write_text("19")


def is_taken(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(lock, fcntl.LOCK_UN)
    return False


def end(spare: subprocess.Popen[bytes]) -> None:
    """Not by SIGKILL, so that make removes the files that it has half written."""
    os.killpg(spare.pid, signal.SIGTERM)
    os.killpg(spare.pid, signal.SIGCONT)
    # Each of its processes holds the pipe, so this waits for them all.
    spare.communicate()


def main(lock_path: str, spare_command: str, *command: str) -> int:
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with contextlib.ExitStack() as stack:
        lock = stack.enter_context(open(lock_path, "w"))
        spare = subprocess.Popen(
            ["bash", "-c", "exec 9>&1 &>/dev/null; " + spare_command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=yield_to_all,
        )
        stack.callback(end, spare)
        first = stack.enter_context(subprocess.Popen(command))
        stack.callback(first.terminate)
        was_taken = False
        while first.poll() is None:
            if is_taken(lock) != was_taken:
                was_taken = not was_taken
                os.killpg(spare.pid, signal.SIGSTOP if was_taken else signal.SIGCONT)
            time.sleep(POLL_SECONDS)
        return first.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
