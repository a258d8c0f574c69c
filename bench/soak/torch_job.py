"""The soak's PyTorch job. It spreads its steps evenly over SECONDS, and prints its resident and
peak memory in kB between them. Usage: torch_job.py WORKLOAD SECONDS STEPS"""

import re
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import workloads


def main() -> None:
    step = workloads.make(sys.argv[1])
    seconds, steps = int(sys.argv[2]), int(sys.argv[3])
    step()
    start, interval = time.monotonic(), seconds / steps
    for number in range(1, steps + 1):
        step()
        status = dict(re.findall(r"(Vm\w+):\s+(\d+)", Path("/proc/self/status").read_text()))
        print(status["VmRSS"], status["VmHWM"], flush=True)
        # A job that has fallen behind catches up gently, or the burst would fill the ring.
        time.sleep(max(start + number * interval - time.monotonic(), interval / 10))


if __name__ == "__main__":
    main()
