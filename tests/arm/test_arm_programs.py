"""The readers, and the libraries that stand in front of libc, on aarch64."""
# ruff: noqa: F401 (pytest collects the imported tests and fixtures)

from support.runs import marks_job, slices
from test_formats import (
    run,
    test_compare,
    test_exports,
    test_host,
    test_memory,
    test_ops,
    test_report,
)
from test_layers import (
    test_an_ordinary_run_has_nothing_in_front_of_malloc,
    test_the_preloaded_libraries_need_libc_alone,
)
from test_native_memory import MB, holders
from test_osrt import (
    scene,
    test_a_descriptor_that_is_reused_during_a_call_does_not_name_it,
    test_cancellation_comes_where_it_would_untraced,
    test_failed_calls_keep_their_errno_and_get_no_false_name,
    test_file_calls_have_their_file_and_bytes,
    test_signals_interrupt_calls_and_handlers_may_call_or_jump,
    test_the_tries_for_the_gil_are_one_wait,
    test_waits_for_locks,
)


def test_the_job_is_on_aarch64_and_its_counter_gives_true_times(steptrace, tmp_path):
    job = """
steptrace.step()
began = time.monotonic_ns()
with steptrace.range("nap"):
    inside = time.monotonic_ns()
    time.sleep(0.3)
    inside = time.monotonic_ns() - inside
print(os.uname().machine, inside, time.monotonic_ns() - began)
"""
    machine, inside, around = steptrace("run", "-o", tmp_path, *marks_job(job)).stdout.split()
    [nap] = [event for event in slices(steptrace, tmp_path) if event["name"] == "nap"]
    assert machine == "aarch64"
    assert 0.99 * int(inside) < nap["dur"] * 1000 < 1.01 * int(around)


def test_a_heap_block_has_a_native_stack_or_a_note_says_why_not(steptrace, tmp_path):
    job = [steptrace.build / "jobs/heap_calls", tmp_path / "file"]
    steptrace("run", "-o", tmp_path / "run", "--host-heap", "--", *job)
    [block] = [h for h in holders(steptrace, tmp_path / "run") if h["bytes"] == MB + 1]
    notes = "\n".join(steptrace.json("memory", tmp_path / "run")["notes"])
    assert (block["where"] == "(no Python stack)") == ("signed return addresses" in notes)
