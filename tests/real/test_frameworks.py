"""Jobs as the quick starts of transformers and Lightning would have them, healthy and faulty."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.runs import counts, line_of, steps_by_rank
from support.trouble import Job, troubles

JOBS = Path(__file__).resolve().parent / "jobs"
NAMES = ["finetune.py", "generate.py", "autoencoder.py"]
PIPELINE_TOKENS = 2 * 10


def command(name, folder, *options):
    output = [] if name == "generate.py" else [folder / "output"]
    return [str(word) for word in (sys.executable, JOBS / name, *output, *options)]


def result_of(done):
    return json.loads(done.stdout.splitlines()[-1])


def trace(steptrace, folder, name, *options):
    run = folder / "run"
    done = steptrace("run", "-o", run, "--", *command(name, folder, *options), timeout=900)
    return SimpleNamespace(run=run, done=done, report=steptrace.json("report", run))


def own_findings(report):
    """A busy machine may truly keep a job waiting for a CPU."""
    return [finding for finding in report["findings"] if finding["cause"] != "cpu_contention"]


@pytest.fixture(scope="module")
def healthy(steptrace, tmp_path_factory):
    jobs = {}

    def traced(name):
        if name not in jobs:
            jobs[name] = trace(steptrace, tmp_path_factory.mktemp("healthy"), name)
        return jobs[name]

    return traced


@pytest.mark.parametrize("name", NAMES)
def test_results_are_the_same_bit_for_bit(steptrace, healthy, tmp_path, name):
    plain = subprocess.run(
        command(name, tmp_path), env=steptrace.env(), capture_output=True, text=True, check=True
    )
    assert result_of(healthy(name).done) == result_of(plain)


@pytest.mark.parametrize("name", NAMES)
def test_a_healthy_job_gets_one_line_and_no_note(healthy, name):
    job = healthy(name)
    assert (own_findings(job.report), job.report["notes"]) == ([], [])
    said = [line for line in job.done.stderr.splitlines() if "steptrace: " in line]
    [verdict] = [line for line in said if "waiting for a CPU" not in line]
    assert " finished " in verdict


@pytest.mark.parametrize(("name", "ranks"), [("finetune.py", [0]), ("autoencoder.py", [0, 1])])
def test_training_has_the_librarys_steps_and_every_phase(healthy, name, ranks):
    job = healthy(name)
    assert steps_by_rank(job.report) == dict.fromkeys(ranks, result_of(job.done)["steps"])
    for rank in job.report["ranks"]:
        assert (rank["step_source"], rank["forward_inferred"]) == ("optimizer", False)
        for phase in "loader", "forward", "backward", "optimizer":
            assert rank["mean_phase_ns"][phase] > 0


def test_each_token_is_a_step_also_in_a_pipeline(healthy):
    job = healthy("generate.py")
    assert steps_by_rank(job.report) == {0: len(result_of(job.done)["tokens"]) + PIPELINE_TOKENS}
    assert job.report["ranks"][0]["step_source"] == "model_call"


def test_a_step_holds_all_accumulated_batches(steptrace, healthy):
    operators = counts(steptrace.json("ops", healthy("finetune.py").run, "--steps", "3"))
    assert (operators["NllLossBackward0"], operators["Optimizer.step#AdamW.step"]) == (2, 1)


def test_memory_is_traced_into_the_library(steptrace, healthy):
    text = steptrace("memory", healthy("finetune.py").run).stdout
    assert "of which in step (accelerate/optimizer.py:" in text
    assert "mapped from a file" in text
    assert "transformers/cache_utils.py:" in steptrace("memory", healthy("generate.py").run).stdout


@pytest.mark.parametrize(
    ("name", "options", "rank", "bytes_per_step"),
    [
        ("finetune.py", ["--steps", "12"], 0, 4 * 384 * 384),
        ("generate.py", ["--greedy-only"], 0, 4 * 50257),
        ("autoencoder.py", ["--strategy", "ddp_spawn"], 1, 4 * 64 * 28 * 28),
    ],
)
def test_a_leak_has_its_rank_and_line(steptrace, tmp_path, name, options, rank, bytes_per_step):
    job = trace(steptrace, tmp_path, name, "--fault", "leak", *options)
    [leak] = own_findings(job.report)
    assert (leak["kind"], leak["ranks"]) == ("leak", [rank])
    assert leak["where"] == line_of(JOBS / name, "the leak")
    assert leak["bytes_per_step"] == bytes_per_step
    assert "<string>" not in steptrace("memory", job.run).stdout


def test_a_slow_rank_has_its_line(steptrace, tmp_path):
    [slow] = own_findings(trace(steptrace, tmp_path, "autoencoder.py", "--fault", "slow").report)
    assert (slow["kind"], slow["ranks"]) == ("slow_rank", [1])
    assert slow["where"] == line_of(JOBS / "autoencoder.py", "the delay")
    assert "that line" in slow["advice"]


@pytest.mark.parametrize(("name", "rank"), list(zip(NAMES, [0, 0, 1])))
def test_a_hang_has_its_rank_and_line(steptrace, tmp_path, name, rank):
    where = line_of(JOBS / name, "the hang")
    words = command(name, tmp_path, "--fault", "hang")
    with Job(steptrace, tmp_path, options=(), job=words) as job:
        job.await_words(where)
        [hang] = troubles(steptrace, job.run)
    assert (hang["kind"], hang["ranks"], hang["where"]) == ("hang", [rank], where)


def test_lightning_on_one_device_never_calls_its_module(steptrace, tmp_path):
    job = trace(steptrace, tmp_path, "autoencoder.py", "--devices", "1", "--strategy", "auto")
    [rank] = job.report["ranks"]
    assert (rank["steps"], rank["forward_inferred"]) == (result_of(job.done)["steps"], False)
    assert (own_findings(job.report), job.report["notes"]) == ([], [])
