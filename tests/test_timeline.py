"""Timelines of a real two-rank job, as Perfetto's own importer reads them."""

import json
import re
import socket
import sys
from collections import Counter
from pathlib import Path

import pytest

from support.perfetto import start_perfetto

pytestmark = pytest.mark.torch

JOB = Path(__file__).parent / "jobs" / "timeline_train.py"
RANKS, STEPS = 2, 5

PLACED = """
    with placed as (
        select slice.*, process.name as process, thread.name as thread
        from slice
        join thread_track on thread_track.id = slice.track_id
        join thread using (utid)
        join process using (upid))
"""


@pytest.fixture(scope="module")
def run(steptrace, tmp_path_factory):
    out = tmp_path_factory.mktemp("timeline") / "out"
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", RANKS]
    rendezvous = ["--master-addr", "127.0.0.1", "--master-port", port]
    options = ["--level", "op", "--host-sys", "cpu,disk,network,osrt", "--sample-hz", 100]
    steptrace("run", "-o", out, *options, "--", *torchrun, *rendezvous, JOB)
    return out


@pytest.fixture(scope="module")
def export(steptrace, run, tmp_path_factory):
    def write(form, *selection):
        path = tmp_path_factory.mktemp("export") / form
        steptrace("export", run, "--format", form, "-o", path, *selection)
        return path

    return write


@pytest.fixture(scope="module")
def open_in_perfetto():
    with start_perfetto() as opener:
        yield opener


@pytest.fixture(scope="module", params=["perfetto", "chrome"])
def imported(request, open_in_perfetto, export):
    with open_in_perfetto(export(request.param)) as timeline:
        yield timeline


def events_of(path):
    return json.loads(path.read_text(encoding="utf-8"))["traceEvents"]


def slices_of(events):
    return [event for event in events if event["ph"] not in "MCst"]


def counters_of(events):
    """Each track's (time, bytes) points, by its process's and its own name."""
    processes, tracks = names_of(events, "process_name"), {}
    for event in events:
        if event["ph"] == "C" and "bytes" in event["args"]:
            points = tracks.setdefault((processes[event["pid"]], event["name"]), [])
            points.append((round(event["ts"] * 1000), event["args"]["bytes"]))
    return tracks


def step_times(events, step):
    (found,) = [event for event in events if event["name"] == f"step {step}"]
    return round(found["ts"] * 1000), round((found["ts"] + found["dur"]) * 1000)


def value_at(points, time):
    return [value for at, value in points if at <= time][-1]


def names_of(events, kind):
    return {event["tid"]: event["args"]["name"] for event in events if event["name"] == kind}


def test_every_slice_is_imported_without_error(imported, export):
    written = Counter(
        (event["cat"], round(event["ts"] * 1000), round(event.get("dur", 0) * 1000))
        for event in slices_of(events_of(export("chrome")))
    )
    assert imported.problems() == []
    assert Counter(imported.query("select category, ts, dur from slice")) == written
    assert {"step", "phase", "operator", "backward_node", "range", "mark", "system_call"} <= {
        category for category, _, _ in written
    }


def test_ranks_hold_their_steps_and_workers(imported):
    # torchrun's agent is sampled too.
    agent, *processes = imported.query(PLACED + "select distinct process from placed order by 1")
    assert "torch.distributed.run" in agent[0]
    assert len(processes) == RANKS
    for rank, (process,) in enumerate(processes):
        assert re.fullmatch(rf"rank {rank} \(.+, pid \d+\)", process)
        rows = f"from placed where process = '{process}'"
        steps = imported.query(PLACED + f"select name {rows} and category = 'step' order by ts")
        finished = [name for (name,) in steps if re.fullmatch(r"step \d+", name)]
        assert finished == [f"step {step + 1}" for step in range(STEPS)]
        samples = imported.query(PLACED + f"select thread {rows} and name = 'sample'")
        workers = Counter(re.sub(r" \(pid \d+\)", "", thread) for (thread,) in samples)
        assert workers == {"loader worker 0": 12, "loader worker 1": 8}


def test_operators_nest_and_show_their_inputs(imported):
    rows = imported.query("""
        select extract_arg(op.arg_set_id, 'debug.inputs'), extract_arg(op.arg_set_id, 'args.inputs')
        from slice op join slice parent on parent.id = op.parent_id
        where op.name = 'aten::tanh'
            and exists (select 1 from ancestor_slice(op.id) where name = 'forward')""")
    assert [proto or chrome for proto, chrome in rows] == ["float32[4, 16]"] * RANKS * STEPS


def test_arrows_lead_from_forward_to_backward(imported):
    arrows = imported.query("""
        select source.name, target.name, source.track_id = target.track_id
            and extract_arg(source.arg_set_id, 'debug.step')
                is extract_arg(target.arg_set_id, 'debug.step')
            and extract_arg(source.arg_set_id, 'args.step')
                is extract_arg(target.arg_set_id, 'args.step')
        from flow
        join slice source on source.id = flow.slice_out
        join slice target on target.id = flow.slice_in
        where source.category != 'collective' or target.category != 'collective'""")
    assert Counter(arrows) == {
        ("aten::t", "TBackward0", 1): 2 * RANKS * STEPS,
        ("aten::addmm", "AddmmBackward0", 1): 2 * RANKS * STEPS,
        ("aten::tanh", "TanhBackward0", 1): RANKS * STEPS,
        ("aten::sum", "SumBackward0", 1): RANKS * STEPS,
    }


def test_overlapping_ranges_keep_their_times(imported):
    pairs = imported.query(
        PLACED
        + """
        select a.track_id != b.track_id from placed a join placed b using (process)
        where a.name = 'first' and b.name = 'second'
            and a.ts < b.ts and b.ts < a.ts + a.dur and a.ts + a.dur < b.ts + b.dur"""
    )
    assert pairs == [(1,)] * RANKS * STEPS


def test_awkward_names_survive(imported):
    names = [name for (name,) in imported.query("select name from slice")]
    # Perfetto 52 leaves the escapes of some JSON strings in place.
    for pattern in [
        r'say "hi" \\ bye',
        "前向传播",
        r"bad \\+xff\\+xfe bytes",
        r"two(\n|\\u000a)lines",
    ]:
        assert sum(bool(re.fullmatch(pattern, name)) for name in names) == RANKS * STEPS, pattern


def test_every_counter_is_imported(imported, export):
    rows = imported.query("""
        select process.name, track.name, ts, value from counter
        join process_counter_track track on track.id = counter.track_id
        join process using (upid)""")
    events = events_of(export("chrome"))
    processes = names_of(events, "process_name")
    assert Counter((*row[:3], round(row[3], 3)) for row in rows) == Counter(
        (processes[event["pid"]], f"{event['name']} {unit}", round(event["ts"] * 1000), value)
        for event in events
        if event["ph"] == "C"
        for unit, value in event["args"].items()
    )
    tracks = {(process.split()[0], name) for process, name, _, _ in rows}
    assert any(name.endswith(" on CPU %") for _, name in tracks)
    assert {("rank", "cpu CPUs"), ("machine", "network_sent lo bytes/s")} <= tracks
    written = counters_of(events)
    for rank in range(RANKS):
        names = {name for process, name in written if process.startswith(f"rank {rank} ")}
        assert {"cpu tensor live", "cpu tensor step peak", "RSS", "PSS"} <= names


@pytest.mark.parametrize("step", range(2, STEPS + 1))
def test_counters_of_a_step_agree_with_the_memory_report(steptrace, run, export, step):
    pools = steptrace.json("memory", run, "--rank", "0", "--steps", step)["pools"]
    (pool,) = [pool for pool in pools if pool["pool"] == "tensor"]
    events = events_of(export("chrome", "--rank", "0", "--steps", step))
    begin, end = step_times(events, step)
    part = {name: points for (_, name), points in counters_of(events).items()}
    live = part["cpu tensor live"]
    assert len(live) > 20
    assert live[0][0] == begin
    assert max(value for _, value in live) == pool["peak_bytes"]
    assert live[-1][1] == pool["live_bytes"]
    assert part["cpu tensor step peak"] == [(begin, pool["peak_bytes"])]

    whole = counters_of(events_of(export("chrome", "--rank", "0")))
    for (_, name), points in whole.items():
        if points[0][0] <= begin and value_at(points, begin):
            assert all(begin <= at <= end for at, _ in part[name])
            for time in {begin, *(at for at, _ in points if begin <= at < end)}:
                assert value_at(part[name], time) == value_at(points, time), name


def test_json_holds_exact_names(export):
    names = {event["name"] for event in events_of(export("chrome"))}
    assert {'say "hi" \\ bye', "前向传播", r"bad \xff\xfe bytes", "two\nlines"} <= names


def test_selection_keeps_exactly_the_chosen_ranks_and_steps(export):
    whole = events_of(export("chrome"))
    part = events_of(export("chrome", "--rank", "1", "--steps", "1,3-4"))
    (pid, name), (_, machine) = names_of(part, "process_name").items()
    assert name.startswith("rank 1 (")
    assert machine == f"machine ({socket.gethostname()})"

    def split(events):
        threads = names_of(events, "thread_name")
        own, served = [], []
        for event in slices_of(events):
            if event["pid"] == pid:
                is_worker = threads[event["tid"]].startswith("loader worker")
                row = (event["name"], event["ts"], event.get("dur", 0), event["args"].get("step"))
                (served if is_worker else own).append(row)
        return own, served

    (own, served), (all_own, all_served) = split(part), split(whole)
    assert own == [row for row in all_own if row[3] in (1, 3, 4)]
    windows = [(ts, ts + dur) for name, ts, dur, _ in own if re.fullmatch(r"step \d+", name)]
    assert len(windows) == 3
    assert served
    assert served == [
        row
        for row in all_served
        if any(row[1] <= end and row[1] + row[2] >= begin for begin, end in windows)
    ]


@pytest.mark.parametrize("form", ["perfetto", "chrome"])
@pytest.mark.long
def test_a_selection_is_imported_whole(open_in_perfetto, export, form):
    selection = ["--rank", "0", "--steps", "2"]
    written = slices_of(events_of(export("chrome", *selection)))
    with open_in_perfetto(export(form, *selection)) as timeline:
        assert timeline.problems() == []
        assert timeline.query("select count(*) from slice") == [(len(written),)]
        assert timeline.query("select count(*) from flow") == [(6,)]
