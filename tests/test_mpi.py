"""MPI's calls, against what the job really did. STEPTRACE_MPIS names more MPIs' bin folders."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.collectives import Communication, holds
from support.runs import JOBS, line_of, python_job, steps_by_rank

INSTALLED = shutil.which("mpirun") or shutil.which("/usr/lib64/openmpi/bin/mpirun")
FOLDERS = [os.path.dirname(INSTALLED or ""), *os.environ.get("STEPTRACE_MPIS", "").split()]
OPEN_MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    "OMPI_MCA_rmaps_base_oversubscribe": 1,
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": 1,
}


class Mpi:
    def __init__(self, steptrace, folder, directory):
        self.steptrace, self.folder, self.directory = steptrace, folder, directory
        self.program = self.compile("scenarios.c", "-I", JOBS.parent.parent / "include", "-ldl")

    def compile(self, source, *flags):
        output = self.directory / Path(source).stem
        command = [self.folder / "mpicc", JOBS / "mpi" / source, "-o", output, *flags]
        command.append(f"-Wl,-rpath,{self.folder.parent}/lib")
        subprocess.run(command, check=True, env={**os.environ, "MPICH_CC": "cc"})
        return output

    def trace(self, name, *job, env=None):
        run = self.directory / f"{name}.run"
        command = [self.folder / "mpirun", "-n", 3, *(job or [self.program, name])]
        result = self.steptrace(
            "run", "-o", run, "--", *command, env=OPEN_MPI_SETTINGS | (env or {})
        )
        found = Communication(self.steptrace, run)
        found.output, found.report = result.stdout, self.steptrace.json("report", run)
        return found


@pytest.fixture(scope="module", params=FOLDERS)
def mpi(steptrace, tmp_path_factory, request):
    if not request.param or not (Path(request.param) / "mpicc").exists():
        pytest.skip("no mpirun and mpicc: install Open MPI")
    return Mpi(steptrace, Path(request.param), tmp_path_factory.mktemp("mpi"))


def test_each_collective_has_its_bytes_root_and_wait(mpi):
    job = mpi.trace("collectives")
    job.check_that_all_match()
    for rank in range(3):
        own = 4 * (rank + 1)
        assert job.calls(rank, "operation", "bytes", "peer") == [
            ("all_reduce", 20, -1),
            ("broadcast", 24, 2),
            ("reduce", 24, 1),
            ("barrier", 0, -1),
            ("gather", 16, 1),
            ("gather", own, 1),
            ("scatter", 24, 1),
            ("scatter", own, 1),
            ("all_gather", 28, -1),
            ("all_gather", own, -1),
            ("all_to_all", 36, -1),
            ("all_to_all", 24, -1),
            ("all_to_all", 24, -1),
            ("reduce_scatter", 24, -1),
            ("reduce_scatter", 48, -1),
            ("scan", 8, -1),
            ("all_reduce", 32, -1),
            ("broadcast", 36, 0),
            ("barrier", 0, -1),
        ]
        assert set(job.calls(rank, "group", "members", "timed_by")) == {("world", "0-2", "mpi")}
        waits = job.spans(rank, "wait")
        assert [waits[0]["name"], waits[-1]["name"]] == ["MPI_Allreduce", "MPI_Waitall"]
        for call, wait in zip(job.calls(rank), waits + waits[-1:] * 2, strict=True):
            assert call["issued"]["ns"] <= wait["begin_ns"]
            assert holds(wait, call["finished"]["ns"])


def test_every_message_finds_its_other_end(mpi):
    job = mpi.trace("messages")
    job.check_that_all_match()
    for rank in range(3):
        sizes = {1: [4, 8], 2: [0, 4, 8, 12, 16, 20, 24], 3: [4] * 100, 4: [16] * 3}
        for tag, expected in sizes.items():
            received = job.calls(rank, "peer", "bytes", operation="recv", tag=tag)
            assert received == [((rank - 1) % 3, size) for size in expected]
    last = job.calls(0, operation="recv")[-2:]
    assert sorted((c["peer"], c["tag"], c["bytes"]) for c in last) == [(1, 11, 4), (2, 12, 8)]
    assert {(c["issued"]["peer"], c["issued"]["sequence"]) for c in last} == {(-1, -1)}


def test_communicators_are_named_alike_on_all_members(mpi):
    job = mpi.trace("communicators")
    job.check_that_all_match()
    assert job.calls(2, "bytes", "group", "members", "peer") == [
        (1, "world.1", "0-2", 0),
        (2, "world.2", "0-2", 0),
        (3, "world.3", "1-2", 1),
        (4, "world.4", "2,0", 2),
        (5, "world.tag7", "2,0", 2),
        (6, "world.tag7#2", "2,0", 2),
        (7, "world.5.1", "2,1", 2),
        (8, "world.5.2", "2,1,0", 2),
        (9, "world.6", "0-2", 0),
    ]


def test_errors_reach_the_job_and_fail_their_calls(mpi):
    job = mpi.trace("errors")
    assert job.calls(1, "operation", "sequence", "failed") == [
        ("broadcast", 0, 1),
        ("recv", -1, 1),  # cancelled, so the next has its number
        ("barrier", 1, 0),
        ("send", 0, 0),
        ("recv", 0, 0),
        ("recv", 0, 1),  # too short
        ("send", 0, 0),
    ]
    assert any("it joins two groups" in note for note in job.report["notes"])
    assert job.spans(1, "wait")[-1]["name"] == "MPI_Barrier"


def test_large_counts_work_whether_or_not_the_library_has_them(mpi):
    assert mpi.trace("large_counts").calls(1, "operation", "bytes") == [("all_reduce", 12)]


def test_a_round_of_a_solver_is_one_step_on_all_ranks(mpi):
    job = mpi.trace("solver")
    for rank in job.report["ranks"]:
        assert (rank["step_source"], rank["first_step"], rank["last_step"]) == ("collective", 3, 60)
        gathers = job.calls(rank["rank"], "issuing_step", "step", operation="all_gather")
        assert gathers == [(max(round, 3),) * 2 for round in range(1, 61)]


def test_marks_win_over_collectives(mpi):
    report = mpi.trace("marked").report
    assert steps_by_rank(report) == {0: 2, 1: 2, 2: 2}
    assert {rank["step_source"] for rank in report["ranks"]} == {"mark"}


def test_the_rank_is_that_of_the_world_whatever_the_variables_say(mpi):
    job = mpi.trace("stale", mpi.program, "solver", env={"RANK": 7})
    job.check_that_all_match()
    assert [(r["rank"], r["rank_source"]) for r in job.report["ranks"]] == [
        (rank, "mpi") for rank in range(3)
    ]


def test_another_profiler_still_sees_its_calls(mpi):
    tool = mpi.compile("tool.c", "-shared", "-fPIC")
    preload = f"LD_PRELOAD={mpi.steptrace.library}:{tool}"
    job = mpi.trace("tool", "env", preload, mpi.program, "collectives")
    assert job.output.count("the tool saw a barrier") == 3
    assert len(job.calls(0, operation="barrier")) == 2


@pytest.mark.skipif(not importlib.util.find_spec("mpi4py"), reason="no mpi4py")
def test_mpi4py(mpi):
    library_path = {"LD_LIBRARY_PATH": mpi.folder.parent / "lib"}
    job = mpi.trace("mpi4py", *python_job("mpi4py_job.py"), env=library_path)
    job.check_that_all_match()
    assert job.calls(2, "members", "bytes", operation="all_reduce") == [("0-2", 16)] * 10
    assert job.calls(2, "members", operation="barrier") == [("0,2",)] * 10
    assert job.calls(2, "peer", "tag", operation="recv") == [(1, 4)]
    assert [rank["last_step"] for rank in job.report["ranks"]] == [10] * 3
    assert job.calls(2)[0]["where"] == line_of("mpi4py_job.py", "Allreduce")


def test_a_process_without_mpi_finds_none(steptrace, tmp_path):
    code = """
import ctypes
process = ctypes.CDLL(None)
names = "Init Init_thread Initialized Finalize Finalized Abort Comm_rank Comm_size Get_version"
assert not [name for name in names.split() if hasattr(process, "MPI_" + name)]
assert not hasattr(process, "PMPI_Barrier")
assert process.MPI_Barrier(0) != 0
"""
    assert steptrace("run", "-o", tmp_path, "--", sys.executable, "-c", code).returncode == 0


def test_libraries_with_a_private_mpi_or_gloo_each_reach_their_own(steptrace, tmp_path):
    stubs = [tmp_path / f"stub{answer}.so" for answer in (10, 20)]
    for stub, answer in zip(stubs, (10, 20)):
        source = JOBS / "mpi" / "stub.c"
        subprocess.run(
            ["cc", "-shared", "-fPIC", f"-DANSWER={answer}", source, "-o", stub], check=True
        )
    code = "import ctypes, sys; print([ctypes.CDLL(s).call_own_barrier() for s in sys.argv[1:]])"
    result = steptrace("run", "-o", tmp_path / "run", "--", sys.executable, "-c", code, *stubs * 2)
    assert result.stdout == "[1012, 2022, 1012, 2022]\n"
