"""PyTorch's memory snapshots: the real ones of an NPU, and made-up ones of every release."""

import collections
import copy
import gzip
import json
import os
import pickle

import pytest

from support.samples import sample

MIB = 1 << 20
BASE = 0x7F00_0000_0000
START_US = 1_700_000_000_000_000


def stack(line):
    return [
        {"name": "forward", "filename": "/env/site-packages/torch/nn/linear.py", "line": 1},
        {"name": "main", "filename": "train.py", "line": line},
    ]


def block(size, line=None, state="active_allocated", requested=None):
    frames = stack(line) if line else []
    return {"size": size, "requested_size": requested or size, "state": state, "frames": frames}


def free_block(size):
    return block(size, state="inactive")


def segment(address, *blocks, device=0, stream=0):
    total = sum(one["size"] for one in blocks)
    return {
        "device": device,
        "address": address,
        "total_size": total,
        "stream": stream,
        "blocks": [*blocks],
    }


def entry(action, address, size, line=None):
    where = "device_free" if action == "oom" else "addr"
    return {"action": action, where: address, "size": size, "frames": stack(line) if line else []}


def freed(address, size):
    return [entry("free_requested", address, size, 99), entry("free_completed", address, size, 99)]


def snapshot(segments, *histories, timed=True, **more):
    for history in histories if timed else ():
        for index, one in enumerate(history):
            one["time_us"] = START_US + 1000 * index
    return {"segments": segments, "device_traces": [*histories], **more}


def training(timed=True):
    """2 MiB and 1 MiB predate the history, and the latter is freed in it. The peak is 15 MiB."""
    new = BASE + 32 * MIB
    history = [
        entry("segment_alloc", new, 20 * MIB),
        entry("alloc", new, 4 * MIB - 100, 10),
        entry("alloc", new + 4 * MIB, 8 * MIB - 100, 20),
        *freed(new + 4 * MIB, 8 * MIB - 100),
        *freed(BASE + 2 * MIB, MIB),
        entry("snapshot", 0, 6 * MIB),
    ]
    segments = [
        segment(BASE, block(2 * MIB), free_block(2 * MIB)),
        segment(new, block(4 * MIB, 10, requested=4 * MIB - 100), free_block(16 * MIB)),
    ]
    return snapshot(segments, history, timed=timed)


@pytest.fixture
def dump(tmp_path):
    def write(value, name="snapshot.pickle", protocol=4):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(value if isinstance(value, bytes) else pickle.dumps(value, protocol))
        return path

    return write


def figures(pool):
    return [pool[name] for name in ("peak_bytes", "live_bytes", "live_blocks", "reserved_bytes")]


def holders(pool, moment):
    return {line["where"]: line["bytes"] for line in pool[f"holders_at_{moment}"]}


def only_pool(steptrace, path):
    (pool,) = steptrace.json("memory", path)["pools"]
    return pool


def timeline(steptrace, path):
    return json.loads(steptrace("export", path, "-f", "chrome", "-o", "-").stdout)["traceEvents"]


@pytest.mark.parametrize(
    ("name", "segments", "reserved", "live", "marks"),
    [
        ("with_empty_cache", 34, 509607936, 416417792, {"segment_alloc": 79, "segment_free": 54}),
        ("expandable", 2, 643825664, 408698880, {"segment_map": 45}),
    ],
)
def test_real_snapshots_of_an_npu(steptrace, name, segments, reserved, live, marks):
    path = sample(f"memory-snapshot/npu/snapshot_{name}.pkl")
    result = steptrace.json("memory", path)
    (pool,) = result["pools"]
    assert (pool["rank"], pool["device"], pool["pool"]) == (0, "npu:0", "tensor")
    assert figures(pool)[1:] == [live, 645, reserved]
    assert pool["peak_bytes"] > live
    assert result["findings"] == []
    assert any(f"in {segments} segments" in note for note in result["notes"])
    assert not any("disagrees" in note for note in result["notes"])
    assert "(allocated before the history)" in holders(pool, "end")

    events = timeline(steptrace, path)
    names = collections.Counter(event["name"] for event in events)
    assert {key: count for key, count in names.items() if key.startswith("segment_")} == marks
    levels = [
        value
        for event in events
        if event["ph"] == "C" and event["name"] == "npu:0 tensor live"
        for value in event["args"].values()
    ]
    changes = collections.Counter(b > a for a, b in zip(levels, levels[1:]))
    assert changes == {True: 2899, False: 2574}
    assert (max(levels), levels[-1]) == (pool["peak_bytes"], live)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_history_is_joined_to_the_last_state(steptrace, dump, protocol):
    pool = only_pool(steptrace, dump(training(), protocol=protocol))
    assert pool["device"] == "cuda:0"
    assert figures(pool) == [15 * MIB, 6 * MIB, 2, 24 * MIB]
    older = "(allocated before the history)"
    assert holders(pool, "peak") == {"train.py:20": 8 * MIB, "train.py:10": 4 * MIB, older: 3 * MIB}
    assert holders(pool, "end") == {"train.py:10": 4 * MIB, older: 2 * MIB}
    assert (pool["steps"], pool["peak_step"], pool["live_step"]) == ([], None, None)


def test_gzip_and_a_wide_address(steptrace, dump):
    address = 0xFF00_0000_0000_0000
    value = snapshot([segment(address, block(MIB, 5))], [entry("alloc", address, MIB, 5)])
    path = dump(gzip.compress(pickle.dumps(value)), "anything.gz")
    assert figures(only_pool(steptrace, path)) == [MIB, MIB, 1, MIB]


def test_a_long_history_comes_in_batches(steptrace, dump):
    history = [entry("alloc", BASE + 512 * i, 4, 1 + i // 1000) for i in range(2001)]
    history += [one for i in range(1, 2001) for one in freed(BASE + 512 * i, 4)]
    value = snapshot([segment(BASE, block(512, 1), free_block(MIB))], history, timed=False)
    pool = only_pool(steptrace, dump(value))
    assert holders(pool, "peak") == {"train.py:1": 512000, "train.py:2": 512000, "train.py:3": 512}
    assert holders(pool, "end") == {"train.py:1": 512}


def test_times_are_real_or_not_given(steptrace, dump):
    timed, untimed = dump(training(), "a.pickle"), dump(training(timed=False), "b.pickle")
    assert "6.00 ms" in steptrace("report", timed).stdout
    text = steptrace("report", untimed).stdout
    assert "no times" in text
    assert " us" not in text and " ms" not in text and " ns" not in text
    for path in (timed, untimed):
        (rank,) = steptrace.json("report", path)["ranks"]
        assert (rank["steps"], rank["median_step_ns"]) == (0, None)
    assert "no times" in steptrace("export", untimed, "-f", "chrome", "-o", "-").stderr
    assert "no times" in steptrace("memory", untimed, "--to", "1", check=False).stderr
    assert "No leak" not in steptrace("memory", untimed).stdout


def test_releases_before_history_and_before_2_1(steptrace, dump):
    def old(size, line, state):
        history = [{"addr": BASE, "real_size": size, "frames": stack(line)}]
        return {"size": size, "state": state, "history": history}

    segments = [segment(BASE, old(MIB, 7, "active_allocated"), old(MIB, 8, "inactive"))]
    for value in (segments, snapshot(segments, [entry("free_completed", BASE + MIB, MIB)])):
        result = steptrace.json("memory", dump(value))
        assert figures(result["pools"][0]) == [MIB, MIB, 1, 2 * MIB]
        assert holders(result["pools"][0], "end") == {"train.py:7": MIB}
        assert any("true peak is unknown" in note for note in result["notes"])


def test_a_block_that_waits_for_a_stream_is_not_allocated(steptrace, dump):
    history = [entry("alloc", BASE, MIB, 1), entry("free_requested", BASE, MIB)]
    history.append(entry("alloc", BASE + MIB, MIB, 2))
    value = snapshot([segment(BASE, block(MIB, 1, "active_pending_free"), block(MIB, 2))], history)
    assert figures(only_pool(steptrace, dump(value))) == [MIB, MIB, 1, 2 * MIB]


def test_skipped_actions(steptrace, dump):
    def without(*actions):
        value = training()
        (history,) = value["device_traces"]
        history[:] = [one for one in history if one["action"] not in actions]
        result = steptrace.json("memory", dump(value))
        return figures(result["pools"][0]), any("disagrees" in note for note in result["notes"])

    assert without("free_requested") == without("free_completed") == without()
    (_, *end), disagrees = without("free_requested", "free_completed")
    assert (end, disagrees) == ([6 * MIB, 2, 24 * MIB], True)


def test_cpp_frames_give_way_to_python_or_name_the_backward_node(steptrace, dump):
    def native(name, file="??", line=0):
        return {"name": name, "filename": file, "line": line}

    inner = [native("torch::unwind::unwind()"), native("at::empty(long)", "Register.cpp")]
    forward, backward = block(2 * MIB), block(MIB)
    forward["frames"] = [*inner, native("cfunction_call", "/src/methodobject.c", 543), *stack(4)]
    node = "torch::autograd::generated::MmBackward0::apply"
    backward["frames"] = [*inner, native(node + "(std::vector<at::Tensor>&&)"), native("clone")]
    path = dump([segment(BASE, forward, backward)])
    lines = steptrace("export", path, "-f", "folded", "--memory", "live", "-o", "-").stdout
    assert sorted(line.split(";", 1)[1] for line in lines.splitlines()) == [
        f"main (train.py:4);forward (/env/site-packages/torch/nn/linear.py:1) {2 * MIB}",
        f"{node} {MIB}",
    ]


def test_devices_with_one_address_and_workspaces(steptrace, dump):
    space = BASE + 64 * MIB
    segments = [
        segment(BASE, block(1024, 1, requested=512), device=0, stream=77),
        segment(BASE, free_block(2048), device=1, stream=78),
        segment(space, free_block(8 * MIB), device=1, stream=78),
    ]
    second = [entry(name, space, 8 * MIB) for name in ("workspace_snapshot", "segment_alloc")]
    second += [entry("alloc", space, 8 * MIB), entry("alloc", BASE, 1024, 2), *freed(BASE, 1024)]
    value = snapshot(segments, [entry("alloc", BASE, 512, 1)], second, timed=False)
    pools = steptrace.json("memory", dump(value))["pools"]
    assert {(pool["device"], pool["pool"]): figures(pool) for pool in pools} == {
        ("npu:0", "tensor"): [1024, 1024, 1, 1024],
        ("npu:1", "tensor"): [1536, 0, 0, 2048],
        ("npu:1", "workspace"): [0, 0, 0, 8 * MIB],
    }


def test_ranks_come_from_names(steptrace, dump, tmp_path):
    for name, size in [("rank_12.pkl", 1), ("rank3/dump.pickle", 2), ("z_rank12.pkl", 3)]:
        dump([segment(BASE, block(size * MIB))], name)
    dump([segment(BASE, block(4 * MIB), device=5)], "snapshot_5.pickle")
    dump([segment(BASE, block(5 * MIB))], "snapshot_7.pickle")
    dump({"weights": [1, 2]}, "model.pkl")
    result = steptrace.json("memory", tmp_path)
    assert [(pool["rank"], pool["live_bytes"]) for pool in result["pools"]] == [
        (0, 5 * MIB),
        (3, 2 * MIB),
        (5, 4 * MIB),
        (12, MIB),
    ]
    assert any("several snapshots" in note and "rank_12.pkl" in note for note in result["notes"])


@pytest.mark.parametrize(("asked", "cause"), [(17 * MIB, "fragmentation"), (64 * MIB, "unknown")])
def test_out_of_memory(steptrace, dump, asked, cause):
    value = training(timed=False)
    value["device_traces"][0].append(entry("oom", 3 * MIB, asked, 30))
    result = steptrace.json("memory", dump(value))
    (finding,) = result["findings"]
    assert (finding["kind"], finding["where"]) == ("oom", "train.py:30")
    assert (finding["requested_bytes"], finding["oom_cause"]) == (asked, cause)
    assert finding["step"] is None and "in step" not in finding["message"]
    (failure,) = result["failed_allocations"]
    assert (failure["live_bytes"], failure["device_available_bytes"]) == (6 * MIB, 3 * MIB)
    assert [one["kind"] for one in steptrace.json("report", dump(value))["findings"]] == ["oom"]


def test_a_failure_that_the_job_outlives_is_no_finding(steptrace, dump):
    value = training(timed=False)
    value["device_traces"][0].insert(0, entry("oom", 0, 4 * MIB, 30))
    result = steptrace.json("memory", dump(value))
    assert result["findings"] == []
    assert any("went on after 1 failed allocation" in note for note in result["notes"])


@pytest.mark.parametrize(("name", "first"), [("Optimizer.step#SGD.step", 1), ("ProfilerStep#", 50)])
def test_annotations_give_steps_and_a_leak(steptrace, dump, name, first):
    history, ranges = [], []
    for step in range(12):
        history += [entry("alloc", BASE + step * MIB, MIB, 40), entry("annotate", BASE, 0)]
        label = name + str(first + step) if name.endswith("#") else name
        for stage, offset in (("START", 0), ("END", 1900)):
            ranges.append(
                {"name": label, "stage": stage, "time_us": START_US + 2000 * step + offset}
            )
    history += freed(BASE, MIB)
    kept = segment(BASE, free_block(MIB), *[block(MIB, 40)] * 11)
    path = dump(snapshot([kept], history, external_annotations=ranges))
    assert steptrace.json("report", path)["ranks"][0]["steps"] == 12
    result = steptrace.json("memory", path)
    (pool,) = result["pools"]
    assert [point["step"] for point in pool["steps"]] == [*range(first, first + 12)]
    assert pool["live_bytes"] == 11 * MIB
    (leak,) = result["findings"]
    assert (leak["kind"], leak["where"], leak["bytes_per_step"]) == ("leak", "train.py:40", MIB)


def test_compare_names_the_line_that_grew(steptrace, dump):
    before = [segment(BASE, block(MIB, 1), block(MIB, 2))]
    after = [*copy.deepcopy(before), segment(BASE + 8 * MIB, block(3 * MIB, 2))]
    result = steptrace.json("compare", dump(before, "rank0.pickle"), dump(after, "rank1.pickle"))
    assert (result["live_bytes_diff"], result["allocated_bytes_diff"]) == (3 * MIB, 0)
    row = result["rows"][0]
    assert (row["where"], row["a_kept_bytes"], row["b_kept_bytes"]) == ("train.py:2", MIB, 4 * MIB)
    assert (row["a_ns"], result["ranks"][0]["a_ns"]) == (None, None)


class MakesDirectory:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", [2, 5])
def test_objects_are_skipped_and_nothing_is_run(steptrace, dump, tmp_path, protocol):
    made = MakesDirectory(tmp_path / "made")
    value = collections.OrderedDict(training(), extra=[made, {1.5, b"x"}, 1 << 200, -5])
    value["itself"] = value
    result = steptrace.json("memory", dump(value, protocol=protocol))
    assert result["pools"][0]["live_bytes"] == 6 * MIB
    assert any("nothing is run" in note for note in result["notes"])
    refused = steptrace("memory", dump(snapshot(made, []), protocol=protocol), check=False)
    assert refused.returncode == 1
    assert "posix.mkdir" in refused.stderr
    assert not (tmp_path / "made").exists()


def test_a_cut_in_the_history_leaves_the_last_state(steptrace, dump):
    whole = pickle.dumps(training())
    result = steptrace.json("memory", dump(whole[: whole.index(b"free_completed")]))
    assert figures(result["pools"][0]) == [6 * MIB, 6 * MIB, 2, 24 * MIB]
    assert any("is cut off" in note for note in result["notes"])


HEAD = b"\x80\x04\x8c\x0ddevice_traces"
SHARED = [dict(segment(BASE, *[block(512)] * 3000))] * 3000
BAD_FILES = {
    "the pickle is cut off": pickle.dumps(training())[:150],
    "nested over 256 deep": HEAD + b"(" * 300,
    "longer than 16 MiB": HEAD + b"\x8d" + b"\xff" * 8,
    "absurd number in the memo": HEAD + b"r\xff\xff\xff\x7f",
    "a value that it does not hold": HEAD + b"h\x05",
    "byte 17: the pickle cannot be read: an opcode is unknown": HEAD + b"\xff",
    "lacks its values": HEAD + b"a",
    "newer than 5": b"\x80\x06" + HEAD,
    "no list of segments": HEAD + b".",
    "segment 0 of the snapshot lacks": HEAD + b"]" * 20000 + b"a" * 19999 + b".",
    "repeats its own parts": SHARED,
    "segment 0 of the snapshot has a block": [dict(segment(BASE, block(MIB)), total_size=5)],
    "absurd device": [segment(BASE, block(MIB), device=1 << 40)],
    "entry 0 of the snapshot lacks a sound size": snapshot([], [entry("alloc", BASE, -1)]),
    "holds no events": snapshot([], []),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_files_are_refused_by_name(steptrace, dump, cause):
    result = steptrace("memory", dump(BAD_FILES[cause], "bad.pickle"), check=False)
    assert result.returncode == 1
    assert "bad.pickle" in result.stderr and cause in result.stderr


def test_a_snapshot_beside_a_trace_of_its_rank_is_named(steptrace, dump, tmp_path):
    dump(training(), "rank0.pickle")
    step = {"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#1", "ts": 5, "dur": 5}
    trace = {"distributedInfo": {"rank": 0}, "traceEvents": [{**step, "pid": 9, "tid": 9}]}
    (tmp_path / "trace.json").write_text(json.dumps(trace))
    text = steptrace("memory", tmp_path).stdout
    assert "rank0.pickle is also of rank 0; it is shown as rank 1" in text
    assert "Leaks cannot be judged" in text
