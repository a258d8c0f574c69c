"""Runs the scenarios of tests/jobs/trouble.py, and takes their runs apart."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from support.runs import line_of, python_job, trace_files

JOB = "trouble.py"


def line(comment):
    return line_of(JOB, comment)


def wait_until(condition, what):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(0.2)
    return result


def children_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return []


class Job:
    """`steptrace run` in the background, in a process group of its own."""

    def __init__(self, steptrace, directory, *scenarios, options=("--hang-after", "1"), job=None):
        self.steptrace, self.directory, self.run = steptrace, directory, directory / "run"
        job = job or python_job(JOB, directory, *scenarios)
        command = [steptrace.binary, "run", "-o", self.run, "--level", "step", *options, "--", *job]
        with (directory / "stderr").open("w") as stderr:
            self.process = subprocess.Popen(
                list(map(str, command)),
                env=steptrace.env(),
                stdin=subprocess.DEVNULL,
                stderr=stderr,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end(signal.SIGKILL)

    def end(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)
        self.process.wait(120)

    def said(self):
        text = (self.directory / "stderr").read_text(errors="replace")
        return "\n".join(re.findall("steptrace: .*", text))

    def await_words(self, words):
        wait_until(lambda: words in self.said(), words)

    def collector(self):
        for entry in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if entry.read_bytes().split(b"\0")[1:3] == [b"collector", os.fsencode(self.run)]:
                    return int(entry.parent.name)
        raise AssertionError("no collector")

    def pids(self, name, ranks="*"):
        return [path.read_text() for path in self.directory.glob(f"{name}.{ranks}.pid")]

    def workers(self, name):
        return [child for pid in self.pids(name) for child in children_of(pid)]

    def part(self, name, ranks="*", others=()):
        """A copy of the run so far, with one scenario's processes alone."""
        pids = [*self.pids(name, ranks), *self.workers(name), *others]
        part = Path(tempfile.mkdtemp(prefix=name, dir=self.directory))
        for path in trace_files(self.run):
            if path.name.split("-")[0] in pids:
                shutil.copy(path, part)
        return part


def troubles(steptrace, run, *options):
    """Ranks that share two cores with many others may also be slow."""
    if not any(Path(run).rglob("*.stt")):
        return []
    findings = steptrace.json("report", run, *options)["findings"]
    return [finding for finding in findings if finding["kind"] in ("hang", "crash", "oom")]
