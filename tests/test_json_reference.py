"""docs/json.md has every field that is printed, with its type, and no other."""

import json
import re
import subprocess
import sys

import pytest

from support import kineto
from support.manual import DOCS, ROOT, sections
from support.msleaks import Dump
from support.runs import marks_job
from support.trouble import Job

SECTIONS = sections(DOCS / "json.md")
STORED = ROOT / "tests/formats/1/run"
TYPES = {
    "integer": [int],
    "number": [int, float],
    "text": [str],
    "boolean": [bool],
    "object": [dict],
}


def own_fields(section):
    rows = re.findall(r"^\| (`.*?) \| (.*?) \|", SECTIONS[section], re.M)
    return {name: kind for names, kind in rows for name in re.findall(r"`(.*?)`", names)}


def fields_of(section):
    """Each field's type, and the section that describes it."""
    fields = {name: (kind, section) for name, kind in own_fields(section).items()}
    for others in re.findall(r"has the fields of (.*)", SECTIONS[section]):
        for other in re.findall(r"\(#(.*?)\)", others):
            fields |= fields_of(other)
    return fields


def check(value, kind, seen):
    if value is None:
        return
    if kind.startswith("list of "):
        assert isinstance(value, list)
        for item in value:
            check(item, kind.removeprefix("list of "), seen)
    elif kind in TYPES:
        assert type(value) in TYPES[kind], f"{value!r} is no {kind}"
    else:
        fields = fields_of(re.search(r"\(#(.*)\)", kind)[1])
        assert set(value) - set(fields) == set(), f"{kind} lacks these"
        for name, inner in value.items():
            check(inner, fields[name][0], seen)
            seen.add((fields[name][1], name))


class Reader:
    def __init__(self, steptrace):
        self.steptrace, self.seen = steptrace, set()

    def __call__(self, command, *words):
        printed = self.steptrace(command, *words, "--json").stdout
        for value in map(json.loads, printed.splitlines() if command == "watch" else [printed]):
            section = f"{value['type']}-line" if command == "watch" else command
            check(value, f"(#{section})", self.seen)

    def all_of(self, run):
        for command in ["report", "ops", "host", "memory"]:
            self(command, run)


def read_the_stored_run(read):
    read.all_of(STORED)
    read("host", STORED, "--steps", "5-6")
    read("compare", f"{STORED}@3", f"{STORED}@4")
    read("sql", STORED, "SELECT * FROM ranks")
    read("watch", STORED)


def test_what_is_printed_of_the_stored_run_is_documented(steptrace):
    read = Reader(steptrace)
    read_the_stored_run(read)
    assert len(read.seen) > 200


def read_made_up_files(read, folder):
    """Devices, a driver's pool, several nodes and a changed setting."""
    events = [kineto.step(1, 0, 100), *kineto.launched("add", 1, 10, 20, 5)]
    read.all_of(kineto.write(folder / "kernels.json", events))
    dump = Dump()
    dump.add("MALLOC", "HAL", address=1 << 24, allocation_id=1, size=4096, MID=3)
    read("memory", dump.save(folder / "dump.csv"))
    generate = [read.steptrace.build / "jobs/generate_run", folder / "nodes", "16", "30", "3"]
    subprocess.run(generate, check=True)
    read("report", folder / "nodes")
    read("compare", STORED, folder / "nodes")


def read_a_crowded_host(read, run):
    """Its job shares a CPU with a rival, starts a helper, and then crashes."""
    job = """
import gc, subprocess
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
rival = subprocess.Popen(["sh", "-c", "while :; do :; done"])
def work():
    until = time.monotonic() + 0.1
    while time.monotonic() < until: pass
for _ in range(15):
    work(); gc.collect(); time.sleep(0.005); steptrace.step()
rival.kill()
subprocess.run([sys.executable, "-c", "import steptrace; steptrace.mark('helping')"])
raise ValueError("planted")
"""
    sources = ["--sample-hz", "--host-sys=cpu,osrt", "--python-function=__main__:work"]
    read.steptrace("run", "-o", run, *sources, "--", *marks_job(job), check=False)
    read.all_of(run)


def read_a_live_hang(read, folder):
    folder.mkdir()
    example = [ROOT / "examples/hang.py"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    with Job(read.steptrace, folder, job=torchrun + example) as job:
        job.await_words("has not entered")
        read("report", job.run)
        read("ctl", job.run)
        job.process.terminate()  # torchrun then ends its ranks
        job.process.wait()


@pytest.mark.long
@pytest.mark.torch
def test_every_documented_field_is_printed(steptrace, tmp_path):
    read = Reader(steptrace)
    read_the_stored_run(read)
    read_made_up_files(read, tmp_path)
    read_a_crowded_host(read, tmp_path / "crowded")
    read_a_live_hang(read, tmp_path / "hang")
    job = [sys.executable, ROOT / "examples/out_of_memory.py"]
    steptrace("run", "-o", tmp_path / "oom", "--", *job, check=False)
    read.all_of(tmp_path / "oom")
    documented = {(section, name) for section in SECTIONS for name in own_fields(section)}
    assert sorted(documented - read.seen) == []
