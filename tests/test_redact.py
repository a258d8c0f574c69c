"""--redact leaves no private word in any byte of any result, and changes no verdict."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.runs import JOBS, line_of, marks_job, stepping_job, the_one_line
from support.samples import sample

STORED = Path(__file__).parent / "formats" / "1" / "run"
CANARY = re.compile(rb"cnry|10\.99\.88|987654321", re.I)
HOSTS = "cnryfirst", "cnryhost.cnrylab.example.org"


def formats(steptrace):
    listed = re.search(r"-f, --format NAME +(.*)", steptrace("export", "--help").stdout)[1]
    return listed.split(", ")


def bytes_under(path):
    for file in sorted(path.rglob("*")):
        yield os.fsencode(file.relative_to(path))
        if file.is_file():
            content = file.read_bytes()
            yield gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def results(steptrace, run, out, *flags):
    """All the bytes of each thing that can be made of the run."""
    readers = ["report", "ops", "host", "memory"]
    commands = [[name, run, *form] for name in readers for form in ([], ["--json"])]
    commands += [["compare", run, run, *form] for form in ([], ["--json"])]
    commands += [["export", run, "--format", name, "-o", "to"] for name in formats(steptrace)]
    commands += [
        ["export", run, "--format", "flamegraph", "--cpu", "--baseline", run, "-o", "to"],
        ["sql", run, "SELECT * FROM run, processes, notes"],
        ["msleaks", "--analyze", run, "--device=cpu,npu", "--call-stack=python", "--output=to"],
        ["report", run, "--html", "to"],
        ["compare", run, run, "--html", "to"],
    ]
    for number, command in enumerate(commands):
        folder = out / str(number)
        folder.mkdir(parents=True)
        done = steptrace(*command, *flags, cwd=folder, check=False)
        name = " ".join(word for word in command if isinstance(word, str))
        if done.returncode == 0:
            written = list(bytes_under(folder))
            # Without flags only the result itself, to show that the search can find a canary there.
            printed = done.stdout + done.stderr if flags else "" if written else done.stdout
            yield name, b"\n".join([printed.encode(), *written])


def leaks(made, pattern):
    found = {name: pattern.search(content) for name, content in made.items()}
    return {k: m.string[max(m.start() - 60, 0) : m.end() + 60] for k, m in found.items() if m}


@pytest.fixture(scope="module")
def run(steptrace, tmp_path_factory):
    project = tmp_path_factory.mktemp("redact") / "home" / "cnryuser" / "my cnryproject"
    data = project / "cnrydata" / "shard.bin"
    data.parent.mkdir(parents=True)
    data.write_bytes(bytes(1 << 20))
    script = shutil.copy(JOBS / "canaries.py", project)
    steptrace(
        *["run", "-o", "first", "--run-id", "cnryjob-987654321", "--host-heap", "--sample-hz=500"],
        *["--host-sys", "cpu,mem,osrt", "--osrt-threshold", "0.001", "--"],
        *["sh", "-c", 'RANK=0 "$@" & RANK=1 "$@"; wait', "sh", sys.executable, script, data],
        *["--name", "cnry-exp7", "--lr=cnryrate"],
        env={"MASTER_ADDR": "cnrymaster", "MASTER_PORT": 1, "PYTORCH_ALLOC_CONF": "cnry:1"},
        cwd=project,
    )
    move = steptrace.build / "jobs" / "move_ranks"
    subprocess.check_call([move, "first", "second", "0", HOSTS[0], "0", "0"], cwd=project)
    subprocess.check_call([move, "second", "cnryrun", "1", HOSTS[1], "0", "0"], cwd=project)
    # Notes name the files that cannot be read.
    (project / "cnryrun" / "cnrylost").mkdir()
    (project / "cnryrun" / "cnrylost" / "1-1.000000.stt").write_text("no trace")
    return project / "cnryrun"


def test_no_result_holds_a_canary(steptrace, run, tmp_path):
    plain = dict(results(steptrace, run, tmp_path / "plain"))
    redacted = dict(results(steptrace, run, tmp_path / "redacted", "--redact"))
    assert len(plain) >= 22
    assert leaks(plain, CANARY).keys() == plain.keys() == redacted.keys()
    assert leaks(redacted, CANARY) == {}


def test_what_is_kept(steptrace, run):
    def column(query):
        rows = steptrace.json("sql", run, query, "--redact")["rows"]
        return {value for row in rows for value in row.values()}

    assert column("SELECT rank || host FROM ranks") == {"0host-1", "1host-2"}
    assert column("SELECT name FROM spans WHERE kind = 'range'") == {
        "train/forward",
        "read shard.bin",
    }
    assert "shard.bin" in column("SELECT file FROM blocking_calls")
    assert "io-user" in {(name or "")[:7] for name in column("SELECT name FROM threads")}
    assert "canaries.py" in column("SELECT file FROM stacks")
    [crash] = [f for f in steptrace.json("report", run, "--redact")["findings"] if "exception" in f]
    assert crash["where"] == Path(line_of("canaries.py", "raise")).name
    assert re.fullmatch(r"OSError: no shard.bin on host-2: ask address-\d+", crash["exception"])
    [rank] = steptrace.json("report", run, "--redact", "--rank", "1")["ranks"]
    assert (rank["host"], rank["command"]) == ("host-2", None)


def without_texts(value):
    """Its numbers and verdicts, with a file's base name for its path."""
    texts = {"id", "message", "evidence", "notes", "host", "node", "command", "program", "stack"}
    texts |= {"exception", "group", "stacks"}
    if isinstance(value, dict):
        return {k: without_texts(v) for k, v in value.items() if k not in texts}
    if isinstance(value, list):
        return sorted(map(without_texts, value), key=lambda item: json.dumps(item))
    # A native place reads "function (library)".
    return re.sub(r"[^(]*/", "", value) if isinstance(value, str) else value


@pytest.mark.parametrize("command", ["report", "memory", "ops"])
def test_verdicts_and_figures_stay(steptrace, run, command):
    for path in run, STORED:
        plain, redacted = (steptrace.json(command, path, *flag) for flag in ([], ["--redact"]))
        assert without_texts(redacted) == without_texts(plain)
        assert len(redacted["notes"]) == len(plain["notes"])


def test_compare_still_tells_which_setting_differs(steptrace, run):
    result = steptrace("compare", run, STORED, "--rank", "0", "--redact").stdout
    assert re.search(r"PYTORCH_ALLOC_CONF.* value-\d", result)
    assert "run-1" in result and "run-2" in result


def test_a_missing_node_is_still_named(steptrace, tmp_path):
    slurm = {"JOB_ID": 987654321, "STEP_ID": 0, "PROCID": 0, "NODEID": 0, "LOCALID": 0}
    slurm |= {"NTASKS": 2, "STEP_NUM_TASKS": 2, "STEP_NODELIST": "cnrynode[1-2]"}
    env = {f"SLURM_{name}": value for name, value in slurm.items()}
    steptrace("run", "-o", tmp_path, "--", *stepping_job(2), env=env)
    assert "nothing is here from cnrynode2." in steptrace("report", tmp_path).stdout
    redacted = steptrace("report", tmp_path, "--redact").stdout
    assert "nothing is here from host-3." in redacted and not CANARY.search(redacted.encode())


def test_an_earlier_attempts_death_is_told_and_redacted(steptrace, tmp_path):
    dies = marks_job("steptrace.step(); raise OSError('no /cnrydata/x.bin at 10.99.88.1')")
    for job in dies, stepping_job(2):
        steptrace("run", "-o", tmp_path, "--", *job, check=False)
    redacted = steptrace("report", tmp_path, "--redact").stdout
    assert "OSError: no x.bin at address-" in redacted and not CANARY.search(redacted.encode())


def test_a_relative_path_is_not_taken_for_a_word(steptrace, run, tmp_path):
    shutil.copytree(run, tmp_path / "out")
    notes = steptrace.json("report", "out", "--redact", cwd=tmp_path)["notes"]
    assert any(re.match(r"A process is left out: .*path-\d", note) for note in notes)
    assert not CANARY.search(str(notes).encode())


def test_a_database_is_redacted_when_it_is_written(steptrace, run, tmp_path):
    database, query = tmp_path / "x.db", "SELECT redacted FROM run"
    steptrace("export", run, "--format", "sqlite", "-o", database)
    refusal = the_one_line(steptrace("sql", database, query, "--redact", check=False), 1)
    assert "export the run with --redact" in refusal
    steptrace("export", run, "--format", "sqlite", "-o", database, "--redact")
    assert steptrace.json("sql", database, query, "--redact")["rows"] == [{"redacted": 1}]


def test_an_imported_files_name_and_metadata(steptrace, tmp_path):
    events = [
        {"cat": "user_annotation", "name": "ProfilerStep#1", "ts": 0, "dur": 90},
        {"cat": "user_annotation", "name": "load /cnrydata/x.bin on cnryhost", "ts": 5, "dur": 9},
        {"cat": "cpu_op", "name": "aten::add", "ts": 20, "dur": 9},
        {"cat": "cpu_op", "name": "aten::mul", "ts": 40, "dur": 9},
    ]
    trace = {"schemaVersion": 1, "host_name": "cnryhost", "traceName": "/cnrydata/cnry.json"}
    trace["traceEvents"] = [{"ph": "X", "pid": 7, "tid": 7, **event} for event in events]
    folder = tmp_path / "cnry traces"
    folder.mkdir()
    (folder / "cnryother_7.pt.trace.json").write_text(json.dumps(trace)[:-20])
    made = dict(results(steptrace, folder, tmp_path / "made", "--redact"))
    assert b"load x.bin on host-1" in made["ops"] and b"path-1 is cut off" in made["ops"]
    assert leaks(made, CANARY) == {}


@pytest.mark.long
@pytest.mark.parametrize(
    "name", ["kineto/alexnet", "torch_npu/two-ranks", "msleaks/leak-pair", "memory-snapshot/npu"]
)
def test_real_files_of_other_profilers(steptrace, name, tmp_path):
    path = sample(name)
    for command in "report", "memory":
        plain, redacted = (steptrace.json(command, path, *flag) for flag in ([], ["--redact"]))
        assert without_texts(redacted) == without_texts(plain)
    hosts = {rank["host"] for rank in steptrace.json("report", path)["ranks"]} - {None}
    private = [str(path.parent), "/home/", "/usr/local/", "/root/", "/opt/", *hosts]
    made = dict(results(steptrace, path, tmp_path, "--redact"))
    assert leaks(made, re.compile("|".join(map(re.escape, private)).encode())) == {}
