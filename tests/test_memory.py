"""Leaks with their line and exact bytes, silence on healthy jobs, and what the memory is for."""

import json
import sys

import pytest

from support.runs import line_of, python_job, the_one_line

pytestmark = pytest.mark.torch

PARAMETER_BYTES = 4 * (64 * 256 + 256 + 256 * 64 + 64)


def line(comment):
    return line_of("memory_loops.py", comment)


@pytest.fixture(scope="module")
def loops(steptrace, tmp_path_factory):
    run = tmp_path_factory.mktemp("memory")
    names = steptrace("run", "-o", run, *python_job("memory_loops.py")).stdout.split()
    return run, names


@pytest.fixture
def memory_of(steptrace, loops):
    run, names = loops
    return lambda name, *more: steptrace.json("memory", run, "--rank", names.index(name), *more)


@pytest.mark.parametrize(
    ("loop", "comment", "bytes_per_step", "first_step"),
    [
        ("leak_losses", "loss", 4, 1),
        ("leak_graphs", "graph", 4 * 8 * 256 + 4, 1),
        ("leak_every_tenth", "tenth", 1000, 10),
        ("leak_from_step_41", "late", 3, 41),
        ("leak_beside_larger_tensors_of_one_line", "shared", 4, 1),
        ("leak_by_concatenation", "concatenation", 100, 1),
    ],
)
def test_a_leak_has_its_line_bytes_and_first_step(
    memory_of, loop, comment, bytes_per_step, first_step
):
    memory = memory_of(loop)
    [finding] = memory["findings"]
    assert (finding["kind"], finding["where"]) == ("leak", line(comment))
    assert (finding["bytes_per_step"], finding["step"]) == (bytes_per_step, first_step)
    [process] = memory["processes"]
    if not process["outside_growth_bytes"]:
        assert finding["steps_left"] == process["available_bytes"] // bytes_per_step
    else:  # a kept graph takes heap too
        assert 0 < finding["steps_left"] < process["available_bytes"] // bytes_per_step


@pytest.mark.parametrize(
    ("loop", "culprit"), [("leak_outside_tensors", 0), ("leak_in_a_worker", 1)]
)
def test_growth_outside_tensors_is_put_on_its_process(memory_of, loop, culprit):
    memory = memory_of(loop)
    [finding] = memory["findings"]
    process = memory["processes"][culprit]
    assert (finding["pool"], finding["pid"]) == ("process", process["pid"])
    assert finding["bytes_per_step"] == pytest.approx(2 << 20, rel=0.3)
    assert process["rss_bytes"] > process["outside_growth_bytes"] > 32 << 20
    assert process["pss_bytes"] > 0


def test_a_workers_tensors_have_their_line(memory_of):
    [finding] = memory_of("leak_in_tensors_of_a_worker")["findings"]
    assert finding["where"] == line("worker")
    assert "loader worker 0" in finding["message"]


def test_only_the_leaking_ranks_have_findings(steptrace, loops):
    run, names = loops
    report = steptrace.json("report", run)
    # These jobs share the cores, and some do slow down as they go.
    findings = [finding for finding in report["findings"] if finding["kind"] != "slow_steps"]
    blamed = {names[rank] for finding in findings for rank in finding["ranks"]}
    assert blamed == {name for name in names if name.startswith("leak")}
    assert findings == steptrace.json("memory", run)["findings"]
    assert report["lost_events"] == 0


def test_findings_set_the_exit_status_on_request(steptrace, loops):
    run, names = loops
    for command in ["report", "memory"]:
        leaky = steptrace(command, run, "--fail-on-findings", check=False)
        assert leaky.returncode == 3
        assert f"{line('loss')} leaks 4 B of tensor memory a step since step 1" in leaky.stdout
    healthy = [run, "--fail-on-findings", "--rank", names.index("healthy_plain")]
    steptrace("memory", *healthy)
    # The loops share cores, so any of them may have slow steps.
    report = steptrace("report", *healthy, "--json", check=False)
    kinds = {finding["kind"] for finding in json.loads(report.stdout)["findings"]}
    assert (kinds, report.returncode) in [(set(), 0), ({"slow_steps"}, 3)]


def test_a_failure_that_the_job_survives_is_a_note(memory_of):
    memory = memory_of("healthy_recovers_from_a_failed_allocation")
    [note], [failure] = memory["notes"], memory["failed_allocations"]
    assert "went on after 1 failed allocation" in note
    assert line("survived") in note
    assert (failure["requested_bytes"], failure["step"]) == (1 << 50, 7)


def test_what_the_memory_is_for_and_who_holds_it(memory_of):
    [pool] = memory_of("healthy_plain")["pools"]
    assert (pool["device"], pool["pool"], pool["reserved_bytes"]) == ("cpu", "tensor", None)
    state = 2 * PARAMETER_BYTES + 4 * 4  # two moments, and a step count for each parameter
    assert pool["split_at_end"] == {
        "weights": PARAMETER_BYTES,
        "gradients": PARAMETER_BYTES,
        "optimizer_state": state,
        "activations": 4 * 8 * 64,
        "other": 4 * 8 * 64 + 4,
    }
    holders = {holder["where"]: holder["bytes"] for holder in pool["holders_at_end"]}
    assert holders[line("model")] == holders[line("backward")] == PARAMETER_BYTES
    assert holders[line("optimizer")] == state
    assert sum(holders.values()) == pool["live_bytes"] == pool["steps"][-1]["live_bytes"]
    assert sum(holder["bytes"] for holder in pool["holders_at_peak"]) == pool["peak_bytes"]
    assert sum(pool["split_at_peak"].values()) == pool["peak_bytes"] > pool["live_bytes"]
    assert pool["peak_bytes"] == max(step["peak_bytes"] for step in pool["steps"])


def test_frees_on_another_thread_do_not_raise_the_peak(memory_of):
    [pool] = memory_of("frees_on_another_thread")["pools"]
    assert (pool["peak_bytes"], pool["live_bytes"]) == (4096, 0)


def test_chosen_steps(steptrace, loops, memory_of):
    [pool] = memory_of("leak_every_tenth", "--steps", "29-30")["pools"]
    before, after = pool["steps"]
    assert (before["step"], after["step"]) == (29, 30)
    assert pool["live_bytes"] == after["live_bytes"] == before["live_bytes"] + 10_000
    failed = steptrace("memory", loops[0], "--rank", "0", "--steps", "900", check=False)
    assert "the run has steps 1-60" in the_one_line(failed, 1)


def test_sizes_and_peak_equal_torch_profilers(steptrace, tmp_path):
    job = """
import json, torch, steptrace
from torch.profiler import ProfilerActivity, profile
model = torch.nn.TransformerEncoderLayer(32, 4, 64)
optimizer = torch.optim.AdamW(model.parameters())
def step():
    model(torch.ones(16, 4, 32)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    steptrace.step()
step()
with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
    step()
events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
print(json.dumps([event.nbytes() for event in events]))
"""
    done = steptrace("run", "-o", tmp_path, "--level", "step", sys.executable, "-c", job)
    changes = json.loads(done.stdout)
    before, during = steptrace.json("memory", tmp_path)["pools"][0]["steps"]
    assert len(changes) > 100
    assert during["allocated_bytes"] == sum(change for change in changes if change > 0)
    rise = max(sum(changes[:count]) for count in range(len(changes)))
    assert during["peak_bytes"] - before["live_bytes"] == rise


@pytest.mark.long
def test_disk_use_does_not_follow_the_allocation_rate(steptrace, tmp_path):
    sizes = []
    for count in [1, 2000]:
        run = tmp_path / str(count)
        job = (
            "import torch, steptrace\nfor _ in range(50):\n"
            f" for _ in range({count}): torch.empty(8)\n steptrace.step()"
        )
        steptrace("run", "-o", run, "--level", "step", sys.executable, "-c", job)
        assert (
            steptrace.json("memory", run)["pools"][0]["steps"][9]["allocated_bytes"] == 32 * count
        )
        sizes.append(sum(path.stat().st_size for path in run.glob("*/*")))
    # A byte for each of the 200,000 events would be a hundred times as much.
    assert sizes[1] < sizes[0] + 20_000


def test_a_line_that_calls_a_library_is_split_and_mapped_weights_are_missed(steptrace, loops):
    run, names = loops
    text = steptrace("memory", run, "--rank", names.index("library_with_mapped_weights")).stdout
    rows = text.splitlines()
    below = next(after for row, after in zip(rows, rows[1:]) if row.endswith(line("fit")))
    assert below.endswith("of which in fit (tuner/fit.py:2)")
    assert "mapped from a file" in text
    plain = steptrace("memory", run, "--rank", names.index("leak_losses")).stdout
    assert "of which" not in plain and "mapped from a file" not in plain
