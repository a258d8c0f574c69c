"""Runs each workload in a fork of its own, and has callgrind write a count after each step.

Usage: valgrind --tool=callgrind --instr-atstart=no --dump-before=ctermid \\
           python -m cost.jobs.counted bare|traced WARM_UP_STEPS WORKLOAD:STEPS...
It prints each fork's pid. A fork runs 1 + STEPS steps paused, and then as many at level step.
"""

from __future__ import annotations

import gc
import os
import subprocess
import sys

import workloads
from cost.jobs import switches


def start_counting() -> None:
    command = ["vgdb", f"--pid={os.getpid()}", "--max-invoke-ms=0", "instrumentation", "on"]
    environment = {**os.environ, "LD_PRELOAD": ""}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as vgdb:
        # valgrind looks for orders only while its program runs.
        while vgdb.poll() is None:
            pass
    if vgdb.returncode != 0:
        sys.exit("vgdb could not start the counting")


def count(workload: str, is_traced: bool, warm_up_steps: int, steps: int) -> None:
    def run(mode: int, count: int) -> None:
        if is_traced:
            switches.set_mode(mode)
        for _ in range(count):
            step()
            os.ctermid()

    step = workloads.make(workload)
    if is_traced:
        switches.set_mode(switches.LEVEL_STEP)
    for _ in range(warm_up_steps):
        step()
    start_counting()
    run(switches.PAUSED, 1 + steps)
    run(switches.LEVEL_STEP, 1 + steps)


def main() -> None:
    # A collection would fall on different steps in the two processes.
    gc.disable()
    # Once for all forks: the first optimizer imports it, which is slow under valgrind.
    import torch._dynamo  # noqa: F401

    for workload, steps in (argument.split(":") for argument in sys.argv[3:]):
        child = os.fork()
        if child == 0:
            count(workload, sys.argv[1] == "traced", int(sys.argv[2]), int(steps))
            os._exit(0)
        if os.waitpid(child, 0)[1] != 0:
            sys.exit(f"{workload} failed")
        print(child, flush=True)


if __name__ == "__main__":
    main()
