"""What `steptrace msprof` collects, from an application or for a period."""

import os
from collections import Counter

import pytest

from support.msprof import ALWAYS, profs, query_rows, unhonoured
from support.runs import marks_job
from test_ascend import CARDS, ONE_STEP
from test_device_counters import libraries


def test_a_delay_that_outlasts_the_job_is_named(steptrace, tmp_path):
    job = steptrace.build / "jobs" / "marks"
    longest = ["--delay=4294967295", "--duration=4294967295"]
    result = steptrace("msprof", f"--output={tmp_path}", *longest, job)
    assert "ended before --delay had passed" in result.stderr
    [prof] = profs(tmp_path)
    assert query_rows(result.stdout)[1][3][:4] == prof.path.name.split("_")[2][:4]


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
