"""A job under `steptrace run` on one core, with steptrace's own processes on the other."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple, Sequence

from cost.setting import Setting, fail, on_core, output_of


class Counts(NamedTuple):
    events: int
    operators: int
    allocations: int


class Traced:
    """Use it in `with`. A job that takes orders must end with its input."""

    def __init__(self, setting: Setting, command: Sequence[object], *options: object) -> None:
        self.setting = setting
        folder = setting.new_folder()
        self.directory, self._log = folder / "run", folder / "stderr"
        launch = [setting.steptrace, "run", "-o", self.directory, *options, "--"]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                on_core(setting.spare_core, *launch, *on_core(setting.job_core, *command)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def __enter__(self) -> Traced:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._process.poll() is None:
            self._process.terminate()
            self._process.wait()

    def send(self, *order: object) -> None:
        print(json.dumps(order), file=self._process.stdin, flush=True)

    def receive(self) -> Any:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            self._process.wait()
            fail(f"a job ended early:\n{self._log.read_text()}")
        return json.loads(line)

    def own_processes(self) -> dict[int, list[str]]:
        """The command lines that name this run's directory. The collector is no descendant."""
        found = {}
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                words = path.read_text(errors="replace").split("\0")
                if str(self.directory) in words:
                    found[int(path.parent.name)] = words
        return found

    def keep_off_job_core(self) -> None:
        """The collector and the live reader let go of the cores that they inherit."""
        for pid in self.own_processes():
            for thread in Path(f"/proc/{pid}/task").glob("*"):
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread.name), {self.setting.spare_core})

    def finish(self) -> str:
        """Gives the rest of the job's output."""
        time.sleep(0.1)  # for the collector to have started
        self.keep_off_job_core()
        output = self._process.communicate()[0]
        if self._process.returncode != 0:
            fail(f"a job failed:\n{self._log.read_text()}")
        # Dropping an event is cheaper than recording it, so a loss would flatter every figure.
        lost = self.ask("report")["lost_events"]
        if lost:
            fail(f"{lost} events were lost; is the machine busy?")
        return output

    def ask(self, command: str, *arguments: object) -> Any:
        words = [self.setting.steptrace, command, self.directory, *arguments, "--json"]
        return json.loads(output_of(*words))

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.directory.rglob("*") if path.is_file())

    def counts(self) -> Counts:
        output = output_of(self.setting.build / "jobs" / "count_events", self.directory)
        counts = Counts(*map(int, output.split()))
        if counts.operators == 0:
            fail("no operator was recorded; steptrace doctor says why")
        return counts


def record(setting: Setting, command: Sequence[object], *options: object) -> Traced:
    """Runs a job to its end."""
    with Traced(setting, command, *options) as run:
        run.finish()
    return run
