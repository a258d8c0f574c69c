"""Puts aarch64 programs under qemu-user in the place of the build and of this Python.

The kernel is not told how to run them, so each gets a script. Their native shell and qemu itself
cannot load an aarch64 LD_PRELOAD, and say so on standard error.
"""

import os
import shlex
import sys
from pathlib import Path

import pytest

# The cores of a Kunpeng 920 have the same instruction set, Armv8.2.
QEMU = ["qemu-aarch64", "-cpu", "neoverse-n1"]
TIMEOUT_S = 1800

HOLD_A_COLLECTOR = """
words=("$@")
for i in "${{!words[@]}}"; do
    [[ $1 == run && ${{words[i]}} == -o ]] && exec {hold} "$0" "${{words[i + 1]}}" {command} "$@"
done
"""


def folder_in(variable):
    if variable not in os.environ:
        pytest.exit(f"{variable} is not set: these tests are run by `make test-arm`")
    return Path(os.environ[variable]).resolve()


def emulated(program, *options):
    return shlex.join(map(str, [*QEMU, "-L", folder_in("ARM_SYSROOT"), *options, program]))


def write_script(path, command, preamble=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/bash\n{preamble}exec {command} "$@"\n')
    path.chmod(0o755)
    return path


@pytest.fixture(scope="session")
def native(steptrace):
    """The native command, to read what aarch64 wrote."""
    return type(steptrace)(folder_in("STEPTRACE_BUILD"))


@pytest.fixture(scope="session")
def steptrace(steptrace, tmp_path_factory):
    class Emulated(type(steptrace)):
        def __call__(self, *args, timeout=TIMEOUT_S, **options):
            return super().__call__(*args, timeout=timeout, **options)

    build, scripts = folder_in("ARM_BUILD"), tmp_path_factory.mktemp("emulated")
    command = emulated(build / "bin" / "steptrace")
    hold = shlex.quote(str(steptrace.build / "jobs" / "hold_collector"))
    preamble = HOLD_A_COLLECTOR.format(hold=hold, command=command)
    write_script(scripts / "bin" / "steptrace", command, preamble)
    for job in (build / "jobs").iterdir():
        write_script(scripts / "jobs" / job.name, emulated(job))
    for name in ["lib", "stand_ins"]:
        (scripts / name).symlink_to(build / name)

    python, home = scripts / "bin" / "python", folder_in("ARM_SYSROOT") / "usr"
    wheels = shlex.quote(str(folder_in("ARM_WHEELS") / "site-packages"))
    preamble = f"export PYTHONHOME={shlex.quote(str(home))} PYTHONPATH=$PYTHONPATH:{wheels}\n"
    write_script(python, emulated(home / "bin" / "python3", "-0", python), preamble)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "executable", str(python))
        yield Emulated(scripts)
