"""Every reader opens the stored run of every format version, and finds what the job did."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from support.runs import slices, steps_by_rank

FORMATS = Path(__file__).parent / "formats"
BLOCK_H = Path(__file__).parent.parent / "src" / "trace" / "block.h"
STEPS, DETAILED, KEPT, GRADIENT = 24, [3, 4], 1 << 20, 16 * 16 * 4
SLEEP, LEAK = "/mnt/job.py:22", "/mnt/job.py:28"


@pytest.fixture(params=sorted(FORMATS.glob("*/run")), ids=lambda run: run.parent.name)
def run(request):
    return request.param


def test_every_version_has_a_stored_run():
    newest = int(re.search(r"#define TRACE_VERSION (\d+)", BLOCK_H.read_text())[1])
    for version in range(1, newest + 1):
        files = list(FORMATS.glob(f"{version}/run/*/*.stt"))
        assert {path.read_bytes()[4] for path in files} == {version}


def test_report(steptrace, run):
    report = steptrace.json("report", run)
    assert steps_by_rank(report) == {0: STEPS, 1: STEPS}
    assert {rank["host"] for rank in report["ranks"]} == {"node"}
    assert (report["lost_events"], report["notes"]) == (0, [])
    assert all(40e6 < rank["median_step_ns"] < 80e6 for rank in report["ranks"])
    # The machine that recorded it may have been busy, which is then a true finding too.
    planted = [f for f in report["findings"] if f.get("cause") != "cpu_contention"]
    found = {(tuple(finding["ranks"]), finding["where"]) for finding in planted}
    assert found == {((0,), SLEEP), ((1,), LEAK)}
    assert SLEEP in steptrace("report", run).stdout


def test_ops(steptrace, run):
    ops = steptrace.json("ops", run)
    assert ops["detailed_steps"] == DETAILED
    calls = {(row["rank"], row["name"]): row["count"] for row in ops["ops"]}
    # One in forward, and two in backward.
    assert calls[0, "aten::mm"] == calls[1, "aten::mm"] == 3 * len(DETAILED)
    assert calls[1, "aten::zeros"] == len(DETAILED) and (0, "aten::zeros") not in calls
    assert [
        (row["rank"], row["name"], row["count"], row["bytes"]) for row in ops["collectives"]
    ] == [(rank, "all_reduce", STEPS, STEPS * GRADIENT) for rank in (0, 1)]


def test_memory(steptrace, run):
    memory = steptrace.json("memory", run)
    peaks = {pool["rank"]: pool["peak_bytes"] for pool in memory["pools"]}
    assert (peaks[0] // KEPT, peaks[1] // KEPT) == (0, STEPS)
    assert [(f["where"], f["bytes_per_step"]) for f in memory["findings"]] == [(LEAK, KEPT)]


def test_host(steptrace, run):
    assert {row["rank"] for row in steptrace.json("host", run)["threads"]} == {0, 1}


def test_compare(steptrace, run):
    comparison = steptrace.json("compare", f"{run}@3", f"{run}@4", "--rank", 1)
    assert (comparison["allocated_bytes_diff"], comparison["live_bytes_diff"]) == (0, KEPT)


def test_exports(steptrace, run, tmp_path):
    names = Counter(event["name"] for event in slices(steptrace, run))
    assert (names["work"], names["all_reduce"]) == (2 * STEPS, 2 * STEPS)
    folded = steptrace("export", run, "-f", "folded", "--rank", 1, "-o", "-").stdout
    assert f"({LEAK}) {STEPS * KEPT}\n" in folded
    formats = re.search(r"-f, --format NAME +(.*)", steptrace("export", "--help").stdout)[1]
    for name in formats.split(", "):
        steptrace("export", run, "--format", name, "-o", tmp_path / name)
    assert b"aten::mm" in (tmp_path / "perfetto").read_bytes()
    assert LEAK in (tmp_path / "flamegraph").read_text()
    assert json.loads((tmp_path / "chrome").read_text())["traceEvents"]
