"""pip builds the sdist and the repository, and a build names what it lacks."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from installed import ROOT, Installed, call, package

from support.pythons import find_python

LIBRARIES = {
    "zstd": ("zstd.h", "zstd", "libzstd-dev", "libzstd-devel"),
    "zlib": ("zlib.h", "z", "zlib1g-dev", "zlib-devel"),
    "SQLite": ("sqlite3.h", "sqlite3", "libsqlite3-dev", "sqlite-devel"),
}
PIP_WHEEL = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-index"]


@pytest.mark.parametrize(("source", "version"), [("sdist", "3.7"), ("git", "3.13")])
def test_pip_builds_what_traces_a_job(tmp_path, source, version):
    prefix = tmp_path / "venv"
    call(find_python(version), "-m", "venv", prefix)
    # The wheels are optimised, and doing so twice more would take minutes.
    env = {**os.environ, "SKBUILD_CMAKE_BUILD_TYPE": "None"}
    wanted = package("sdist") if source == "sdist" else f"git+file://{ROOT}"
    call(prefix / "bin/pip", "install", "--no-cache-dir", wanted, env=env, cwd=tmp_path)
    installed = Installed(prefix, tmp_path)
    installed.check_python_job()
    installed.check_data()
    assert list(prefix.glob("lib/*/site-packages/steptrace-*.dist-info/licenses/LICENSE"))


def failure(builder, folder, env, cmake_args=()):
    command = {
        "make": [shutil.which("make"), "-C", ROOT, f"BUILD={folder}/build"],
        "cmake": ["cmake", "-S", ROOT, "-B", "build", *cmake_args],
        "pip": [*PIP_WHEEL, package("sdist")],
    }[builder]
    env = {**os.environ, **env, "CMAKE_ARGS": " ".join(cmake_args)}
    env.pop("CC", None)
    result = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True)
    assert result.returncode != 0
    return [line.strip() for line in (result.stdout + result.stderr).splitlines()]


def path_without(folder, names):
    (folder / "bin").mkdir()
    for program in Path("/usr/bin").iterdir():
        if program.name not in names:
            (folder / "bin" / program.name).symlink_to(program)
    return {"PATH": str(folder / "bin")}


@pytest.mark.parametrize("builder", ["make", "pip"])
def test_a_missing_compiler_is_named(tmp_path, builder):
    lines = failure(builder, tmp_path, path_without(tmp_path, ["cc", "gcc", "clang"]))
    assert {"apt install gcc libc6-dev", "dnf install gcc glibc-devel"} <= set(lines)


# With build isolation, pip would fetch CMake and Ninja itself.
@pytest.mark.parametrize(
    ("builder", "tool"), [("make", "cmake"), ("pip", "cmake"), ("cmake", "make"), ("pip", "make")]
)
def test_a_missing_tool_is_named(tmp_path, builder, tool):
    hidden = {"cmake": ["cmake", "cmake3"], "make": ["make", "gmake", "ninja", "ninja-build"]}[tool]
    lines = failure(builder, tmp_path, path_without(tmp_path, hidden))
    assert {f"apt install {tool}", f"dnf install {tool}"} <= set(lines)


@pytest.mark.parametrize("builder", ["cmake", "pip"])
@pytest.mark.parametrize("missing", LIBRARIES)
def test_a_missing_library_is_named(tmp_path, builder, missing):
    for folder in ["include", "lib"]:
        (tmp_path / folder).mkdir()
    for name, (header, library, _, _) in LIBRARIES.items():
        if name != missing:
            (tmp_path / "include" / header).touch()
            (tmp_path / "lib" / f"lib{library}.so").touch()
    only_there = [f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ["INCLUDE", "LIBRARY"]]
    lines = failure(builder, tmp_path, {}, [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", *only_there])
    _, _, apt, dnf = LIBRARIES[missing]
    assert {f"Missing: {missing}", f"apt install {apt}", f"dnf install {dnf}"} <= set(lines)
