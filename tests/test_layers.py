"""Each folder under src/ includes only what it may, and the preloaded libraries need only libc."""

import re
import subprocess
from pathlib import Path

import pytest

SRC = Path(__file__).resolve().parent.parent / "src"

# A folder may also use whatever these use.
MAY_USE = {
    "base": [],
    "model": ["base"],
    "trace": ["model"],
    "ring": ["model"],
    "recorder": ["ring"],
    "probes": ["recorder"],
    "collector": ["ring", "trace", "analysis", "export"],
    "import": ["model"],
    "analysis": ["model"],
    "export": ["analysis"],
    "cli": ["collector", "import"],
}

# Before glibc 2.34 it came in several files.
LIBC = re.compile(r"lib(c|dl|pthread)\.so\.\d+|ld[-\w]*\.so\.\d+")


def reachable(folder):
    return {folder}.union(*map(reachable, MAY_USE[folder]))


def included_folders(path):
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text("utf-8"), re.M):
        # As the compiler looks for it, so that "../cli/x.h" counts too.
        for header in ((path.parent / name).resolve(), (SRC / name).resolve()):
            if header.is_file() and SRC in header.parents:
                yield name, header.relative_to(SRC).parts[0]
                break


def readelf(*args):
    return subprocess.check_output(["readelf", "--wide", *args], text=True)


def test_every_folder_is_in_the_table():
    assert {path.name for path in SRC.iterdir()} <= MAY_USE.keys()


def test_includes_follow_the_table():
    includes = [
        (path.relative_to(SRC), name, folder)
        for path in sorted(SRC.rglob("*.[ch]"))
        for name, folder in included_folders(path)
    ]
    assert includes
    forbidden = [
        f"{path} includes {name}"
        for path, name, folder in includes
        if folder not in reachable(path.parts[0])
    ]
    assert forbidden == []


@pytest.mark.parametrize(
    "name",
    ["libsteptrace.so", "libsteptrace-heap.so", "libsteptrace-osrt.so", "libsteptrace-hccl.so"],
)
def test_the_preloaded_libraries_need_libc_alone(steptrace, name):
    library = steptrace.library.with_name(name)
    needed = re.findall(r"\(NEEDED\).*\[(.+)\]", readelf("--dynamic", library))
    assert needed
    assert [other for other in needed if not LIBC.fullmatch(other)] == []


def test_an_ordinary_run_has_nothing_in_front_of_malloc(steptrace):
    symbols = [line.split() for line in readelf("--dyn-syms", steptrace.library).splitlines()]
    defined = {fields[7] for fields in symbols if len(fields) == 8 and fields[6] != "UND"}
    assert "steptrace_api_v1" in defined
    assert not defined & {"malloc", "free", "mmap", "_Znwm", "_Unwind_RaiseException"}
    assert not defined & {"read", "pthread_mutex_lock"}
