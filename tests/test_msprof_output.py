"""The PROF directories that `steptrace msprof` and `export --format msprof` write and read."""

import json
import re
import resource
import shutil
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from decimal import Decimal

import pytest

from support import ascend
from support.ascend import ns
from support.msprof import ALWAYS, SAVED, Prof, profs, query_rows, union_ns
from support.runs import marks_job, python_job, stepping_job, the_one_line
from support.samples import sample


@pytest.fixture(scope="module")
def two_ranks(steptrace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_ranks")
    job = python_job("msprof_ranks.py", folder / "store")
    result = steptrace("msprof", f"--output={folder}/out", "--msproftx=on", *job)
    return result, profs(folder / "out")


@pytest.fixture
def marked(steptrace, tmp_path):
    steptrace("msprof", f"--output={tmp_path}", "--msproftx=on", steptrace.build / "jobs" / "marks")
    [prof] = profs(tmp_path)
    return prof


@pytest.mark.torch
def test_each_rank_gets_a_directory_and_the_closing_lines(two_ranks):
    result, ranks = two_ranks
    assert [prof.rank for prof in ranks] == [0, 1]
    for prof in ranks:
        assert re.fullmatch(r"PROF_000001_\d{17}_\d{8}[A-R]{8}", prof.path.name)
        for folder in "host/data", "device_0/data", "mindstudio_profiler_log", "analyze":
            assert (prof.path / folder).is_dir()
        assert json.loads((prof.path / "device_0/info.json.0").read_text())["rank_id"] == prof.rank
        assert (prof.output / "README.txt").is_file()
        assert prof.tables() == ALWAYS | {"step_trace", "communication_statistic", "msprof_tx"}
    assert result.stdout.splitlines()[-3:] == [
        "[INFO] Profiling finished.",
        *[f"{SAVED}{prof.path}" for prof in ranks],
    ]
    heading, host, device = query_rows(result.stdout)[3:]
    assert heading[:4] == ["Job Info", "Device ID", "Dir Name", "Collection Time"]
    assert host[:3] + host[4:] == ["NA", "", "host", "N/A", "N/A", "N/A", "1"]
    steps = sorted(ranks[1].table("step_trace"), key=lambda row: -ns(row["Iteration Time(us)"]))
    longest = ",".join(row["Iteration ID"] for row in steps)
    assert device[:3] + device[4:] == ["NA", "0", "device_0", "4294967295", "4", longest, "1"]


@pytest.mark.torch
def test_the_cpus_outermost_operators_are_its_tasks(two_ranks):
    prof = two_ranks[1][0]
    summary = prof.table("op_summary")
    starts = [ns(row["Task Start Time(us)"]) for row in summary]
    assert starts == sorted(starts)
    linear = [row for row in summary if row["OP Type"] == "aten::linear"]
    assert [(row["Input Shapes"], row["Input Data Types"]) for row in linear] == [
        ('"8,16;4,16;4"', "FLOAT;FLOAT;FLOAT")
    ] * 4
    operators = [row for row in summary if row["Task Type"] == "CPU"]
    totals = Counter()
    for row in operators:
        totals[row["OP Type"]] += ns(row["Task Duration(us)"])
    assert {
        row["OP Type"]: ns(row["Total Time(us)"]) for row in prof.table("op_statistic")
    } == totals
    assert "aten::mm" in totals and "aten::addmm" not in totals
    assert {row["API Name"]: row["Count"] for row in prof.table("api_statistic")}[
        "aten::addmm"
    ] == "4"
    assert not [name for name in prof.slices_that_perfetto_drops() if "Operator@" in name]
    overlap = prof.overlap_ns()
    assert overlap["Computing"] == union_ns(operators)
    assert overlap["Communication"] == union_ns(r for r in summary if r["Task Type"] != "CPU")
    end = max(ns(row["Task Start Time(us)"]) + ns(row["Task Duration(us)"]) for row in summary)
    parts = ["Computing", "Communication(Not Overlapped)", "Free"]
    assert sum(overlap[part] for part in parts) == end - starts[0]


@pytest.mark.torch
def test_steps_collectives_and_marks_have_tables(two_ranks):
    prof = two_ranks[1][0]
    calls = {row["OP Type"]: row["Count"] for row in prof.table("communication_statistic")}
    assert calls == {"hcom_allReduce_": "4", "hcom_receive_": "4"}
    steps = prof.table("step_trace")
    assert [row["Iteration ID"] for row in steps] == ["1", "2", "3", "4"]
    for row in steps:
        times = ["FP Start(us)", "BP End(us)", "Reduce Start(us)", "Iteration End(us)"]
        assert [ns(row[name]) for name in times] == sorted(ns(row[name]) for name in times)
    assert [row["message"] for row in prof.table("msprof_tx")].count("'=1+1") == 4


@pytest.mark.torch
def test_our_commands_read_the_raw_run_of_any_directory_or_their_parent(steptrace, two_ranks):
    prof = two_ranks[1][1]
    for path in prof.path, prof.path.parent:
        report = steptrace.json("report", path)
        assert [rank["steps"] for rank in report["ranks"]] == [4, 4]
        assert report["imported_from"] is None


@pytest.mark.torch
def test_analyze_tells_the_wait_for_the_last_rank(steptrace, two_ranks):
    ranks = two_ranks[1]
    steptrace("msprof", "--analyze=on", f"--output={ranks[0].path.parent}")

    def read(prof, name):
        return json.loads((prof.path / "analyze" / f"{name}.json").read_text(), parse_float=Decimal)

    early, late = (read(prof, "communication") for prof in ranks)
    reduces = [name for name in early if name.startswith("hcom_allReduce")]
    assert len(reduces) == 4 and len(early) == len(late) == 9
    for name in reduces:
        first, last = sorted(
            (side[name]["Communication Time Info"] for side in (early, late)),
            key=lambda times: times["Start Timestamp(us)"],
        )
        ahead_ms = (last["Start Timestamp(us)"] - first["Start Timestamp(us)"]) / 1000
        assert (first["Wait Time(ms)"], last["Wait Time(ms)"]) == (ahead_ms, 0)
        assert first["Transit Time(ms)"] == first["Elapse Time(ms)"] - ahead_ms
    sends = read(ranks[1], "communication_matrix").values()
    assert [send["1-0"]["Transit Size(MB)"] for send in sends] == [Decimal("0.001")] * 4


def exported(steptrace, source, folder, *options):
    steptrace("export", source, "--format", "msprof", "-o", folder, *options)
    return profs(folder)


def numbers(rows, columns):
    def value(cell):
        return ns(cell) if re.fullmatch(r"[\d.]+\s*", cell) else cell

    return [[value(row[column]) for column in columns] for row in rows]


@pytest.mark.torch
def test_our_own_output_imports_again(steptrace, two_ranks, tmp_path):
    original = two_ranks[1][1]
    [first] = exported(steptrace, original.path, tmp_path / "first", "--rank", 1)
    [second] = exported(steptrace, first.path, tmp_path / "second")
    assert first.rank == second.rank == 1
    for name in [*ALWAYS, "communication_statistic", "msprof_tx"]:
        assert first.table(name) == original.table(name)
    for name in "op_statistic", "api_statistic", "task_time", "communication_statistic":
        assert second.table(name) == first.table(name)
    assert second.overlap_ns() == first.overlap_ns()
    [rank] = steptrace.json("report", first.path)["ranks"]
    assert (rank["rank"], rank["steps"], rank["device"]) == (1, 4, "cpu")
    marks = steptrace("export", first.newest("msprof_tx", "csv"), "-f", "chrome", "-o", "-")
    assert '"=1+1"' in marks.stdout


def test_a_real_profile_gives_its_own_tables_again(steptrace, tmp_path):
    theirs = Prof(sample("msprof/matmul"))
    [ours] = exported(steptrace, theirs.path, tmp_path)
    for name in "op_statistic", "api_statistic":
        assert ours.newest(name, "csv").read_text() == theirs.newest(name, "csv").read_text()
    header = theirs.newest("op_summary", "csv").read_text()
    assert header.startswith(",".join(ours.table("op_summary")[0]) + ",aicore_time(us)")
    kept = ["Device_id", "Model ID", "Task ID", "Stream ID", "Op Name", "OP Type", "Task Type"]
    kept += ["Task Start Time(us)", "Task Duration(us)"]
    assert numbers(ours.table("op_summary"), kept) == numbers(theirs.table("op_summary"), kept)
    waits = [
        [float(r["Task Wait Time(us)"]) for r in p.table("op_summary")] for p in (ours, theirs)
    ]
    assert waits[0] == pytest.approx(waits[1], abs=0.5)
    tasks = [row for row in theirs.table("task_time") if row["stream_id"] == "1332"]
    assert ours.table("task_time")[1:] == tasks
    assert ours.overlap_ns() == theirs.overlap_ns() == {"Computing": 40604, "Free": 352648624}
    arrows = [Counter(e["ph"] for e in p.events() if e["ph"] in "sfC") for p in (ours, theirs)]
    assert arrows[0] == arrows[1]


def test_real_ranks_keep_their_statistics_and_overlap(steptrace, tmp_path):
    folder = sample("torch_npu/two-ranks/rank1_ascend_pt")
    [ours] = exported(steptrace, folder, tmp_path)
    tables = folder / "ASCEND_PROFILER_OUTPUT"
    for name, columns in [
        ("op_statistic", ["OP Type", "Core Type", "Count"]),
        ("api_statistic", ["Level", "API Name", "Count", "Time(us)"]),
    ]:
        theirs = ascend.table(tables, f"{name}.csv")
        assert sorted(numbers(ours.table(name), columns)) == sorted(numbers(theirs, columns))
    [times] = ascend.table(tables, "step_trace_time.csv")
    overlap = ours.overlap_ns()
    assert len(overlap) == 4
    assert overlap == pytest.approx({name: ns(times[name]) for name in overlap}, abs=50)


def test_export_again_with_other_choices(steptrace, marked):
    def export(*flags):
        shutil.rmtree(marked.output)
        steptrace("msprof", "--export=on", f"--output={marked.path}", *flags)

    rows = marked.table("msprof_tx")
    export()
    assert marked.table("msprof_tx") == rows
    export("--summary-format=json")
    as_json = json.loads(marked.newest("msprof_tx", "json").read_text())
    assert [{k: str(v) for k, v in row.items()} for row in as_json] == [
        {k: v.strip() for k, v in row.items()} for row in rows
    ]
    export("--model-id=4294967295", "--iteration-id=3")
    assert [row["Iteration ID"] for row in marked.table("step_trace")] == ["3"]
    assert [row["message"] for row in marked.table("msprof_tx")].count("outer") == 1
    reports = marked.path / "reports.json"
    reports.write_text('{"json_process": {"step_trace": true, "msproftx": false}}')
    export(f"--reports={reports}")
    assert list(marked.layers().values()) == ["Ascend Hardware"]
    export("--type=db")
    assert not marked.output.exists()
    [database] = marked.path.glob("msprof_*.db")
    with closing(sqlite3.connect(database)) as connection:
        marks = "SELECT value, startNs FROM MSTX_EVENTS JOIN STRING_IDS ON id = message"
        assert (
            "outer",
            ns(next(r for r in rows if r["message"] == "outer")["Start_time(us)"]),
        ) in (connection.execute(marks).fetchall())
        assert connection.execute("SELECT count(*) FROM STEP_TIME").fetchone() == (4,)


def test_earlier_exports_stay_and_parse_and_query_write_nothing(steptrace, marked):
    abandoned = marked.path / f".{2**31 - 1}.part"
    abandoned.mkdir()
    steptrace("msprof", "--export=on", f"--output={marked.path.parent}")
    assert not abandoned.exists()
    files = sorted(marked.path.rglob("*"))
    assert len(list(marked.output.glob("op_summary_*.csv"))) == 2
    for flag in "--parse=on", "--query=on":
        rows = query_rows(steptrace("msprof", flag, f"--output={marked.path}").stdout)
        assert [row[5] for row in rows] == ["Iteration Number", "N/A", "4"]
    assert sorted(marked.path.rglob("*")) == files
    flags = ["--model-id=4294967295", "--iteration-id=9"]
    result = steptrace("msprof", "--export=on", f"--output={marked.path}", *flags, check=False)
    assert result.returncode == 1 and "the run has steps 1-4" in result.stderr


def test_perfetto_drops_no_step_and_no_range_that_crosses_another(steptrace, tmp_path):
    job = marks_job(
        "for _ in range(40):\n"
        "    first, second = steptrace.range('first'), steptrace.range('second')\n"
        "    first.__enter__(); second.__enter__(); time.sleep(1e-5)\n"
        "    first.__exit__(None, None, None); second.__exit__(None, None, None)\n"
        "    steptrace.step()"
    )
    steptrace("msprof", f"--output={tmp_path}", "--msproftx=on", *job)
    [prof] = profs(tmp_path)
    assert prof.slices_that_perfetto_drops() == []
    assert len(prof.slices("Ascend Hardware")) == 40
    drawn = [(e["name"], ns(e["dur"])) for e in prof.slices("Python") if "cat" not in e]
    assert drawn == [
        (row["message"], ns(row["End_time(us)"]) - ns(row["Start_time(us)"]))
        for row in prof.table("msprof_tx")
    ]


def test_of_two_launches_in_one_directory_the_newer_is_read(steptrace, marked):
    parent = marked.path.parent
    steptrace("msprof", f"--output={parent}", *stepping_job(7))
    report = steptrace.json("report", parent)
    assert [rank["steps"] for rank in report["ranks"]] == [7]
    assert any("only the newest" in note for note in report["notes"])
    assert [rank["steps"] for rank in steptrace.json("report", marked.path)["ranks"]] == [4]
    steptrace("msprof", f"--output={parent}", *stepping_job(3), env={"RANK": 1})
    assert steptrace.json("report", parent)["imported_from"]


def test_canns_raw_data_is_left_alone(steptrace, tmp_path):
    (tmp_path / "PROF_1" / "host" / "data").mkdir(parents=True)
    result = steptrace("msprof", "--export=on", f"--output={tmp_path}", check=False)
    assert result.returncode == 1 and "needs CANN's msprof" in result.stderr
    assert [path.name for path in (tmp_path / "PROF_1").iterdir()] == ["host"]


def test_a_failed_export_leaves_nothing(steptrace, marked, tmp_path):
    result = subprocess.run(
        [steptrace.binary, "export", marked.path, "--format", "msprof", "-o", tmp_path / "new"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert "cannot write" in the_one_line(result, 1)
    assert not (tmp_path / "new").exists()
