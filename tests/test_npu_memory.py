"""Device memory, mstx and the frameworks' gates, on stand-ins for the driver and the frameworks."""

import subprocess
import sys
from collections import Counter

import pytest

from support.ageing import check_ageing_keeps_the_failure
from support.runs import JOBS, line_of, python_job, slices, steps_by_rank, the_one_line
from support.samples import sample

MB = 1 << 20
JOB = "npu/scenarios.py"
SMALL_DEVICE = {"STAND_IN_HBM_BYTES": 120 * MB}


@pytest.fixture(scope="module")
def cann(steptrace, tmp_path_factory):
    home = tmp_path_factory.mktemp("cann").resolve()
    (home / "lib64").mkdir()
    tool = [JOBS / "mstx_tool/tool.c", "-o", home / "lib64/libmspti.so"]
    subprocess.check_call(["cc", "-shared", "-fPIC", *tool])
    (home / "libtorch_npu.so").symlink_to(steptrace.build / "stand_ins/libnpu_framework.so")
    return home


@pytest.fixture
def trace(steptrace, cann, tmp_path):
    """Gives `memory --json`, with the pools by kind and what the job printed."""

    def run(*scenario, options=(), env=None, status=0):
        env = {"ASCEND_HOME_PATH": cann, "NPU_FRAMEWORK": cann / "libtorch_npu.so", **(env or {})}
        job = python_job(JOB, *scenario)
        result = steptrace("run", "-o", tmp_path, *options, "--", *job, env=env, check=False)
        assert result.returncode == status
        memory = steptrace.json("memory", tmp_path)
        pools = {pool["pool"]: pool for pool in memory["pools"] if pool["device"] != "cpu"}
        return {**memory, **pools, "printed": result.stdout, "notes": " ".join(memory["notes"])}

    return run


def leaks(memory):
    return {(f["pool"], f["where"]): f["bytes_per_step"] for f in memory["findings"]}


@pytest.mark.parametrize("release", ["7.1", "7.3", "26.1"])
def test_steps_and_tensors_work_together(steptrace, trace, tmp_path, release):
    memory = trace("train", "torch_npu", env={"NPU_RELEASE": release})
    tensors = memory["tensor"]
    assert (tensors["device"], len(tensors["steps"])) == ("npu:1", 12)
    assert (tensors["live_bytes"], tensors["peak_bytes"]) == (32 * MB, 38 * MB)
    assert tensors["reserved_bytes"] == memory["driver"]["live_bytes"] == 50 * MB
    assert (memory["workspace"]["peak_bytes"], memory["workspace"]["live_bytes"]) == (3 * MB, 0)
    assert leaks(memory) == {("tensor", line_of(JOB, "leaks tensors")): MB}
    assert "kernel_hook" not in memory["printed"]
    assert "TASK_QUEUE_ENABLE=1" in memory["notes"]
    assert steptrace.json("report", tmp_path)["ranks"][0]["device"] == "npu:1"


def test_an_old_release_has_only_the_drivers_blocks(trace):
    memory = trace("train", "torch_npu", env={"NPU_RELEASE": "6.0", "TASK_QUEUE_ENABLE": 0})
    assert leaks(memory) == {("driver", line_of(JOB, "leaks tensors")): 2 * MB}
    assert "from release 7.0 on" in memory["notes"]
    assert "TASK_QUEUE_ENABLE" not in memory["notes"]


@pytest.mark.parametrize("imports", ["mindspore", "torch_npu mindspore"])
def test_mindspore_keeps_its_allocator(trace, imports):
    memory = trace("train", *imports.split(), env={"NPU_RELEASE": "7.3"})
    assert "debug allocator: False" in memory["printed"]
    assert "tensor" not in memory
    assert len(memory["driver"]["steps"]) == 12
    assert "--mindspore-pool" in memory["notes"]


def test_mindspores_pool_on_request(trace):
    memory = trace("train", "mindspore", options=["--mindspore-pool"])
    assert memory["tensor"]["reserved_bytes"] == 50 * MB
    assert leaks(memory) == {("tensor", line_of(JOB, "leaks tensors")): MB}


def test_a_child_does_not_inherit_the_gate(steptrace, cann, tmp_path):
    child = "import mindspore; print(mindspore.has_debug_allocator)"
    job = f"import subprocess, sys, torch_npu; subprocess.run([sys.executable, '-c', {child!r}])"
    env = {"NPU_FRAMEWORK": cann / "libtorch_npu.so", "NPU_RELEASE": "7.3"}
    command = ["run", "-o", tmp_path, "--", sys.executable, "-c", job]
    assert steptrace(*command, env=env, cwd=JOBS / "npu").stdout == "False\n"


def test_lost_marks_are_noted(trace):
    memory = trace("train", "torch_npu", options=["--cann", "off"], env={"NPU_RELEASE": "7.3"})
    assert "torch_npu discards its mstx marks" in memory["notes"]
    assert memory["tensor"]["live_bytes"] == 32 * MB


def test_each_leak_is_found_once(steptrace, trace, tmp_path):
    memory = trace("leak_everywhere")
    assert leaks(memory) == {
        ("tensor", line_of(JOB, "leaks large tensors")): 4 * MB,
        ("driver", line_of(JOB, "leaks in HCCL")): MB,
        ("driver", line_of(JOB, "leaks buffers")): 3 * MB,
    }
    assert "module that asks is HCCL" in memory["findings"][2]["message"]
    atb = memory["atb"]
    assert (atb["peak_bytes"], atb["live_bytes"], atb["reserved_bytes"]) == (4 * MB, 0, 12 * MB)

    def flame_bytes(*options):
        lines = steptrace("export", tmp_path, "--format", "folded", "-o", "-", *options).stdout
        return sum(int(line.split()[-1]) for line in lines.splitlines())

    assert flame_bytes("--memory", "live") == 48 * MB
    assert flame_bytes("--memory", "live", "--pool", "driver") == 96 * MB
    assert flame_bytes("--memory", "leaked") == 96 * MB
    timeline = steptrace("export", tmp_path, "--format", "chrome", "-o", "-").stdout
    assert all(f"npu:1 {name}" in timeline for name in ("tensor reserved", "driver live"))
    assert "By module: application 84" in steptrace("memory", tmp_path).stdout


@pytest.mark.parametrize(
    ("module", "line", "asked"), [("pool", "the pool", 8 * MB), ("HCCL", "the driver", 4 * MB)]
)
def test_a_leak_fills_the_device(steptrace, trace, tmp_path, module, line, asked):
    memory = trace("fill_by_leak", module, env=SMALL_DEVICE, status=1)
    oom = memory["findings"][0]
    assert (oom["kind"], oom["oom_cause"], oom["requested_bytes"]) == ("oom", "leak", asked)
    assert f"led by {line_of(JOB, 'fills ' + line)}" in oom["message"]
    assert [finding["kind"] for finding in memory["findings"]] == ["oom", "leak"]
    check_ageing_keeps_the_failure(steptrace, tmp_path)


def test_a_spike_fills_the_device(trace):
    [oom] = trace("fill_by_spike", env=SMALL_DEVICE, status=1)["findings"]
    assert (oom["device"], oom["oom_cause"], oom["step"]) == ("npu:1", "spike", 4)


def test_a_failure_that_a_retry_mends_is_no_finding(trace):
    memory = trace("retry_then_fail", "a bug", env=SMALL_DEVICE, status=1)
    assert memory["findings"] == []
    assert "went on after 1 failed allocation" in memory["notes"]


def test_a_refusal_above_the_driver(trace):
    [oom] = trace("retry_then_fail", "aclnnAdd failed, error code is 207001", status=1)["findings"]
    assert (oom["kind"], oom["device"], oom["requested_bytes"]) == ("oom", "npu:1", None)


def test_the_drivers_four_calls(trace):
    memory = trace("driver_calls", env={"ASCEND_RT_VISIBLE_DEVICES": "4,5"})
    driver = memory["driver"]
    assert (driver["device"], driver["peak_bytes"], driver["live_blocks"]) == ("npu:1", 40 * MB, 2)
    assert {m["module"]: m["bytes"] for m in driver["modules_at_end"]} == {
        "GE": 20 * MB,
        "57": 2 * MB,
    }
    assert "Operator dump is on" in memory["notes"]


@pytest.mark.parametrize("modules", [1, 3])
def test_marks_reach_the_other_tool_too(steptrace, trace, tmp_path, modules):
    printed = trace("marks", env={"STAND_IN_MSTX_MODULES": modules})["printed"]
    names = Counter(event["name"] for event in slices(steptrace, tmp_path))
    assert (names["ready"], names["mine:solve"]) == (1, modules // 3)
    assert steps_by_rank(steptrace.json("report", tmp_path)) == {0: 3}
    assert printed.count("tool: start step start\ntool: end 41\n") == 3
    assert "tool: mark ready 0x77\n" in printed
    assert printed.count("tool: start solve\ntool: end 42\n") == modules // 3


@pytest.mark.torch
@pytest.mark.long
def test_uses_of_device_tensors_under_pytorch(steptrace, trace, tmp_path):
    tensors = trace("train_with_torch")["tensor"]
    split = tensors["split_at_end"]
    assert (split["weights"], split["gradients"], split["other"]) == (8 * MB, 2 * MB, 0)
    assert tensors["holders_at_end"][1]["where"] == line_of(JOB, "makes gradients")
    assert len(tensors["steps"]) == 2
    assert Counter(event["name"] for event in slices(steptrace, tmp_path))["from torch"] == 3


@pytest.mark.parametrize(
    ("name", "tensors", "peak", "driver"),
    [
        ("baseline", (4, 3072), 16781824, (3, 7009972)),
        ("leaks", (6, 8003584), 20782080, (4, 25884340)),
    ],
)
def test_replays_real_msleaks_dumps(trace, name, tensors, peak, driver):
    memory = trace("replay_msleaks", sample(f"msleaks/leak-pair/{name}.csv"))
    assert (memory["tensor"]["live_blocks"], memory["tensor"]["live_bytes"]) == tensors
    assert memory["tensor"]["peak_bytes"] == peak
    assert (memory["driver"]["live_blocks"], memory["driver"]["live_bytes"]) == driver


@pytest.mark.parametrize(
    ("name", "reserved", "live"),
    [("with_empty_cache", 509607936, 416417792), ("expandable", 643825664, 408698880)],
)
def test_replays_real_snapshots(trace, name, reserved, live):
    pool = trace("replay_snapshot", sample(f"memory-snapshot/npu/snapshot_{name}.pkl"))["tensor"]
    assert (pool["live_blocks"], pool["live_bytes"], pool["reserved_bytes"]) == (
        645,
        live,
        reserved,
    )


def test_mspti_comes_last_and_once(steptrace, cann, tmp_path):
    mspti = cann / "lib64/libmspti.so"
    job = ["run", "-o", tmp_path, "--", "sh", "-c", "printenv LD_PRELOAD"]
    ours = f"{steptrace.library.with_name('libsteptrace-hccl.so')}:{steptrace.library}"
    expected = f"libm.so.6:{ours}:{mspti}\n"
    for preload in ("libm.so.6", f"{mspti} libm.so.6"):
        env = {"ASCEND_HOME_PATH": cann, "LD_PRELOAD": preload}
        assert steptrace(*job, env=env).stdout == expected
    doctor = steptrace("doctor", env={"ASCEND_HOME_PATH": cann, "PATH": tmp_path}).stdout
    assert f"LD_PRELOAD={ours}:{mspti} " in doctor


def test_an_mspti_that_cannot_load_does_not_stop_the_job(steptrace, cann, tmp_path):
    folder = tmp_path / "cann/tools/mspti/lib64"
    folder.mkdir(parents=True)
    (tmp_path / "cann/lib64").mkdir()
    needs = ["-Wl,--no-as-needed", "-L", cann, "-ltorch_npu"]
    subprocess.check_call(["cc", "-shared", *needs, "-o", folder / "libmspti.so"])
    job = [sys.executable, "-c", "import steptrace; steptrace.step()"]
    steptrace("run", "-o", tmp_path / "run", "--cann", tmp_path / "cann", "--", *job)
    [note] = steptrace.json("report", tmp_path / "run")["notes"]
    assert "ran without mspti" in note
    assert "libnpu_framework.so: cannot open" in note
    refused = steptrace("run", "-o", tmp_path / "run", "--cann", tmp_path, "true", check=False)
    assert "no CANN in" in the_one_line(refused, 1)
