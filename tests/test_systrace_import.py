"""sysTrace's files as a run. The tests write them, as no real ones are known."""

import gzip

import pytest

from support.runs import slices, steps_by_rank, the_one_line
from support.systrace import (
    IN_BACKWARD,
    IN_FORWARD,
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

MIB = 1 << 20


@pytest.fixture(scope="module")
def healthy():
    return Job()


@pytest.fixture(scope="module")
def slow():
    return Job(slow=5)


def noted(result, words):
    return any(words in note for note in result["notes"])


def assert_names_the_slow_card(report, slow, healthy):
    [finding] = report["findings"]
    assert (finding["kind"], finding["ranks"], finding["cause"]) == ("slow_rank", [5], "compute")
    assert finding["slowdown"] == pytest.approx(slow.step_us() / healthy.step_us(), rel=0.05)
    return finding


def test_a_dump_root_is_one_run(steptrace, tmp_path, healthy):
    healthy.write_timelines(tmp_path)
    healthy.write_markers(tmp_path)
    report = steptrace.json("report", tmp_path)
    assert report["imported_from"] == "sysTrace"
    assert report["findings"] == []
    assert steps_by_rank(report) == dict.fromkeys(range(8), 29)
    rank = report["ranks"][5]
    assert (rank["host"], rank["pid"], rank["device"]) == ("node1", 105, "npu:1")
    assert rank["median_step_ns"] == pytest.approx(healthy.step_us() * 1000, rel=0.01)
    shown = slices(steptrace, tmp_path, "--rank", 5, "--steps", 3)
    lengths = {each["name"]: round(each.get("dur", 0)) for each in shown}
    assert [lengths[phase] for phase in ("loader", "forward", "backward")] == [1000, 3000, 2000]
    [loader] = [each for each in shown if each["name"] == "loader"]
    assert loader["args"]["where"] == "d.py:3"


@pytest.mark.parametrize("loaders", [range(8), [0, 2, 4, 6], [0], None])
def test_a_slow_card_is_named_whoever_has_a_loader(steptrace, tmp_path, slow, healthy, loaders):
    if loaders:
        slow.write_timelines(tmp_path, loaders)
    slow.write_markers(tmp_path)
    report = steptrace.json("report", tmp_path)
    assert_names_the_slow_card(report, slow, healthy)
    assert set(steps_by_rank(report).values()) == ({29} if loaders else {28, 29})


@pytest.mark.parametrize("skew_us", [0, 150_000])
def test_calls_match_though_each_rank_starts_elsewhere(steptrace, tmp_path, slow, healthy, skew_us):
    for name, job in (("slow", slow), ("healthy", healthy)):
        job.write_markers(tmp_path / name, lambda rank: slice(rank * 3, 150 - rank), skew_us)
    assert_names_the_slow_card(steptrace.json("report", tmp_path / "slow"), slow, healthy)
    assert steptrace.json("report", tmp_path / "healthy")["findings"] == []


def test_a_card_has_not_recovered_when_its_collectives_end(steptrace, tmp_path, slow, healthy):
    slow.write_timelines(tmp_path)
    slow.write_markers(tmp_path, lambda rank: slice(40 + rank, 100))
    report = steptrace.json("report", tmp_path)
    assert assert_names_the_slow_card(report, slow, healthy)["state"] == "active"
    assert set(steps_by_rank(report).values()) == {29}


def test_newer_tables_and_names(steptrace, tmp_path):
    name = (
        r"{\"streamId\": \"32\"!\"count\": \"1000\"!\"dataType\": \"fp16\"!"
        r"\"groupName\": \"group_name_43\"!\"opName\": \"HcclAllreduce\"}"
    )
    at = START_US * 1000
    rows = "".join(marker_rows(1, name, at, at + 50_000, at + 90_000, 2))
    rows += f"2,2,1,checkpoint,0,{at - 9000},70,71,70,71\n4,2,1,,0,{at - 2000},70,71,70,71\n"
    write(tmp_path / "mspti-marker-10.0.0.1-6.csv", MARKER_HEADER + rows)
    kernels = (
        f"Kind,Start,End,DevId,StrmId,CorrId,Type,Name\n2,{at + 10},{at + 4010},2,1,9,Add,a_1\n"
    )
    write(tmp_path / "mspti-kernel-10.0.0.1-6.csv", kernels)
    calls = f"Kind,Start,End,Pid,Tid,CorrId,Name\n3,{at},{at + 5},70,71,9,Launch\n"
    write(tmp_path / "mspti-api-10.0.0.1-6.csv", calls)
    ops = steptrace.json("ops", tmp_path)
    rows = {(row["rank"], row["side"], row["name"]): row["total_ns"] for row in ops["ops"]}
    assert (rows[6, "device", "Add"], rows[6, "api", "Launch"]) == (4000, 5)
    shown = {each["name"]: each for each in slices(steptrace, tmp_path)}
    assert shown["checkpoint"]["dur"] == 7
    assert shown["all_reduce"]["args"]["bytes"] == 2000


def leaking_memory(steps):
    """Each step keeps 1 MiB from forward, and uses one address twice for 4 MiB in backward."""
    allocations, frees = [], [(0x9000, 1, IN_FORWARD)]
    for step in range(1, steps + 1):
        frames = [(0x8, "libsysTrace.so"), (0x10, "libruntime.so"), (0x20, "libleaky.so")]
        allocations.append(allocation(0x100000 * step, step, IN_FORWARD, MIB, frames))
        allocations += [allocation(0x5000, step, IN_BACKWARD, 4 * MIB, frames[:2])] * 2
        frees += [(0x5000, step, IN_BACKWARD)] * 2
    return memory(3, allocations[:7], frees[:2]) + memory(3, allocations[7:], frees[2:])


@pytest.mark.parametrize("has_timeline", [True, False])
def test_memory_by_step(steptrace, tmp_path, healthy, has_timeline):
    if has_timeline:
        healthy.write_timelines(tmp_path)
    write(tmp_path / "hbm_trace" / "hbm_trace_rank3_103.pb", leaking_memory(29))
    result = steptrace.json("memory", tmp_path)
    [pool] = result["pools"]
    assert (pool["rank"], pool["pool"]) == (3, "driver")
    assert (pool["peak_bytes"], pool["live_bytes"], pool["live_blocks"]) == (33 * MIB, 29 * MIB, 29)
    [leak] = result["findings"]
    assert (leak["kind"], leak["bytes_per_step"]) == ("leak", MIB)
    assert noted(result, "no time")
    folded = steptrace("export", tmp_path, "--format", "folded", "--memory", "live", "-o", "-")
    [line] = folded.stdout.splitlines()
    assert line.index("libleaky.so") < line.index("libruntime.so")
    assert line.endswith(f"(libruntime.so) {29 * MIB}")
    if not has_timeline:
        assert steptrace.json("report", tmp_path)["ranks"][0]["median_step_ns"] is None


def test_gc_io_and_the_kernel(steptrace, tmp_path):
    stages = [stage(n, LOADER, START_US + n * 10_000, START_US + n * 10_000 + 5) for n in range(3)]
    stages.append(stage(0, "GC", START_US + 100, START_US + 400, gc=(7, 1)))
    write(tmp_path / "a--00002--9.timeline", timeline(2, stages))
    write(tmp_path / "renamed", message([message(START_US + 500, 40, 1, 1, 12, 2, b"ckpt\xff")]))
    switch = message(9, START_US + 600, 30, 5, 4, 2, "python", "stress", 77)
    swap = message(6, START_US + 700, 20, 0, 1, 2, "kswapd0")
    write(tmp_path / "os_trace_20250615_15_rank_2_9.pb", message([switch, swap]))
    assert steps_by_rank(steptrace.json("report", tmp_path)) == {2: 2}
    shown = {each["name"]: each for each in slices(steptrace, tmp_path)}
    assert (shown["GC"]["dur"], shown["GC"]["args"]["collected"]) == (300, 7)
    assert "generation" not in shown["GC"]["args"]
    assert (shown["fsync"]["dur"], shown["fsync"]["args"]["file"]) == (40, "ckpt\\xff")
    assert (shown["offcpu, then stress"]["dur"], shown["swap_page"]["dur"]) == (30, 20)


def test_only_the_newest_launch_is_read(steptrace, tmp_path):
    old, new = Job(2, 20, slow=1, start_us=START_US - 10**9), Job(2, 12)
    old.write_timelines(tmp_path, pid=900)
    new.write_timelines(tmp_path, pid=100)
    old.write_markers(tmp_path / "old")
    new.write_markers(tmp_path)
    for table in (tmp_path / "old" / "mspti").iterdir():
        appended = tmp_path / "mspti" / table.name
        appended.write_text(table.read_text() + appended.read_text())
        table.unlink()
    report = steptrace.json("report", tmp_path)
    assert [(rank["pid"], rank["steps"]) for rank in report["ranks"]] == [(100, 11), (101, 11)]
    assert report["findings"] == []
    assert noted(report, "2 files of other launches")


def test_files_as_a_crash_leaves_them(steptrace, tmp_path, healthy):
    whole = timeline(1, healthy.stages[1])
    ten_steps = len(message(healthy.stages[1][:41]))
    write(tmp_path / "h--00001--7.timeline", whole[: ten_steps + 9])
    write(tmp_path / "h--00002--8.timeline", whole[:ten_steps] + bytes(4096))
    write(tmp_path / "h--00003--9.timeline", b"")
    write(tmp_path / "moved.gz", gzip.compress(timeline(4, healthy.stages[4])))
    report = steptrace.json("report", tmp_path)
    assert steps_by_rank(report) == {1: 10, 2: 10, 4: 29}
    assert noted(report, f"7.timeline is cut off at byte {ten_steps}")
    assert noted(report, f"8.timeline is damaged at byte {ten_steps}")
    assert noted(report, "9.timeline is empty")


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("h--00000--1.timeline", '{"pytorch_stages": []}', "built to write JSON"),
        ("hbm_trace_rank0_1.pb", b"\x12\xff\xff\xff\xff\x0f" + bytes(9), "byte 0"),
        ("hccl_activity.0.csv", MARKER_HEADER + "16,1,1,a,0,1.75E+18,1,1,1,1\n", "line 2"),
        (
            "hccl_activity.0.csv",
            MARKER_HEADER + f"16,1,1,a,7,{START_US}000,1,1,1,1\n",
            "SourceKind",
        ),
        ("model.pb", message(7, "producer", None, None, None, None, b"graph"), "nothing that can"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(steptrace, tmp_path, name, contents, words):
    line = the_one_line(steptrace("report", write(tmp_path / name, contents), check=False), 1)
    assert name in line
    assert words in line
