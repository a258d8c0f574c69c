"""Holds steptrace against the framework's own profiler and counters, on a real accelerator."""

from __future__ import annotations

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, Callable

from cost import intervals

JOB = Path(__file__).resolve().with_name("device_job.py")
WARM_UP, WINDOW, TIMED_STEPS, COLLECTIVES, GRAPH_REPLAYS = 5, 10, 100, 20, 7
# Between the summed times of two runs.
TIME_TOLERANCE = 0.15
# Names may be cut.
NAME_SIZE = 1024


class Mismatch(Exception):
    pass


def expect(condition: object, seen: str) -> str:
    if not condition:
        raise Mismatch(seen)
    return seen


def is_compared(kind: str, name: str) -> bool:
    """On the CPU, matrix products stand in for kernels. CANN lists no copies among its kernels."""
    if kind == "cpu":
        return name in ("aten::mm", "aten::addmm")
    return kind == "cuda" or not name.lower().startswith(("memcpy", "memset"))


def last_json(output: str) -> Any:
    """Vendors' libraries write to standard output too."""
    for line in reversed(output.splitlines()):
        try:
            return json.loads(line)
        except ValueError:
            continue
    return None


class Checks:
    def __init__(self, build: Path, scratch: Path, kind: str, devices: int, pairs: int) -> None:
        self.binary, self.scratch = build / "bin" / "steptrace", scratch
        self.kind, self.devices, self.pairs = kind, devices, pairs
        self.run = scratch
        self.window = f"--steps={WARM_UP + 1}-{WARM_UP + WINDOW}"

    def trace(
        self, option: str, job: str, launcher: tuple[str, ...] = (), dies: bool = False
    ) -> Any:
        self.run = Path(tempfile.mkdtemp(prefix=f"{job}-", dir=self.scratch))
        words = [sys.executable, *launcher, JOB, self.kind, job, self.pairs]
        command = [str(word) for word in (self.binary, "run", "-o", self.run, option, "--", *words)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=600)
        status = f"{job} exited with {result.returncode}:\n{result.stderr[-2000:]}"
        expect((result.returncode != 0) == dies, status)
        return last_json(result.stdout)

    def read(self, *words: str) -> Any:
        return json.loads(subprocess.check_output([str(self.binary), *words, str(self.run)]))

    def rows(self) -> list[Any]:
        side = "host" if self.kind == "cpu" else "device"
        ops = self.read("ops", "--json")
        rows = ops["ops"] + ops["copies"]
        return [row for row in rows if row["side"] == side and is_compared(self.kind, row["name"])]

    def kernels(self) -> str:
        theirs = self.trace("--level=step", "profiled")
        expect(theirs, "beside level step, the framework's profiler saw nothing")
        self.trace(self.window, "plain")
        rows, counts = self.rows(), Counter(name[:NAME_SIZE] for name, _ in theirs)
        for row in rows:
            counts[row["name"][:NAME_SIZE]] -= row["count"]
        missed = {name[:80]: count for name, count in counts.items() if count}
        expect(not missed, f"the profiler's counts less ours: {missed}")
        ratio = sum(row["total_ns"] for row in rows) / sum(ns for _, ns in theirs)
        return expect(
            abs(ratio - 1) <= TIME_TOLERANCE or self.kind == "cpu",
            f"{len(theirs)} as the profiler counts beside level step, in {ratio:.3f} of its time",
        )

    def memory(self) -> str:
        theirs = self.trace("--level=step", "memory")
        ours = [
            [pool["peak_bytes"], pool["live_bytes"]]
            for pool in self.read("memory", "--json")["pools"]
            if (pool["device"], pool["pool"]) == (f"{self.kind}:0", "tensor")
        ]
        return expect(ours == [theirs], f"peak and live bytes {ours}, by the framework {theirs}")

    def out_of_memory(self) -> str:
        self.trace("--level=step", "exhaust", dies=True)
        asked = [f.get("requested_bytes") for f in self.read("report", "--json")["findings"]]
        return expect(any((size or 0) >= 1 << 42 for size in asked), f"failed requests {asked}")

    def graphs(self) -> str:
        afterwards = self.trace(self.window, "graph")
        seen = sum(row["count"] for row in self.rows() if "cos_kernel" in row["name"])
        return expect(
            seen == GRAPH_REPLAYS and afterwards,
            f"{seen} kernels of {GRAPH_REPLAYS} replays; the profiler then saw {afterwards} tasks",
        )

    def collectives(self) -> str:
        ranks = min(self.devices, 2)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = ("--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}")
        launcher = ("-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *address)
        self.trace("--level=step", "collectives", launcher)
        seen = [
            row["count"]
            for row in self.read("ops", "--json")["collectives"]
            if row["name"] == "all_reduce"
        ]
        return expect(seen == [COLLECTIVES] * ranks, f"{seen} all-reduces of {COLLECTIVES} a rank")

    def overhead(self) -> str:
        lines = [f"the median ratio of {self.pairs} pairs of steps, with its 95% interval"]
        for name, ratios in self.trace("--level=op", "paired").items():
            ratio = intervals.median(ratios)
            lines.append(f"{name:<14}{ratio.value:.4f} [{ratio.low:.4f}, {ratio.high:.4f}]")
        window = f"--steps={WARM_UP + TIMED_STEPS + 1}-{WARM_UP + 2 * TIMED_STEPS}"
        before, inside, after = map(statistics.median, self.trace(window, "around_window"))
        lines.append(f"level kernel  {inside / before:.4f}, and {after / before:.4f} afterwards")
        lines.append(f"(not paired: against {TIMED_STEPS} steps of {before / 1e6:.2f} ms before)")
        return ("\n" + " " * 22).join(lines)

    def passes(self, check: Callable[[], str]) -> bool:
        name = check.__name__.replace("_", " ")
        try:
            print(f"ok      {name:<14}{check()}")
            return True
        except (Mismatch, subprocess.SubprocessError) as failure:
            print(f"FAILED  {name:<14}{failure}")
        subprocess.run([str(self.binary), "report", str(self.run)])
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--pairs", type=int, default=300)
    parser.add_argument("--cpu", action="store_true", help="try the checks that need no device")
    options = parser.parse_args()
    device = {"kind": "cpu", "count": 2, "name": "no device, which tries these checks alone"}
    if not options.cpu:
        found = subprocess.run([sys.executable, JOB, "", "find"], capture_output=True, text=True)
        if found.returncode != 0:
            cause = found.stderr.strip().rpartition("\n")[2]
            sys.exit(f"Nothing was tested: {sys.executable} says {cause}. Set PYTHON to the job's.")
        device = last_json(found.stdout)
        if not device["kind"]:
            sys.exit(f"Nothing was tested: PyTorch in {sys.executable} sees no GPU and no NPU.")
    kind, build = str(device["kind"]), options.build.resolve()
    scratch = Path(tempfile.mkdtemp(prefix="device-", dir=build))
    print(f"On {device['name']}. The runs are kept in {scratch}")
    checks = Checks(build, scratch, kind, int(str(device["count"])), options.pairs)
    chosen = [checks.kernels, checks.out_of_memory, checks.collectives, checks.overhead]
    chosen += {"cpu": [], "npu": [checks.memory], "cuda": [checks.memory, checks.graphs]}[kind]
    results = [checks.passes(check) for check in chosen]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
