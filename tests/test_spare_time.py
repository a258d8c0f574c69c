"""scripts/spare_time.py, by which `make test` builds while pytest waits."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).resolve().parent.parent / "scripts" / "spare_time.py"

WATCH = """
import fcntl, os, sys, time
from pathlib import Path
def wait_until(condition):
    while not condition(): time.sleep(0.01)
wait_until(lambda: os.path.exists("pid"))
pid = int(Path("pid").read_text())
def is_stopped(): return Path(f"/proc/{pid}/stat").read_text().split()[2] == "T"
lock = open("lock", "w")
for mode in (fcntl.LOCK_EX, fcntl.LOCK_SH, fcntl.LOCK_EX):
    fcntl.flock(lock, mode)
    wait_until(lambda: is_stopped() == (mode == fcntl.LOCK_EX))
print(os.sched_getscheduler(pid) == os.SCHED_IDLE)
sys.exit(3)
"""


def run(folder, spare, *command):
    words = [sys.executable, SCRIPT, "lock", spare, *command]
    return subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=300)


def test_the_spare_command_stands_still_for_a_quiet_test_and_may_clean_up(tmp_path):
    spare = "trap 'touch cleaned' TERM; echo noise; sleep 600 & echo $! >new; mv new pid; wait"
    result = run(tmp_path, spare, sys.executable, "-c", WATCH)
    assert (result.returncode, result.stdout, result.stderr) == (3, "True\n", "")
    assert (tmp_path / "cleaned").exists()


def test_a_spare_command_that_fails_changes_nothing(tmp_path):
    waits = "until [ -e failed ]; do sleep 0.01; done; flock lock sleep 0.2"
    result = run(tmp_path, ": >failed; exit 1", "sh", "-c", waits)
    assert (result.returncode, result.stderr) == (0, "")
