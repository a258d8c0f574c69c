"""msprof's and torch_npu's files, as the tests write them."""

import json
import sqlite3

import pytest

from support.ascend_files import (
    EPOCH,
    HOST,
    KERNEL_HEADER,
    SUMMARY_HEADER,
    call,
    collective,
    event,
    operator,
    stamp,
    task,
    track,
    write,
)

OUTPUT = "mindstudio_profiler_output"
MIB = 1 << 20


def rows(ops, side="device"):
    found = ops["ops"] + ops["copies"]
    return {r["name"]: (r["count"], r["total_ns"]) for r in found if r["side"] == side}


TIMELINE = [
    call("AscendCL@aclrtMemcpyAsync", 1, 2, 1),
    task("MEMCPY_ASYNC", 5, 1, "PCIE_DMA_SQE", 1),
    task("mm_1", 10, 2.001),
    task("EVENT_WAIT", 13, 5, "EVENT_WAIT_SQE"),
    task("mm_2", 20, 3),
    collective("hcom_allReduce__586_0_1", 22, 10),
    task("Notify Wait", 23, 8, "Notify Wait"),
    task("cast", 40, 4, "AI_VECTOR_CORE"),
]
SUMMARY = [
    SUMMARY_HEADER,
    f"0,mm_1,MatMul,AI_CORE,{stamp(10)}\t,2.001",
    f"0,mm_2,MatMul,AI_CORE,{stamp(20)}\t,3",
    f"0,hcom_allReduce__586_0_1,hcom_allReduce_,COMMUNICATION,{stamp(22)}\t,10",
    f"0,cast,Cast,AI_VECTOR_CORE,{stamp(40)}\t,4",
]
TASK_TIME = [
    "Device_id,kernel_name,kernel_type,stream_id,task_id,task_time(us),task_start(us)",
    f"0,N/A,MEMCPY_ASYNC,2,0,1,{stamp(5)}",
    f"0,mm_1,AI_CORE,2,1,2.001,{stamp(10)}",
    f"0,mm_2,AI_CORE,2,2,3,{stamp(20)}",
    f"0,hcom_allReduce__586_0_1,COMMUNICATION,4,2,8,{stamp(23)}",
    f"0,cast,AI_VECTOR_CORE,2,3,4,{stamp(40)}",
]
KERNELS = {"MatMul": (2, 5001), "Cast": (1, 4000)}
ALL_TASKS = {**KERNELS, "MEMCPY_ASYNC": (1, 1000)}
T = "20260511093035"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({f"msprof_{T}.json": TIMELINE, f"task_time_{T}.csv": TASK_TIME}, ALL_TASKS),
        ({f"task_time_{T}.csv": TASK_TIME}, ALL_TASKS),
        ({}, KERNELS),
        ({f"msprof_{T}.json": json.dumps(TIMELINE[:5])[:-30]}, ALL_TASKS),
        (
            {
                "msprof_20250101000000.json": [task("stale", 1, 1)],
                "msprof_slice_0_20250102000000.json": [task("stale", 1, 1)],
                "msprof_slice_2_20250102000001.json": [task("stale", 1, 1)],
                f"msprof_slice_0_{T}.json": TIMELINE[:3],
                "msprof_slice_1_20260511093036.json": TIMELINE[3:],
            },
            ALL_TASKS,
        ),
    ],
    ids=["all", "tables", "summary", "cut timeline", "slices and older exports"],
)
def test_each_task_counts_once_whichever_files_have_it(steptrace, tmp_path, files, expected):
    for name, contents in {f"op_summary_{T}.csv": SUMMARY, **files}.items():
        write(tmp_path / "PROF_1" / OUTPUT / name, contents)
    ops = steptrace.json("ops", tmp_path)
    assert rows(ops) == expected
    for key, name in [("collectives", "hcom_allReduce_"), ("collective_calls", "all_reduce")]:
        assert [(r["name"], r["count"], r["total_ns"]) for r in ops[key]] == [(name, 1, 10_000)]
    (time,) = steptrace.json("report", tmp_path / "PROF_1" / OUTPUT)["ranks"][0]["device_time"]
    assert (time["compute_ns"], time["exposed_communication_ns"]) == (9001, 9000)


def test_spread_and_free_time(steptrace, tmp_path):
    write(tmp_path / f"op_summary_{T}.csv", SUMMARY)
    write(tmp_path / f"msprof_{T}.json", [*TIMELINE, task("EVENT_RECORD", 49, 1, "EVENT_RECORD")])
    (row,) = (r for r in steptrace.json("ops", tmp_path)["ops"] if r["name"] == "MatMul")
    assert (row["min_ns"], row["max_ns"], row["deviation_ns"]) == (2001, 3000, 500)
    (time,) = steptrace.json("report", tmp_path)["ranks"][0]["device_time"]
    used = 2001 + 12_000 + 4000
    assert [time[key] + used for key in ("gaps_ns", "free_ns")] == [34_000, 45_000]


def test_a_lone_file_is_known_by_its_content(steptrace, tmp_path):
    by_name = {"mm_1": (1, 2001), "mm_2": (1, 3000), "cast": (1, 4000), "MEMCPY_ASYNC": (1, 1000)}
    ops = steptrace.json("ops", write(tmp_path / "a.txt", TIMELINE))
    assert (rows(ops), rows(ops, "api")) == (by_name, {"aclrtMemcpyAsync": (1, 2000)})
    assert rows(steptrace.json("ops", write(tmp_path / "b.csv", TASK_TIME))) == by_name
    saved = "Kernels\r\n" + "\r\n".join(SUMMARY).replace(",", ";").replace("2.001", "2,001")
    (tmp_path / "c.csv").write_bytes(saved.encode("utf-16"))
    assert rows(steptrace.json("ops", tmp_path / "c.csv")) == KERNELS


def test_rounded_times_are_refused_unless_the_timeline_has_them(steptrace, tmp_path):
    rounded = [row.replace(f"{stamp(20)}\t", "1.73641E+15") for row in SUMMARY]
    table = write(tmp_path / f"op_summary_{T}.csv", rounded)
    result = steptrace("ops", table, check=False)
    assert result.returncode == 1
    assert f"{table}, line 3: Task Start Time(us) is '1.73641E+15'" in result.stderr
    write(tmp_path / f"msprof_{T}.json", TIMELINE)
    assert rows(steptrace.json("ops", tmp_path)) == ALL_TASKS


def test_an_edited_table_says_what_it_lacks(steptrace, tmp_path):
    table = write(tmp_path / f"op_summary_{T}.csv", [*SUMMARY, ",Total,,,,19.001"])
    ops = steptrace.json("ops", table)
    assert rows(ops) == KERNELS
    assert any(f"{table}, line 6: a row that lacks" in note for note in ops["notes"])
    write(table, [row.rpartition(",")[0] for row in SUMMARY])
    assert "has no column 'Task Duration(us)'" in steptrace("ops", table, check=False).stderr


def test_a_recording_that_was_never_exported_says_how(steptrace, tmp_path):
    (tmp_path / "PROF_1" / "host" / "data").mkdir(parents=True)
    assert "msprof --export=on" in steptrace("ops", tmp_path, check=False).stderr


def test_profs_have_their_ranks_devices_and_steps(steptrace, tmp_path):
    for rank, name in [(5, "PROF_1"), (4, "PROF_2")]:
        info = {"rank_id": rank, "hostname": "node7", "pid": str(100 + rank)}
        write(tmp_path / name / f"device_{rank}" / f"info.json.{rank}", info)
        tasks = [task("mm", at, 1, device=rank) for at in (10, 110, 120)]
        write(tmp_path / name / OUTPUT / f"msprof_{T}.json", tasks)
    write(
        tmp_path / "PROF_1" / OUTPUT / f"step_trace_{T}.csv",
        [
            "Iteration ID,Iteration End(us),Iteration Time(us),Model ID",
            f"1,{stamp(2)}\t,1,1",
            f"1,{stamp(100)}\t,95,2",
            f"2,{stamp(195)}\t,95,2",
        ],
    )
    write(
        tmp_path / "PROF_2" / OUTPUT / f"msprof_tx_{T}.csv",
        [
            "pid,tid,Start_time(us),End_time(us),message",
            f"1,1,{stamp(100)},{stamp(180)},step start",
            f"1,1,{stamp(5)},{stamp(85)},step start",
        ],
    )
    keys = ("rank", "host", "pid", "device", "steps", "median_step_ns")
    assert [[r[key] for key in keys] for r in steptrace.json("report", tmp_path)["ranks"]] == [
        [4, "node7", 104, "npu:4", 2, 80_000],
        [5, "node7", 105, "npu:5", 2, 95_000],
    ]
    counts = [
        r["count"]
        for r in steptrace.json("ops", tmp_path, "--steps", 2)["ops"]
        if r["name"] == "mm"
    ]
    assert counts == [2, 2]


def test_a_task_belongs_to_the_step_that_launched_it(steptrace, tmp_path):
    """Level 0 has the launch's arrow and not its call."""
    steps = [operator("ProfilerStep#7", 0, 100), operator("ProfilerStep#8", 100, 100)]
    arrow = {"ph": "s", "cat": "HostToDevice", "id": str(9 << 32), "pid": track(7, 31), "tid": 1}
    for launch in (call("Node@launch", 90, 1, 9), {**arrow, "ts": stamp(90)}):
        path = write(tmp_path / "t.json", [*steps, launch, task("mm", 150, 1, connection=9)])
        assert rows(steptrace.json("ops", path, "--steps", 7)) == {"mm": (1, 1000)}


def test_kernel_details_alone_has_steps(steptrace, tmp_path):
    table = [f"{step},2,k,N/A,N/A,{stamp(at)}\t,5" for step, at in [(3, 0), (3, 10), (4, 20)]]
    path = write(tmp_path / "kernel_details.csv", [KERNEL_HEADER, *table])
    assert steptrace.json("ops", path)["detailed_steps"] == [3, 4]
    assert rows(steptrace.json("ops", path, "--steps", 3)) == {"k": (2, 10_000)}


def test_recordings_of_one_process_are_one_rank(steptrace, tmp_path):
    for step, at in [(3, 0), (9, 1000)]:
        events = [
            operator(f"ProfilerStep#{step}", at, 100),
            call("Node@launch", at + 1, 1, 1),
            task("mm", at + 5, step, connection=1),
        ]
        root = tmp_path / f"my_node_{HOST}_2025010907480357{step}_ascend_pt"
        write(root / "ASCEND_PROFILER_OUTPUT" / "trace_view.json", events)
    (rank,) = steptrace.json("report", tmp_path)["ranks"]
    assert (rank["host"], rank["pid"], rank["steps"]) == ("my_node", HOST, 2)
    assert rows(steptrace.json("ops", tmp_path, "--steps", 9)) == {"mm": (1, 9000)}


@pytest.mark.parametrize("lists_members", [True, False])
def test_names_the_rank_that_the_others_wait_for(steptrace, tmp_path, lists_members):
    for rank in range(4):
        events = []
        for step in range(20):
            at, busy = step * 100_000, 90_000 if rank == 2 else 50_000
            events += [
                operator(f"ProfilerStep#{step + 1}", at, 100_000),
                call("Node@launch", at + 10, 5, 2 * step),
                call("Node@launch", at + 20, 5, 2 * step + 1),
                task("mm", at + 100, busy, connection=2 * step, device=rank),
                collective(
                    f"hcom_allReduce__612_{step}_1",
                    at + 100 + busy,
                    95_000 - busy,
                    2 * step + 1,
                    rank,
                ),
            ]
        root = tmp_path / f"r{3 - rank}_ascend_pt"
        write(root / "ASCEND_PROFILER_OUTPUT" / "trace_view.json", events)
        write(root / f"profiler_info_{rank}.json", {"rank_id": str(rank)})
        groups = {
            "group_name_0": {"group_name": "world", "global_ranks": [0, 1, 2, 3]},
            "group_name_17": {"group_name": "tp", "global_ranks": [rank]},
        }
        write(
            root / "profiler_metadata.json",
            {"parallel_group_info": groups if lists_members else {}},
        )
    report = steptrace.json("report", tmp_path)
    assert [(f["kind"], f["ranks"]) for f in report["findings"]] == [("slow_rank", [2])]
    assert any("members" in note for note in report["notes"]) != lists_members
    first = steptrace.json("ops", tmp_path)["collective_calls"][0]
    group = "world 612" if lists_members else "612"
    assert (first["group"], first["members"], first["bytes"]) == (group, "0-3", 20 * 1000)


def test_memory_totals_are_the_pools_own(steptrace, tmp_path):
    """100 MiB are older than the recording, and 30 of them go without a row."""
    write(
        tmp_path / "operator_memory.csv",
        [
            "Name,Size(KB),Allocation Time(us),Release Time(us),"
            "Allocation Total Allocated(MB),Device Type",
            f"aten::add,40960,{stamp(50)},,118,NPU:1",
            f"aten::mm,8192,{stamp(10)},{stamp(60)},108,NPU:1",
            f"aclnnMm,2048,{stamp(20)},{stamp(21)},2,NPU:1",
        ],
    )
    readings = [("PTA", 10, 108), ("WORKSPACE", 20, 2), ("WORKSPACE", 21, 0), ("PTA", 30, 78)]
    readings += [("PTA", 50, 118), ("PTA+GE", 50, 500), ("PTA", 59, 110), ("PTA", 60, 110)]
    write(
        tmp_path / "memory_record.csv",
        ["Component,Timestamp(us),Total Allocated(MB),Total Reserved(MB),Device Type"]
        + [f"{pool},{stamp(at)},{total},200,NPU:1" for pool, at, total in readings],
    )
    for path in (tmp_path, tmp_path / "memory_record.csv"):
        pools = steptrace.json("memory", path)["pools"]
        assert {p["pool"]: (p["device"], p["peak_bytes"], p["live_bytes"]) for p in pools} == {
            "tensor": ("npu:1", 118 * MIB, 110 * MIB),
            "workspace": ("npu:1", 2 * MIB, 0),
        }


def test_operators_have_shapes_and_phases_though_children_come_first(steptrace, tmp_path):
    inputs = {"Input__Dims": "2,3;\r\n3,4;\r\n", "Input__type": "float;\r\nc10::BFloat16;\r\nNone"}
    events = [
        operator("aten::mm", 10, 5, **inputs),
        operator("MmBackward0", 31, 8, Sequence__number=4, Fwd__thread__id=1),
        operator("autograd::engine::evaluate_function: MmBackward0", 30, 10, Sequence__number=-1),
        operator("Optimizer.step#SGD.step", 50, 20),
        operator("ProfilerStep#1", 0, 100),
        event("unheard of", track(20, 0), 0, 1, 1),
        {"ph": "M", "name": "process_name", "pid": track(20, 0), "args": {"name": "CCU"}},
    ]
    path = write(tmp_path / "trace_view.json", events)
    report = steptrace.json("report", path)
    phases = report["ranks"][0]["mean_phase_ns"]
    assert (phases["backward"], phases["optimizer"]) == (10_000, 20_000)
    assert any("'CCU'" in note for note in report["notes"])
    steptrace("export", path, "--format", "chrome", "-o", tmp_path / "out.json")
    assert "float32[2, 3], bfloat16[3, 4], -" in (tmp_path / "out.json").read_text()


def test_counters_keep_their_values(steptrace, tmp_path):
    def counter(name, device, **args):
        return {"ph": "C", "name": name, "pid": track(19, device), "ts": stamp(20), "args": args}

    counters = [counter("APP/HBM", 0, KB=1.5), counter("APP/HBM", 1, KB=2)]
    counters.append(counter("read_ost", 0, value=7, acc_id=3))
    path = write(tmp_path / "t.json", TIMELINE + counters)
    steptrace("export", path, "--format", "chrome", "-o", tmp_path / "out.json")
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    values = {e["name"]: list(e["args"].values()) for e in events if e["ph"] == "C"}
    assert values == {"APP/HBM": [1536], "npu:1 APP/HBM": [2048], "read_ost 3": [7]}


@pytest.mark.parametrize(("session", "ranges"), [(EPOCH * 1000, 1), (5, 2)])
def test_rows_of_another_session_are_left_out(steptrace, tmp_path, session, ranges):
    """Unless the session holds none of the work, and so is itself what is wrong."""
    ns, later = EPOCH * 1000, EPOCH * 1000 + 639 * 86400 * 10**9
    database = sqlite3.connect(tmp_path / "msprof_0.db")
    database.executescript(f"""
        CREATE TABLE STRING_IDS AS SELECT 1 AS id, 'x' AS value;
        CREATE TABLE SESSION_TIME_INFO AS SELECT {session} startTimeNs, {session + 900} endTimeNs;
        CREATE TABLE CANN_API (globalTid, name, connectionId, startNs, endNs);
        INSERT INTO CANN_API VALUES (7, 1, 1, {ns}, {ns + 100});
        CREATE TABLE MSTX_EVENTS (globalTid, message, startNs, endNs);
        INSERT INTO MSTX_EVENTS VALUES (7, 1, {ns + 950}, {ns + 1000}),
            (7, 1, {later}, {later + 9});
    """)
    database.close()
    query = "SELECT count() AS n, run.duration_ns AS ns FROM spans, run WHERE kind = 'range'"
    answer = steptrace.json("sql", tmp_path, query)
    assert answer["rows"] == [{"n": ranges, "ns": 1000 if ranges == 1 else later + 9 - ns}]
    assert any("1 event from over a day outside" in n for n in answer["notes"]) == (ranges == 1)


def test_a_database_is_read_and_its_views_are_not_run(steptrace, tmp_path):
    ns = EPOCH * 1000
    database = sqlite3.connect(tmp_path / "a b?.db")
    database.executescript(f"""
        CREATE TABLE STRING_IDS (id INTEGER, value TEXT);
        INSERT INTO STRING_IDS VALUES (9, 'mm_1'), (8, 'MatMul'), (7, 'AI_CORE');
        CREATE TABLE TASK (startNs, endNs, deviceId, connectionId, globalTaskId, globalPid,
                           taskType, streamId, modelId);
        INSERT INTO TASK VALUES ({ns}, {ns + 2001}, 3, 1, 1, 77, 7, 2, 4294967295),
            ({ns}, {ns + 2500}, 3, 1, 2, 77, 7, 2, 4294967295);
        CREATE TABLE COMPUTE_TASK_INFO (name, globalTaskId, taskType, opType);
        INSERT INTO COMPUTE_TASK_INFO VALUES (9, 1, 7, 8);
        CREATE VIEW HOST_INFO AS WITH RECURSIVE endless(hostName) AS
            (SELECT 1 UNION ALL SELECT 1 FROM endless)
            SELECT max(hostName) AS hostName FROM endless;
    """)
    database.close()
    assert rows(steptrace.json("ops", tmp_path)) == {"MatMul": (1, 2001)}
    assert [path.name for path in tmp_path.iterdir()] == ["a b?.db"]
