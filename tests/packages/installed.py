"""The files in dist/, and what every installed copy must be able to do."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent.parent
VERSION = re.search(r'^version = "(.+)"', (ROOT / "pyproject.toml").read_text(), re.M)[1]
ARCHES = os.environ.get("DIST_ARCHES", "x86_64 aarch64").split()
needs_aarch64 = pytest.mark.skipif("aarch64" not in ARCHES, reason="ARCHES lacks aarch64")

PYTHON_JOB = """
import steptrace
for _ in range(3):
    steptrace.step()
print(steptrace.__file__)
print(*{line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if "libstep" in line})
"""
# Under the prefix of every package, and in the checkout.
DATA = [
    "include/steptrace.h",
    "share/bash-completion/completions/steptrace",
    "share/steptrace/alerts.yml",
]


def package(kind, arch="x86_64"):
    debian_arch = {"x86_64": "amd64", "aarch64": "arm64"}[arch]
    name = {
        "wheel": f"steptrace-{VERSION}-py3-none-manylinux_2_28_{arch}.whl",
        "sdist": f"steptrace-{VERSION}.tar.gz",
        "deb": f"steptrace_{VERSION}-1_{debian_arch}.deb",
        "rpm": f"steptrace-{VERSION}-1.{arch}.rpm",
    }[kind]
    path = ROOT / "dist" / name
    assert path.exists(), "run `make dist` first"
    return path


def call(*command, **options):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=900, **options
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def cached(script, name):
    return Path(call(ROOT / "scripts" / script, name).strip())


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def compile_job(program, prefix, old_arch=None):
    """Against the installed header, and this machine's glibc or `old_arch`'s 2.28."""
    compiler = ["cc"]
    if old_arch:
        sysroot = cached("dist-env", old_arch)
        compiler = [
            f"{old_arch}-linux-gnu-gcc",
            f"--sysroot={sysroot}",
            "-isystem",
            "=/usr/include",
        ]
        compiler += [f"-B{sysroot}/usr/lib64", "-L=/usr/lib64"]
    call(*compiler, f"-I{prefix}/include", ROOT / "tests/packages/job.c", "-o", program, "-ldl")
    return program


class Installed:
    """Runs programs in `folder`, with nothing of the checkout in their environment."""

    def __init__(self, prefix, folder, command=("steptrace",)):
        self.prefix, self.folder, self.command = prefix, folder, command
        self.env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "OMP_NUM_THREADS": "1"}

    def call(self, *command):
        return call(*command, env=self.env, cwd=self.folder)

    def __call__(self, *args):
        return self.call(*self.command, *args)

    def json(self, *args):
        return json.loads(self(*args, "--json"))

    def check_run(self, run):
        """Reads a run of three steps with zstd, and its answers with SQLite."""
        assert VERSION in self("--version").split()
        assert self.json("report", run)["ranks"][0]["steps"] == 3
        answer = self("sql", run, "select count(*) as steps from steps where finished")
        assert answer.split() == ["steps", "3"]

    def check_python_job(self, python="python"):
        printed = self("run", "-o", "python-run", "--", python, "-c", PYTHON_JOB)
        for path in printed.splitlines():
            assert self.prefix.resolve() in Path(path).resolve().parents
        self.check_run("python-run")

    def check_c_job(self, program):
        """With the libraries that stand in front of libc. Gives what the job printed."""
        options = ["--host-heap", "--host-sys", "osrt", "--osrt-threshold", "0"]
        printed = self("run", "-o", "c-run", *options, "--", program)
        self.check_run("c-run")
        calls = self.json("host", "c-run")["blocking_calls"]
        assert (
            sum(row["count"] for row in calls if (row["name"], row["file"]) == ("stat", "/")) == 3
        )
        assert "3.00 MiB" in self("memory", "c-run")
        return printed.strip()

    def check_data(self):
        for name in DATA:
            assert (self.prefix / name).read_bytes() == (ROOT / name).read_bytes()
        page = Path(self.call("man", "--where", "steptrace").strip())
        assert page.parent == self.prefix / "share/man/man1"
