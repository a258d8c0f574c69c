"""Times `steptrace report` on runs of many ranks, and checks its verdict."""

from __future__ import annotations

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
STEPS, OPEN_FILES, REPEATS = 200, 1024, 3


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: bytes


def limit_files() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))


def measure_once(command: list[str | Path]) -> Cost:
    with tempfile.TemporaryFile() as output:
        begin = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, preexec_fn=limit_files)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - begin
        if status:
            sys.exit(f"{command} failed")
        output.seek(0)
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read())


def measure(*command: str | Path) -> Cost:
    costs = [measure_once(list(command)) for _ in range(REPEATS)]
    middle = statistics.median_low(cost.seconds for cost in costs)
    return next(cost for cost in costs if cost.seconds == middle)


def judge(steptrace: Path, run: Path, ranks: int, straggler: int) -> None:
    megabytes = sum(file.stat().st_size for file in run.glob("*/*.stt")) / 1e6
    whole = measure(steptrace, "report", run, "--json")
    summing = measure(steptrace, "summarize", run)
    merging = measure(steptrace, "report", run, "--json")
    slow = [each for each in json.loads(whole.output)["findings"] if each["kind"] == "slow_rank"]
    is_right = [each["ranks"] for each in slow] == [[straggler]]
    is_same = whole.output == merging.output
    print(
        f"{ranks:6} {megabytes:7.0f} {whole.seconds:8.2f} {whole.megabytes:7.0f}"
        f" {summing.cpu_seconds / ranks * 1e3:10.2f} {merging.cpu_seconds / ranks * 1e3:9.2f}"
        f"  {'right' if is_right else 'WRONG'}, {'same' if is_same else 'DIFFERENT'}",
        flush=True,
    )
    shutil.rmtree(run)
    if not (is_right and is_same):
        sys.exit(1)


def record(steptrace: Path, run: Path) -> None:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    job = [*torchrun, "--master-addr", "127.0.0.1", str(HERE / "two_ranks.py"), str(STEPS)]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [steptrace, "run", "-o", run, "--", *job], env=environment, check=True, capture_output=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parent.parent / "build")
    parser.add_argument("--generated", type=int, nargs="*", default=[512, 1024, 2048, 4096])
    parser.add_argument("--copied", type=int, nargs="*", default=[512, 4096])
    args = parser.parse_args()
    steptrace, jobs = args.build / "bin" / "steptrace", args.build / "jobs"
    print("Seconds and MB of `report`; CPU ms a rank of `summarize`, and of `report` after it.")
    print(" ranks  run MB  seconds      MB  summarize    report  verdict, and from summaries")
    with tempfile.TemporaryDirectory() as scratch:
        run, recording = Path(scratch, "run"), Path(scratch, "recording")
        print("Generated:", flush=True)
        for ranks in args.generated:
            numbers = map(str, (ranks, STEPS, ranks * 2 // 3))
            subprocess.run([jobs / "generate_run", run, *numbers], check=True)
            judge(steptrace, run, ranks, ranks * 2 // 3)
        if args.copied:
            print("Copies of a real job's ranks:", flush=True)
            record(steptrace, recording)
        for ranks in args.copied:
            numbers = map(str, (ranks, ranks * 2 // 3))
            subprocess.run([jobs / "multiply_run", recording, run, *numbers], check=True)
            judge(steptrace, run, ranks, ranks * 2 // 3)


if __name__ == "__main__":
    main()
