"""msLeaks's dumps, of every generation, through the reading commands."""

import contextlib
import json
import sqlite3

import pytest

from support.msleaks import HEADER, Dump
from support.samples import sample

US = 1_746_006_014_000_000


def pools(memory):
    return {(p["rank"], p["device"], p["pool"]): p for p in memory["pools"]}


def figures(pool):
    return pool["live_blocks"], pool["live_bytes"], pool["peak_bytes"]


def counts(ops, side):
    return {row["name"]: row["count"] for row in ops["ops"] if row["side"] == side}


@pytest.mark.parametrize(
    ("name", "operators", "tensors", "driver"),
    [
        ("baseline", 40, (4, 3072, 16781824), (3, 7009972)),
        ("leaks", 44, (6, 8003584, 20782080), (4, 25884340)),
    ],
)
def test_real_dumps(steptrace, name, operators, tensors, driver):
    path = sample(f"msleaks/leak-pair/{name}.csv")
    memory = steptrace.json("memory", path)
    assert figures(pools(memory)[0, "npu:0", "tensor"]) == tensors
    assert figures(pools(memory)[0, "npu:0", "driver"])[:2] == driver
    assert not [note for note in memory["notes"] if "dump" in note]
    assert sum(counts(steptrace.json("ops", path), "host").values()) == operators


def test_compare_finds_the_real_leak(steptrace):
    folder = sample("msleaks/leak-pair")
    compared = steptrace.json("compare", folder / "baseline.csv", folder / "leaks.csv")
    assert compared["allocated_bytes_diff"] == compared["live_bytes_diff"] == 8000512
    assert compared["peak_bytes_diff"] == 20782080 - 16781824
    first = compared["rows"][0]
    assert first["name"] == "torch._ops.aten._to_copy.default"
    assert (first["a_bytes"], first["b_kept_bytes"]) == (None, 8000512)


FIRST_GENERATION = f"""\
Record Index,Timestamp(us),Event,Event Type,Process Id,Thread Id,Device Id,Kernel Index,Flag,\
Addr,Size(byte),Total Allocated(byte),Total Reserved(byte)
1,{US},aclItfRecord,Init,7,7,N/A,N/A,N/A,N/A,N/A,N/A,N/A
2,{US + 1},malloc,N/A,7,7,2,0,{3 << 56},8192,4096,N/A,N/A
3,{US + 2},malloc,N/A,7,7,2,0,{7 << 56},65536,100,N/A,N/A
4,{US + 3},pytorch,malloc,7,7,2,0,N/A,8192,512,512,4096
5,{US + 4},pytorch,malloc,7,7,2,0,N/A,8704,1024,1536,4096
6,{US + 5},kernelLaunch,Add,7,7,2,1,N/A,N/A,N/A,N/A,N/A
7,{US + 6},pytorch,free,7,7,2,1,N/A,8192,-512,1024,4096
8,{US + 7},free,N/A,7,7,N/A,1,0,65536,100,N/A,N/A
"""
SECOND_GENERATION = f"""\
ID,Event,Event Type,Name,Timestamp(ns),Process Id,Thread Id,Device Id,Ptr,Attr
6,KERNEL_LAUNCH,KERNEL_LAUNCH,Add,{US + 5}000,7,7,2,N/A,"{{steamId:2,taskId:1}}"
4,MALLOC,PTA,N/A,{US + 3}000,7,7,2,8192,"{{addr:8192,size:512,total:4096,used:512}}"
7,FREE,PTA,N/A,{US + 6}000,7,7,2,8192,"{{addr:8192,size:-512,total:4096,used:1024}}"
3,MALLOC,HAL,N/A,{US + 2}000,7,7,2,65536,"{{addr:65536,size:100,MID:7}}"
8,FREE,HAL,N/A,{US + 7}000,7,7,N/A,65536,"{{addr:65536,size:100,owner:,MID:-1}}"
2,MALLOC,HAL,N/A,{US + 1}000,7,7,2,8192,"{{addr:8192,size:4096,MID:3}}"
5,MALLOC,PTA,N/A,{US + 4}000,7,7,2,8704,"{{addr:8704,size:1024,total:4096,used:1536}}"
1,SYSTEM,ACL_INIT,N/A,{US}000,7,7,N/A,N/A,
"""


@pytest.mark.parametrize(
    "text",
    [
        FIRST_GENERATION,
        SECOND_GENERATION,
        SECOND_GENERATION.replace("000,7,7", ",7,7"),
        SECOND_GENERATION.replace("000,7,7", ",7,7").replace("(ns)", "(us)"),
        SECOND_GENERATION.replace("MID:3", "owner:CANN@HCCL"),
    ],
    ids=["first", "second", "us-called-ns", "us", "owners"],
)
def test_generations_agree(steptrace, tmp_path, text):
    (path := tmp_path / "any name").write_text(text)
    found = pools(steptrace.json("memory", path))
    tensors, driver = found[0, "npu:2", "tensor"], found[0, "npu:2", "driver"]
    assert (*figures(tensors), tensors["reserved_bytes"]) == (1, 1024, 1536, 4096)
    assert figures(driver) == (1, 4096, 4196)
    assert driver["modules_at_end"] == [{"module": "HCCL", "bytes": 4096}]
    assert counts(steptrace.json("ops", path), "api") == {"Add": 1}
    assert steptrace.json("compare", path, path)["ranks"][0]["a_ns"] == 6000


def leaking(steps=8, **options):
    dump = Dump(**options)
    hook = "/opt/msmemscope/aten_collection.py(174): __torch_dispatch__\n"
    for _ in range(steps):
        with dump.range(), dump.range("forward, first half"):
            dump.free(dump.malloc(512, python="train.py(3): main\n"))
            dump.malloc(4096, python=f"{hook}train.py(5): keep\ntrain.py(9): <module>\n")
    return dump


def test_steps_and_stacks_give_a_leak_its_line(steptrace, tmp_path):
    report = steptrace.json("report", leaking().save(tmp_path / "a.csv"))
    assert report["ranks"][0]["steps"] == 8
    [leak] = report["findings"]
    assert (leak["kind"], leak["where"], leak["bytes_per_step"]) == ("leak", "train.py:5", 4096)


def test_owners_say_what_memory_is_for(steptrace, tmp_path):
    dump = Dump()
    for size, owner in enumerate(["model@weight", "gradient", "optimizer_state", "ops@aten"], 1):
        dump.malloc(size * 512, owner=f"PTA@{owner}")
    [pool] = steptrace.json("memory", dump.save(tmp_path / "a.csv"))["pools"]
    assert list(pool["split_at_end"].values()) == [512, 1024, 1536, 0, 2048]
    assert pool["holders_at_end"][0]["where"] == "(owner PTA@ops@aten)"


def test_steps_from_python(steptrace, tmp_path):
    dump = Dump()
    for step in range(1, 4):
        dump.malloc(512)
        dump.add("SYSTEM", "STEP", str(step))
    [pool] = steptrace.json("memory", dump.save(tmp_path / "a.csv"))["pools"]
    assert [(s["step"], s["live_bytes"]) for s in pool["steps"]] == [(1, 512), (2, 1024), (3, 1536)]


def test_a_database_reads_like_its_csv(steptrace, tmp_path):
    dump = leaking()
    with contextlib.closing(sqlite3.connect(tmp_path / "a?%.db")) as database, database:
        database.execute(f"CREATE TABLE memscope_dump ({', '.join(map(repr, HEADER))})")
        for *start, listed, python, native in dump.rows:
            pairs = json.dumps(dict(pair.split(":") for pair in listed[1:-1].split(",") if pair))
            row = [*start, pairs, python, native]
            database.execute(f"INSERT INTO memscope_dump VALUES (?{',?' * 11})", row)
    as_csv = steptrace.json("memory", dump.save(tmp_path / "a.csv"))
    assert steptrace.json("memory", tmp_path / "a?%.db") == as_csv
    assert as_csv["findings"]


def test_a_directory_gives_its_newest_launch_with_ranks_by_device(steptrace, tmp_path):
    def save(dump, name="memscope_dump_1.csv"):
        dump.save(tmp_path / f"msmemscope_{dump.pid}_1_ascend/device_{dump.device}/dump" / name)

    save(leaking(pid=5, device=4, now=US * 1000))
    save(leaking(pid=11, device=5))
    save(leaking(pid=12, device=4))
    host = Dump(pid=12, device="cpu", now=leaking(1).now)
    host.add("MALLOC", "HOST_PINNED", address=64, size=77)
    save(host)
    memory = steptrace.json("memory", tmp_path)
    found = {key: (pool["pid"], pool["live_bytes"]) for key, pool in pools(memory).items()}
    assert found == {
        (0, "npu:4", "tensor"): (12, 8 * 4096),
        (0, "cpu", "driver"): (12, 77),
        (1, "npu:5", "tensor"): (11, 8 * 4096),
    }
    assert any("leaves out 1 dump," in note for note in memory["notes"])


def test_tensors_on_a_device_without_launches_make_no_rank(steptrace, tmp_path):
    dump = Dump(device=1)
    dump.malloc(512)
    dump.device, dump.used = 0, 0
    with dump.op("add"):
        dump.malloc(1024)
    found = pools(steptrace.json("memory", dump.save(tmp_path / "a.csv")))
    assert {key[:2]: pool["live_bytes"] for key, pool in found.items()} == {
        (0, "npu:0"): 1024,
        (0, "npu:1"): 512,
    }


def test_a_python_trace_joins_its_dump(steptrace, tmp_path):
    dump = leaking(1)
    dump.save(tmp_path / "dump/a.csv")
    (tmp_path / "dump/python_trace_7_1.csv").write_text(
        "FuncInfo,StartTime(ns),EndTime(ns),Thread Id,Process Id\n"
        f"train.py(1): main,{dump.now - 5000},{dump.now},7,7\n"
    )
    steptrace("export", tmp_path / "dump", "--format", "chrome", "-o", tmp_path / "out.json")
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    names = {"train.py(1): main", "forward, first half"}
    found = {event["name"]: event["pid"] for event in events if event.get("name") in names}
    assert (set(found), len(set(found.values()))) == (names, 1)


def test_blocks_from_before_the_dump_count(steptrace, tmp_path):
    dump = Dump()
    older = dump.malloc(1000)
    dump.malloc(5000)
    dump.rows.clear()
    dump.malloc(512)
    dump.free(older)
    memory = steptrace.json("memory", dump.save(tmp_path / "a.csv"))
    assert figures(memory["pools"][0]) == (2, 5512, 6512)
    assert any("does not list 4.88 KiB" in note for note in memory["notes"])


def test_missing_frees_are_noted(steptrace, tmp_path):
    dump = leaking(2)
    dump.rows = [row for row in dump.rows if row[1] != "FREE"]
    notes = steptrace.json("memory", dump.save(tmp_path / "a.csv"))["notes"]
    assert any("do not add up" in note for note in notes)


def test_kernels_get_their_device_times(steptrace, tmp_path):
    dump = Dump()
    dump.kernel("MatMul<1,2>", streamId=2, taskId=9)
    dump.pid = "N/A"
    for end in ("START", "END"):
        dump.add("KERNEL_LAUNCH", f"KERNEL_EXECUTE_{end}", "x", streamId=2, taskId=9)
    path = dump.save(tmp_path / "a.csv")
    path.write_text(path.read_text().replace('"MatMul<1,2>"', "MatMul<1,2>"))
    [row] = [row for row in steptrace.json("ops", path)["ops"] if row["side"] == "device"]
    assert (row["name"], row["total_ns"]) == ("MatMul<1,2>", 1000)


def test_a_failed_request(steptrace, tmp_path):
    dump = leaking(2)
    dump.add("OOM_DETAIL", "OOM_TRIGGER", "OOM_Trigger", python="a.py(2): f", req_size=1 << 36)
    [finding] = steptrace.json("memory", dump.save(tmp_path / "a.csv"))["findings"]
    assert (finding["kind"], finding["requested_bytes"]) == ("oom", 1 << 36)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (f"{US + 3}000", "1.74601E+18", "1.74601E+18"),
        ("size:512,", "", "size is missing"),
        ("000,7,7,2,8192", "000,7,7,two,8192", "two"),
    ],
)
def test_a_bad_row_is_named(steptrace, tmp_path, old, new, cause):
    (path := tmp_path / "bad.csv").write_text(SECOND_GENERATION.replace(old, new, 1))
    result = steptrace("memory", path, check=False)
    assert result.returncode == 1
    assert all(part in result.stderr for part in ("bad.csv", "line 3", cause))
