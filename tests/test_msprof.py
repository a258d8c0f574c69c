"""`steptrace msprof`, `export --format msprof`, and the links under the peers' names."""

import json
import os
import re
import resource
import shutil
import signal
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path

import pytest

from support import ascend
from support.ascend import ns
from support.msprof import Prof, profs, union_ns
from support.runs import marks_job, python_job, stepping_job, the_one_line
from support.samples import sample
from test_ascend import CARDS, ONE_STEP
from test_control import puppet
from test_device_counters import libraries

DOCS = Path(__file__).resolve().parent.parent / "docs" / "msprof.md"
ALWAYS = {"op_summary", "task_time", "op_statistic", "api_statistic"}
SAVED = "[INFO] Process profiling data complete. Data is saved in "
NO_CANN = {"STEPTRACE_CANN": "off"}


def query_rows(stdout):
    return [
        [cell.strip() for cell in line.split("\t")] for line in stdout.splitlines() if "\t" in line
    ]


def unhonoured(result):
    return set(re.findall(r"--([\w-]+)=\S+ is not honoured", result.stderr))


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


def test_a_delay_that_outlasts_the_job_is_named(steptrace, tmp_path):
    job = steptrace.build / "jobs" / "marks"
    longest = ["--delay=4294967295", "--duration=4294967295"]
    result = steptrace("msprof", f"--output={tmp_path}", *longest, job)
    assert "ended before --delay had passed" in result.stderr
    [prof] = profs(tmp_path)
    assert query_rows(result.stdout)[1][3][:4] == prof.path.name.split("_")[2][:4]


def test_canns_raw_data_is_left_alone(steptrace, tmp_path):
    (tmp_path / "PROF_1" / "host" / "data").mkdir(parents=True)
    result = steptrace("msprof", "--export=on", f"--output={tmp_path}", check=False)
    assert result.returncode == 1 and "needs CANN's msprof" in result.stderr
    assert [path.name for path in (tmp_path / "PROF_1").iterdir()] == ["host"]


def test_application_environment_default_directories_and_status(steptrace, tmp_path):
    script = tmp_path / "app" / "job.sh"
    script.parent.mkdir()
    script.write_text('echo "$A|$B|$1|$STEPTRACE_STORAGE_LIMIT"; exit 7\n')
    flags = [f"--application=sh {script} 'a b'", "--environment=A=1;B=x=y", "--storage-limit=200MB"]
    result = steptrace("msprof", *flags, check=False, cwd=tmp_path, env={"ASCEND_WORK_PATH": ""})
    assert result.returncode == 7 and "1|x=y|a b|200000000\n" in result.stdout
    assert [prof.tables() for prof in profs(script.parent)] == [ALWAYS]
    steptrace("msprof", "true", cwd=tmp_path, env={"ASCEND_WORK_PATH": ""})
    steptrace("msprof", "true", cwd=tmp_path, env={"ASCEND_WORK_PATH": tmp_path / "work"})
    assert len(profs(tmp_path)) == len(profs(tmp_path / "work" / "profiling_data")) == 1
    result = steptrace("msprof", f"--output={tmp_path}/none", "./missing", check=False)
    assert result.returncode == 1 and not list(tmp_path.glob("none/*"))


def test_delay_and_duration_bound_every_table(steptrace, tmp_path):
    job = """
launched = int(os.environ["STEPTRACE_LAUNCH"].split("-")[0], 16) / 1e9
while time.time() < launched + 2.2:
    steptrace.mark(f"{time.time() - launched}")
    time.sleep(0.05)
"""
    flags = ["--delay=1", "--duration=1", "--msproftx=on"]
    steptrace("msprof", f"--output={tmp_path}", *flags, *marks_job(job))
    [prof] = profs(tmp_path)
    seconds = [float(row["message"]) for row in prof.table("msprof_tx")]
    assert seconds and min(seconds) > 0.5 and max(seconds) <= 2


def test_marks_need_their_switch_and_go_by_domain(steptrace, tmp_path):
    job = marks_job("for name in 'plain', 'a:one', 'b:two', 'std::sort': steptrace.mark(name)")
    for number, (flags, expected) in enumerate(
        [
            (["--msproftx=on", "--mstx-domain-include=a,b"], [("a", "one"), ("b", "two")]),
            (
                ["--msproftx=on", "--mstx-domain-exclude=a,b"],
                [("default", "plain"), ("default", "std::sort")],
            ),
            ([], None),
        ]
    ):
        steptrace("msprof", f"--output={tmp_path}/{number}", *flags, *job)
        [prof] = profs(tmp_path / str(number))
        if expected:
            assert [(row["domain"], row["message"]) for row in prof.table("msprof_tx")] == expected
        else:
            assert prof.tables() == ALWAYS


def test_host_tables_of_an_application(steptrace, tmp_path):
    job = "steptrace.mark('go')\nheld = b'x' * (64 << 20)\ntime.sleep(0.5)\nos.system('sleep 0.02')"
    flags = ["--host-sys=cpu,mem,disk,network,osrt,numa", "--host-sys-usage-freq=50"]
    result = steptrace("msprof", f"--output={tmp_path}", *flags, *marks_job(job))
    assert unhonoured(result) == {"host-sys"} and "numa" in result.stderr
    [prof] = profs(tmp_path)
    hosts = {f"host_{name}_usage" for name in ("cpu", "mem", "disk", "network")}
    assert prof.tables() == ALWAYS | hosts | {"counters", "os_runtime_statistic"}
    [memory], [cpu] = prof.table("host_mem_usage"), prof.table("host_cpu_usage")
    assert 64 << 10 < float(memory["Peak Used Memory(KB)"]) < 128 << 10
    assert float(memory["Recommend Memory(KB)"]) > 80 << 10
    assert 1 <= int(cpu["Occupied Cpu Numbers"]) <= int(cpu["Total Cpu Numbers"])
    [sleep] = [row for row in prof.table("os_runtime_statistic") if row["Name"] == "system"]
    assert sleep["Count"] == "1" and float(sleep["Time(us)"]) >= 20_000
    assert {"CPU Usage", "Memory Usage", "OS Runtime API"} <= set(prof.layers().values())


def test_a_period_without_an_application(steptrace, tmp_path):
    flags = ["--sys-period=1", "--host-sys=mem", f"--host-sys-pid={os.getpid()}"]
    flags += ["--sys-devices=1", "--sys-hardware-mem=on"]
    env = libraries(steptrace, tmp_path / "libraries", "present-0")
    result = steptrace("msprof", f"--output={tmp_path}", *flags, env=env)
    [prof] = profs(tmp_path)
    assert unhonoured(result) == set()
    assert prof.tables() == {"counters", "host_mem_usage"}
    assert [path.name for path in prof.path.glob("device_*")] == ["device_1"]
    rows = [row for row in prof.table("counters") if row["Device_id"] != "host"]
    assert {row["Device_id"] for row in rows} == {"1"}
    assert "device_memory_clock" in {row["Name"] for row in rows}


def test_a_period_without_an_accelerator_has_the_cpu_as_device_0(steptrace, tmp_path):
    flags = ["--sys-period=1", "--sys-devices=0", "--sys-hardware-mem=on"]
    result = steptrace("msprof", f"--output={tmp_path}", *flags)
    if "Only the host was read" not in result.stderr:
        pytest.skip("this machine has an accelerator")
    [prof] = profs(tmp_path)
    assert unhonoured(result) == {"sys-devices", "sys-hardware-mem"}
    assert (prof.path / "device_0" / "data").is_dir()
    assert {"cpus_user", "memory_used"} <= {row["Name"] for row in prof.table("counters")}


def on_stand_ins(steptrace, folder, *flags, **variables):
    folder.mkdir()
    (folder / "script").write_text("\n".join(["device 0", *ONE_STEP, "finalize"]) + "\n")
    (folder / "lib64").symlink_to(steptrace.build / "stand_ins")
    env = {"LD_LIBRARY_PATH": folder / "lib64", "STEPTRACE_CANN": folder}
    env["ASCEND_RT_VISIBLE_DEVICES"] = f"{next(CARDS)},{next(CARDS)}"
    job = [steptrace.build / "jobs" / "ascend_script", folder / "script"]
    result = steptrace("msprof", f"--output={folder}", *flags, *job, env=env)
    [prof] = profs(folder)
    return result, prof


def test_an_npus_kernels_and_the_switches_that_choose_them(steptrace, tmp_path):
    def calls(prof):
        return {row["API Name"]: row["Level"] for row in prof.table("api_statistic")}

    _, prof = on_stand_ins(steptrace, tmp_path / "default")
    [row] = prof.table("op_statistic")
    assert (row["OP Type"], row["Core Type"], row["Count"]) == ("Add", "AI_VECTOR_CORE", "1")
    assert [row["OP Type"] for row in prof.table("op_summary")] == ["Add", "hcom_allReduce_"]
    assert [row["kernel_name"] for row in prof.table("task_time")].count("N/A") == 3
    assert calls(prof) == {"aclnnAdd": "acl", "launch": "node"}
    arrows = Counter((e["ph"], e["id"]) for e in prof.events() if e["ph"] in "sf")
    assert sorted(phase for phase, _ in arrows) == ["f", "s"] and len({i for _, i in arrows}) == 1

    flags = ["--task-time=l0", "--ascendcl=off", "--runtime-api=on"]
    result, prof = on_stand_ins(steptrace, tmp_path / "l0", *flags)
    assert unhonoured(result) == set()
    assert [row["OP Type"] for row in prof.table("op_summary")] == ["N/A"]
    assert not prof.tables() & {"op_statistic", "communication_statistic"}
    assert calls(prof) == {"StreamSynchronize": "runtime", "launch": "node"}

    result, prof = on_stand_ins(steptrace, tmp_path / "cann", "--aic-metrics=Memory", "--aicpu=on")
    assert unhonoured(result) == set() and "CANN's profiler records the kernels" in result.stderr
    assert (prof.path / "host" / "data" / "cann-profiler").is_dir()


def documented_states():
    states = {}
    for names, state in re.findall(r"^\| (`--.*?) \|.*\| (\w+) \|$", DOCS.read_text(), re.M):
        states |= dict.fromkeys(re.findall(r"`--([\w-]+)`", names), state)
    return states


def test_the_manual_has_every_flag_and_its_state(steptrace):
    listed = re.findall(r"^ +--([\w-]+) .*?\[(\w+)\]", steptrace("msprof", "--help").stdout, re.M)
    assert len(listed) > 70
    assert documented_states() == dict(listed)


def test_what_cannot_be_honoured_warns_by_name(steptrace, tmp_path):
    values = {"aic-metrics": "Memory", "aiv-metrics": "Custom:0x49,8", "aiv-mode": "task-based"}
    values |= {"ge-api": "l1", "llc-profiling": "write", "instr-profiling-freq": "300"}
    values |= {"sys-devices": "all"}
    names = {name for name, state in documented_states().items() if state not in ("yes", "partly")}
    flags = [f"--{n}={values.get(n, '5' if n.endswith('freq') else 'on')}" for n in names]
    job = steptrace.build / "jobs" / "marks"
    assert (
        unhonoured(steptrace("msprof", f"--output={tmp_path}", *flags, job, env=NO_CANN)) == names
    )
    flags = ["--l2=off", "--dvpp-profiling=off", "--ge-api=off", "--task-time=on", "--hccl=on"]
    assert unhonoured(steptrace("msprof", f"--output={tmp_path}", *flags, job)) == set()
    flags = ["--task-time=l2", "--aic-mode=sample-based", "--sys-period=1", "--export=on"]
    assert unhonoured(steptrace("msprof", f"--output={tmp_path}", *flags, job)) == {
        flag[2:].split("=")[0] for flag in flags
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give an application"),
        ("--unknown=on true", "unknown option"),
        ("--msproftx=yes true", "one of on,off"),
        ("--output=a;b true", "--output"),
        ("--delay=0 true", "from 1 to 4294967295"),
        ("--duration=1.5 true", "from 1 to 4294967295"),
        ("--delay=1 --sys-period=1", "--delay needs an application"),
        ("--storage-limit=199MB true", "200MB to 4294967295MB"),
        ("--storage-limit=1GB true", "200MB to 4294967295MB"),
        ("--host-sys=cpu,gpu true", "any of cpu"),
        ("--host-sys=cpu --sys-period=1", "--host-sys-pid"),
        ("--sys-period=1", "--sys-devices"),
        ("--sys-period=2592001 --sys-devices=all", "from 1 to 2592000"),
        ("--sys-sampling-freq=11 true", "from 1 to 10"),
        ("--aic-metrics=Custom:1,2,3,4,5,6,7,8,9 true", "up to 8"),
        ("--environment=novalue true", "NAME=VALUE"),
        ("--application=true true", "second application"),
        ("--dynamic=on", "an application or --pid"),
        ("--dynamic=on --pid=1 true", "not both"),
        ("--dynamic=on --delay=1 true", "cannot go with --delay"),
        ("--pid=1", "--dynamic=on"),
        ("--mstx-domain-include=a true", "--msproftx=on"),
        ("--msproftx=on --mstx-domain-include=a --mstx-domain-exclude=b true", "cannot go with"),
        ("--export=on", "needs --output"),
        ("--export=on --query=on --output=.", "cannot go with --query"),
        ("--export=on --iteration-id=1 --output=.", "needs --model-id"),
        ("--export=on --type=db --summary-format=json --output=.", "--type=text"),
        ("--query=on --rule=communication --output=.", "--analyze=on"),
    ],
)
def test_mistakes_are_refused_before_anything_is_made(steptrace, tmp_path, flags, message):
    result = steptrace("msprof", *flags.split(), check=False, cwd=tmp_path)
    assert message in the_one_line(result, 2)
    assert list(tmp_path.iterdir()) == []


class Prompt:
    def __init__(self, process):
        self.process = process

    def wait_for(self, words):
        said = ""
        while words not in said:
            said += self.process.stdout.read(1) or pytest.fail(f"it ended after {said!r}")
        return said

    def __call__(self, command, answer="(msprof) "):
        print(command, file=self.process.stdin, flush=True)
        return self.wait_for(answer)


@contextmanager
def started(steptrace, *words):
    with subprocess.Popen(
        list(map(str, [steptrace.binary, "msprof", *words])),
        env=steptrace.env(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield Prompt(process)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise


@pytest.mark.torch
def test_each_start_and_stop_on_a_running_job_gives_a_directory(steptrace, tmp_path):
    with puppet(steptrace, tmp_path / "run", "--level", "step", torch=True) as job:
        job("steps(2, 'sin')")
        flags = ["--dynamic=on", f"--pid={job.process.pid}", f"--output={tmp_path}"]
        with started(steptrace, *flags) as prompt:
            prompt.wait_for("(msprof) ")
            assert "has not started" in prompt("stop")
            for name in "cos", "tanh":
                assert "start success" in prompt("start")
                assert "already started" in prompt("start")
                job(f"steps(3, '{name}')")
                prompt("stop", "stop success")
                job("steps(1)")
                said = prompt.wait_for("(msprof) ")
                assert SAVED in said and "No end is recorded" not in said
                job("steps(2, 'sin')")
            prompt("quit", "Profiling finished.")
        assert prompt.process.returncode == 0 and not job("has_callback()")
    first, second = map(Prof, sorted(tmp_path.glob("PROF_*")))
    assert second.path.name.startswith("PROF_000002_")
    assert len(steptrace.json("report", tmp_path)["ranks"]) == 1
    for prof, name in (first, "aten::cos"), (second, "aten::tanh"):
        assert {row["OP Type"] for row in prof.table("op_statistic")} == {name, "aten::ones"}
        assert steptrace.json("report", prof.path)["findings"] == []


def test_a_launched_job_outlives_quit_and_its_end_closes_the_window(steptrace, tmp_path):
    job = marks_job(
        "while not os.path.exists(sys.argv[1]):\n"
        "    steptrace.step()\n    time.sleep(0.01)\nsys.exit(3)"
    )
    for ending in "quit", "":
        out = tmp_path / (ending or "end")
        with started(steptrace, "--dynamic=on", f"--output={out}", *job, out / "done") as prompt:
            prompt("start", "start success")
            if ending:
                prompt(ending, "Waiting for the application")
            (out / "done").touch()
            prompt.wait_for("Profiling finished.")
        assert prompt.process.returncode == 3
        assert [prof.rank for prof in profs(out)] == [0]


def test_attaching_needs_a_traced_process(steptrace, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=tmp_path, env=steptrace.env()) as cat:
        result = steptrace("msprof", "--dynamic=on", f"--pid={cat.pid}", check=False, cwd=tmp_path)
    assert "steptrace run" in the_one_line(result, 1)


def test_a_launch_whose_msprof_was_killed_is_exported_later(steptrace, tmp_path):
    job = marks_job(
        "child = os.fork()\nos.environ['RANK'] = str(int(not child))\n"
        "steptrace.step(); steptrace.step()\nif not child: sys.exit()\n"
        "os.wait(); print('ready', flush=True); input()"
    )
    with started(steptrace, f"--output={tmp_path}", *job) as prompt:
        prompt.wait_for("ready")
        result = steptrace("msprof", "--export=on", f"--output={tmp_path}", check=False)
        assert result.returncode == 1 and "still running" in result.stderr
        os.killpg(prompt.process.pid, signal.SIGKILL)
    steptrace("msprof", "--export=on", f"--output={tmp_path}")
    assert [len(prof.table("step_trace")) for prof in profs(tmp_path)] == [2, 2]


def test_a_failed_export_leaves_nothing(steptrace, marked, tmp_path):
    result = subprocess.run(
        [steptrace.binary, "export", marked.path, "--format", "msprof", "-o", tmp_path / "new"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert "cannot write" in the_one_line(result, 1)
    assert not (tmp_path / "new").exists()


def test_links_answer_to_the_peers_names_and_replace_nothing(steptrace, tmp_path):
    ours, vendors = tmp_path / "ours", tmp_path / "vendors"
    vendors.mkdir()
    (vendors / "msprof").write_text("#!/bin/sh\n")
    (vendors / "msprof").chmod(0o755)
    assert steptrace("links", ours, env={"PATH": ours}).stderr == ""
    help_text = subprocess.check_output([ours / "msprof", "--help"], text=True)
    assert help_text == steptrace("msprof", "--help").stdout
    subprocess.run(
        [ours / "msprof", f"--output={tmp_path}", "true"], check=True, env=steptrace.env()
    )
    assert len(profs(tmp_path)) == 1
    for path, verb in (f"{ours}:{vendors}", "shadows"), (f"{vendors}:{ours}", "would shadow"):
        warning = steptrace("links", ours, "msprof", env={"PATH": path}).stderr
        assert f"{ours}/msprof {verb} {vendors}/msprof" in warning
    result = steptrace("links", vendors, "msprof", check=False)
    assert "left as it is" in the_one_line(result, 1)
    assert (vendors / "msprof").read_text() == "#!/bin/sh\n"
    assert "'perf' is none" in the_one_line(steptrace("links", ours, "perf", check=False), 2)
