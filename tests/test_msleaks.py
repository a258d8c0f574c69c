"""`steptrace msleaks`: on a real PyTorch job, on stand-ins for an NPU, and on dumps."""

import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from support.msleaks import Dump, compare, read_dump
from support.runs import line_of, python_job
from support.samples import sample

JOB = "wasteful_training.py"
KB = 1024
LEAK = re.compile(r"Direct (.+) leak of ([\d.]+) Mb\(s\) at 0x(\w+) in kernel_\d+ at step (\d+)\.")


def leaked(text):
    return [(int(step), round(float(mb) * KB)) for _, mb, _, step in LEAK.findall(text)]


def the_dump(folder):
    [path] = folder.glob("leaksDumpResults/dump/leaks_dump_*")
    return path


@pytest.fixture(scope="module")
def job(steptrace, tmp_path_factory):
    """Steps 2 to 4 and 6, with everything on and the options after the application."""
    folder = tmp_path_factory.mktemp("msleaks")
    result = steptrace(
        "msleaks",
        "--analysis=leaks,decompose\uff0cinefficient,oom:2",
        *python_job(JOB, "oom", "--lr=3"),
        *("--steps=2,3,4,6", "--events", "alloc,free,launch,access", "--call-stack=python:1"),
        cwd=folder,
    )
    result.dump, result.folder = the_dump(folder), folder
    [result.run] = folder.glob("leaksDumpResults/steptrace_*")
    result.rows = read_dump(result.dump)
    result.blocks = [row for row in result.rows if row["Event"] == "MALLOC"]
    return result


def of_size(job, kb):
    return [row for row in job.blocks if row["size"] == str(kb * KB)]


@pytest.mark.torch
def test_the_application_keeps_its_own_options(job):
    assert "arguments: oom --lr=3\n" in job.stdout
    assert re.fullmatch(r"leaks_dump_\d{14}\.csv", job.dump.name)


@pytest.mark.torch
def test_lists_the_leaked_blocks_of_the_chosen_steps_and_no_cache(job):
    assert leaked(job.stdout) == [(step, 1024) for step in (2, 3, 4, 6)]
    assert {int(address, 16) for _, _, address, _ in LEAK.findall(job.stdout)} == {
        int(row["Ptr"], 16) for row in of_size(job, 1024)
    }
    assert "====== ERROR: Detected memory leaks on device 0 ======" in job.stdout
    assert "====== SUMMARY: 4 Mb(s) leaked in 4 allocation(s) ======" in job.stdout
    assert f"{line_of(JOB, 'leaks')} leaks 1.00 MiB a step" in job.stdout
    assert " since step 1, 8.00 MiB by step 8.\n" in job.stdout
    assert "steady growth: 305 KiB in 1 block." in job.stdout


@pytest.mark.torch
@pytest.mark.parametrize(
    ("kb", "waste", "line"),
    [
        (301, "early_allocation", "allocated early"),
        (302, "late_deallocation", "freed late"),
        (303, None, "in time"),
        (304, "temporary_idleness", "long idle"),
    ],
)
def test_finds_each_planted_waste(job, kb, waste, line):
    assert {row.get("inefficient_type") for row in of_size(job, kb)} == {waste}
    printed = [row.split()[0] for row in job.stdout.splitlines() if line_of(JOB, line) in row]
    assert [word for word in printed if "_" in word] == ([waste] if waste else [])


@pytest.mark.torch
def test_accesses_name_their_operators(job):
    block = of_size(job, 301)[0]["allocation_id"]
    rows = [row for row in job.rows if row.get("allocation_id") == block]
    assert [row["Name"] for row in rows if row["Event"] == "ACCESS"] == ["aten::fill_"]


@pytest.mark.torch
def test_owners_and_stacks(job):
    gradients = Counter(row["size"] for row in job.blocks if row["owner"] == "PTA@gradient")
    assert gradients[str(64 * 32 * 4)] == 4
    file, line = line_of(JOB, "leaks").rsplit(":", 1)
    for row in of_size(job, 1024):
        assert row["owner"] == "PTA@ops"
        assert row["Call Stack(Python)"] == f"{file}({line}): <module>\n"
    assert re.search(r"weights +8.12 KiB\n", job.stdout)


@pytest.mark.torch
def test_a_failed_request_lists_the_largest_blocks(job):
    rows = [row for row in job.rows if row["Event"] == "OOM_DETAIL"]
    assert [row["Event Type"] for row in rows] == [
        "OOM_TRIGGER",
        *["OOM_RECENT_ALLOC"] * 2,
        *["OOM_TOP_ALLOC"] * 2,
    ]
    assert rows[0]["req_size"] == str(4 << 58)
    assert [row["size"] for row in rows[3:]] == [str(1 << 20)] * 2
    assert f"from {line_of(JOB, 'fails')} failed" in job.stdout


@pytest.mark.torch
def test_the_dump_has_the_runs_figures(steptrace, job):
    def steps(path):
        [pool] = steptrace.json("memory", path, "--steps", "2-4")["pools"]
        return pool["device"], [
            (s["step"], s["live_bytes"], s["peak_bytes"]) for s in pool["steps"]
        ]

    assert steps(job.dump) == steps(job.run)
    assert len({row["ID"] for row in job.rows}) == len(job.rows)


@pytest.mark.torch
@pytest.mark.parametrize("form", ["csv", "db"])
@pytest.mark.parametrize("level", ["op", "kernel", "op,kernel"])
def test_a_dump_compares_as_its_run(steptrace, job, tmp_path, level, form):
    options = [f"--level={level}", "--steps=4"]
    write = [f"--analyze={job.run}", "--output=leaksDumpResults", f"--data-format={form}"]
    steptrace("msleaks", *write, *options, cwd=tmp_path)
    assert the_dump(tmp_path).suffix == f".{form}"
    rows = compare(steptrace, tmp_path, job.run, the_dump(tmp_path), *options)
    assert all(base == other != "N/A" for _, _, _, base, other, _ in rows)
    [pool] = steptrace.json("memory", job.run, "--steps", "4")["pools"]
    assert sum(int(row[3]) for row in rows) == pool["steps"][0]["allocated_bytes"]
    leaks = [(event, name) for event, name, _, base, *_ in rows if base == str(1 << 20)]
    by_op = [("OP_LAUNCH", "aten::ones")]
    assert leaks == (by_op if level == "op" else [("KERNEL_LAUNCH", "aten::empty")])


def test_a_device_job_under_the_newer_name(steptrace, tmp_path):
    (tmp_path / "lib64").mkdir()
    tool = [python_job("mstx_tool/tool.c")[1], "-o", tmp_path / "lib64/libmspti.so"]
    subprocess.check_call(["cc", "-shared", "-fPIC", *tool])
    (tmp_path / "libtorch_npu.so").symlink_to(steptrace.build / "stand_ins/libnpu_framework.so")
    (tmp_path / "msmemscope").symlink_to(steptrace.binary)
    env = {"ASCEND_HOME_PATH": tmp_path, "NPU_FRAMEWORK": tmp_path / "libtorch_npu.so"}
    env["NPU_RELEASE"] = "7.3"
    job = python_job("npu/scenarios.py", "train", "torch_npu")
    command = [tmp_path / "msmemscope", "--analysis=leaks,decompose", "--", *job]
    text = subprocess.check_output(command, env=steptrace.env(env), cwd=tmp_path, text=True)
    assert "Detected memory leaks on device 1 " in text
    assert leaked(text) == [(step, 1024) for step in range(1, 13)]
    [path] = tmp_path.glob("memscopeDumpResults/msmemscope_*_ascend/device_1/dump/memscope_dump_*")
    owners = {(row["Event Type"], row["owner"]) for row in read_dump(path) if "owner" in row}
    assert owners >= {("HAL", "CANN@APP"), ("PTA", "PTA"), ("PTA_WORKSPACE", "PTA_WORKSPACE")}
    memory = steptrace.json("memory", tmp_path / "memscopeDumpResults")
    assert [(f["device"], f["bytes_per_step"]) for f in memory["findings"]] == [("npu:1", 1 << 20)]


def test_words_after_two_dashes_are_the_applications_and_so_is_the_status(steptrace, tmp_path):
    script = [sys.executable, "-c", "import sys; print(*sys.argv[1:]); sys.exit(7)"]
    unhonoured = ["--watch=a,b", "--collect-mode=deferred", "--events=traceback"]
    for words in (["--", *script, "--steps=9"], [*script, "--level=1", "--", "--steps=9"]):
        result = steptrace("msleaks", *unhonoured, *words, cwd=tmp_path, check=False)
        assert (result.returncode, result.stdout.splitlines()[0]) == (7, "--steps=9")
        assert all(flag in result.stderr for flag in ("--watch", *unhonoured[1:]))


def test_says_when_it_takes_an_option_that_may_be_the_applications(steptrace, tmp_path):
    result = steptrace("msleaks", "echo", "--steps=2", "--output", "saved", cwd=tmp_path)
    [line] = [line for line in result.stderr.splitlines() if "is taken" in line]
    assert "--output" in line and "put -- before 'echo'" in line


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--compare"], "--compare needs --input"),
        (["--input=a,b"], "only with --compare"),
        (["--compare", "--input=a"], "two paths"),
        (["--compare", "-i", "a,b", "true"], "only one of"),
        ([], "no application"),
        (["true", "--level=2"], "--level: '2'"),
        (["--steps=0", "true"], "count from 1"),
        (["--call-stack=c:1001", "true"], "'c:1001'"),
        (["--analysis=oom:0", "true"], "'oom:0'"),
        (["--device=npu:32", "true"], "'npu:32'"),
        (["--format=json", "true"], "neither csv nor db"),
    ],
)
def test_wrong_usage(steptrace, tmp_path, words, cause):
    result = steptrace("msleaks", *words, cwd=tmp_path, check=False)
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert cause in result.stderr


@pytest.mark.parametrize("comma", [",", "\uff0c"])
def test_compare_counts_the_real_leak_once(steptrace, tmp_path, comma):
    for name in ("baseline.csv", "leaks.csv"):
        shutil.copy(sample(f"msleaks/leak-pair/{name}"), tmp_path)
    rows = compare(steptrace, tmp_path, "baseline.csv", "leaks.csv", "--level=op", comma=comma)
    assert (len(rows), sum(int(row[5]) for row in rows)) == (44, 8000512)
    assert {
        number: (name.removeprefix("torch._ops."), base, other, diff)
        for number, (_, name, _, base, other, diff) in enumerate(rows, 1)
        if base != other
    } == {
        21: ("aten.randn.default", "N/A", "0", "0"),
        22: ("aten._to_copy.default", "N/A", "4000256", "4000256"),
        43: ("aten.randn.default", "N/A", "0", "0"),
        44: ("aten._to_copy.default", "N/A", "4000256", "4000256"),
    }
    assert rows[18][1] == rows[40][1] == "torch._ops.aten._foreach_add_.List"


@pytest.mark.parametrize(("name", "allocations"), [("baseline", 18), ("leaks", 20)])
def test_a_real_dump_is_written_again_whole(steptrace, tmp_path, name, allocations):
    path = sample(f"msleaks/leak-pair/{name}.csv")
    result = steptrace("msleaks", "--analyze", path, "-o", "leaksDumpResults", cwd=tmp_path)
    assert "cannot be judged: the job has no steps" in result.stdout

    def events(rows):
        keys = ("Timestamp(ns)", "Event", "Event Type", "Name", "Thread Id", "Ptr", "size", "used")
        return sorted([row.get(key) for key in keys] for row in rows if row["Event"] != "SYSTEM")

    rows = read_dump(the_dump(tmp_path))
    assert events(rows) == events(read_dump(path))
    kinds = Counter(row["Event"] for row in rows if row["Event Type"] == "PTA")
    assert kinds == {"MALLOC": allocations, "FREE": 14}


def test_compare_by_kernel_device_by_device(steptrace, tmp_path):
    def save(name, *entries):
        dump = Dump()
        for dump.device in (1, 0):
            for entry in entries:
                block = dump.malloc(entry) if isinstance(entry, int) else dump.kernel(entry)
            dump.free(block)
        return dump.save(tmp_path / name)

    a = save("a.csv", 64, "add", 512, "mul", "relu", 1024)
    b = save("b.csv", "add", 2048, "=cast", 256, "relu", 128)
    rows = compare(steptrace, tmp_path, a, b, "--level=kernel")
    expected = [
        ["add", "512", "2048", "1536"],
        ["mul", "0", "N/A", "0"],
        ["'=cast", "N/A", "256", "256"],
        ["relu", "1024", "128", "-896"],
        ["outside kernels", "64", "0", "-64"],
    ]
    assert rows == [["KERNEL_LAUNCH", n, d, *rest] for d in "01" for n, *rest in expected]
    refused = steptrace("msleaks", "--compare", f"--input={a},{b}", cwd=tmp_path, check=False)
    assert (refused.returncode, "use --level=kernel" in refused.stderr) == (1, True)


def test_a_block_goes_to_its_operators_first_kernel_and_to_the_innermost_of_atb(
    steptrace, tmp_path
):
    dump = Dump()
    for size in (512, 1024):
        with dump.op("Graph", "ATB"), dump.op("Linear", "ATB"):
            dump.malloc(size)
            dump.kernel("cast")
            dump.kernel("matmul")
    path = dump.save(tmp_path / "a.csv")
    for level, names in (("op", ["Linear", "Graph"]), ("kernel", ["cast", "matmul"])):
        rows = compare(steptrace, tmp_path, path, path, f"--level={level}")
        assert [row[1] for row in rows] == names * 2
        assert [row[3] for row in rows] == ["512", "0", "1024", "0"]


def analyze(steptrace, tmp_path, dump, *options):
    return steptrace("msleaks", "--analyze", dump.save(tmp_path / "a.csv"), *options)


@pytest.mark.parametrize(("apart", "idle"), [(3000, False), (3001, True)])
def test_wastes_in_a_dumps_accesses(steptrace, tmp_path, apart, idle):
    dump = Dump()

    def use(block):
        with dump.op("use"):
            dump.access(block, offset=64)

    early = dump.malloc(512, python="a.py(1): f")
    dump.free(dump.malloc(512))
    use(early)
    dump.free(early)
    late = dump.malloc(512, python="a.py(2): f")
    use(late)
    waiting = dump.malloc(512, python="a.py(3): f")
    use(waiting)
    dump.free(late)
    for _ in range(apart - 2):
        with dump.op("other"):
            pass
    use(waiting)
    text = analyze(steptrace, tmp_path, dump, "--analysis=inefficient").stdout
    found = re.findall(r"^(\w+) .* a\.py:(\d)$", text, re.M)
    wastes = [("early_allocation", "1"), ("late_deallocation", "2"), ("temporary_idleness", "3")]
    assert found == wastes[: 2 + idle]


def test_chooses_devices_and_rows(steptrace, tmp_path):
    dump = Dump()
    for dump.device in (0, 1):
        with dump.op("add"):
            dump.free(dump.malloc(512))
    dump.device = "cpu"
    dump.add("MALLOC", "HOST_PINNED", address=64, size=77)

    def rows(*options):
        text = analyze(steptrace, tmp_path, dump, "--output", tmp_path, *options).stdout
        written = read_dump(tmp_path / text.split("Dump: ")[1].strip())
        return [(row["Event"], row["Device Id"]) for row in written if row["Event"] != "SYSTEM"]

    assert rows("--device=npu:1", "--events=free") == [("FREE", "1")]
    assert rows("--device=cpu") == [("MALLOC", "cpu")]
    assert rows("--events=alloc,none") == []


def test_inefficient_warns_without_accesses(steptrace, tmp_path):
    dump = Dump()
    dump.malloc(512)
    result = analyze(steptrace, tmp_path, dump, "--analysis=inefficient")
    assert "--analysis=inefficient is not honoured" in result.stderr
    assert "nefficient" not in result.stdout


@pytest.mark.parametrize(
    ("steps", "kept", "verdict"),
    [
        (2, 9, "cannot be judged"),
        (3, 9, "could still be a cache"),
        (9, 9, "leaks 1.00 KiB a step"),
        (9, 2, "No leak found"),
    ],
)
def test_a_block_that_is_freed_later_is_no_leak(steptrace, tmp_path, steps, kept, verdict):
    dump, held = Dump(), []
    for _ in range(steps):
        with dump.range():
            held.append(dump.malloc(KB, python="a.py(1): f"))
            if len(held) > kept:
                dump.free(held.pop(0))
    text = analyze(steptrace, tmp_path, dump).stdout
    assert verdict in text
    assert len(leaked(text)) == (steps if 2 < steps <= kept else 0)


def test_gaps_are_the_lowest_share_of_a_steps_peak(steptrace, tmp_path):
    dump = Dump()
    dump.malloc(1 << 20)
    for megabytes in (9, 3, 1):
        with dump.range():
            dump.free(dump.malloc(megabytes << 20))
    lines = analyze(steptrace, tmp_path, dump).stdout.splitlines()
    assert [line.split() for line in lines[-2:]] == [
        ["MinGap", "25.0000", "1.0000", "2"],
        ["MaxGap", "50.0000", "1.0000", "3"],
    ]
