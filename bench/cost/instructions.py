"""Instructions a step under callgrind: with no library, with hooks that pass through, recording."""

from __future__ import annotations

import re
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from cost import intervals
from cost.figures import INSTRUCTIONS, Figure, Table
from cost.setting import BENCH, Setting, job, on_core, output_of
from cost.traced import Traced

# Python specialises a function after eight calls.
WARM_UP_STEPS = 10
STEPS = {"transformer": 3, "tiny-ops": 10, "decode": 6}
# valgrind emulates fused multiply-adds very slowly. This changes kernels, and no hook.
PLAIN_KERNELS = [
    "MKL_ENABLE_INSTRUCTIONS=SSE4_2",
    "ONEDNN_MAX_CPU_ISA=SSE41",
    "ATEN_CPU_CAPABILITY=default",
]


class Dump(NamedTuple):
    total: int
    in_library: int


def read_dump(text: str) -> Dump:
    total = in_library = 0
    is_library = is_call = False
    for line in text.splitlines():
        if line.startswith("ob="):
            is_library = line.endswith("/libsteptrace.so")
        elif line.startswith("calls="):
            is_call = True
        elif re.match(r"[-+*\d]", line):
            # The line after a call has the callee's cost, which is listed again under the callee.
            if not is_call:
                cost = int(line.partition(" ")[2] or 0)
                total += cost
                in_library += cost * is_library
            is_call = False
    return Dump(total, in_library)


class StepCounts(NamedTuple):
    """One value for each counted step."""

    bare: list[int]
    paused_over_bare: list[int]
    paused_in_library: list[int]
    recorded_over_bare: list[int]


def compare(bare: list[Dump], traced: list[Dump]) -> StepCounts:
    """Each has a paused half and a recorded one, and the first step of each only settles."""
    half = len(bare) // 2
    added = [ours.total - plain.total for ours, plain in zip(traced, bare)]
    return StepCounts(
        [dump.total for dump in bare[1:half]],
        added[1:half],
        [dump.in_library for dump in traced[1:half]],
        added[half + 1 :],
    )


def dumps_of(folder: Path, pid: str) -> list[Dump]:
    paths = sorted(folder.glob(f"{pid}.*"), key=lambda path: int(path.suffix[1:]))
    return [read_dump(path.read_text(errors="replace")) for path in paths]


def count(setting: Setting) -> dict[str, StepCounts]:
    folder = setting.new_folder()
    plan = [f"{name}:{setting.scaled(STEPS[name], 2)}" for name in setting.workloads]

    def command(kind: str) -> list[object]:
        return [
            *("env", *PLAIN_KERNELS, BENCH.parent / "scripts" / "fixed-addresses"),
            *("valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no"),
            *("--dump-before=ctermid", "--compress-strings=no"),
            # Only so can vgdb reach a fork. Programs that the job starts are still left alone.
            *("--trace-children=yes", "--trace-children-skip=*"),
            f"--callgrind-out-file={folder}/%p",
            *job("counted", kind, WARM_UP_STEPS, *plan),
        ]

    # Counts do not mind a busy machine, so the two run at once.
    with ThreadPoolExecutor() as pool, Traced(setting, command("traced")) as run:
        bare = pool.submit(output_of, *on_core(setting.spare_core, *command("bare")))
        pids = zip(setting.workloads, run.finish().split(), bare.result().split())
    return {
        workload: compare(dumps_of(folder, bare_pid), dumps_of(folder, traced_pid))
        for workload, traced_pid, bare_pid in pids
    }


def table(counts: dict[str, StepCounts]) -> Table:
    figures = []
    for workload, steps in counts.items():
        bare = statistics.mean(steps.bare)
        for name, samples in (
            ("paused", steps.paused_over_bare),
            ("paused, inside the library", steps.paused_in_library),
            ("level `step`", steps.recorded_over_bare),
        ):
            added = intervals.mean(samples)
            basis = f"{added.value / bare:.3%} of {bare / 1e6:,.1f} million; {len(samples)} steps"
            figures.append(Figure(f"`{workload}`, {name}", added, INSTRUCTIONS, basis))
    return Table("Instructions added to a step", figures)
