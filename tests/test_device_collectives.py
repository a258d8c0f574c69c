"""HCCL and NCCL, on stand-ins whose streams run behind the host and meet across processes."""

import json
import subprocess
from collections import defaultdict

import pytest

from support.ageing import aged, verdicts
from support.collectives import Communication, ranks_in
from support.runs import line_of, python_job

MS = 1_000_000
TOO_HOT = 1 << 2
SCENARIOS = "cards/scenarios.py"
# How each library is reached, and the newest plugin that its NCCL knows.
WAYS = {
    "hccl": ("hccl", None),
    "nccl": ("nccl", None),
    "nccl plugin 4": ("nccl", 4),
    "static nccl plugin 5": ("static-nccl", 5),
}


def environment(steptrace, folder, way, meets=True):
    kind, plugin = WAYS[way]
    env = {"STAND_INS": steptrace.build / "stand_ins", "CUDA_VISIBLE_DEVICES": "0"}
    if meets:
        env["STAND_IN_MEETINGS"] = folder
    if plugin:
        env["STAND_IN_NCCL_PLUGIN"] = plugin
        env["NCCL_PROFILER_PLUGIN"] = "STATIC_PLUGIN"
    if kind == "hccl":
        (folder / "cann" / "lib64").mkdir(parents=True, exist_ok=True)
        env["ASCEND_HOME_PATH"] = folder / "cann"
    return env


class Job(Communication):
    def __init__(self, steptrace, folder, way, *words, env=None, meets=True, options=()):
        env = {**environment(steptrace, folder, way, meets), **(env or {})}
        command = python_job(*[WAYS[way][0] if word is ... else word for word in words])
        run = folder / "run"
        command = "run", "-o", run, "--level", "step", *options, "--", *command
        done = steptrace(*command, env=env, check="hang" not in words)
        super().__init__(steptrace, run)
        self.way = way
        self.printed = [json.loads(line) for line in done.stdout.splitlines()]
        self.report = steptrace.json("report", run)
        self.notes = " ".join(self.report["notes"])


def length(call):
    return call["finished"]["ns"] - call["started"]["ns"]


@pytest.fixture(scope="module", params=WAYS)
def everything(request, steptrace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cards")
    return Job(steptrace, folder, request.param, SCENARIOS, "everything", ...)


def test_each_call_has_its_operation_size_and_peer(everything):
    expected = [
        ("all_reduce", 40, -1),
        ("all_reduce", 40, -1),
        ("all_gather", 12, -1),
        ("reduce_scatter", 48, -1),
        ("reduce", 16, 2),
        ("send", 24, 2),
        ("recv", 24, 0),
        ("broadcast", 20, 1),
    ]
    if everything.way == "hccl":
        expected += [
            ("all_gather", 14, -1),
            ("reduce_scatter", 80, -1),
            ("scatter", 9, 3),
            ("all_to_all", 16, -1),
            ("all_to_all", 40, -1),
            ("barrier", 0, -1),
            ("send", 3, 2),
            ("recv", 3, 0),
            ("broadcast", 4, 3),
        ]
    assert everything.calls(1, "operation", "bytes", "peer") == expected
    # The plugin hears of a group's calls at its end.
    lines = ["calls", "launches"] if "plugin" in everything.way else ["calls"]
    assert {call["where"] for call in everything.calls(1)} == {line_of(SCENARIOS, x) for x in lines}
    assert [call["issuing_step"] for call in everything.calls(1)] == [1] + [2] * len(expected[1:])
    device = "npu" if everything.way == "hccl" else "cuda"
    assert [rank["device"] for rank in everything.report["ranks"]] == [
        f"{device}:{index}" for index in range(2, 6)
    ]


def test_each_call_is_the_same_on_all_its_members(everything):
    meetings = defaultdict(list)
    for call in everything.by_id.values():
        assert call["issued"]["ns"] - MS <= call["started"]["ns"] <= call["finished"]["ns"]
        assert not call["failed"]
        ends = {"send": (call["rank"], call["peer"]), "receive": (call["peer"], call["rank"])}
        key = call["group"], call["members"], ends.get(call["pattern"]), call["sequence"]
        meetings[key].append(call["rank"])
    for (_, members, ends, _), ranks in meetings.items():
        assert sorted(ranks) == sorted(ends or ranks_in(members))


def test_a_part_has_the_jobs_own_ranks_or_a_note(everything):
    if everything.way == "hccl":
        assert everything.calls(1, "group", "members")[-1] == ("world.7", "3,1")
    assert ("members are unknown" in everything.notes) == (everything.way != "hccl")


def test_times_are_the_cards_and_not_the_hosts(everything):
    # Card 1 reaches the second call last by far, and every host had issued it long before.
    calls = [everything.calls(rank)[1] for rank in range(4)]
    earliest = min(call["issued"]["ns"] for call in calls)
    assert calls[1]["started"]["ns"] - earliest > 100 * MS
    assert length(calls[1]) + 100 * MS < max(map(length, calls))
    # A call that waits for nobody takes the stand-in 1 ms, which no poll could measure so well.
    assert min(abs(length(call) - MS) for call in everything.by_id.values()) < 1000


def test_the_job_alone_synchronises_and_never_polls(everything):
    [tally] = everything.printed
    assert (tally["synchronisations"], tally["queries_by_job"], tally["live_events"]) == (2, 0, 0)
    assert (tally["most_events"] == 0) == ("plugin" in everything.way)
    wait = "aclrtSynchronizeStream" if everything.way == "hccl" else "cudaStreamSynchronize"
    assert [span["name"] for span in everything.spans(0, "wait")] == [wait] * 2


@pytest.mark.parametrize("way", ["hccl", "nccl"])
def test_a_capture_is_left_alone_and_a_refused_call_fails(steptrace, tmp_path, way):
    job = Job(steptrace, tmp_path, way, SCENARIOS, "capture", ...)
    assert job.printed[0]["spoilt_captures"] == 0
    assert job.calls(0, "sequence", "event", "failed") == [
        (0, "finished", 0),
        (1, "finished", 0),
        (2, "finished", 1),
    ]
    assert "inside captured graphs are not recorded" in job.notes


def test_events_are_bounded(steptrace, tmp_path):
    job = Job(steptrace, tmp_path, "hccl", SCENARIOS, "flood", ...)
    assert job.printed[0]["most_events"] == 4096
    assert job.calls(0, "event") == [("issued",)] * 2100
    assert "over 2048 were queued at once" in job.notes


@pytest.mark.parametrize("way", ["hccl", "nccl"])
def test_without_events_calls_are_only_issued(steptrace, tmp_path, way):
    job = Job(steptrace, tmp_path, way, SCENARIOS, "capture", ..., env={"STAND_IN_NO_EVENTS": 1})
    assert {call["event"] for call in job.by_id.values()} == {"issued"}
    assert "refused an event" in job.notes


def test_a_call_that_an_abort_ends_has_failed(steptrace, tmp_path):
    job = Job(steptrace, tmp_path, "nccl", SCENARIOS, "abort", ...)
    assert job.calls(0, "operation", "event", "failed") == [("recv", "finished", 1)]


def test_torch_npus_thread_takes_the_stack_and_step_of_who_asked(steptrace, tmp_path):
    job = Job(steptrace, tmp_path, "hccl", SCENARIOS, "task_queue", ...)
    lines = [line_of(SCENARIOS, "coalesces")] * 2 + [line_of(SCENARIOS, "reduces one")]
    assert job.calls(0, "issuing_step", "where", "event") == [
        (step, line, "finished") for step in (1, 2, 3) for line in lines
    ]
    untraced = subprocess.check_output(
        python_job(SCENARIOS, "task_queue", "hccl"),
        env=steptrace.env(environment(steptrace, tmp_path, "hccl", meets=False)),
    )
    assert job.printed[0] == json.loads(untraced.splitlines()[0])
    assert job.printed[0] == {
        "absent": [False, False],
        "present": [True, True],
        "default": [1, 1, 0],
        "next": [0, 1],
        "program": False,
    }


def test_a_job_without_cann_has_its_own_dlsym(steptrace, tmp_path):
    done = steptrace("run", "-o", tmp_path, "--cann", "off", "--", "cat", "/proc/self/maps")
    assert "libsteptrace.so" in done.stdout
    assert "libsteptrace-hccl.so" not in done.stdout


def test_nccl_takes_the_plugin_only_when_asked(steptrace, tmp_path):
    job = Job(steptrace, tmp_path, "nccl", SCENARIOS, "abort", ..., env={"STAND_IN_NCCL_PLUGIN": 5})
    assert job.printed[0]["most_events"] > 0


@pytest.mark.torch
@pytest.mark.parametrize("way", ["hccl", "nccl plugin 4"])
def test_groups_have_pytorchs_names_and_members(steptrace, tmp_path, way):
    job = Job(steptrace, tmp_path, way, "cards/torch_groups.py", ..., meets=False)
    expected = [("0", "0-3", -1), ("1", "0,2", -1), ("2", "1-2", -1), ("3.pair", "2-3", 3)]
    split = [] if way == "hccl" else [("4", "2-3", -1)]
    assert job.calls(2, "group", "members", "peer") == expected + split


@pytest.mark.quiet
def test_eight_ranks_get_each_verdict(steptrace, tmp_path):
    words = "cards/eight_ranks.py", ..., "slow", "leak", "hang"
    job = Job(steptrace, tmp_path, "hccl", *words, options=("--hang-after", 1))
    found = {finding["kind"]: finding for finding in job.report["findings"]}
    assert sorted((f["kind"], f["ranks"]) for f in job.report["findings"]) == [
        ("hang", [6]),
        ("leak", [2]),
        ("slow_rank", [5]),
    ]
    assert found["slow_rank"]["cause"] == "compute"
    assert found["leak"]["bytes_per_step"] == 8 << 20
    assert found["leak"]["where"] == line_of(words[0], "allocates")
    # The others' cards are inside the call that card 6 never reaches.
    stages = [job.calls(rank, "event", sequence=39 * 3)[0][0] for rank in range(8)]
    assert stages == ["started"] * 6 + ["issued", "started"]
    old = steptrace.json("report", aged(steptrace, tmp_path / "run", 4))
    assert old["ranks"][0]["summed_to_step"] >= 39
    assert verdicts(old) == verdicts(job.report)


@pytest.mark.quiet
def test_a_card_that_dcmi_says_is_held_down_is_called_throttled(steptrace, tmp_path):
    (tmp_path / "libdcmi.so").symlink_to(steptrace.build / "stand_ins" / "libdcmi.so")
    (tmp_path / "present-0").touch()
    (tmp_path / "slow-5").write_text(str(TOO_HOT))
    words = "cards/eight_ranks.py", ..., "slow"
    job = Job(steptrace, tmp_path, "hccl", *words, env={"LD_LIBRARY_PATH": tmp_path})
    [finding] = job.report["findings"]
    assert (finding["ranks"], finding["cause"]) == ([5], "device_throttle")
