"""Small tensors that the job folds itself: totals stay exact, and leaks keep their line."""

import pytest

from support.runs import line_of, python_job

# Folding needs 20,000 small tensors a second.
pytestmark = [pytest.mark.torch, pytest.mark.quiet]

SMALL, LARGE = 24, 10_000
ALLOCATED = 12 * (50 * SMALL + LARGE) + SMALL
PEAK = 51 * SMALL + LARGE
LABEL = "(small short-lived tensors)"


@pytest.fixture(scope="module")
def folded(steptrace, tmp_path_factory):
    run = tmp_path_factory.mktemp("small")
    job = python_job("many_small_tensors.py", steptrace.binary, run)
    return run, int(steptrace("run", "-o", run, "--level", "step", *job).stdout.split()[1])


@pytest.fixture
def rows(steptrace, folded):
    def query(text):
        lines = steptrace("sql", folded[0], "--csv", text).stdout.splitlines()[1:]
        return [tuple(map(int, line.split(","))) for line in lines]

    return query


def kinds_of_step(rows, rank):
    return rows(
        "SELECT DISTINCT allocated_bytes, peak_bytes, live_bytes FROM memory_steps"
        f" WHERE rank = {rank} AND step > 1 AND allocated_bytes > {LARGE} ORDER BY 1"
    )


def test_steps_have_the_same_totals_folded_or_not_and_around_detail(steptrace, folded, rows):
    assert kinds_of_step(rows, 0) == [(ALLOCATED, PEAK, SMALL)]
    changes = rows(
        f"SELECT allocated_blocks FROM memory_site_changes WHERE rank = 0 AND place = '{LABEL}'"
    )
    assert (601,) in changes[changes.index((0,)) :]
    [(allocations,)] = rows("SELECT count(*) FROM memory_blocks WHERE rank = 0")
    assert allocations == 2 * 613
    assert steptrace.json("memory", folded[0], "--rank", 0)["findings"] == []


def test_the_last_frees_of_a_thread_count(steptrace, folded):
    [pool] = steptrace.json("memory", folded[0], "--rank", 0)["pools"]
    assert pool["live_blocks"] == 1  # at the end of the last step, as less was live afterwards


def test_folding_is_explained_and_is_no_difference(steptrace, folded):
    run, first_step = folded
    last = first_step - 1
    assert "without stacks" in steptrace("memory", run, "--rank", 1, "--steps", last).stdout
    words = ("compare", f"{run}@5", f"{run}@{last}", "--rank", 1)
    text = steptrace(*words).stdout
    assert "Nothing was inserted" in text
    assert "only seem to differ (B, rank 1)" in text
    # A real difference keeps its line.
    lines = steptrace.json("compare", f"{run}@{last}", f"{run}@{last + 9}", "--rank", 1)["lines"]
    assert line_of("many_small_tensors.py", "leak") in [line["where"] for line in lines]


def test_a_small_leak_that_begins_later_has_its_line(steptrace, folded):
    run, first_step = folded
    [finding] = steptrace.json("memory", run, "--rank", 1)["findings"]
    assert finding["where"] == line_of("many_small_tensors.py", "leak")
    assert finding["bytes_per_step"] == 4
    # Its first block is what ends the folding.
    assert finding["step"] == first_step + 1


def test_frees_on_another_thread_or_in_a_fork_leave_the_totals_right(rows):
    assert kinds_of_step(rows, 2) == [(ALLOCATED, PEAK, SMALL), (ALLOCATED + SMALL, PEAK, SMALL)]


def test_what_is_held_at_the_end_counts_even_without_exit_handlers(steptrace, folded):
    [pool] = steptrace.json("memory", folded[0], "--rank", 3)["pools"]
    assert (pool["live_bytes"], pool["live_blocks"]) == (8 * SMALL, 8)
