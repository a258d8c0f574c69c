"""Holistic Trace Analysis reads `export --format kineto` as it reads the profiler's own files."""

import pytest
from hta.trace_analysis import TraceAnalysis

from support.runs import stepping_job
from support.samples import sample


def figures(directory):
    analysis = TraceAnalysis(trace_dir=str(directory))
    overlap = analysis.get_comm_comp_overlap(visualize=False).set_index("rank")
    times = analysis.get_temporal_breakdown(visualize=False).set_index("rank")
    columns = ["idle_time(us)", "compute_time(us)", "non_compute_time(us)"]
    return {
        rank: (overlap.comp_comm_overlap_pctg[rank], *times.loc[rank, columns])
        for rank in overlap.index
    }


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("two-ranks", {0: (11.81, 321378, 106252, 172428), 1: (20.05, 328671, 135548, 136455)}),
        ("a100-nccl", {0: (1.37, 705853, 143836, 166865)}),
    ],
)
def test_export_has_the_overlap_of_the_original(steptrace, tmp_path, name, published):
    original = sample(f"kineto/{name}")
    steptrace("export", original, "--format", "kineto", "-o", tmp_path / "out")
    assert figures(tmp_path / "out") == figures(original) == published


def test_export_of_a_run_loads_with_its_steps(steptrace, tmp_path):
    steptrace("run", "-o", tmp_path / "run", "--", *stepping_job(4))
    steptrace("export", tmp_path / "run", "--format", "kineto", "-o", tmp_path / "out")
    analysis = TraceAnalysis(trace_dir=str(tmp_path / "out"))
    assert analysis.get_profiler_steps()[:3] == [1, 2, 3]
