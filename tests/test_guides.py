"""Getting started and the guides work as they are written, and print what they show."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.manual import BLOCK, DOCS, ROOT

pytestmark = [pytest.mark.long, pytest.mark.torch, pytest.mark.quiet]

MIB = 1 << 20
# Any figure may differ, but for a rank's number and a line's.
FIGURE = re.compile(
    r"(?<!\S)-(?!\S)|(?<![\w:.])(?<![Rr]ank )[<+-]?\d+(?:[.,]\d+)*(?:%| (?:[num]?s|[KMG]?i?B)\b)?"
)


def wording(text):
    return FIGURE.sub("#", " ".join(text.split()))


def follow(steptrace, page, folder):
    """Runs each block of commands. Each block of text must be in the output of the one before."""
    (folder / "examples").symlink_to(ROOT / "examples")
    path = [str(steptrace.binary.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    env = steptrace.env({"PATH": os.pathsep.join(path), "GLOO_SOCKET_IFNAME": "lo"})
    own_job = "## On your own job"
    for kind, block in BLOCK.findall((DOCS / page).read_text().partition(own_job)[0]):
        if kind == "sh":
            output = ""
            for line in block.splitlines():
                done = subprocess.run(
                    line, shell=True, env=env, cwd=folder, capture_output=True, text=True
                )
                print(f"$ {line}\n{done.stdout}{done.stderr}")
                job_fails = re.search(r"examples/(hang|out_of_memory)\.py", line)
                assert done.returncode == (1 if job_fails else 0), line
                output += done.stdout
            output = re.sub(r"[^\s(]*/examples/", "examples/", output)
            output = re.sub(rf"\b{re.escape(os.uname().nodename)}\b(?=, cpu|  )", "vm", output)
        else:
            for part in re.split(r"\.\.\.|\n\n", block):
                assert wording(part) in wording(output)


def finding(steptrace, run, kind):
    """The only one of its kind, with the text of its line."""
    [found] = [f for f in steptrace.json("report", run)["findings"] if f["kind"] == kind]
    file, number = found["where"].rsplit(":", 1)
    return found | {"line": Path(file).read_text().splitlines()[int(number) - 1]}


def test_getting_started(steptrace, tmp_path):
    follow(steptrace, "getting-started.md", tmp_path)
    leak = finding(steptrace, tmp_path / "out", "leak")
    assert (leak["ranks"], leak["bytes_per_step"]) == ([1], 5 * 1024)
    assert "kept for ever" in leak["line"]
    assert "train.py:51" in (tmp_path / "out.html").read_text()
    assert b"aten::addmm" in (tmp_path / "out.pftrace").read_bytes()


def test_a_slow_job(steptrace, tmp_path):
    follow(steptrace, "guides/slow-job.md", tmp_path)
    slow = finding(steptrace, tmp_path / "slow", "slow_rank")
    assert (slow["ranks"], slow["cause"], slow["step"]) == ([1], "dataloader", 25)
    assert "slow file server" in slow["line"]
    assert 1.5 < slow["slowdown"] < 2.2


def test_a_hang(steptrace, tmp_path):
    follow(steptrace, "guides/hang.md", tmp_path)
    hang = finding(steptrace, tmp_path / "hang", "hang")
    assert (hang["ranks"], hang["waiting_ranks"], hang["step"]) == ([1], [0], 10)
    assert "does not answer" in hang["line"]


def test_a_leak_or_out_of_memory(steptrace, tmp_path):
    follow(steptrace, "guides/leak-or-oom.md", tmp_path)
    assert finding(steptrace, tmp_path / "oom", "oom")["oom_cause"] == "leak"
    leak = finding(steptrace, tmp_path / "oom", "leak")
    assert leak["bytes_per_step"] == 8 * MIB
    assert "kept for ever" in leak["line"]
    assert "out_of_memory.py:35" in (tmp_path / "leaked.html").read_text()


def test_more_memory_than_before(steptrace, tmp_path):
    follow(steptrace, "guides/compare-memory.md", tmp_path)
    comparison = steptrace.json("compare", tmp_path / "before", tmp_path / "after")
    [copy] = [row for row in comparison["rows"] if row["name"] == "aten::cat"]
    weights = 4 * (257 * 1024 + 1025 * 1024)
    assert (copy["change"], copy["b_kept_bytes"]) == ("inserted", weights)
    [rank] = comparison["ranks"]
    assert 1.9 < rank["b_peak_bytes"] / rank["a_peak_bytes"] < 2.3
