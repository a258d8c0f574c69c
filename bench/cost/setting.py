"""What all parts share: the build, a scratch folder, the two cores and the effort."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple, NoReturn

BENCH = Path(__file__).resolve().parent.parent


class Setting(NamedTuple):
    build: Path
    scratch: Path
    workloads: list[str]
    effort: float  # 1 for a full run
    cores: list[int]

    @property
    def steptrace(self) -> Path:
        return self.build / "bin" / "steptrace"

    @property
    def job_core(self) -> int:
        return self.cores[-1]

    @property
    def spare_core(self) -> int:
        return self.cores[0]

    def scaled(self, count: int, least: int) -> int:
        return max(round(count * self.effort), least)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


def fail(message: str) -> NoReturn:
    sys.exit(f"bench: {message}")


def prepare_environment(build: Path) -> None:
    """For every child, with none of the user's own settings for steptrace."""
    for name in [name for name in os.environ if name.startswith("STEPTRACE_")]:
        del os.environ[name]
    path = os.pathsep.join(filter(None, [str(BENCH), os.environ.get("PYTHONPATH")]))
    os.environ.update(OMP_NUM_THREADS="1", PYTHONHASHSEED="0", PYTHONPATH=path)
    os.environ["BENCH_UNHOOK"] = str(build.resolve() / "jobs" / "libunhook.so")


def job(name: str, *arguments: object) -> list[str]:
    """The command for a program in cost/jobs/."""
    return [sys.executable, "-m", f"cost.jobs.{name}", *map(str, arguments)]


def on_core(core: int, *command: object) -> list[str]:
    return ["taskset", "-c", str(core), *map(str, command)]


def output_of(*command: object) -> str:
    words = list(map(str, command))
    result = subprocess.run(words, capture_output=True, text=True)
    if result.returncode != 0:
        fail(f"{' '.join(words)} failed:\n{result.stderr}")
    return result.stdout
