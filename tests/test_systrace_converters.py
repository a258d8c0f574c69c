"""sysTrace's converters, on its own files and on a run of ours."""

import json
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support.runs import the_one_line
from support.systrace import (
    IN_BACKWARD,
    IN_FORWARD,
    IN_SYNC,
    LOADER,
    MARKER_HEADER,
    START_US,
    Job,
    allocation,
    marker_rows,
    memory,
    message,
    stage,
    timeline,
    write,
)

STORED_RUN = Path(__file__).parent / "formats" / "1" / "run"


@pytest.fixture
def convert(steptrace, tmp_path):
    def run(name, *words, cwd=None):
        steptrace("systrace", name, *words, "--output", tmp_path / "out.json", cwd=cwd)
        return events_in(tmp_path / "out.json")

    return run


def events_in(path):
    return json.loads(path.read_text())["traceEvents"]


def test_the_timeline_of_the_current_directory(convert, tmp_path):
    stages = [
        stage(4, LOADER, START_US, START_US + 25, ["f@a.py:1", "main@b.py:2"]),
        stage(0, "GC", START_US + 30, START_US + 40, gc=(7, 1)),
    ]
    write(tmp_path / "in" / "h--00000--5.timeline", timeline(0, stages[:1]))
    write(tmp_path / "in" / "h--00011.timeline", timeline(11, stages, "job-a"))
    first, loader, gc = convert("convert_pytorch_to_timeline", cwd=tmp_path / "in")
    assert (first["pid"], first["args"]["comm"]) == (0, "NONE")
    assert loader == {
        "name": LOADER,
        "cat": "pytorch",
        "ph": "X",
        "pid": 11,
        "tid": 11,
        "ts": START_US,
        "dur": 25,
        "args": {
            "stage_id": 4,
            "comm": "job-a",
            "stack_frames": ["f@a.py:1", "main@b.py:2"],
            "gc_collected": 0,
            "gc_uncollectable": 0,
        },
    }
    assert (gc["tid"], gc["args"]["gc_collected"], gc["args"]["gc_uncollectable"]) == (
        "11:gc",
        7,
        1,
    )


def test_the_flame_chart_has_every_rank(steptrace, tmp_path):
    inner, one, other = (0x10, "libnone.so"), (0x20, "libone.so"), (0x30, "libother.so")
    allocations = [
        allocation(0x1000, 3, IN_FORWARD, 100, [inner, one]),
        allocation(0x2000, 3, IN_FORWARD, 20, [inner, other]),
        allocation(0x1000, 4, IN_BACKWARD, 7, [inner]),
    ]
    frees = [(0x1000, 3, IN_SYNC), (0x2000, 4, IN_BACKWARD), (0x7000, 4, IN_BACKWARD)]
    for rank in (0, 9):
        write(tmp_path / "in" / f"hbm_trace_rank{rank}_5.pb", memory(rank, allocations, frees))
    write(tmp_path / "in" / "mem_trace_rank2.pb", memory(4321, [], frees))
    steptrace("systrace", "convert_mem_to_flamegraph", tmp_path / "in", tmp_path / "all.json")
    events = events_in(tmp_path / "all.json")
    assert [each["name"] for each in events if each["pid"] == 2] == ["Empty_PID_2"]
    for rank in (0, 9):
        own = [each for each in events if each["pid"] == rank]
        assert [(each["name"], each["ts"], each["dur"]) for each in own] == [
            ("3_FORWARD", 0, 120),
            ("[root]", 0, 120),
            ("libnone.so@0x10", 0, 120),
            ("libone.so@0x20", 0, 100),
            ("libother.so@0x30", 100, 20),
            ("4_BACKWARD", 120, 7),
            ("[root]", 120, 7),
            ("libnone.so@0x10", 120, 7),
        ]
        sums = [[own[at]["args"][key] for key in ("allocated", "freed", "held")] for at in (0, 5)]
        assert sums == [[120, 0, 120], [7, 20, 7]]
        assert own[2]["args"]["alloc_ptr"] == "0x1000,0x2000"


def test_frames_get_the_names_of_libraries_that_are_here(steptrace, tmp_path):
    listed = subprocess.check_output(["readelf", "-W", "--dyn-syms", steptrace.library], text=True)
    symbols = [line.split() for line in listed.splitlines()]
    symbol = next(s for s in symbols if len(s) == 8 and s[7].startswith("MPI_Allreduce"))
    frame = (int(symbol[1], 16) + 1, steptrace.library.name)
    path = write(tmp_path / "a.pb", memory(0, [allocation(0x1000, 1, 1, 8, [frame])], []))
    env = {"LD_LIBRARY_PATH": steptrace.library.parent}
    result = steptrace("systrace", "convert_mem_to_flamegraph", path, "-", env=env)
    assert json.loads(result.stdout)["traceEvents"][-1]["name"] == f"libsteptrace.so@{symbol[7]}"


def test_arrows_join_one_call_whatever_its_ids(steptrace, tmp_path):
    Job(2, 4).write_markers(tmp_path, lambda rank: slice(2 * rank, None))
    steptrace("systrace", "convert_mspti_timeline", tmp_path / "mspti")
    events = events_in(tmp_path / "mspti" / "mspti_comm_ops_timeline.json")
    calls = {(e["pid"], e["tid"], e["ts"]): e for e in events if e["ph"] == "X"}
    assert Counter(key[:2] for key in calls) == {
        (f"rank_{rank}", side): 20 - 2 * rank for rank in (0, 1) for side in ("Host", "Device")
    }
    first = calls["rank_0", "Host", START_US + 1500]
    assert (first["name"], first["cat"], first["dur"]) == ("HcclAllGather", "hccl", 20)
    assert (first["args"]["comm_group"], first["args"]["count"]) == ("group_name_1", "4096")
    arrows = {}
    for end in events:
        if end["ph"] in "sf":
            arrows.setdefault(end["id"], []).append(calls[end["pid"], end["tid"], end["ts"]])
    on_devices = [pair for pair in arrows.values() if pair[0]["tid"] == "Device"]
    assert len(on_devices) == 18
    assert all(abs(a["ts"] + a["dur"] - b["ts"] - b["dur"]) < 10 for a, b in on_devices)


def test_calls_that_overlap_get_tracks_of_their_own(convert, tmp_path):
    rows = [MARKER_HEADER]
    for number, times_ms in enumerate([(0, 1, 5), (2, 3, 7), (4, 6, 8)]):
        times_ns = [(START_US + 1000 * time) * 1000 for time in times_ms]
        rows += marker_rows(number, f"comm:HcclAllGather!g{number}!fp16!1", *times_ns, 0)
    events = convert("convert_mspti_timeline", write(tmp_path / "a.csv", "".join(rows)))
    tracks = [each["tid"] for each in events if each["ph"] == "X"]
    assert tracks == ["Host", "Device", "Host", "Device 2", "Host", "Device"]


def test_io_and_the_kernel(convert, tmp_path):
    calls = [message(START_US, 9, 3, 1, 1, 2, name) for name in (b"shard.bin", b"socket:[5]")]
    write(tmp_path / "in" / "io_trace_rank2_5.pb", message(calls))
    switches = [
        message(5, START_US + n, 1, delay, 4, 2, "py", "cc", 8) for n, delay in ((0, 100), (5, 170))
    ]
    reclaim = message(12, START_US, 3, 0, 3, 2, "py")
    write(tmp_path / "in" / "os_trace_20250615_15_rank_2_5.pb", message([*switches, reclaim]))
    [read] = convert("convert_io_to_timeline.py", "--input", tmp_path / "in")
    assert (read["name"], read["pid"], read["tid"]) == ("STAGE_DATALOADER::IO_READ", 2, "IO_READ")
    assert (read["args"]["file_name"], read["args"]["stage_id"], read["dur"]) == ("shard.bin", 3, 9)
    _, second = convert("convert_osprobe_to_timeline", "--input", tmp_path / "in")
    assert (second["name"], second["tid"]) == ("offcpu", "py: 5")
    assert second["args"] == {"cpu_rundelay": 70, "sus_comm": "cc", "sus_pid": 8}
    [on_cpu] = events_in(tmp_path / "out.json_cpu")
    assert (on_cpu["name"], on_cpu["pid"], on_cpu["tid"]) == ("vmscan", "Rank: 2 CPU: 12", 12)


def test_a_run_of_ours(steptrace, convert, tmp_path):
    run = shutil.copytree(STORED_RUN, tmp_path / "run")
    (run / "timeline").mkdir()
    stages = convert("convert_pytorch_to_timeline", "--steps", 3, cwd=run / "timeline")
    assert {(each["pid"], each["name"]) for each in stages} >= {
        (rank, name) for rank in (0, 1) for name in ("torch@autograd@backward", "optimizer")
    }
    assert {each["args"]["stage_id"] for each in stages} == {3}
    assert {each["tid"] for each in stages if each["name"] != "GC"} == {0, 1}

    bars = [e for e in convert("convert_mem_to_flamegraph", run) if e["tid"] == "stage"]
    for pool in steptrace.json("memory", run, "--steps", 3)["pools"]:
        own = [e["args"] for e in bars if e["pid"] == pool["rank"] and e["args"]["stage_id"] == 3]
        assert own[-1]["held"] == pool["live_bytes"]
    assert {each["pid"] for each in bars} == {0, 1}

    calls = convert("convert_mspti_timeline", run)
    assert all(isinstance(each["ts"], int) for each in calls)
    reductions = Counter(each["pid"] for each in calls if each["name"] == "all_reduce")
    assert reductions["rank_0"] == reductions["rank_1"] > 0
    assert sum(each["ph"] == "s" for each in calls) * 2 == sum(each["ph"] == "X" for each in calls)


def test_the_newest_run_in_the_current_directory(steptrace, tmp_path):
    steptrace("run", "-o", tmp_path / "b", steptrace.build / "jobs" / "marks")
    os.utime(tmp_path / "b", (1, 1))
    os.utime(shutil.copytree(STORED_RUN, tmp_path / "a"))
    result = steptrace("systrace", "convert_pytorch_to_timeline", "--output=t.json", cwd=tmp_path)
    assert "only the newest is read: ./a" in result.stderr
    assert {each["pid"] for each in events_in(tmp_path / "t.json")} == {0, 1}
    result = steptrace("systrace", "convert_mem_to_flamegraph", "b", "m.json", cwd=tmp_path)
    assert "recorded no memory" in result.stderr


def test_links_under_the_peers_names(steptrace, tmp_path):
    write(tmp_path / "h--00001.timeline", timeline(1, [stage(0, LOADER, START_US, START_US + 1)]))
    for name in ("convert_pytorch_to_timeline.py", "sysTrace_cli"):
        (tmp_path / name).symlink_to(steptrace.binary)
    subprocess.check_call(["./convert_pytorch_to_timeline.py", "--output", "a.json"], cwd=tmp_path)
    assert len(events_in(tmp_path / "a.json")) == 1
    assert "interval" in subprocess.check_output([tmp_path / "sysTrace_cli", "help"], text=True)


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("convert_pytorch_to_timeline", 2, "--output is needed"),
        ("convert_mem_to_flamegraph a b c", 2, "'c' is one path too many"),
        ("convert_mem_to_flamegraph missing.pb out.json", 1, "missing.pb"),
        ("convert_io_to_timeline --output out.json", 1, "holds nothing"),
    ],
)
def test_mistakes(steptrace, tmp_path, words, status, cause):
    result = steptrace("systrace", *words.split(), cwd=tmp_path, check=False)
    assert cause in the_one_line(result, status)
    assert list(tmp_path.iterdir()) == []
