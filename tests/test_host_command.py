"""`steptrace host` on one real job that fills every table."""

import pytest

from support.runs import line_of, python_job


@pytest.fixture(scope="module")
def run(steptrace, tmp_path_factory):
    run = tmp_path_factory.mktemp("host")
    options = ["--python-function", "__main__:prepare", "--sample-hz", "--host-sys", "cpu,osrt"]
    steptrace("run", "-o", run, *options, "--", *python_job("host_work.py"))
    return run


@pytest.fixture(scope="module")
def tables(steptrace, run):
    return steptrace.json("host", run, "--steps", "2-4")


def test_functions(tables):
    [row] = tables["functions"]
    assert (row["rank"], row["count"], row["where"]) == (0, 6, line_of("host_work.py", "call"))
    assert 10_000_000 <= row["min_ns"] <= row["mean_ns"] <= row["max_ns"]


def test_collections(tables):
    [row] = tables["gc"]
    assert (row["generation"], row["count"], row["uncollectable"]) == (2, 3, 0)
    assert row["collected"] == 150


def test_a_threads_steps_add_up_to_its_row(tables):
    [row] = tables["threads"]
    assert [step["step"] for step in row["steps"]] == [2, 3, 4]
    assert sum(step["on_cpu_ns"] for step in row["steps"]) == row["on_cpu_ns"] > 0


def test_the_busy_function_is_among_the_hot_ones(tables):
    totals = {row["name"]: row["total_ns"] for row in tables["hot_functions"]}
    assert totals["main"] >= totals["spin"] > totals.get("prepare", 0)


def test_the_text_has_every_section_and_obeys_top(steptrace, run):
    text = steptrace("host", run, "--top", "1").stdout
    for title in ["Python functions", "Garbage collection", "Threads", "Other blocking calls"]:
        assert f"{title}, rank 0:" in text
    assert "Counters of rank 0" in text
    hottest = text.partition("CPU samples, rank 0:\n")[2].splitlines()
    assert "see --top" in hottest[2]


def test_a_run_with_no_process(steptrace, tmp_path):
    steptrace("run", "-o", tmp_path, "--host-sys", "cpu", "--duration", "0.3")
    tables = steptrace.json("host", tmp_path)
    assert {row["role"] for row in tables["counters"]} == {"machine"}
    assert tables["threads"] == tables["blocking_calls"] == []
