"""The wheels, installed into environments of their own."""

import gzip
import json
import os
import re
import shlex
import sys
import zipfile

import pytest
from installed import (
    ARCHES,
    ROOT,
    Installed,
    cached,
    call,
    compile_job,
    files_under,
    needs_aarch64,
    package,
)

from support.pythons import find_python

GLIBC = re.compile(r"(lib(c|dl|m|pthread)|ld-linux-[\w-]+)\.so\.\d")
TORCH_JOB = """
import torch
model = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    model(torch.ones(4, 8)).sum().backward()
    optimizer.step()
"""


def install(python, prefix):
    call(python, "-m", "venv", prefix)
    before = files_under(prefix)
    call(prefix / "bin/pip", "install", "--no-index", package("wheel"))
    return before


@pytest.mark.parametrize("version", ["3.7", "3.13"])
def test_installs_traces_and_leaves_nothing(tmp_path, version):
    prefix = tmp_path / "venv"
    before = install(find_python(version), prefix)
    installed = Installed(prefix, tmp_path)
    installed.check_python_job()
    installed.check_c_job(compile_job(tmp_path / "job", prefix))
    installed.check_data()
    call(prefix / "bin/pip", "uninstall", "-y", "steptrace")
    left = files_under(prefix) - before
    assert [name for name in left if "steptrace" in name or not (prefix / name).is_dir()] == []


def test_traces_pytorch_and_imports_a_compressed_trace(tmp_path):
    prefix, python = tmp_path / "venv", os.environ["DIST_TORCH_PYTHON"]
    install(python, prefix)
    (site,) = prefix.glob("lib/*/site-packages")
    (site / "torch.pth").write_text(
        call(python, "-c", "import site; print(*site.getsitepackages())")
    )
    installed = Installed(prefix, tmp_path)
    installed("run", "-o", "out", "--level", "op", "--", "python", "-c", TORCH_JOB)
    installed.check_run("out")
    assert "aten::addmm" in installed("ops", "out")

    event = {"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 1, "tid": 1, "ts": 5, "dur": 9}
    trace = json.dumps({"schemaVersion": 1, "traceEvents": [event]})
    (tmp_path / "old.pt.trace.json.gz").write_bytes(gzip.compress(trace.encode()))
    assert "aten::mm" in installed("ops", "old.pt.trace.json.gz")


@pytest.mark.parametrize("arch", ARCHES)
def test_needs_glibc_2_28_alone(tmp_path, arch):
    audit = call(sys.executable, "-m", "auditwheel", "show", package("wheel", arch))
    assert f'following platform tag: "manylinux_2_28_{arch}"' in " ".join(audit.split())
    zipfile.ZipFile(package("wheel", arch)).extractall(tmp_path)
    binaries = [tmp_path / "steptrace/bin/steptrace", *tmp_path.glob("steptrace/lib/*")]
    assert len(binaries) == 7
    for binary in binaries:
        dynamic = call("readelf", "--dynamic", binary)
        for needed in re.findall(r"\(NEEDED\).*\[(.+)\]", dynamic):
            assert GLIBC.fullmatch(needed)
        assert "PATH" not in dynamic
        needs = call("readelf", "--version-info", binary).partition("Version needs")[2]
        for version in re.findall(r"Name: (\S+)", needs):
            assert int(re.match(r"GLIBC_2\.(\d+)", version)[1]) <= 28
        assert os.fsencode(ROOT) not in binary.read_bytes()


@pytest.mark.parametrize("arch", ARCHES)
def test_carries_the_licences(arch):
    wheel = zipfile.ZipFile(package("wheel", arch))
    texts = {
        n.split("/")[-1]: wheel.read(n).decode() for n in wheel.namelist() if "/licenses/" in n
    }
    assert texts["LICENSE"] == (ROOT / "LICENSE").read_text()
    for owner in ["Meta Platforms", "Mark Adler", "Richard Hipp"]:
        assert owner in texts["THIRD-PARTY-NOTICES"]


@pytest.fixture(scope="module")
def hold_collector(tmp_path_factory):
    program = tmp_path_factory.mktemp("native") / "hold_collector"
    sources = [path for part in ["base", "model", "ring"] for path in ROOT.glob(f"src/{part}/*.c")]
    flags = ["-D_GNU_SOURCE", '-DSTEPTRACE_VERSION=""', f"-I{ROOT}/src"]
    flags += ["-ffunction-sections", "-Wl,--gc-sections"]
    call("cc", *flags, ROOT / "tests/jobs/hold_collector.c", *sources, "-o", program)
    return program


def emulating(script, sysroot, program, preamble=""):
    """The kernel is not told how to run aarch64 programs, so each gets a script."""
    command = shlex.join(map(str, ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", sysroot, program]))
    script.write_text(f'#!/bin/sh\n{preamble.format(command)}\nexec {command} "$@"\n')
    script.chmod(0o755)
    return script


@needs_aarch64
@pytest.mark.parametrize("system", ["glibc 2.28", "Debian"])
def test_aarch64_under_emulation(tmp_path, hold_collector, system):
    prefix = tmp_path / "target"
    foreign = ["--platform", "manylinux_2_28_aarch64", "--only-binary", ":all:", "--target", prefix]
    call(
        sys.executable, "-m", "pip", "install", "--no-index", *foreign, package("wheel", "aarch64")
    )
    sysroot = cached("arm-env", "sysroot") if system == "Debian" else cached("dist-env", "aarch64")
    hold = f'[ "$1" = run ] && exec {hold_collector} "$0" "$3" {{}} "$@"'
    program = emulating(tmp_path / "steptrace", sysroot, prefix / "steptrace/bin/steptrace", hold)
    installed = Installed(prefix, tmp_path, [program])
    job = compile_job(tmp_path / "job", prefix, "aarch64")
    printed = installed.check_c_job(emulating(tmp_path / "emulated-job", sysroot, job))
    if system == "Debian":
        installed.env.update(PYTHONHOME=f"{sysroot}/usr", PYTHONPATH=str(prefix))
        python = emulating(tmp_path / "python", sysroot, sysroot / "usr/bin/python3")
        installed.check_python_job(python)
    else:
        assert printed == "2.28 without sem_clockwait"
