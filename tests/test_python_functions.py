"""Chosen Python functions: every call is seen, on every version, and the job cannot tell."""

import json
import signal
import subprocess
import sys
from collections import Counter

import pytest

from support.pythons import VERSIONS, find_python
from support.runs import JOBS, line_of, slices, the_one_line, trace_files

CHOSEN = JOBS / "chosen"
ROUNDS = 100
NEVER_MATCHED = "These Python functions never matched, in any process: "
CALLS = {
    "__main__:plain": 3 * ROUNDS,
    "__main__:every_parameter": ROUNDS,
    "__main__:decorated": ROUNDS,
    "__main__:cached": 10,
    "__main__:fails": ROUNDS,
    "__main__:Base.__init__": 2 * ROUNDS,
    "__main__:Base.__getitem__": ROUNDS,
    "__main__:Child.inherited": 2 * ROUNDS,
    "__main__:Child.keyword_only": ROUNDS,
    "__main__:Base.static": ROUNDS,
    "__main__:Child.of_class": ROUNDS,
    "__main__:Base.double": ROUNDS,
    "kinds:one_round": ROUNDS,
    "early:helper": ROUNDS + 1,
    "late:work": ROUNDS + 4,
    "lazy_package:Trainer.train": 1,
    "math:gcd": ROUNDS,
    "time:sleep": ROUNDS,
}

every_version = pytest.mark.parametrize("version", VERSIONS)


def choose(*names):
    return [word for name in names for word in ("--python-function", name)]


def calls(steptrace, run):
    return Counter(piece["name"] for piece in slices(steptrace, run) if ":" in piece["name"])


def function_notes(steptrace, run, *options):
    notes = steptrace.json("report", run, *options)["notes"]
    return [note for note in notes if "timed" in note or "never matched" in note]


def untraced(steptrace, *command):
    result = subprocess.run(command, env=steptrace.env(), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@every_version
def test_every_call_of_every_kind_is_seen(steptrace, tmp_path, version):
    job = [find_python(version), "-B", CHOSEN / "kinds.py"]
    untimed = ["__main__:generator", "__main__:coroutine", "__main__:ROUNDS", "late:missing"]
    options = choose(*CALLS, *untimed, "builtins:str.partition")
    assert steptrace("run", "-o", tmp_path, *options, *job).stdout == untraced(steptrace, *job)
    seen = calls(steptrace, tmp_path)
    assert seen.pop("builtins:str.partition") >= ROUNDS  # Python's own modules call it too
    unfit = ["__main__:Base.double"] if version == "3.14" else []  # a property
    assert seen == {name: count for name, count in CALLS.items() if name not in unfit}
    assert function_notes(steptrace, tmp_path) == [
        "Generators and coroutines are not timed, as a call only creates them: "
        "__main__:generator, __main__:coroutine.",
        "These names were found, but not as functions that can be timed: "
        + ", ".join([*unfit, "__main__:ROUNDS."]),
        NEVER_MATCHED + "late:missing.",
    ]
    first = next(s for s in slices(steptrace, tmp_path) if s["name"] == "__main__:plain")
    assert line_of("chosen/kinds.py", "calls plain") in first["args"]["stack"]
    assert first["args"]["stack"].count("one_round") == 1


@every_version
def test_the_job_cannot_tell(steptrace, tmp_path, version):
    job = [find_python(version), "-B", CHOSEN / "introspection.py"]
    options = choose("__main__:subject", "__main__:recurse", "math:gcd")
    assert steptrace("run", "-o", tmp_path, *options, *job).stdout == untraced(steptrace, *job)
    seen = calls(steptrace, tmp_path)
    assert seen["__main__:subject"] >= 7
    assert seen["__main__:recurse"] > 64
    [note] = function_notes(steptrace, tmp_path)
    assert "nested over 64 deep" in note


@every_version
@pytest.mark.parametrize("way", ["-c", "-S -c", "-I -c", "-m", "-m cProfile -o /dev/null"])
def test_every_way_of_starting(steptrace, tmp_path, version, way):
    source = "def f(): pass\nf(); f()"
    (tmp_path / "job.py").write_text(source)
    what = source if way.endswith("-c") else "job" if way == "-m" else "job.py"
    job = [find_python(version), *way.split(), what]
    steptrace("run", "-o", "run", *choose("__main__:f"), *job, cwd=tmp_path)
    assert calls(steptrace, tmp_path / "run") == {"__main__:f": 2}


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_match_in_a_child_counts_for_the_job(steptrace, tmp_path, method):
    job = [sys.executable, "-B", CHOSEN / "children.py", method]
    steptrace("run", "-o", tmp_path, *choose("late:work", "__main__:in_child"), *job)
    assert calls(steptrace, tmp_path) == {"late:work": 1, "__main__:in_child": 1}
    assert function_notes(steptrace, tmp_path) == []


def test_a_killed_job_that_recorded_nothing_still_says_what_matched(steptrace, tmp_path):
    job = [sys.executable, "-c", "import os\ndef f(): pass\nos.kill(os.getpid(), 9)"]
    options = choose("__main__:f", "__main__:g", "absent:f")
    result = steptrace("run", "-o", tmp_path, *options, *job, check=False)
    assert result.returncode == -signal.SIGKILL
    assert function_notes(steptrace, tmp_path) == [NEVER_MATCHED + "__main__:g, absent:f."]
    assert NEVER_MATCHED in result.stderr


def test_a_list_file_in_either_syntax(steptrace, tmp_path):
    (tmp_path / "list").write_text(
        "# sysTrace's\nGC\njson@decoder@JSONDecoder@decode\r\n\n  json:dumps  # ours\njson@dumps"
    )
    job = ["sh", "-c", f"cd /; {sys.executable} -c 'import json; json.loads(json.dumps(1))'"]
    steptrace("run", "-o", "run", "--python-function-list", "list", *job, cwd=tmp_path)
    assert calls(steptrace, tmp_path / "run") == {
        "json:decoder.JSONDecoder.decode": 1,
        "json:dumps": 1,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (choose("json.dumps"), "'json.dumps' is not of the form module:function"),
        (choose("json:"), "'json:' is not of the form"),
        (choose("a:b..c"), "'a:b..c' is not of the form"),
        (choose(",".join(f"m:f{i}" for i in range(201))), "the limit is 200"),
        (["--python-function-list", "absent"], "cannot read the function list"),
        (["--python-function-list", "."], "is not a regular file"),
        (["--python-function-list", "list"], "list, line 2: 'a b' is not of the form"),
    ],
)
def test_a_bad_entry_stops_the_launch(steptrace, tmp_path, options, message):
    (tmp_path / "list").write_text("a:b\na b\n")
    result = steptrace("run", *options, "touch", "started", cwd=tmp_path, check=False)
    assert message in the_one_line(result, 2)
    assert not (tmp_path / "started").exists()


def test_without_the_launcher_a_bad_entry_is_a_note(steptrace, tmp_path):
    variables = {
        "LD_PRELOAD": steptrace.library,
        "STEPTRACE_OUTPUT": tmp_path,
        "STEPTRACE_PYTHON_FUNCTION": "nonsense,__main__:f",
    }
    job = [sys.executable, "-c", "def f(): pass\nf()"]
    subprocess.run(job, env=steptrace.env(variables), check=True)
    assert calls(steptrace, tmp_path) == {"__main__:f": 1}
    [note] = function_notes(steptrace, tmp_path)
    assert "'nonsense' is not of the form" in note


@every_version
def test_a_process_with_nothing_to_record_leaves_no_file(steptrace, tmp_path, version):
    variables = {"LD_PRELOAD": steptrace.library, "STEPTRACE_OUTPUT": tmp_path / "run"}
    job = [find_python(version), "-c", "import gc, json; gc.collect()"]
    subprocess.run(job, env=steptrace.env(variables), check=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("option", ["--sample-hz=50", "--host-sys=cpu"])
def test_watching_the_host_takes_in_every_python_and_its_forks(steptrace, tmp_path, option):
    source = "import os\nchild = os.fork()\nif child: print(os.getpid(), os.wait()[0])"
    pids = steptrace("run", "-o", tmp_path, option, sys.executable, "-c", source).stdout.split()
    assert len(pids) == 2
    assert {file.name.split("-")[0] for file in trace_files(tmp_path)} >= set(pids)


@pytest.mark.torch
@pytest.mark.long
def test_dynamo_does_the_same_and_saves_are_timed_unasked(steptrace, tmp_path):
    job = [sys.executable, CHOSEN / "compiled.py"]
    options = choose(*(f"__main__:{f}" for f in ("inlined", "whole", "broken", "defined_last")))
    traced = steptrace("run", "-o", tmp_path, *options, *job)
    assert json.loads(traced.stdout) == json.loads(untraced(steptrace, *job))
    assert calls(steptrace, tmp_path)["__main__:inlined"] == 1
    saves = [piece for piece in slices(steptrace, tmp_path) if piece["name"] == "torch:save"]
    assert len(saves) == 20
    assert all(line_of("chosen/compiled.py", "saves") in s["args"]["stack"] for s in saves)
    assert function_notes(steptrace, tmp_path) == []


@pytest.mark.torch
def test_choosing_what_the_torch_probe_hooks_keeps_both(steptrace, tmp_path):
    names = ["torch.utils.data.dataloader@_BaseDataLoaderIter@__next__", "torch:nn.Linear.__call__"]
    source = (
        "import torch\n"
        "model = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.ReLU())\n"
        "for x in torch.utils.data.DataLoader(torch.ones(5, 1)): model(x)"
    )
    steptrace("run", "-o", tmp_path, *choose(*names), sys.executable, "-c", source)
    seen = calls(steptrace, tmp_path)
    assert seen["torch.utils.data.dataloader:_BaseDataLoaderIter.__next__"] == 6
    assert seen["torch:nn.Linear.__call__"] == 5
    assert steptrace.json("report", tmp_path)["ranks"][0]["steps"] == 5
