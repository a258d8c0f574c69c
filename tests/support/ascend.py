"""Scripts for tests/jobs/ascend_script.c, and CANN's real profiles turned into such scripts."""

import csv
import json
from decimal import Decimal

KERNEL, MEMSET, MEMCPY, COMMUNICATION, ACL, NODE, RUNTIME = 2, 6, 7, 9, 10, 11, 12
# mspti gives no calls of CANN's other levels.
LEVELS = {"acl": ACL, "node": NODE, "runtime": RUNTIME}
FLOAT32 = 4


def record(kind, name, start=0, end=1000, place=2, link=0, amount=0, variant=0, times=1):
    return f"record {kind} {start} {end} {place} {link} {amount} {variant} {name} {times}"


def table(folder, pattern):
    [path] = folder.glob(pattern)
    with path.open() as file:
        return list(csv.DictReader(file))


def ns(microseconds):
    return round(Decimal(str(microseconds).strip()) * 1000)


def replay(folder):
    """One step, with the timeline's calls, operators and collectives as mspti would give them."""
    [path] = [*folder.glob("msprof_*.json"), *folder.glob("trace_view.json")]
    events = json.loads(path.read_text())
    lanes = {e["pid"]: e["args"]["name"] for e in events if e.get("name") == "process_name"}
    slices = [e for e in events if e["ph"] == "X"]
    launched = {e["args"]["item_id"] for e in slices if e["name"] == "Node@launch"}
    found = []
    for event in slices:
        lane, name, args = lanes[event["pid"]], event["name"], event.get("args", {})
        if lane == "CANN" and args["level"] in LEVELS:
            kind = LEVELS[args["level"]]
            name = args["item_id"] if kind == NODE else name.split("@")[1]
        elif lane == "HCCL" and name.startswith("hcom_"):
            kind = COMMUNICATION
        elif lane == "Ascend Hardware" and name in launched and not name.startswith("hcom_"):
            kind = KERNEL
        else:
            continue
        found.append((ns(event["ts"]), ns(event["dur"]), kind, name, event["tid"], args))
    first = min(start for start, *_ in found)
    last = max(start + length for start, length, *_ in found)
    lines = ["device 0", "origin", f"sleep {(last - first) // 10**6 + 2}"]
    for start, length, kind, name, place, args in sorted(found, key=lambda f: f[0] + f[1]):
        times = start - first, start - first + length
        link, count = args["connection_id"], args.get("count", 0)
        lines.append(record(kind, name, *times, place, link, count, FLOAT32))
    return [*lines, "step"]
