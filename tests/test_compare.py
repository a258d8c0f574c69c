"""Differences planted in a PyTorch job, each named with its line and its exact bytes."""

import sys

import pytest

from support.runs import JOBS, marks_job, python_job, stepping_job, the_one_line

JOB = JOBS / "compare_training.py"
LEAK, DROP, GROW, STORAGE = 256 * 1024 * 4, 8 * 1024 * 4, 2000 * 4, 5000
ALLOCATOR = "PYTORCH_CUDA_ALLOC_CONF"


def line_of(word):
    lines = JOB.read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if line.endswith(f"# {word}")]
    return f"{JOB}:{number}"


def difference(row, field):
    return (row[f"b_{field}"] or 0) - (row[f"a_{field}"] or 0)


def memory_differences(result):
    return [
        (row["change"], row["where"], difference(row, "bytes"), difference(row, "kept_bytes"))
        for row in result["rows"]
        if difference(row, "bytes") or difference(row, "kept_bytes")
    ]


PLANTED = [
    ("inserted", line_of("leak"), LEAK, LEAK),
    ("removed", line_of("drop"), -DROP, 0),
    ("changed", line_of("storage"), STORAGE, STORAGE),
    ("changed", line_of("grow"), GROW, 0),
]
PLANTED_BY_STACK = [*PLANTED[:2], ("inserted", *PLANTED[2][1:]), PLANTED[3]]


@pytest.fixture(scope="module")
def runs(steptrace, tmp_path_factory):
    """At the default level, which records the operators of step 3."""
    before, after = (tmp_path_factory.mktemp("compare") / name for name in ["v@1", "v@2"])
    steptrace("run", "-o", before, *python_job(JOB.name), env={ALLOCATOR: "max_split_size_mb:64"})
    job = python_job(JOB.name, "leak", "drop", "grow", "storage")
    steptrace("run", "-o", after, *job, env={ALLOCATOR: "expandable_segments:True"})
    return before, after


@pytest.mark.torch
def test_two_runs_differ_in_what_was_planted_and_nothing_else(steptrace, runs):
    result = steptrace.json("compare", *runs)
    [rank] = result["ranks"]
    assert (rank["by"], rank["a_step"], rank["b_step"]) == ("operator", 3, 3)
    assert memory_differences(result) == PLANTED
    assert result["allocated_bytes_diff"] == LEAK - DROP + GROW + STORAGE
    assert result["live_bytes_diff"] == 3 * LEAK + STORAGE
    assert 3 * LEAK - DROP < result["peak_bytes_diff"] <= 3 * LEAK + GROW + 2 * STORAGE
    leak, _, outside, _ = result["rows"][:4]
    assert leak["within"] == "aten::clone"
    assert leak["a_bytes"] is leak["a_kept_bytes"] is leak["a_ns"] is None
    assert outside["name"] == "outside operators"
    assert {line["where"] for line in result["lines"] if line["allocated_bytes_diff"]} == {
        where for _, where, _, _ in PLANTED
    }
    assert result["settings"] == [
        {"name": ALLOCATOR, "a": "max_split_size_mb:64", "b": "expandable_segments:True"}
    ]


@pytest.mark.torch
@pytest.mark.parametrize("options", ["--by=operator", "--by=kernel", "--by=stack", "--sequence"])
def test_rows_add_up_to_the_totals(steptrace, runs, options):
    result = steptrace.json("compare", *runs, options)
    [rank] = result["ranks"]
    times = [] if rank["by"] == "stack" else ["a_ns", "b_ns"]
    for field in ["a_bytes", "b_bytes", "a_kept_bytes", "b_kept_bytes", *times]:
        assert sum(row[field] or 0 for row in result["rows"]) == rank[field] > 0
    assert "operator not recorded" not in {row["name"] for row in result["rows"]}
    planted = PLANTED_BY_STACK if rank["by"] == "stack" else PLANTED
    assert sorted(memory_differences(result)) == sorted(planted)


@pytest.mark.torch
def test_the_sequence_has_the_new_call_between_its_equal_neighbours(steptrace, runs):
    rows = steptrace.json("compare", *runs, "--sequence")["rows"]
    clones = [(row["change"], row["b_inputs"]) for row in rows if row["name"] == "aten::clone"]
    assert clones[:3] == [
        ("same", "float32[16, 64], -"),
        ("inserted", "float32[256, 1024], -"),
        ("same", "float32[16, 64], -"),
    ]


@pytest.mark.torch
def test_steps_without_operators_are_compared_by_stack(steptrace, runs):
    result = steptrace.json("compare", *runs, "--steps", "5")
    assert result["ranks"][0]["by"] == "stack"
    assert memory_differences(result) == PLANTED_BY_STACK
    assert result["live_bytes_diff"] == 5 * LEAK + STORAGE
    assert any("rows are by stack" in note for note in result["notes"])


@pytest.mark.torch
def test_two_steps_of_one_run_differ_by_the_leak_between_them(steptrace, runs):
    result = steptrace.json("compare", f"{runs[1]}@3", f"{runs[1]}@6")
    assert memory_differences(result) == result["settings"] == []
    assert result["live_bytes_diff"] == result["peak_bytes_diff"] == 3 * LEAK
    assert [line["where"] for line in result["lines"]] == [line_of("leak")]


@pytest.mark.torch
def test_the_text_leads_with_the_setting_and_the_line(steptrace, runs):
    _, settings, rows, *_ = steptrace("compare", *runs).stdout.split("\n\n")
    assert (
        settings == f"Changed: {ALLOCATOR}, from max_split_size_mb:64 to expandable_segments:True"
    )
    first = rows.splitlines()[2].split()
    assert first[:7] == ["0", "inserted", "1", "+1.00", "MiB", "+1.00", "MiB"]
    assert first[-2:] == ["aten::clone", line_of("leak")]
    assert "Nothing was inserted" in steptrace("compare", runs[0], runs[0]).stdout


@pytest.mark.torch
@pytest.mark.long
def test_attempts_without_steps_are_compared_whole(steptrace, tmp_path):
    steptrace("run", "-o", tmp_path, *marks_job("steptrace.mark('no tensors')"))
    job = "import torch\nx = torch.ones(1000)\nfor _ in range(3): x.neg()"
    steptrace("run", "-o", tmp_path, "--level", "op", sys.executable, "-c", job)
    result = steptrace.json("compare", tmp_path, tmp_path, "--attempt-a", 1)
    assert result["ranks"][0]["a_step"] is result["ranks"][0]["b_step"] is None
    assert ("inserted", "<string>:3", 3 * 4000, 0) in memory_differences(result)
    assert result["settings"][0]["name"] == "framework"
    rows = steptrace.json("compare", tmp_path, tmp_path)["rows"]
    [neg] = [row for row in rows if row["name"] == "aten::neg"]
    assert (neg["change"], neg["count"], neg["b_bytes"]) == ("same", 3, 3 * 4000)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["run", "run@9"], 1, "B: step 9 was not recorded; rank 0 has steps 1-4"),
        (["run", "run", "--rank", "2"], 1, "A: no such rank was recorded; the run has rank 0"),
        (["run", "absent@x"], 1, "absent@x"),
        (["run@x", "run"], 2, "'x' after '@' is not the number of a step"),
        (["run"], 2, "two runs are expected"),
        (["run", "run", "--by", "line"], 2, "is not operator, kernel or stack"),
    ],
)
def test_mistakes_get_one_line(steptrace, tmp_path, words, status, message):
    steptrace("run", "-o", tmp_path / "run", *stepping_job(4))
    assert message in the_one_line(steptrace("compare", *words, cwd=tmp_path, check=False), status)
