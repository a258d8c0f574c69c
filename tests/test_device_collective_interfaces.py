"""What the HCCL and NCCL probes assume, against the vendors' own headers and symbol tables."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

SRC = Path(__file__).resolve().parent.parent / "src"
PACKAGES = Path(sysconfig.get_path("purelib"))
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
# Unpacked wheels of torch-npu, and a checkout of NCCL, whose wheel lacks the plugin's headers.
NPU_WHEELS = [Path(at) for at in os.environ.get("STEPTRACE_NPU_WHEELS", "").split(":") if at]
WITHOUT_HEADERS = "2.1.0.post8"
NCCL_SOURCE = os.environ.get("STEPTRACE_NCCL_SOURCE")


def need(path):
    if not path.exists():
        pytest.skip(f"{path} is missing")
    return path


def source(name):
    return (SRC / "probes" / name).read_text()


def symbols(library, which):
    listed = subprocess.check_output(["nm", "-D", f"--{which}-only", library], text=True)
    return {line.split()[-1].split("@")[0] for line in listed.splitlines()}


def parameters(header, prefix):
    """Each function's parameters, as the header writes them."""
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", header.read_text(errors="replace"), flags=re.S)
    found = re.findall(rf"\b({prefix}\w+)\(([^()]*)\)\s*;", text)
    return {name: listed.lower().split(",") for name, listed in found}


def check_shape(declared, count, *places):
    type_at, peer_at, communicator_at = (
        None if at == "NO_ARGUMENT" else int(at) for at in places[1:]
    )
    if count not in ("COUNT_NOTHING", "COUNT_UNKNOWN"):
        assert "count" in declared[int(places[0])]
        assert ("*" in declared[int(places[0])]) == (count == "COUNTS_IN_ARRAY")
        assert "datatype" in declared[type_at]
    assert peer_at is None or re.search("root|peer|rank", declared[peer_at])
    assert "comm" in declared[communicator_at]
    assert "stream" in declared[communicator_at + 1]


def compiles(*folders, includes, facts):
    lines = [f'#include "{name}"' for name in includes]
    lines += [f'_Static_assert({fact}, "");' for fact in facts]
    command = ["cc", "-D_GNU_SOURCE", "-w", "-fsyntax-only", *(f"-I{at}" for at in (SRC, *folders))]
    subprocess.run([*command, "-xc", "-"], input="\n".join(lines), text=True, check=True)


SHAPE = r'"\w+",\s+PATTERN_\w+,\s+(COUNT\w+),\s+(\d),\s+(\d),\s+(\w+),\s+(\d)'


@pytest.mark.torch
def test_nccls_functions_are_as_its_wheel_has_them(steptrace):
    nccl = need(PACKAGES / "nvidia" / "nccl")
    declared = parameters(nccl / "include" / "nccl.h", "nccl")
    shapes = re.findall(rf"COLLECTIVES?\((nccl\w+),\s+{SHAPE}", source("nccl/nccl.c"))
    assert len(shapes) == 11
    for name, *shape in shapes:
        for twin in {name, name + "Config"} & declared.keys():
            check_shape(declared[twin], *shape)
    hooked = {name for name in symbols(steptrace.library, "defined") if re.match("nccl[^P]", name)}
    theirs = symbols(nccl / "lib" / "libnccl.so.2", "defined")
    assert {"ncclCommCount", "ncclCommUserRank", "ncclCommCuDevice"} <= theirs
    assert hooked <= theirs or "ncclAllReduceConfig" not in theirs
    used = symbols(PACKAGES / "torch" / "lib" / "libtorch_cuda.so", "undefined")
    queues = {name for name in used & declared.keys() if "buff" in declared[name][0]}
    assert "ncclAllReduce" in queues
    assert queues - {"ncclPutSignal"} <= hooked
    assert {f"cuda{what}Synchronize" for what in ("Stream", "Event", "Device")} <= used


def test_the_cuda_drivers_functions_are_as_its_toolkit_has_them():
    called = set(re.findall(r"X\((cu\w+),", source("nccl/driver.c")))
    assert called
    assert called <= symbols(need(TOOLKIT / "lib64" / "stubs" / "libcuda.so"), "defined")
    facts = [
        "CUDA_NOT_READY == CUDA_ERROR_NOT_READY",
        "CUDA_NOT_CAPTURING == CU_STREAM_CAPTURE_STATUS_NONE",
        "CUDA_RELAXED_CAPTURE == CU_STREAM_CAPTURE_MODE_RELAXED",
    ]
    compiles(TOOLKIT / "include", includes=["cuda.h", "probes/nccl/driver.h"], facts=facts)


@pytest.mark.skipif(not NCCL_SOURCE, reason="STEPTRACE_NCCL_SOURCE is not set")
@pytest.mark.parametrize("version", [4, 5])
def test_the_plugin_is_laid_out_as_nccl_has_it(version):
    event = {
        "parent": "parentObj",
        "collective.function": "coll.func",
        "collective.type": "coll.datatype",
        "collective.channels": "coll.nChannels",
        "collective.count": "coll.count",
        "collective.root": "coll.root",
        "message.function": "p2p.func",
        "message.type": "p2p.datatype",
        "message.channels": "p2p.nChannels",
        "message.count": "p2p.count",
        "message.peer": "p2p.peer",
        "channel.device_ns": "kernelCh.pTimer",
        f"type_v{version}": "type",
    }
    plugin = {
        "init": "init",
        "start_event": "startEvent",
        "stop_event": "stopEvent",
        "record_state": "recordEventState",
        "finalize": "finalize",
    }
    facts = [
        f"offsetof({ours}, {a}) == offsetof({theirs}, {b})"
        f" && sizeof((({ours} *)0)->{a}) == sizeof((({theirs} *)0)->{b})"
        for ours, theirs, fields in [
            ("struct nccl_event", f"ncclProfilerEventDescr_v{version}_t", event),
            ("struct nccl_plugin", f"ncclProfiler_v{version}_t", plugin),
        ]
        for a, b in fields.items()
    ]
    facts += [
        f"offsetof(ncclProfilerEventStateArgs_v{version}_t, kernelCh.pTimer) == 0",
        "NCCL_EVENT_COLLECTIVE == ncclProfileColl && NCCL_EVENT_MESSAGE == ncclProfileP2p",
        "NCCL_EVENT_CHANNEL == ncclProfileKernelCh",
        "NCCL_STATE_CHANNEL_STOP == ncclProfilerKernelChStop",
    ]
    [header] = Path(NCCL_SOURCE).glob("**/example/nccl/profiler.h")
    includes = [
        "stdbool.h",
        "sys/types.h",
        header.with_name("err.h"),
        header,
        "probes/nccl/plugin_interface.h",
    ]
    compiles(includes=includes, facts=facts)


@pytest.mark.parametrize(
    "wheel",
    NPU_WHEELS
    or [pytest.param(None, marks=pytest.mark.skip(reason="make test-npu-wheels runs this"))],
    ids=lambda wheel: wheel and wheel.name,
)
def test_hccls_functions_are_as_torch_npu_has_them(steptrace, wheel):
    library = wheel / "torch_npu" / "lib" / "libtorch_npu.so"
    hooked = symbols(steptrace.library.with_name("libsteptrace-hccl.so"), "defined")
    linked = symbols(library, "undefined")
    content = library.read_bytes()
    by_handle = set(re.findall(rb"\0((?:Hccl|acl)\w+)(?=\0)", content))
    used = linked | {name.decode() for name in by_handle}
    [work] = [name for name in linked if name.startswith("_ZN4c10d4WorkC2")]
    assert work in hooked
    assert {"dlsym", "aclrtRecordEvent", "aclrtResetDevice", "aclFinalize"} <= linked & hooked
    assert "aclrtSetDevice" in linked & symbols(steptrace.library, "defined")
    needed = source("hccl/runtime.c").partition("acl.get_stream_id = ")[0]
    assert set(re.findall(r'symbol_find\("(\w+)"', needed)) <= used
    for name in used:
        assert name in hooked or not re.match("HcclCommInit.*(Info|Config|Scalable)$", name)

    # A release reports its pools behind this gate. Compilers keep the name in pieces of 16 bytes.
    has_pools = b"ptaCaching" in content or b"msleaks" in content
    assert has_pools == (b"libascend_kernel" in content)

    headers = wheel / "torch_npu" / "include" / "third_party"
    if wheel.name == WITHOUT_HEADERS:
        return
    declared = parameters(need(headers / "hccl" / "inc" / "hccl" / "hccl.h"), "Hccl")
    assert {name for name in used & declared.keys() if "stream" in declared[name][-1]} <= hooked
    shapes = re.findall(rf"\[HOOK_(\w+)\]\s+=\s+\{{{SHAPE}", source("hccl/hccl.c"))
    assert len(shapes) == 14
    for name, *shape in shapes:
        if name in declared:
            check_shape(declared[name], *shape)
    pairs = {
        "is_receive": "sendRecvType",
        "count": "count",
        "type": "dataType",
        "peer": "remoteRank",
    }
    facts = [
        f"offsetof(struct hccl_message, {ours}) == offsetof(HcclSendRecvItem, {theirs})"
        for ours, theirs in pairs.items()
    ]
    facts += ["sizeof(struct hccl_message) == sizeof(HcclSendRecvItem)", "HCCL_RECV == 1"]
    code = [
        "#include <cstddef>",
        '#include "hccl/inc/hccl/hccl_types.h"',
        '#include "probes/hccl/hccl.h"',
    ]
    code += [f'static_assert({fact}, "");' for fact in facts]
    command = ["c++", "-fsyntax-only", f"-I{SRC}", f"-I{headers}", "-xc++", "-"]
    subprocess.run(command, input="\n".join(code), text=True, check=True)
