"""Writes small files in the formats of msprof and torch_npu. Times are microseconds from EPOCH."""

import json
from decimal import Decimal

EPOCH = 1736408883000000
HOST = 4242
KERNEL_HEADER = "Step Id,Stream ID,Name,Type,Accelerator Core,Start Time(us),Duration(us)"
SUMMARY_HEADER = "Device_id,Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us)"


def stamp(us):
    return f"{EPOCH + Decimal(str(us)):.3f}"


def event(name, pid, tid, at, length, cat=None, **args):
    fields = {"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": stamp(at), "dur": length}
    args = {key.replace("__", " "): value for key, value in args.items()}
    return {**fields, **({"cat": cat} if cat else {}), "args": args}


def track(place, device):
    return HOST << 10 | place << 5 | device


def operator(name, at, length, **args):
    return event(name, HOST, HOST, at, length, "cpu_op", **args)


def call(name, at, length, connection):
    return event(name, track(7, 31), HOST + 1, at, length, Thread__Id=1, connection_id=connection)


def task(name, at, length, core="AI_CORE", connection=-1, device=0):
    args = {"Task__Type": core, "Task__Id": 1, "connection_id": connection}
    return event(name, track(13, device), 2, at, length, **args)


def collective(name, at, length, connection=-1, device=0):
    args = {"data_type": "BFP16", "alg_type": "RING", "count": 500, "connection_id": connection}
    return event(name, track(15, device), 0, at, length, **args)


def write(path, contents):
    """Text as it is, rows of a table, or JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".csv" and not isinstance(contents, str):
        contents = "".join(f"{row}\n" for row in contents)
    path.write_text(contents if isinstance(contents, str) else json.dumps(contents), "utf-8")
    return path
