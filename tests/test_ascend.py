"""Kernels through mspti and counters through aclprof, on stand-ins for CANN's libraries."""

import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ascend
from support.ageing import aged
from support.ascend import ACL, COMMUNICATION, KERNEL, MEMCPY, MEMSET, NODE, RUNTIME, record
from support.runs import slices, the_one_line
from support.samples import sample

CARDS = itertools.count(os.getpid() * 1000)
ONE_STEP = [
    "origin",
    "sleep 1",
    record(NODE, "aclnnAdd_AddAiCore_Add", link=1),
    record(ACL, "aclnnAdd", link=1),
    record(RUNTIME, "StreamSynchronize", 2000, 3000, link=1),
    record(KERNEL, "Add_ee98c6628030785f610b924ab1557b31_high_performance_210", 500, 800, link=1),
    record(MEMCPY, "-", 1000, 1700, amount=4096, variant=2),
    record(MEMCPY, "-", 2000, 2100, amount=512, variant=8 + 3),
    record(MEMSET, "-", 3000, 3100, amount=64),
    record(COMMUNICATION, "hcom_allReduce__5_0_1", 4000, 6000, amount=10, variant=ascend.FLOAT32),
    "step",
]


class Job:
    def __init__(self, steptrace, folder, script, *options, preload=True, check=True, **variables):
        folder.mkdir(exist_ok=True)
        (folder / "script").write_text("\n".join(script) + "\n")
        stand_ins = steptrace.build / "stand_ins"
        env = {
            "LD_LIBRARY_PATH": stand_ins,
            "LD_PRELOAD": stand_ins / "libmspti.so" if preload else "",
            # A card of its own, as other tests run meanwhile.
            "ASCEND_RT_VISIBLE_DEVICES": f"{next(CARDS)},{next(CARDS)}",
            "STEPTRACE_CANN": "off",
            **variables,
        }
        self.steptrace, self.run = steptrace, folder / "run"
        command = [steptrace.build / "jobs" / "ascend_script", folder / "script"]
        options = options or ["--level", "kernel"]
        self.result = steptrace("run", "-o", self.run, *options, *command, env=env, check=check)

    def rows(self, side):
        ops = self.steptrace.json("ops", self.run)
        rows = ops["collectives"] if side == "collectives" else ops["ops"] + ops["copies"]
        wanted = "device" if side == "collectives" else side
        return {r["name"]: (r["count"], r["total_ns"]) for r in rows if r["side"] == wanted}

    def report(self):
        return self.steptrace.json("report", self.run)

    def notes(self):
        return "\n".join(self.report()["notes"])


@pytest.mark.parametrize(
    "path",
    [
        "msprof/matmul/mindstudio_profiler_output",
        "torch_npu/two-ranks/rank0_ascend_pt/ASCEND_PROFILER_OUTPUT",
        "torch_npu/two-ranks/rank1_ascend_pt/ASCEND_PROFILER_OUTPUT",
    ],
)
def test_a_real_run_gives_canns_own_tables(steptrace, tmp_path, path):
    folder = sample(path)
    job = Job(steptrace, tmp_path, ascend.replay(folder))

    def expected(rows, name, total):
        # CANN rounds each task to a nanosecond on its own.
        return {
            r[name]: (int(r["Count"]), pytest.approx(ascend.ns(r[total]), abs=int(r["Count"])))
            for r in rows
        }

    operators = ascend.table(folder, "op_statistic*.csv")
    assert job.rows("device") == expected(operators, "OP Type", "Total Time(us)")
    calls = [r for r in ascend.table(folder, "api_statistic*.csv") if r["Level"] in ascend.LEVELS]
    assert job.rows("api") == expected(calls, "API Name", "Time(us)")
    if "two-ranks" in path:
        [step] = ascend.table(folder, "step_trace_time.csv")
        total = pytest.approx(ascend.ns(step["Communication"]), abs=4)
        assert job.rows("collectives") == {"hcom_allReduce_": (4, total)}
    report = job.report()
    assert (report["lost_events"], report["ranks"][0]["device"]) == (0, "npu:0")


COPIES = {"Memcpy HtoD": (1, 700), "Memcpy DtoH": (1, 0), "Memset": (1, 100)}
ADD, ALL_REDUCE = {"Add": (1, 300)}, {"hcom_allReduce_": (1, 2000)}
OLD_CALLS, CALLS = {"aclnnAdd_AddAiCore_Add"}, {"launch", "aclnnAdd", "StreamSynchronize"}


@pytest.mark.parametrize(
    ("generation", "preload", "tasks", "calls", "collectives", "note"),
    [
        ("newest", True, ADD | COPIES, CALLS, ALL_REDUCE, "bytes but no length"),
        ("newest", False, ADD, CALLS, ALL_REDUCE, "copies are not recorded: they need libmspti.so"),
        ("2025", True, ADD | COPIES, OLD_CALLS, ALL_REDUCE, "ACL and runtime calls are not"),
        ("2025", False, {}, set(), {}, "kernels are not recorded: they need libmspti.so"),
        ("8.1", True, ADD | COPIES, OLD_CALLS, ALL_REDUCE, "ACL and runtime calls are not"),
        ("8.0", True, ADD, OLD_CALLS, {}, "communication tasks are not recorded: this release"),
        ("8.0", False, {}, set(), {}, "this CANN may need libmspti.so in LD_PRELOAD"),
    ],
)
def test_each_generation_gives_what_it_has(
    steptrace, tmp_path, generation, preload, tasks, calls, collectives, note
):
    script = ["handle-device 0", *ONE_STEP]
    job = Job(steptrace, tmp_path, script, preload=preload, STAND_IN_MSPTI=generation)
    assert job.rows("device") == tasks
    assert job.rows("api").keys() == calls
    assert job.rows("collectives") == collectives
    assert note in job.notes()


def test_tasks_have_their_launch_their_bytes_and_the_hosts_clock(steptrace, tmp_path):
    job = Job(steptrace, tmp_path, ["device 0", "sleep 2", *ONE_STEP])
    named = {event["name"].split("_")[0]: event for event in slices(steptrace, job.run)}
    assert named["Add"]["bind_id"] == named["launch"]["bind_id"]
    assert "bind_id" not in named["StreamSynchronize"]
    moved = [named[name]["args"]["bytes"] for name in ("Memcpy HtoD", "Memcpy DtoH", "hcom")]
    assert moved == [4096, 512, 40]
    # The job sleeps for 2 ms before the launch, and for 1 ms after it.
    step = named["step 1"]
    assert step["ts"] + 1900 < named["launch"]["ts"] < step["ts"] + step["dur"] - 900


def test_mspti_is_found_in_canns_home_or_its_absence_is_noted(steptrace, tmp_path):
    alone, home = tmp_path / "alone", tmp_path / "home" / "tools" / "mspti" / "lib64"
    for folder, name in (alone, "libacl_rt.so"), (home, "libmspti.so"):
        folder.mkdir(parents=True)
        (folder / name).symlink_to(steptrace.build / "stand_ins" / name)
    script, env = ["device 0", *ONE_STEP], {"preload": False, "LD_LIBRARY_PATH": alone}
    job = Job(steptrace, tmp_path / "with", script, ASCEND_HOME_PATH=tmp_path / "home", **env)
    assert job.rows("device") == ADD
    job = Job(steptrace, tmp_path / "without", script, ASCEND_HOME_PATH=alone, **env)
    assert "libmspti.so cannot be loaded" in job.notes()


def test_a_window_holds_what_its_steps_launched_and_then_frees_mspti(steptrace, tmp_path):
    script = ["device 0"]
    for step in range(1, 7):
        # The device runs a step behind, and calls carry the number of an older launch.
        script += ["origin", "sleep 2", record(NODE, f"launch{step}", link=step + 1)]
        script += [record(ACL, "aclrtQueryEvent", link=step)]
        script += [record(KERNEL, f"of_step_{step - 1}", link=step)] * (step > 1) + ["step"]
    free = ["finalize", "client client_subscribe"]
    job = Job(steptrace, tmp_path, script + free, "--steps", "2,4")
    assert job.rows("device") == {"of_step_2": (1, 1000), "of_step_4": (1, 1000)}
    assert job.rows("api") == {"launch": (2, 2000), "aclrtQueryEvent": (2, 2000)}
    assert "subscribed: 0" in job.result.stdout
    assert "leaves out the cost of recording kernels" in steptrace("report", job.run).stdout
    # These pay for mspti too, so they are no measure of a usual step.
    assert job.report()["partly_detailed_steps"][:2] == [3, 5]


def test_mspti_is_freed_soon_after_a_window(steptrace, tmp_path):
    script = ["device 0", "client client_subscribe", *ONE_STEP, "client client_await"]
    job = Job(steptrace, tmp_path, [*script, "sleep 200", *["step"] * 3], "--steps", "1")
    assert job.result.stdout.splitlines()[1:] == ["subscribed: 2", "awaited: 0"]
    assert job.report()["partly_detailed_steps"] == [2]


def test_a_window_by_time_opens_in_a_job_that_passes_no_hook(steptrace, tmp_path):
    job = Job(steptrace, tmp_path, ["device 0", "loaded 30000"], "--delay", "0.2", preload=False)
    assert "mspti loaded: 1" in job.result.stdout


def test_a_job_may_exit_while_mspti_is_starting(steptrace, tmp_path):
    script = ["device 0", "loaded 30000", "sleep 50"]
    job = Job(steptrace, tmp_path, script, "--delay", "0.2", preload=False, STAND_IN_SLOW_START=1)
    assert "mspti reported no work" in job.notes()


@pytest.mark.parametrize(
    ("level", "first"), [("step", "device 0"), ("op", "device 0"), ("kernel", "device 9")]
)
def test_mspti_is_left_alone_below_kernel_and_without_a_device(steptrace, tmp_path, level, first):
    job = Job(steptrace, tmp_path, [first, *ONE_STEP, "loaded"], "--level", level, preload=False)
    result = 107001 if first == "device 9" else 0
    assert job.result.stdout == f"{first}: {result}\nmspti loaded: 0\n"


@pytest.mark.parametrize("level", ["auto", "op"])
def test_below_kernel_no_step_is_detailed_where_there_are_only_kernels(steptrace, tmp_path, level):
    job = Job(steptrace, tmp_path, ["device 0", *ONE_STEP * 12], "--level", level)
    assert steptrace.json("ops", job.run)["detailed_steps"] == []
    assert ("--level kernel records them" in job.notes()) == (level == "op")


def test_ageing_removes_kernels_and_says_so(steptrace, tmp_path):
    job = Job(steptrace, tmp_path, ["device 0", *ONE_STEP * 3])
    job.run = aged(steptrace, job.run, 1)
    [rank] = job.report()["ranks"]
    assert (rank["steps"], rank["device"], rank["device_time"]) == (3, "npu:0", [])
    assert rank["detail_removed_to_step"] >= 3
    assert job.rows("device") == job.rows("api") == {}


def test_a_killed_job_keeps_all_but_its_last_second(steptrace, tmp_path):
    job = Job(steptrace, tmp_path, ["device 0", *ONE_STEP, "sleep 1000", "kill"], check=False)
    assert job.rows("device") == ADD | COPIES


def test_bad_times_are_flagged_and_a_fork_does_no_harm(steptrace, tmp_path):
    bad = [
        record(KERNEL, "reversed", 900, 100, link=1),
        record(KERNEL, "absurd", 0, 10**18, link=1),
    ]
    work = [record(NODE, "all", link=1), *bad, record(KERNEL, "NULL", link=1)]
    job = Job(steptrace, tmp_path, ["device 0", "origin", "sleep 1", *work, "step", "fork"])
    assert job.rows("device") == {"(unnamed)": (1, 1000)}
    assert "reversed or absurd" in job.notes()
    assert "child: 0" in job.result.stdout


def test_full_buffers_come_back_on_other_threads(steptrace, tmp_path):
    script = ["device 0", "origin", "sleep 1", record(KERNEL, "many", 0, 10, times=32000), "step"]
    assert Job(steptrace, tmp_path, script).rows("device") == {"many": (32000, 320000)}


def test_a_tool_that_holds_mspti_is_named_and_left_alone(steptrace, tmp_path):
    held = ["client client_subscribe", "device 0", *ONE_STEP, "client client_unsubscribe", "step"]
    job = Job(steptrace, tmp_path, held + ONE_STEP, "--steps", "1,3")
    assert "held mspti (libmspti_client.so links to it)" in job.notes()
    assert job.rows("device") == ADD | COPIES
    assert job.report()["ranks"][0]["steps"] == 3


def test_a_tool_that_takes_mspti_over_may_free_our_buffer(steptrace, tmp_path):
    taken = [record(ACL, "aclnnAdd", times=1000), "client client_register"]
    script = ["device 0", "origin", *taken, *ONE_STEP, "finalize", "client client_count"]
    job = Job(steptrace, tmp_path, script)
    assert "received: some" in job.result.stdout
    # It can be told only by a buffer that was out, and a flush may just have brought that back.
    assert "took over mspti (libmspti_client.so" in job.notes() or job.rows("api")


def test_under_msprof_only_the_host_is_traced(steptrace, tmp_path):
    job = Job(steptrace, tmp_path, ["device 0", *ONE_STEP], PROFILER_SAMPLECONFIG="{}")
    assert "runs under msprof" in job.notes()
    assert job.rows("device") == {}


def test_a_second_collection_on_a_card_names_the_first(steptrace, tmp_path):
    card, other = next(CARDS), next(CARDS)
    ready, done = tmp_path / "ready", tmp_path / "done"

    def job(name, cards, script, **options):
        return Job(steptrace, tmp_path / name, script, ASCEND_RT_VISIBLE_DEVICES=cards, **options)

    with ThreadPoolExecutor() as pool:
        holds = ["device 0", "device 1", f"touch {ready}", f"await {done}", "kill"]
        first = pool.submit(job, "first", f"{other},{card}", holds, check=False)
        while not ready.exists() and not first.done():
            time.sleep(0.01)
        try:
            second = job("second", card, ["device 0", *ONE_STEP])
            beside = job("beside", other, ["device 0", *ONE_STEP])
        finally:
            done.touch()
    assert f"process {ready.read_text()} (ascend_script)" in second.notes()
    assert (second.rows("device"), second.report()["ranks"][0]["steps"]) == ({}, 1)
    assert beside.rows("device") == ADD | COPIES
    assert job("after", card, ["device 0", *ONE_STEP]).rows("device") == ADD | COPIES


@pytest.mark.parametrize("options", [[], ["--cann-profile", "l2"]])
def test_run_preloads_mspti_unless_canns_profiler_is_wanted(steptrace, tmp_path, options):
    (tmp_path / "lib64").symlink_to(steptrace.build / "stand_ins")
    script = ["loaded", "device 0", *ONE_STEP, "finalize"]
    options = ["--level", "kernel", *options]
    job = Job(steptrace, tmp_path, script, *options, preload=False, STEPTRACE_CANN=tmp_path)
    uses_mspti = "l2" not in options
    assert job.result.stdout == f"mspti loaded: {uses_mspti:d}\ndevice 0: 0\nfinalized: 0\n"
    assert job.rows("device") == (ADD | COPIES if uses_mspti else {})


def profile(steptrace, folder, mode):
    options = "--steps", "2", "--aic-metrics", "Memory", "--cann-profile", "l2,aicpu,hardware-mem"
    script = ["device 1", *ONE_STEP * 3, "loaded"]
    job = Job(steptrace, folder, script, *options, preload=False, STAND_IN_ACLPROF=mode)
    assert "mspti loaded: 0" in job.result.stdout
    return job, [path.read_text() for path in job.run.glob("cann-profiler/*/PROF_*/calls")]


def test_canns_profiler_takes_the_window_in_place_of_mspti(steptrace, tmp_path):
    job, windows = profile(steptrace, tmp_path, "")
    assert windows == [
        "key 1 1907MB\nkey 3 50\nstart device 1 metrics 2 mask 0x3f\nstop device 1\nfinalize\n"
    ]
    assert "cann-profiler/ with 'msprof --export=on" in job.notes()
    assert "outside the storage limit" in job.notes()
    assert "refused" not in job.notes()


def test_what_a_virtual_instance_lacks_becomes_a_note(steptrace, tmp_path):
    job, [window] = profile(steptrace, tmp_path, "virtual")
    assert "metrics 2 mask 0x2f\n" in window
    lacking = [note.split()[4] for note in job.report()["notes"] if "refused it" in note]
    assert sorted(lacking) == ["hardware-mem:", "l2:"]


def test_a_profiler_that_runs_already_is_left_alone(steptrace, tmp_path):
    job, windows = profile(steptrace, tmp_path, "busy")
    assert windows == []
    assert "another tool was running CANN's profiler" in job.notes()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--steps", "2", "--aic-metrics", "Pipes"], "unknown AI Core metrics 'Pipes'"),
        (["--steps", "2", "--cann-profile", "l2,l3"], "unknown CANN source 'l3'"),
        (["--cann-profile", "l2"], "add --steps"),
        (["--cann-profile", "l2", "--level", "op"], "level kernel"),
    ],
)
def test_bad_options_are_refused(steptrace, tmp_path, options, words):
    result = steptrace("run", "-o", tmp_path / "run", *options, "true", check=False)
    assert words in the_one_line(result, 2)
