"""The readers say of an import only what its files show, and name the cause of a refusal."""

import gzip
import json

import pytest

from support.kineto import event, launched, memory, of_rank, step, write
from support.runs import the_one_line

DAY_US = 86400 * 10**6
KERNELS = "Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us),Block Dim,Mix\n"


def steps(launch_us, pause_us=0, first_us=0):
    """Four steps of 100 ms, whose kernel runs from its launch to the step's end."""
    events = []
    for number in range(1, 5):
        ts = first_us + number * (100000 + pause_us)
        events += [step(number, ts, 100000), event("cpu_op", "aten::mm", ts + launch_us, 2)]
        events += launched("gemm", number, ts + launch_us, ts + launch_us, 99999 - launch_us)
    return events


def test_a_file_without_steps_gets_none(steptrace, tmp_path):
    events = [event("cpu_op", "aten::mm", 10, 50), *launched("gemm", 1, 20, 30, 40)]
    path = write(tmp_path / "t.json", [*events, memory(25, 4096, 512, 512)])
    [rank] = steptrace.json("report", path)["ranks"]
    assert (rank["steps"], rank["median_step_ns"], rank["first_step"]) == (0, None, None)
    assert rank["device_time"][0]["compute_ns"] == 40000
    ops = steptrace.json("ops", path)
    assert (ops["detailed_steps"], len(ops["ops"])) == ([], 3)
    [pool] = steptrace.json("memory", path)["pools"]
    assert (pool["peak_bytes"], pool["peak_step"], pool["steps"]) == (512, None, [])
    early = steptrace.json("memory", path, "--to", "0.000001")
    assert early["pools"] == [pool] and "whole recording" in early["notes"][0]
    assert steptrace.json("compare", path, path)["ranks"][0]["a_ns"] == 60000
    timeline = json.loads(steptrace("export", path, "-f", "chrome", "-o", "-").stdout)
    assert not [e for e in timeline["traceEvents"] if e.get("cat") == "step"]


def test_tables_leave_out_what_was_not_recorded(steptrace, tmp_path):
    path = write(tmp_path / "t.json", steps(0))
    report = steptrace("report", path).stdout
    assert "What each device did" in report and "work" not in report and "forward" not in report
    assert "0 B" not in steptrace("compare", path, path).stdout
    path = write(tmp_path / "t.json", [*steps(0), memory(100001, 4096, 512, 512)])
    assert "Leaks cannot be judged from 4 steps" in steptrace("memory", path).stdout


@pytest.mark.parametrize(
    ("launch_us", "pause_us", "slowdown"),
    [(0, 10**6, None), (30000, 0, None), (80000, 0, 4), (80000, 10**6, 4)],
)
def test_only_time_within_steps_starves_a_device(
    steptrace, tmp_path, launch_us, pause_us, slowdown
):
    report = steptrace.json("report", write(tmp_path / "t.json", steps(launch_us, pause_us)))
    found = [(finding["cause"], finding["slowdown"]) for finding in report["findings"]]
    assert found == ([("host_bound", pytest.approx(slowdown, 0.01))] if slowdown else [])


def test_a_device_that_waits_for_its_host_does_not_compute(steptrace, tmp_path):
    for rank in range(2):
        events = []
        for n in range(1, 4):
            events += [step(n, 1000 * n, 1000), *launched("gemm", n, 1000 * n, 1000 * n + 600, 100)]
            events += launched("ncclKernel_AllReduce", 9 + n, 1000 * n + 9, 1000 * n + 700, 299, 8)
        write(tmp_path / f"{rank}.json", events, of_rank(rank, 2))
    uses = steptrace.json("report", tmp_path)["ranks"][0]["mean_use_ns"]
    assert uses == pytest.approx(
        {"compute": 100000, "communication": 299000, "overlap": 0, "idle": 601000}, abs=1000
    )


def test_a_python_function_is_called_from_its_caller(steptrace, tmp_path):
    calls = [("train.py(3): main", 0, 90), ("model.py(7): forward", 10, 50)]
    events = [event("python_function", *call) for call in calls]
    path = write(tmp_path / "t.json", [*events, memory(20, 4096, 512, 512)])
    lines = steptrace("host", path).stdout.splitlines()
    assert next(line for line in lines if "forward" in line).endswith("train.py:3")
    [pool] = steptrace.json("memory", path)["pools"]
    assert pool["holders_at_end"][0]["where"] == "model.py:7"


def test_of_several_jobs_the_newest_is_read(steptrace, tmp_path):
    for job, ranks in enumerate([3, 2]):
        for rank in range(ranks):
            events = [{**e, "pid": 10 * job + rank} for e in steps(0, first_us=job * DAY_US + rank)]
            write(tmp_path / f"job{job}-{rank}.json", events, of_rank(rank, ranks))
    report = steptrace.json("report", tmp_path)
    assert [rank["pid"] for rank in report["ranks"]] == [10, 11]
    assert f"3 recordings are left out, such as {tmp_path}/job0-2.json" in report["notes"][0]


def test_ranks_that_were_profiled_in_turn_are_one_job(steptrace, tmp_path):
    for rank in range(2):
        write(tmp_path / f"{rank}.json", steps(0, first_us=rank * DAY_US), of_rank(rank, 2))
    assert len(steptrace.json("report", tmp_path)["ranks"]) == 2


def test_compare_passes_over_the_step_in_which_the_profiler_stopped(steptrace, tmp_path):
    path = write(tmp_path / "t.json", steps(0))
    assert steptrace.json("compare", path, path)["ranks"][0]["a_step"] == 3


def test_files_without_operators_are_compared_by_kernel(steptrace, tmp_path):
    (tmp_path / "a.csv").write_text(KERNELS + "mm,MatMul,AI_CORE,1000,5,1,0\n")
    (tmp_path / "b.csv").write_text(KERNELS + "mm,MatMul,AI_CORE,1000,8,1,0\n")
    rows = steptrace.json("compare", tmp_path / "a.csv", tmp_path / "b.csv")["rows"]
    assert ("mm", 5000, 8000) in [(row["name"], row["a_ns"], row["b_ns"]) for row in rows]


def test_a_table_that_is_cut_in_a_column_that_is_not_read_says_so(steptrace, tmp_path):
    (tmp_path / "t.csv").write_text(KERNELS + "mm,MatMul,AI_CORE,1000,5,1")
    assert "ends in the middle of line 2" in steptrace.json("ops", tmp_path / "t.csv")["notes"][0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (gzip.compress(b"", mtime=0), "is empty"),
        (b"\x28\xb5\x2f\xfd data", "is packed with zstd"),
        (KERNELS.replace("OP Type,", "").encode(), "has no column 'OP Type'"),
        (b"Event;Event Type;Process Id;Thread Id;Ptr\n", "has no column 'Device Id'"),
        (b"Start,End,DevId,StrmId,Name,Type\n", "has no column 'CorrId'"),
        (b"Name,Age\n", "holds nothing that can be imported"),
    ],
)
def test_a_refusal_names_its_cause(steptrace, tmp_path, content, cause):
    (tmp_path / "saved.csv").write_bytes(content)
    for path in (tmp_path / "saved.csv", tmp_path):
        assert cause in the_one_line(steptrace("report", path, check=False), 1)


def test_a_table_of_sums_points_to_its_directory(steptrace, tmp_path):
    table = tmp_path / "ASCEND_PROFILER_OUTPUT" / "op_statistic.csv"
    table.parent.mkdir()
    table.write_text("OP Type,Count\nAdd,3\n")
    (table.parent / "kernel_details.csv").write_text(KERNELS)
    assert "name the directory that holds it" in steptrace("ops", table, check=False).stderr
