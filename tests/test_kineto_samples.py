"""Real PyTorch profiler traces, against the answers that come with them."""

import gzip
import json
from collections import Counter

import pytest

from support.kineto import exported
from support.samples import sample

# Kernels and their us; NCCL's of those; span, idle, compute, communication and overlap in us.
ANSWERS = {
    "two-ranks": {
        0: (1154, 606519, 10, 396199, [1222847, 675191, 210320, 396199, 59216]),
        1: (1104, 651026, 10, 379053, [1231186, 651136, 271973, 379053, 75530]),
    },
    "a100-nccl": {0: (6080, 401445, 80, 190345, [1231461, 793037, 210998, 187870, 2553])},
    "alexnet": {0: (79, 10692, 0, 0, [12920244, 12854103, 10630, 0, 0])},
}
STEPS = {"two-ranks": (551, 552), "a100-nccl": (550, 554)}


def device_figures(rank):
    [time] = rank["device_time"]
    keys = ["span", "idle", "compute", "communication", "overlap"]
    return [time[f"{key}_ns"] / 1000 for key in keys]


def totals(rows):
    return sum(row["count"] for row in rows), sum(row["total_ns"] for row in rows) / 1000


@pytest.mark.parametrize("name", ANSWERS)
def test_kernels_and_device_time(steptrace, name):
    report = steptrace.json("report", sample(f"kineto/{name}"))
    ops = steptrace.json("ops", sample(f"kineto/{name}"))
    assert [rank["rank"] for rank in report["ranks"]] == list(ANSWERS[name])
    for rank in report["ranks"]:
        own = (rank["rank"], "device")
        nccl = [row for row in ops["collectives"] if (row["rank"], row["side"]) == own]
        kernels = [row for row in ops["ops"] if (row["rank"], row["side"]) == own] + nccl
        assert (*totals(kernels), *totals(nccl), device_figures(rank)) == ANSWERS[name][
            rank["rank"]
        ]
        if name in STEPS:
            assert (rank["first_step"], rank["last_step"]) == STEPS[name]


def slices_of(trace):
    """What the file says of each slice that is imported, with its time since the epoch."""
    base = trace.get("baseTimeNanoseconds", 0) // 1000
    left_out = ("Trace", "cuda_sync")
    return Counter(
        (e["cat"], e["name"], abs(e["tid"]), base + round(e["ts"]), round(e["dur"]))
        for e in trace["traceEvents"]
        if e["ph"] == "X" and e["cat"] not in left_out
    )


def files_of(name):
    return [gzip.decompress(path.read_bytes()) for path in sorted(sample(name).iterdir())]


@pytest.mark.parametrize(
    ("name", "events"), [("two-ranks", [4855, 4720]), ("a100-nccl", [108936]), ("alexnet", [1408])]
)
def test_a_file_without_its_end_gives_every_event(steptrace, tmp_path, name, events):
    for index, whole in enumerate(files_of(f"kineto/{name}")):
        (tmp_path / f"{index}.json").write_bytes(whole[: whole.rindex(b"]")])
    notes = [note for note in steptrace.json("ops", tmp_path)["notes"] if "cut off" in note]
    assert [note.split()[-1] for note in notes] == [f"{count}." for count in events]


@pytest.mark.parametrize("name", ["two-ranks", "alexnet"])
def test_export_holds_every_slice_of_the_original(steptrace, tmp_path, name):
    traces = exported(steptrace, sample(f"kineto/{name}"), tmp_path / "out")
    for rank, original in enumerate(files_of(f"kineto/{name}")):
        before, after = slices_of(json.loads(original)), slices_of(traces[rank])
        assert not before - after
        assert all(name.startswith("## ") for _, name, *_ in after - before)
    if name == "two-ranks":
        within = [
            count
            for (_, name, _, ts, dur), count in slices_of(traces[0]).items()
            if ts >= 1682725898237042 and ts + dur <= 1682725898240570 and name[:2] != "##"
        ]
        assert sum(within) == 93


def test_no_kernel_starts_before_its_launch(steptrace, tmp_path):
    steptrace("export", sample("kineto/a100-nccl"), "--format", "kineto", "-o", tmp_path)
    with open(tmp_path / "rank-0.json") as lines:
        ends = [json.loads(line.rstrip(",\n")) for line in lines if '"cat":"ac2g"' in line]
    launches = {end["id"]: end["ts"] for end in ends if end["ph"] == "s"}
    queued = [e["ts"] - launches[e["id"]] for e in ends if e["ph"] == "f" and e["id"] in launches]
    assert len(queued) > 6000
    assert min(queued) >= 0


def test_a_slow_worker_is_named_alone(steptrace):
    report = steptrace.json("report", sample("stragglers/slow-worker"))
    [finding] = report["findings"]
    assert (finding["kind"], finding["ranks"], finding["cause"]) == ("slow_rank", [3], "compute")
    assert finding["slowdown"] == pytest.approx(1.97, rel=0.1)
    assert report["slowdown"] == pytest.approx(1.97, rel=0.1)
    assert finding["message"].startswith("Rank 3 (host unknown, cuda:0)")


@pytest.mark.long
def test_the_busiest_rank_is_chosen_by_its_devices_time(steptrace):
    text = steptrace("report", sample("stragglers/slow-worker")).stdout
    assert text.split("the busiest first")[1].splitlines()[2].split()[0] == "3"


def test_a_heavy_stage_is_no_slow_rank_before_or_after_export(steptrace, tmp_path):
    steptrace("export", sample("stragglers/heavy-stage"), "-f", "kineto", "-o", tmp_path / "out")
    for source in sample("stragglers/heavy-stage"), tmp_path / "out":
        report = steptrace.json("report", source)
        [finding] = report["findings"]
        assert (finding["kind"], finding["cause"]) == ("imbalance", "pipeline_stage")
        assert finding["ranks"] == [6, 7]
        assert finding["slowdown"] == pytest.approx(1.18, rel=0.1)
        assert report["slowdown"] == pytest.approx(1.18, rel=0.1)
