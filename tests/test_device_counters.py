"""Device counters, from stand-ins for DCMI and NVML that files in a folder switch."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

from support.runs import the_one_line

GIB = 1 << 30
PCIE_KINDS = ["posted", "non_posted", "completions"]
DVPP_ENGINES = ["vdec", "vpc", "venc", "jpege", "jpegd"]
SRC = Path(__file__).resolve().parent.parent / "src"


def libraries(steptrace, folder, *switches):
    folder.mkdir()
    for name, link in [("libdcmi.so", "libdcmi.so"), ("libnvidia-ml.so", "libnvidia-ml.so.1")]:
        (folder / link).symlink_to(steptrace.build / "stand_ins" / name)
    for switch in switches:
        (folder / switch).touch()
    return {"LD_LIBRARY_PATH": folder}


class Run:
    def __init__(self, steptrace, path):
        self.steptrace, self.path = steptrace, path

    def look(self, *options):
        result = self.steptrace("host", self.path, "--json", *options, check=False)
        host = json.loads(result.stdout or '{"counters": [], "notes": []}')
        self.notes = "\n".join(host["notes"])
        self.rows = {}
        for row in host["counters"]:
            owner = row["device"] if row["role"] == "machine" else row["rank"]
            self.rows.setdefault(owner, {})[row["name"].removeprefix("device_")] = row
        return self

    def field(self, owner, name, field="last"):
        return self.rows.get(owner, {}).get(name, {}).get(field)

    def means(self, owner):
        return {name: (row["mean"], row["mean_unit"]) for name, row in self.rows[owner].items()}

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not (self.look() and condition()):
            assert time.monotonic() < deadline
            time.sleep(0.1)


@contextlib.contextmanager
def ranks(steptrace, path, env, options, *jobs):
    program = shlex.quote(str(steptrace.build / "jobs" / "device_user"))
    script = "".join(f"RANK={rank} {program} {job} <&9 & " for rank, job in enumerate(jobs))
    command = [
        steptrace.binary,
        "run",
        "-o",
        path,
        *options,
        "sh",
        "-c",
        f"exec 9<&0; {script}wait",
    ]
    env = {k: v for k, v in steptrace.env(env).items() if "VISIBLE_DEVICES" not in k}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE) as child:
        yield Run(steptrace, path)
    assert child.returncode == 0


@pytest.fixture(scope="module")
def everything(steptrace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    env = libraries(steptrace, folder / "lib", "present-0", "mig-3")
    (folder / "lib" / "slow-1").write_text("0x4")
    jobs = [
        "npu 0 50 ASCEND_RT_VISIBLE_DEVICES=1,3",
        "npu 2 50",
        "npu 5 50",
        "cuda 1 50 CUDA_VISIBLE_DEVICES=GPU-22,GPU-11",
        "cuda 0 50 CUDA_VISIBLE_DEVICES=MIG-66",
        "cuda 0 50 CUDA_VISIBLE_DEVICES=GPU-44",
        "cuda 0 50",
    ]
    options = ["--device-sys", "all", "--device-sys-hz", "5", "--host-sys", "cpu"]
    with ranks(steptrace, folder / "run", env, options, *jobs) as run:
        run.until(
            lambda: all(
                (run.field(rank, "clock_max", "readings") or 0) > 2 and run.field(rank, "clock")
                for rank in range(6)
            )
        )
    return run.look()


def test_ascend_counters_and_their_units(everything):
    means = {k: v for k, v in everything.means(0).items() if not k.startswith(("cpu", "threads"))}
    pcie = [f"{way}_{kind}" for way in ("sent", "received") for kind in PCIE_KINDS]
    assert means == {
        "memory_limit": (64 * GIB, "bytes"),
        "memory_available": (60 * GIB, "bytes"),
        "busy": (63, "%"),
        "clock": (800, "MHz"),
        "throttled": (100, "%"),
        "throttled_by_power": (0, "%"),
        "throttled_by_heat": (100, "%"),
        "power": (312.5, "W"),
        "temperature": (41, "Celsius"),
        "ai_core": (52, "%"),
        "vector_core": (62, "%"),
        "ai_cpu": (53, "%"),
        "control_cpu": (54, "%"),
        "clock_max": (1800, "MHz"),
        "health": (0, None),
        "memory_clock": (1600, "MHz"),
        "memory_bandwidth": (27, "%"),
        "memory_temperature": (38, "Celsius"),
        "llc_write_hits": (71, "%"),
        "llc_read_hits": (82, "%"),
        "llc_throughput": (93000, "KB/s"),
        **{f"pcie_{name}": (21 + i + i // 3, "MB/ms") for i, name in enumerate(pcie)},
        "pcie_latency": (24, "ns"),
        "hccs_sent": (12.5, "GB/s"),
        "hccs_received": (7.25, "GB/s"),
        "roce_sent": (1100, "MB/s"),
        "roce_received": (2200, "MB/s"),
        **{f"dvpp_{name}": (11 + i, None) for i, name in enumerate(DVPP_ENGINES)},
    }
    assert everything.field(0, "busy", "device") == "npu:0"


def test_what_a_chip_lacks_is_a_note(everything):
    lacking = "".join(n for n in everything.notes.splitlines() if "npu:2" in n and "virtual" in n)
    for name in ["throttled", "llc_throughput", "hccs_sent", "roce_sent", "dvpp_vpc", "power"]:
        assert name not in everything.rows[1]
        assert (f"device_{name}" in lacking) == (name != "power")
    assert "npu:2 gives no such counters (not permitted): device_power." in everything.notes
    assert everything.field(1, "ai_core") == 52
    with_ddr = ["memory_limit", "memory_available", "busy", "memory_clock", "memory_bandwidth"]
    assert [everything.field(2, name) for name in with_ddr] == [24 * GIB, 20 * GIB, 52, 2100, 55]


def test_nvidia_counters_and_their_units(everything):
    means = {k: v for k, v in everything.means(3).items() if not k.startswith(("cpu", "threads"))}
    sent, received = means.pop("nvlink_sent"), means.pop("nvlink_received")
    assert (received[0] / sent[0], sent[1]) == (pytest.approx(2, rel=0.05), "bytes/s")
    assert everything.field(3, "nvlink_sent", "total") % 1_024_000 == 0
    assert means == {
        "memory_limit": (80 * GIB, "bytes"),
        "memory_available": (79 * GIB, "bytes"),
        "busy": (97, "%"),
        "clock": (990, "MHz"),
        "throttled": (100, "%"),
        "throttled_by_power": (100, "%"),
        "throttled_by_heat": (0, "%"),
        "power": (412.5, "W"),
        "temperature": (41, "Celsius"),
        "sm_busy": (62, "%"),
        "sm_occupancy": (63, "%"),
        "tensor_busy": (65, "%"),
        "clock_max": (1980, "MHz"),
        "power_limit": (700, "W"),
        "memory_clock": (2619, "MHz"),
        "memory_busy": (44, "%"),
        "memory_bandwidth": (70, "%"),
        "pcie_sent": (5000, "KB/s"),
        "pcie_received": (6000, "KB/s"),
        "video_decoder": (31, "%"),
    }
    assert not {"sm_busy", "nvlink_sent"} & everything.rows[5].keys()
    assert everything.field(5, "throttled") == 0


def test_a_mig_instance(everything):
    names = ["memory_limit", "temperature", "sm_busy", "busy"]
    assert [everything.field(4, name) for name in names] == [12 * GIB, 43, 62, None]
    assert "cuda:0 is a MIG instance" in everything.notes
    assert "temperature" not in everything.rows[6]
    assert "which device that is cannot be told, as MIG is on" in everything.notes


def test_text_and_timeline(steptrace, everything):
    lines = steptrace("host", everything.path, "--rank", 0).stdout.splitlines()
    assert "device_power npu:0 - 312 W 312 W 312 W" in [" ".join(line.split()) for line in lines]
    exported = steptrace("export", everything.path, "--format", "chrome", "-o", "-", "--rank", 0)
    points = {
        e["name"]: e["args"] for e in json.loads(exported.stdout)["traceEvents"] if e["ph"] == "C"
    }
    assert points["device_power npu:0"] == {"W": 312.5}
    assert points["device_throttled npu:0"] == {"%": 100}


def test_faults_cost_one_device_its_counters_and_nothing_else(steptrace, tmp_path):
    lib = tmp_path / "lib"
    env = libraries(steptrace, lib, "present-0")
    (lib / "slow-3").write_text("0x40")
    jobs = ["cuda 0 10", "cuda 0 10 CUDA_VISIBLE_DEVICES=1", "cuda 2 10", "npu 4 10", "cuda 3 10"]
    with ranks(steptrace, tmp_path / "run", env, [], *jobs) as run:
        run.until(lambda: all(run.field(rank, "temperature") for rank in range(5)))
        assert [run.field(rank, "temperature") for rank in range(5)] == [41, 42, 43, 44, 44]
        assert all("clock_max" not in rows for rows in run.rows.values())
        for switch in ["hang-1", "crash-2", "sensor-4"]:
            (lib / switch).touch()
        (lib / "lost-3").touch()
        steptrace("ctl", run.path, "on", "device-counters", "--rank", 4)
        run.until(lambda: "did not answer" in run.notes)
        steptrace("ctl", run.path, "off", "device-counters", "--rank", 4)
        before = run.field(0, "power", "readings")
        (lib / "hang-1").unlink()
        run.until(lambda: run.field(0, "power", "readings") > before)
        (lib / "hang-1").touch()
    run.look()
    assert "NVML did not answer for seconds, so the counters of cuda:0" in run.notes
    assert "NVML ended its reader (Segmentation fault), so the counters of cuda:0" in run.notes
    assert "cuda:2 later failed to give counters (GPU is lost)" in run.notes
    assert "npu:4 later failed to give counters (an impossible value): device_temp" in run.notes
    assert run.field(3, "temperature", "readings") < run.field(3, "power", "readings")
    assert run.field(4, "clock_max") == 1980
    report = steptrace.json("report", run.path)
    assert report["lost_events"] == 0
    assert all(rank["steps"] > 20 for rank in report["ranks"])


def test_the_machine_alone(steptrace, tmp_path):
    env = libraries(steptrace, tmp_path / "lib", "present-0", "v2-0")
    command = [
        steptrace.binary,
        "run",
        "-o",
        tmp_path / "run",
        "--device-sys=core",
        "--duration=99",
    ]
    expected = {f"npu:{i}": 40 + i for i in range(6)} | {f"cuda:{i}": 41 + i for i in range(4)}
    run = Run(steptrace, tmp_path / "run")
    with subprocess.Popen(command, env=steptrace.env(env)) as child:
        try:
            run.until(
                lambda: all(run.field(d, "clock_max") and run.field(d, "clock") for d in expected)
            )
        finally:
            child.terminate()
    assert {device: run.field(device, "temperature") for device in run.look().rows} == expected
    assert "hccs_sent" not in run.rows["npu:0"]


def test_doctor_and_a_machine_without_a_driver(steptrace, tmp_path):
    env = libraries(steptrace, tmp_path / "lib") | {"PATH": tmp_path}
    options = ["-o", tmp_path / "run", "--device-sys", "all", "--duration", 1]
    line = the_one_line(steptrace("run", *options, env=env, check=False), 1)
    assert "DCMI does not start (not permitted); NVML does not start (Driver Not Loaded)" in line
    assert "NVML does not start" in steptrace("doctor", env=env).stdout
    (tmp_path / "lib" / "present-0").touch()
    said = steptrace("doctor", env=env).stdout
    assert "DCMI lists 6 NPUs" in said
    assert "only on stand-ins" in said
    assert "NVML lists 4 GPUs, the first Stand-in" in said


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--device-sys core,fan true", "unknown device source 'fan'"),
        ("--device-sys-hz 0 true", "must be at least 1"),
        ("--device-sys-hz 101 true", "bad device counter rate"),
    ],
)
def test_bad_options(steptrace, tmp_path, options, words):
    assert words in the_one_line(steptrace("run", "-o", tmp_path, *options.split(), check=False), 2)


def test_our_declarations_match_nvml_h():
    places = [Path(sysconfig.get_path("purelib"), "nvidia/cu13"), os.environ.get("CUDA_HOME")]
    folders = [Path(place, "include") for place in [*places, "/usr/local/cuda"] if place]
    found = [folder for folder in folders if (folder / "nvml.h").exists()]
    if not found:
        pytest.skip(f"no nvml.h: {sys.executable} -m pip install nvidia-nvml-dev, or set CUDA_HOME")
    structs = {
        "memory nvmlMemory_t": "total free used",
        "utilization nvmlUtilization_t": "gpu memory",
        "pci nvmlPciInfo_t": "domain bus device",
        "process nvmlProcessInfo_t": "pid",
        "field nvmlFieldValue_t": "id=fieldId scope=scopeId type=valueType result=nvmlReturn value",
        "gpm_support nvmlGpmSupport_t": "version is_supported=isSupportedDevice",
        "gpm_metric nvmlGpmMetric_t": "id=metricId result=nvmlReturn value",
        "gpm_query nvmlGpmMetricsGet_t": "count=numMetrics earlier=sample1 later=sample2 metrics",
    }
    constants = """NOT_SUPPORTED=NVML_ERROR_NOT_SUPPORTED NO_PERMISSION=NVML_ERROR_NO_PERMISSION
        NO_FUNCTION=NVML_ERROR_FUNCTION_NOT_FOUND CLOCK_SM=NVML_CLOCK_SM CLOCK_MEMORY=NVML_CLOCK_MEM
        SENSOR_GPU=NVML_TEMPERATURE_GPU PCIE_SENT=NVML_PCIE_UTIL_TX_BYTES
        PCIE_RECEIVED=NVML_PCIE_UTIL_RX_BYTES TYPE_U64=NVML_VALUE_TYPE_UNSIGNED_LONG_LONG
        FIELD_NVLINK_SENT=NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX MIG_ON=NVML_DEVICE_MIG_ENABLE
        FIELD_NVLINK_RECEIVED=NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX
        GPM_VERSION=NVML_GPM_METRICS_GET_VERSION GPM_VERSION=NVML_GPM_SUPPORT_VERSION
        GPM_SM_BUSY=NVML_GPM_METRIC_SM_UTIL GPM_OCCUPANCY=NVML_GPM_METRIC_SM_OCCUPANCY
        GPM_TENSOR_BUSY=NVML_GPM_METRIC_ANY_TENSOR_UTIL GPM_BANDWIDTH=NVML_GPM_METRIC_DRAM_BW_UTIL
        SLOW_POWER_CAP=nvmlClocksThrottleReasonSwPowerCap
        SLOW_HARDWARE=nvmlClocksThrottleReasonHwSlowdown
        SLOW_HEAT=nvmlClocksThrottleReasonSwThermalSlowdown
        SLOW_HEAT_HARDWARE=nvmlClocksThrottleReasonHwThermalSlowdown
        SLOW_POWER_BRAKE=nvmlClocksThrottleReasonHwPowerBrakeSlowdown"""
    claims = ["(long)ML_" + pair.replace("=", " == (long)") for pair in constants.split()]
    for names, fields in structs.items():
        ours, theirs = f"struct ml_{names}".rsplit(" ", 1)
        claims.append(f"sizeof({ours}) {'>=' if 'query' in ours else '=='} sizeof({theirs})")
        for field in fields.split():
            a, b = field.split("=")[0], field.split("=")[-1]
            claims.append(f"offsetof({ours}, {a}) == offsetof({theirs}, {b})")
    source = '#include <stddef.h>\n#include <nvml.h>\n#include "collector/devices/nvml_abi.h"\n'
    source += "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    command = ["cc", "-fsyntax-only", "-I", found[0], "-I", SRC, "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)
