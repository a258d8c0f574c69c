"""Small files in the PyTorch profiler's format."""

import json


def event(category, name, ts, dur, tid=9, args=None):
    place = {"pid": 0 if category.lower() in ("kernel", "gpu_memcpy") else 9, "tid": tid}
    times = {"ts": ts, "dur": dur}
    return {"ph": "X", "cat": category, "name": name, **place, **times, "args": args or {}}


def step(number, ts, dur):
    return event("user_annotation", f"ProfilerStep#{number}", ts, dur)


def launched(name, link, launch_ts, ts, dur, stream=7, args=None):
    args = {"correlation": link, "stream": stream, "device": 0, **(args or {})}
    launch = event("cuda_runtime", "cudaLaunchKernel", launch_ts, 1, args={"correlation": link})
    return [event("kernel", name, ts, dur, stream, args), launch]


def memory(ts, address, change, total, name="[memory]", tid=9):
    args = {"Device Type": 1, "Device Id": 2, "Addr": address, "Bytes": change}
    args |= {"Total Allocated": total, "Total Reserved": 1 << 21}
    place = {"pid": 9, "tid": tid, "ts": ts}
    return {"ph": "i", "cat": "cpu_instant_event", "name": name, **place, "args": args}


def write(path, events, before=None, after=None):
    trace = {"schemaVersion": 1, **(before or {}), "traceEvents": events, **(after or {})}
    path.write_text(json.dumps(trace, indent=1))
    return path


def of_rank(rank, world_size, **more):
    return {"distributedInfo": {"rank": rank, "world_size": world_size, **more}}


def exported(steptrace, source, directory, *options):
    """The traces that `export --format kineto` writes, by rank."""
    steptrace("export", source, "--format", "kineto", "-o", directory, *options)
    traces = [json.loads(path.read_text()) for path in directory.iterdir()]
    return {trace["distributedInfo"]["rank"]: trace for trace in traces}


def in_category(trace, category):
    return [e for e in trace["traceEvents"] if e.get("cat") == category]
