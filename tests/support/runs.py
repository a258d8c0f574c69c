"""What the end-to-end tests share."""

import json
import socket
import subprocess
import sys
from pathlib import Path

JOBS = Path(__file__).resolve().parent.parent / "jobs"


def python_job(name, *args):
    return [sys.executable, JOBS / name, *args]


def marks_job(code):
    """A Python job without PyTorch, which starts in milliseconds."""
    return [sys.executable, "-c", "import os, sys, time, steptrace\n" + code]


def stepping_job(count):
    return marks_job(f"for _ in range({count}): steptrace.step()")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(*args):
    options = ["--nproc-per-node", "2", "--master-addr", "127.0.0.1", "--master-port", free_port()]
    return [sys.executable, "-m", "torch.distributed.run", *options, *args]


def steps_by_rank(report):
    return {rank["rank"]: rank["steps"] for rank in report["ranks"]}


def counts(ops):
    return {row["name"]: row["count"] for row in ops["ops"]}


def slices(steptrace, run, *options):
    """The timeline's slices and instants, by way of the Chrome export."""
    exported = steptrace("export", run, "--format", "chrome", "-o", "-", *options)
    return [e for e in json.loads(exported.stdout)["traceEvents"] if e["ph"] in "XiI"]


def trace_files(run):
    return sorted(Path(run).glob("*/*.stt"))


def the_one_line(result, status):
    assert result.returncode == status
    assert result.stdout == ""
    [line] = result.stderr.splitlines()
    assert line.startswith("steptrace: ")
    return line


def line_of(job, comment):
    """`file:line` of the job's line that ends in this comment."""
    lines = (JOBS / job).read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if line.endswith(f"  # {comment}")]
    return f"{JOBS / job}:{number}"


def foreign_libtorch(directory, *flags):
    """Builds the stand-in's library, for FOREIGN_LIBTORCH."""
    source, library = JOBS / "foreign_torch" / "libtorch_cpu.c", directory / "libtorch_cpu.so"
    subprocess.run(["cc", "-shared", "-fPIC", *flags, source, "-o", library], check=True)
    return library


# For a job that has its run directory as its first argument.
FIND_COLLECTOR = """
def is_our_collector(pid):
    try: words = open(f"/proc/{pid}/cmdline", "rb").read().split(bytes(1))
    except OSError: return False
    return words[1:3] == [b"collector", os.fsencode(sys.argv[1])]
[collector] = map(int, filter(is_our_collector, os.listdir("/proc")))
"""
