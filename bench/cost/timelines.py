"""The speed of exporting a timeline, beside `export_chrome_trace` on the same steps."""

from __future__ import annotations

import subprocess
import sys
from typing import Iterator

from cost import intervals
from cost.figures import RATIO, Figure, Target
from cost.reading import timed
from cost.setting import BENCH, Setting, fail, job
from cost.traced import record

STEPS = {"transformer": 30, "tiny-ops": 50}
WARM_UP_STEPS = 3
REPEATS = 6
FORMATS = ("chrome", "perfetto")


def compare(setting: Setting, workload: str) -> Iterator[Figure]:
    steps, folder = setting.scaled(STEPS[workload], 2), setting.new_folder()
    last = WARM_UP_STEPS + steps
    window = ("--steps", f"{WARM_UP_STEPS + 1}-{last}")
    command = [sys.executable, BENCH / "workloads.py", workload, last]
    run = record(setting, command, "--level", "op", *window)
    export = (setting.steptrace, "export", run.directory, *window)
    peer = job("profiled", workload, WARM_UP_STEPS, steps, folder / "peer")
    theirs: list[float] = []
    ours: dict[str, list[float]] = {name: [] for name in FORMATS}
    log = setting.new_folder() / "stderr"
    with log.open("w") as errors, subprocess.Popen(
        peer, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True
    ) as process:
        assert process.stdout
        for _ in range(setting.scaled(REPEATS, 2)):
            # Neither should pay for removing its last file.
            for path in folder.iterdir():
                path.unlink()
            print(file=process.stdin, flush=True)
            answer = process.stdout.readline() or fail(f"torch.profiler failed:\n{log.read_text()}")
            theirs.append(float(answer))
            for name in FORMATS:
                ours[name].append(timed(*export, "--format", name, "-o", folder / name).seconds)

    def describe(seconds: list[float], name: str) -> str:
        megabytes = (folder / name).stat().st_size / 1e6
        return f"{intervals.median(seconds).value * 1e3:,.0f} ms for {megabytes:.1f} MB"

    for name, seconds in ours.items():
        ratio = intervals.median([peer / own for peer, own in zip(theirs, seconds)])
        basis = f"{steps} steps: {describe(seconds, name)}, against {describe(theirs, 'peer')}"
        yield Figure(f"`{workload}`, `{name}`", ratio, RATIO, basis, Target("at least", 20))


def measure(setting: Setting) -> Iterator[Figure]:
    for workload in setting.workloads:
        if workload in STEPS:
            yield from compare(setting, workload)
