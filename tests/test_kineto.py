"""Importing and exporting the PyTorch profiler's JSON: small files, and one real CPU job."""

import gzip
import json
import subprocess

import pytest

from support.kineto import event, exported, in_category, launched, memory, of_rank, step, write
from support.runs import counts, line_of, marks_job, python_job, slices, steps_by_rank, the_one_line

BASE_NS = 1711964646000000000
NODE = "autograd::engine::evaluate_function: MmBackward0"


def training(first=1, steps=3, marked=True):
    """Steps of 1000 us, with two backward passes on a thread of their own."""
    events = []
    for number in range(first, first + steps):
        ts = 1000 * number
        events += [step(number, ts, 1000)] * marked
        events += [
            event("user_annotation", "enumerate(DataLoader)#_Iter.__next__", ts, 100),
            event("cpu_op", "aten::mm", ts + 100, 50.001),
            event("cpu_op", NODE, ts + 300, 40, 10, {"Sequence number": 4 * number + 1}),
            event("cpu_op", NODE, ts + 360, 40, 10, {"Sequence number": 4 * number}),
            event("cpu_op", NODE, ts + 600, 100, 10, {"Sequence number": 4 * number + 2}),
            event("user_annotation", "Optimizer.step#SGD.step", ts + 800, 50),
            event("user_annotation", "Optimizer.step#Adam.step", ts + 900, 100),
            *launched("gemm", number, ts + 110, ts + 120, 30),
        ]
    return events


def test_steps_phases_and_operators(steptrace, tmp_path):
    path = write(tmp_path / "t.json", training(7), {**of_rank(5, 8), "host_name": "gpu-3"})
    [rank] = steptrace.json("report", path)["ranks"]
    assert (rank["rank"], rank["host"], rank["pid"], rank["device"]) == (5, "gpu-3", 9, "cuda:0")
    assert (rank["first_step"], rank["steps"], rank["median_step_ns"]) == (7, 3, 1000000)
    phases = rank["mean_phase_ns"]
    assert (phases["loader"], phases["backward"], phases["optimizer"]) == (100000, 200000, 150000)
    rows = {(r["side"], r["name"]): r["total_ns"] for r in steptrace.json("ops", path)["ops"]}
    assert rows["host", "aten::mm"] == 150003
    assert (rows["device", "gemm"], rows["api", "cudaLaunchKernel"]) == (90000, 3000)


def test_without_marks_the_last_optimizer_ends_a_step(steptrace, tmp_path):
    path = write(tmp_path / "t.json", training(marked=False))
    [rank] = steptrace.json("report", path)["ranks"]
    assert (rank["steps"], rank["step_source"], rank["median_step_ns"]) == (3, "optimizer", 1000000)


@pytest.mark.parametrize("where", ["before", "after"])
def test_rank_and_base_time_may_come_first_or_last(steptrace, tmp_path, where):
    fields = {**of_rank(3, 4), "baseTimeNanoseconds": BASE_NS}
    path = write(tmp_path / "t.json", training(), **{where: fields})
    assert steptrace.json("report", path)["attempts"][0]["begin_ns"] == BASE_NS + 1000000
    trace = exported(steptrace, path, tmp_path / "out")[3]
    assert trace["baseTimeNanoseconds"] == BASE_NS
    assert [(e["ts"], e["dur"]) for e in in_category(trace, "kernel")][0] == (1120, 30)


def test_cycles_of_one_process_are_one_rank_and_a_copy_is_not(steptrace, tmp_path):
    for first in 2, 12:
        write(tmp_path / f"trace_{first}.json", training(first), of_rank(0, 1))
    assert steps_by_rank(steptrace.json("report", tmp_path)) == {0: 6}
    write(tmp_path / "trace_12_copy.json", training(12), of_rank(0, 1))
    report = steptrace.json("report", tmp_path)
    assert steps_by_rank(report) == {0: 6, 1: 3}
    assert any("also calls itself rank 0" in note for note in report["notes"])


def test_a_broken_cycle_takes_no_other_with_it(steptrace, tmp_path):
    for first in 2, 12:
        write(tmp_path / f"trace_{first}.json", training(first), of_rank(0, 1))
    broken = tmp_path / "trace_2.json"
    broken.write_text(broken.read_text().replace('"gemm"', "gemm"))
    report = steptrace.json("report", tmp_path)
    assert [(rank["first_step"], rank["steps"]) for rank in report["ranks"]] == [(12, 3)]
    assert any("trace_2.json, line" in note for note in report["notes"])


def test_early_releases(steptrace, tmp_path):
    events = [
        event("Operator", "ProfilerStep#4", 10, 100, "9"),
        event("Operator", "aten::mm", 20, 5, "9"),
        event("Runtime", "cudaLaunchKernel", 21, 2, "9", {"correlation": 1, "external id": 1}),
        event("Kernel", "gemm", 30, 7, "stream 7", {"correlation": 1, "stream": 7, "device": 1}),
        event("Memcpy", "Memcpy HtoD", 40, 3, "stream 7", {"stream": 7, "device": 1}),
    ]
    (tmp_path / "t.json").write_text(json.dumps(events))
    ops = steptrace.json("ops", tmp_path / "t.json")
    assert ops["detailed_steps"] == [4]
    assert [row["name"] for row in ops["copies"]] == [events.pop()["name"]]
    assert set(counts(ops)) == {e["name"].replace("#4", "*") for e in events}


def test_shapes_and_links_come_back(steptrace, tmp_path):
    inputs = {"Input Dims": [[2, 3], [], [[4], [5, 6]], []]}
    inputs["Input type"] = ["c10::BFloat16", "", "TensorList", "long int"]
    arrow = {"cat": "fwdbwd", "name": "fwdbwd", "id": 8, "pid": 9}
    events = [
        event("cpu_op", "aten::mm", 10, 5, args=inputs),
        {**arrow, "ph": "s", "tid": 9, "ts": 10},
        event("cpu_op", "MmBackward0", 30, 5, 10),
        {**arrow, "ph": "f", "tid": 10, "ts": 30, "bp": "e"},
    ]
    path = write(tmp_path / "t.json", events)
    found = {e["name"]: e for e in slices(steptrace, path)}
    assert "bfloat16[2, 3], -, ([4], [5, 6]), int64[]" in found["aten::mm"]["args"].values()
    assert found["aten::mm"]["bind_id"] == found["MmBackward0"]["bind_id"]
    assert exported(steptrace, path, tmp_path / "out")[0]["traceEvents"][1:] == events


def test_memory_counts_what_was_there_before(steptrace, tmp_path):
    events = [
        step(1, 0, 100),
        memory(30, 0x2000, -300, 5200, tid=10),
        memory(10, 0x1000, 1000, 6000),
        memory(20, 0x3000, -500, 5500),
        memory(25, 0x4000, 300, 5800),
        memory(27, 0x4000, -300, 5500),
        memory(40, 0, 1 << 30, 5200, "[OutOfMemory]"),
    ]
    path = write(tmp_path / "t.json", events)
    steptrace("export", path, "--format", "kineto", "-o", tmp_path / "out")
    for source in path, tmp_path / "out":
        result = steptrace.json("memory", source)
        [pool] = result["pools"]
        assert (pool["device"], pool["peak_bytes"], pool["live_bytes"]) == ("cuda:2", 6000, 5200)
        assert pool["reserved_bytes"] == 1 << 21
        assert [(f["kind"], f["requested_bytes"]) for f in result["findings"]] == [("oom", 1 << 30)]


def call_args(steptrace, tmp_path, events, **fields):
    path = write(tmp_path / "t.json", [step(1, 0, 1000), *events], **fields)
    [trace] = exported(steptrace, path, tmp_path / "out").values()
    return [e["args"] for e in in_category(trace, "kernel")]


@pytest.mark.parametrize(
    ("ranks", "written", "peer"),
    [("[4, 5, 6, 7]", 6, 6), ("[4, 5, 6, 7]", 2, 6), ("[1, 5]", 0, 1), ("[1, 5, 6]", 1, 1)],
)
def test_a_peer_is_a_rank_or_else_a_place_in_the_group(steptrace, tmp_path, ranks, written, peer):
    args = {"Collective name": "send", "Dst Rank": written, "Process Group Ranks": ranks}
    args |= {"In msg nelems": 10, "dtype": "Half"}
    events = launched("ncclDevKernel_SendRecv", 1, 5, 10, 20, args=args)
    [call] = call_args(steptrace, tmp_path, events, after=of_rank(5, 8))
    assert (call["Dst Rank"], call["In msg nelems"], call["dtype"]) == (peer, 20, "Byte")


@pytest.mark.parametrize(
    ("ranks", "size", "configured", "members"),
    [
        ("[1, 3, 5, ...]", 32, [], "1-63:2"),
        ("[]", 64, [], "0-63"),
        ("[1, 2, 9, ...]", 4, [{"pg_name": "g", "pg_size": 4, "ranks": [1, 2, 9, 7]}], "1-2,9,7"),
        ("[1, 2, 9, ...]", 4, [], ""),
    ],
)
def test_groups_that_are_listed_in_part(steptrace, tmp_path, ranks, size, configured, members):
    args = {"Collective name": "_allgather_base", "Process Group Name": "g"}
    args |= {"Process Group Ranks": ranks, "Group size": size}
    events = [step(1, 0, 100), *launched("ncclDevKernel_Generic", 1, 5, 10, 20, args=args)]
    path = write(tmp_path / "t.json", events, of_rank(1, 64, pg_config=configured))
    [call] = steptrace.json("ops", path)["collective_calls"]
    assert (call["name"], call["members"]) == ("all_gather", members)


@pytest.mark.parametrize(("second_stream", "numbers"), [(20, [None, 0, 1]), (21, [None] * 3)])
def test_kernels_that_name_no_group(steptrace, tmp_path, second_stream, numbers):
    """The first was launched before the profile, and two streams are two groups."""
    name = "ncclKernel_AllReduce_RING_LL_Sum_float(ncclWork*)"
    events = [launched(name, 1, 0, 5, 2, 20)[0], *launched(name, 2, 5, 10, 20, 20)]
    events += launched(name, 3, 35, 40, 20, second_stream)
    calls = call_args(steptrace, tmp_path, events, before=of_rank(0, 2))
    assert [call.get("Seq") for call in calls] == numbers


@pytest.mark.parametrize("late_us", [0, 300])
def test_a_pause_in_which_a_gloo_call_ends_is_a_wait(steptrace, tmp_path, late_us):
    """The call's own thread may end its range only after the waiter has gone on."""
    for rank, work_us in enumerate([20000, 80000]):
        events = []
        for number in range(10):
            ts = 1000 + 100000 * number
            call_us = 90000 - work_us + late_us
            events += [
                step(number, ts, 100000),
                event("cpu_op", "aten::mm", ts, work_us),
                event("user_annotation", "gloo:all_reduce", ts + work_us, call_us, tid=10),
                event("cpu_op", "aten::add_", ts + 90001, 9999),
            ]
        write(tmp_path / f"{rank}.json", events, of_rank(rank, 2))
    [finding] = steptrace.json("report", tmp_path)["findings"]
    assert (finding["kind"], finding["ranks"]) == ("slow_rank", [1])
    assert finding["slowdown"] == pytest.approx(100 / 40, rel=0.01)


FORMS = {
    "gzip": gzip.compress,
    "bom and crlf": lambda clean: b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n"),
    "utf-16": lambda clean: clean.decode().encode("utf-16"),
    "sorted keys": lambda clean: json.dumps(json.loads(clean), sort_keys=True).encode(),
    "invalid utf-8": lambda clean: clean.replace(b'"stream"', b'"\xff\xc0": "\xfe", "stream"'),
    "cut": lambda clean: clean[: clean.rindex(b"]")] + b', {"ph": "X", "na',
    "cut gzip": lambda clean: gzip.compress(clean + b" " * 9, 0)[:-20],
}


@pytest.mark.parametrize("form", FORMS)
def test_untidy_files_give_the_same_tables(steptrace, tmp_path, form):
    clean = write(tmp_path / "clean.json", training())
    (tmp_path / "untidy").write_bytes(FORMS[form](clean.read_bytes()))
    ops = steptrace.json("ops", tmp_path / "untidy")
    assert ops["ops"] == steptrace.json("ops", clean)["ops"]
    assert any("untidy is cut off at line" in note for note in ops["notes"]) == ("cut" in form)


def test_a_fault_names_its_file_line_and_cause(steptrace, tmp_path):
    path = tmp_path / "t.json"
    path.write_text('{"schemaVersion": 1, "traceEvents": [\n\n{"ph": "X", "cat": "cpu_op"}]}')
    line = the_one_line(steptrace("report", path, check=False), 1)
    assert line.endswith('t.json, line 3, column 1: the event has no "ts"')


def test_export_of_a_run(steptrace, tmp_path):
    job = "for _ in range(4):\n with steptrace.range('work'): pass\n steptrace.step()"
    steptrace("run", "-o", tmp_path / "run", "--", *marks_job(job))
    [trace] = exported(steptrace, tmp_path / "run", tmp_path / "out", "--steps", "2-3").values()
    names = sorted(e["name"] for e in in_category(trace, "user_annotation"))
    assert names == ["ProfilerStep#2", "ProfilerStep#3", "work", "work"]
    refused = steptrace("export", tmp_path / "run", "-f", "kineto", "-o", "-", check=False)
    assert refused.returncode == 2
    assert "written as a directory" in refused.stderr


@pytest.mark.torch
def test_a_real_job_on_the_cpu(steptrace, tmp_path):
    job = python_job("profiled_training.py", tmp_path)
    printed = subprocess.run(job, env=steptrace.env(), check=True, stdout=subprocess.PIPE).stdout
    theirs = json.loads(printed.splitlines()[-1])
    ours = counts(steptrace.json("ops", tmp_path, "--rank", 0))
    for name in "aten::addmm", "AddmmBackward0", "gloo:all_reduce", "ProfilerStep*":
        assert ours[name] == theirs[name] == 12

    report = steptrace.json("report", tmp_path)
    assert steps_by_rank(report) == {0: 12, 1: 12}
    phases = report["ranks"][0]["mean_phase_ns"]
    assert all(phases[name] > 0 for name in ("loader", "forward", "backward", "optimizer"))
    found = {finding["kind"]: finding for finding in report["findings"]}
    assert found["slow_rank"]["ranks"] == [1]
    assert (found["leak"]["ranks"], found["leak"]["bytes_per_step"]) == ([0], 1 << 20)
    assert found["leak"]["where"].endswith(line_of("profiled_training.py", "keeps").split("/")[-1])
