"""Prints a line once it is warm, and steps until its input ends.

Usage: python -m cost.jobs.endless WORKLOAD WARM_UP_STEPS
"""

import select
import sys

import workloads


def main() -> None:
    step = workloads.make(sys.argv[1])
    for _ in range(int(sys.argv[2])):
        step()
    print("null", flush=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        step()


if __name__ == "__main__":
    main()
