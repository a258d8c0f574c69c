"""The `steptrace` fixture, which runs the built command in a known environment."""

import fcntl
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# The suite may itself run inside a cluster job, whose identity must not reach the traced jobs.
INHERITED_IDENTITY = re.compile(
    r"(STEPTRACE|SYSTRACE|ENV_ARGO|SLURM|OMPI|PMI|PMIX|MV2|TORCHELASTIC|MASTER|PBS|LSB)_.*"
    r"|((LOCAL|GROUP|ROLE|NODE)_)?(RANK|WORLD_SIZE)|RANK_(ID|SIZE)|(ASCEND_)?DEVICE_ID"
)


class Steptrace:
    def __init__(self, build):
        self.build = build
        self.binary = build / "bin" / "steptrace"
        self.library = build / "lib" / "libsteptrace.so"

    def env(self, extra=None):
        env = {k: v for k, v in os.environ.items() if not INHERITED_IDENTITY.fullmatch(k)}
        paths = [str(ROOT / "python"), env.get("PYTHONPATH")]
        env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        env["OMP_NUM_THREADS"] = "1"
        env.update({name: str(value) for name, value in (extra or {}).items()})
        return env

    def __call__(self, *args, env=None, check=True, cwd=None, timeout=300, preexec_fn=None):
        command = [str(self.binary), *map(str, args)]
        with subprocess.Popen(
            command,
            env=self.env(env),
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="backslashreplace",
            start_new_session=True,
            preexec_fn=preexec_fn,
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            except BaseException:
                # Take the job down too, on a timeout or Ctrl-C: it is in the same group.
                os.killpg(process.pid, signal.SIGKILL)
                raise
        # pytest shows this if the test fails, here or at a later assertion.
        print(f"$ {shlex.join(command)}\n{stdout[-4000:]}{stderr[-4000:]}")
        if check and process.returncode != 0:
            pytest.fail(f"{shlex.join(command)} exited with {process.returncode}:\n{stderr}")
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test marked `quiet` runs alone, as the other workers' jobs would be faults in its own."""
    folder = Path(os.environ.get("STEPTRACE_BUILD", ROOT / "build"))
    if not os.access(folder, os.W_OK):
        return (yield)
    with (
        open(folder / "turnstile.lock", "w") as turnstile,
        open(folder / "cores.lock", "w") as cores,
    ):
        fcntl.flock(turnstile, fcntl.LOCK_EX)
        fcntl.flock(cores, fcntl.LOCK_EX if item.get_closest_marker("quiet") else fcntl.LOCK_SH)
        fcntl.flock(turnstile, fcntl.LOCK_UN)
        return (yield)


@pytest.fixture(scope="session")
def steptrace():
    tool = Steptrace(Path(os.environ.get("STEPTRACE_BUILD", ROOT / "build")).resolve())
    if not tool.binary.exists():
        pytest.fail(f"{tool.binary} is missing: run make, or set STEPTRACE_BUILD", pytrace=False)
    return tool
