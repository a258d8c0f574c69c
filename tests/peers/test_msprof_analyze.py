"""`msprof-analyze cluster` reads our PROF directories, and finds the right times."""

import csv
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from support.ascend import COMMUNICATION, KERNEL, record
from support.msprof import profs
from support.samples import sample

STORED_RUN = Path(__file__).resolve().parent.parent / "formats" / "1" / "run"
COLUMNS = ["Computing", "Communication", "Communication(Not Overlapped)", "Free"]


def cluster(parent, mode="communication_time"):
    program = Path(sys.executable).with_name("msprof-analyze")
    out = parent.with_name(f"{parent.name}-analysis")
    out.mkdir()
    command = [program, "cluster", "-d", parent, "-m", mode, "-o", out]
    said = subprocess.run(command, capture_output=True, text=True, check=True)
    print(said.stdout, said.stderr)
    assert "Traceback" not in said.stdout + said.stderr
    return out / "cluster_analysis_output"


def times(analysis, columns=COLUMNS):
    with (analysis / "cluster_step_trace_time.csv").open() as file:
        return {int(r["Index"]): [float(r[c]) for c in columns] for r in csv.DictReader(file)}


def two_cards(steptrace, folder, *flags):
    """Rank 0 computes for 300 us, and rank 1 for 500. Both then reduce from 400 us to 700."""
    (folder / "lib64").symlink_to(steptrace.build / "stand_ins")
    for rank, end in enumerate([300_000, 500_000]):
        lines = [f"device {rank}", "origin", "sleep 2", record(KERNEL, "Add", 0, end)]
        lines.append(record(COMMUNICATION, "hcom_allReduce__5_0_1", 400_000, 700_000, place=3))
        (folder / f"script{rank}").write_text("\n".join([*lines, "step", "finalize", ""]))
    env = {"LD_LIBRARY_PATH": folder / "lib64", "STEPTRACE_CANN": folder}
    env["ASCEND_RT_VISIBLE_DEVICES"] = f"{os.getpid() * 1000},{os.getpid() * 1000 + 1}"
    job = f"for r in 0 1; do RANK=$r {steptrace.build}/jobs/ascend_script script$r & done; wait"
    steptrace("msprof", "--output=out", *flags, "sh", "-c", job, env=env, cwd=folder)
    return folder / "out"


TWO_CARDS = {0: [300, 300, 300, 100], 1: [500, 300, 200, 0]}


def test_a_job_of_two_cards(steptrace, tmp_path):
    found = times(cluster(two_cards(steptrace, tmp_path)))
    assert found == {rank: pytest.approx(row, abs=0.01) for rank, row in TWO_CARDS.items()}


def test_the_same_as_a_database(steptrace, tmp_path):
    analysis = cluster(two_cards(steptrace, tmp_path, "--type=db"))
    columns = '"index", computing, communication, communication_not_overlapped, free'
    with closing(sqlite3.connect(analysis / "cluster_analysis.db")) as database:
        rows = database.execute(f"SELECT {columns} FROM ClusterStepTraceTime").fetchall()
    found = {int(rank): row for rank, *row in rows}
    assert found == {rank: pytest.approx(row, abs=0.01) for rank, row in TWO_CARDS.items()}


def test_two_ranks_of_pytorch_on_the_cpu(steptrace, tmp_path):
    out = tmp_path / "out"
    steptrace("export", STORED_RUN, "--format", "msprof", "-o", out)
    steptrace("msprof", "--analyze=on", f"--output={out}")
    analysis = cluster(out, "all")
    expected = {}
    for prof in profs(out):
        expected[prof.rank] = pytest.approx([prof.overlap_ns()[c] / 1000 for c in COLUMNS])
        assert min(prof.overlap_ns().values()) > 0
    assert len(expected) == 2 and times(analysis) == expected
    assert json.loads((analysis / "communication_group.json").read_text())["collective"] == [[0, 1]]


def test_real_cards_give_the_times_of_their_own_files(steptrace, tmp_path):
    steptrace("export", sample("torch_npu/two-ranks"), "--format", "msprof", "-o", tmp_path / "out")
    assert times(cluster(tmp_path / "out")) == {
        0: pytest.approx([8873.756, 105991.878, 101963.203, 25744.050], abs=0.05),
        1: pytest.approx([8878.295, 100375.286, 96359.047, 26675.274], abs=0.05),
    }
