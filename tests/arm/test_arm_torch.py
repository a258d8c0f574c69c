"""The official aarch64 wheel of PyTorch, held to the same answers as on x86-64.

Importing it is slow under emulation, so these are the tests that share four processes.
"""
# ruff: noqa: F401, F811 (pytest collects the imported tests and fixtures)

from collections import Counter

import pytest

import test_collectives
import test_memory
from support.runs import python_job, slices
from test_collectives import (
    test_a_blocking_call_finishes_before_its_wait_ends,
    test_a_receive_from_anyone_learns_its_peer,
    test_counts_equal_those_of_torch_profiler,
    test_ddp_reduces_every_gradient_in_every_step,
    test_each_kind_has_its_bytes_root_and_line,
    test_messages_count_apart_for_each_peer_and_tag,
    test_only_futures_that_may_be_collectives_are_waits,
    test_timeouts_and_a_dead_peer_fail_their_calls_and_end_their_waits,
)
from test_memory import (
    memory_of,
    test_a_failure_that_the_job_survives_is_a_note,
    test_what_the_memory_is_for_and_who_holds_it,
)
from test_operators import (
    reference,
    test_calls_equal_torch_profilers,
    test_counts_equal_torch_profilers,
    test_losses_and_torch_profilers_own_results_are_unchanged,
    test_self_times_fit_in_their_steps,
    test_shapes_and_dtypes,
    traced,
)

SCENARIOS = ["every_kind", "pipeline", "ddp", "comm_hook"]
LOOPS = ["leak_losses", "healthy_plain", "healthy_recovers_from_a_failed_allocation"]


@pytest.fixture(scope="module")
def scenario(steptrace, tmp_path_factory):
    directory = tmp_path_factory.mktemp("gloo")
    return test_collectives.trace_scenarios(steptrace, directory, *SCENARIOS, "failures")


@pytest.fixture(scope="module")
def loops(steptrace, tmp_path_factory):
    run = tmp_path_factory.mktemp("memory")
    return run, steptrace("run", "-o", run, *python_job("memory_loops.py", *LOOPS)).stdout.split()


def test_every_self_check_passes(steptrace, traced):
    report = steptrace.json("report", traced[0])
    assert (report["ranks"][0]["steps"], report["lost_events"], report["notes"]) == (6, 0, [])


def test_level_step_has_each_steps_phases_and_ranges(steptrace, scenario):
    names = Counter(e["name"] for e in slices(steptrace, scenario("ddp").run, "--rank", 1))
    for name in ["forward", "backward", "nap", "Optimizer.step#SGD.step"]:
        assert names[name] == 6, name
    assert names["optimizer"] == 12  # with zero_grad
    assert not any(name.startswith("aten::") for name in names)


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_call_is_found_on_all_of_its_members(steptrace, scenario, name):
    test_collectives.test_every_call_is_found_on_all_of_its_members(steptrace, scenario, name)


def test_a_leak_has_its_line_bytes_and_first_step(memory_of):
    [finding] = memory_of("leak_losses")["findings"]
    assert (finding["kind"], finding["where"]) == ("leak", test_memory.line("loss"))
    assert (finding["bytes_per_step"], finding["step"]) == (4, 1)


@pytest.mark.parametrize("command", ["report", "ops", "memory"])
def test_another_processor_reads_the_same_answers(steptrace, native, traced, command):
    assert native.json(command, traced[0]) == steptrace.json(command, traced[0])
