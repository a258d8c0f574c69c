"""The storage limit, and disks that fail, on real jobs."""

import json
import shutil
import subprocess
import sys
import threading

import pytest

from support.runs import JOBS, marks_job, slices, stepping_job, the_one_line, trace_files

LIMIT = 1_000_000

# Random names do not compress, so a step takes about 1 KB.
WORK = """
def work(steps, pause=0.001):
    for _ in range(steps):
        for _ in range(8): steptrace.mark(os.urandom(100).hex())
        time.sleep(pause)
        steptrace.step()
"""


def size_of(run):
    """Exact for one instant, or None if a file came, went or changed meanwhile."""

    def look():
        return {path: path.lstat() for path in (run, *run.rglob("*"))}

    try:
        sizes = [
            {path: (s.st_ino, max(s.st_size, s.st_blocks * 512)) for path, s in look().items()}
            for _ in range(2)
        ]
    except FileNotFoundError:
        return None
    return sum(size for _, size in sizes[0].values()) if sizes[0] == sizes[1] else None


class Watch(threading.Thread):
    """Calls a function over and over while the block runs, and keeps what it gives."""

    def __init__(self, function, pause):
        super().__init__()
        self.function, self.pause, self.seen, self.over = function, pause, [], threading.Event()

    def run(self):
        while not self.over.wait(self.pause):
            self.seen.append(self.function())

    def __enter__(self):
        self.start()
        return self.seen

    def __exit__(self, *exception):
        self.over.set()
        self.join()
        self.seen.append(self.function())


def largest(sizes):
    return max(filter(None, sizes))


def test_two_attempts_stay_under_the_limit_and_keep_their_steps_and_findings(steptrace, tmp_path):
    options = ["run", "-o", tmp_path, "--storage-limit", "1MB", "--hang-after", "0.5", "--"]
    stalls = marks_job(WORK + "work(300); time.sleep(1); work(1200); raise KeyError('lost')")

    def read():
        return steptrace("report", tmp_path, "--json", check=False)

    with Watch(lambda: size_of(tmp_path), 0.002) as sizes:
        steptrace(*options, *stalls, check=False)
        with Watch(read, 0.1) as live:
            steptrace(*options, *marks_job(WORK + "work(2500)"))
    assert LIMIT * 0.6 < largest(sizes) <= LIMIT
    assert {result.returncode for result in live} == {0}
    assert not any(word in r.stdout for r in live for word in ("corrupt", "is missing"))

    first, second = (steptrace.json("report", tmp_path, "--attempt", n) for n in (1, 2))
    assert [r["ranks"][0]["steps"] for r in (first, second)] == [1500, 2500]
    assert first["lost_events"] == second["lost_events"] == 0
    assert first["ranks"][0]["summed_to_step"] > 301
    # On shared cores, other steps may be slow too.
    found = {(finding["kind"], finding["step"]) for finding in first["findings"]}
    assert {("slow_steps", 301), ("crash", 1501)} <= found
    assert "were summed up" in steptrace("report", tmp_path).stdout
    names = [event["name"] for event in slices(steptrace, tmp_path)]
    assert "step 1" in names and "step 2500" in names
    assert any(name.startswith("steps ") for name in names)
    assert len(slices(steptrace, tmp_path, "--steps", "2490")) >= 9


def test_many_short_processes_make_way_for_new_ones(steptrace, tmp_path):
    job = """
steptrace.step()
for _ in range(330):
    if not os.fork():
        steptrace.mark("child")
        os._exit(0)
    os.wait()
    steptrace.step()
"""
    with Watch(lambda: size_of(tmp_path), 0.01) as sizes:
        steptrace("run", "-o", tmp_path, "--storage-limit", "1MB", "--", *marks_job(job))
    assert largest(sizes) <= LIMIT
    report = steptrace.json("report", tmp_path)
    [rank], [note] = report["ranks"], [n for n in report["notes"] if "that had ended" in n]
    assert rank["steps"] == 331
    assert len(rank["workers"]) + int(note.split(", ")[-1].split()[0]) == 330


@pytest.mark.torch
@pytest.mark.long
def test_detail_goes_first_and_a_leak_keeps_its_line(steptrace, tmp_path):
    job = tmp_path / "job.py"
    job.write_text("""import time, torch, steptrace
old = torch.ones(1000)
kept = []
for _ in range(1200):
    kept.append(torch.ones(16))
    for _ in range(100): old + 1
    time.sleep(0.001)
    steptrace.step()
""")
    run = tmp_path / "run"
    steptrace("run", "-o", run, "--level=op", "--storage-limit=2MB", "--", sys.executable, job)
    report = steptrace.json("report", run)
    [rank], [leak] = report["ranks"], [f for f in report["findings"] if f["kind"] == "leak"]
    assert rank["steps"] == 1200 and report["lost_events"] == 0
    assert (leak["where"], leak["bytes_per_step"]) == (f"{job}:5", 64)
    ops = steptrace.json("ops", run)
    assert ops["detailed_steps"] == list(range(rank["detail_removed_to_step"] + 1, 1201))
    [adds] = [row["count"] for row in ops["ops"] if row["name"] == "aten::add"]
    assert 0 < adds == 100 * len(ops["detailed_steps"])
    assert f"{job}:2" in steptrace("memory", run).stdout


def test_a_limit_that_cannot_be_kept_is_refused(steptrace, tmp_path):
    def refusal(limit, status):
        words = ["run", "-o", tmp_path, "--storage-limit", limit, "--", "echo", "started"]
        return the_one_line(steptrace(*words, check=False), status)

    assert "too small to be kept" in refusal("200KB", 2)
    assert "not a size" in refusal("lots", 2)
    steptrace("run", "-o", tmp_path, "--", *marks_job(WORK + "work(1300, 0)"))
    before = trace_files(tmp_path)
    assert "over the storage limit of 1 MB" in refusal("1MB", 1)
    assert trace_files(tmp_path) == before


OUTAGE = """
work(20); time.sleep(0.5)
fail()
work(100); time.sleep(0.5)
mend()
work(20)
print("unchanged"); sys.exit(7)
"""


def check_outage(done, report, cause):
    assert (done.returncode, done.stdout.splitlines()[0]) == (7, "unchanged")
    assert len([line for line in done.stderr.splitlines() if cause in line]) == 1
    [rank] = report["ranks"]
    assert rank["ended"] and (rank["first_step"], rank["last_step"]) == (1, 140)
    assert 40 <= rank["steps"] < 140
    assert report["lost_events"] >= 9 * (140 - rank["steps"])
    assert not any("corrupt" in note or "cut short" in note for note in report["notes"])


def on_small_disk(steptrace, disk, script, *words):
    """Runs a shell script with a file system of 1 MB, which only it sees, at $0."""
    mount = 'mount -t tmpfs -o size=1m,mode=700 none "$0"'
    shell = ["unshare", "-rm", "sh", "-c"]
    if subprocess.run([*shell, mount, disk], capture_output=True).returncode:
        pytest.skip("this user cannot mount a file system of its own")
    command = [*shell, f"{mount} && {script}", disk, *words]
    return subprocess.run(command, env=steptrace.env(), capture_output=True, text=True)


def test_a_full_disk(steptrace, tmp_path):
    fill = f"""
def fail(): os.system("cat /dev/zero >{tmp_path}/filler 2>/dev/null")
def mend(): os.unlink("{tmp_path}/filler")
"""
    script = '{ "$1" run -o "$0/run" "$2" "$3" "$4"; s=$?; "$1" report "$0/run" --json; exit $s; }'
    job = marks_job(WORK + fill + OUTAGE)
    done = on_small_disk(steptrace, tmp_path, script, steptrace.binary, *job)
    check_outage(done, json.loads(done.stdout.split("\n", 1)[1]), "No space left on device")


def test_a_disk_that_turns_read_only(steptrace, tmp_path):
    """Under bare LD_PRELOAD, in a copy of the installation whose collector has a stand-in disk."""
    flag, disk, program = tmp_path / "failing", tmp_path / "disk.so", tmp_path / "bin/steptrace"
    source = JOBS / "failing_disk/failing_disk.c"
    subprocess.check_call(["cc", "-shared", "-fPIC", f'-DFLAG="{flag}"', source, "-o", disk])
    for folder in "bin", "lib":
        (tmp_path / folder).mkdir()
    program.write_text(f'#!/bin/sh\nLD_PRELOAD={disk} exec {steptrace.binary} "$@"\n')
    program.chmod(0o700)
    library = shutil.copy(steptrace.library, tmp_path / "lib")
    switch = f'def fail(): open("{flag}", "w").close()\ndef mend(): os.unlink("{flag}")\n'
    env = steptrace.env({"LD_PRELOAD": library, "STEPTRACE_OUTPUT": tmp_path / "run"})
    job = marks_job(WORK + switch + OUTAGE)
    done = subprocess.run(job, env=env, capture_output=True, text=True)
    check_outage(done, steptrace.json("report", tmp_path / "run"), "Read-only file system")
    assert len(done.stderr.splitlines()) == 1


def under_file_size_limit(steptrace, kilobytes, *words):
    command = ["bash", "-c", f'ulimit -f {kilobytes}; exec "$@"', "bash", steptrace.binary, *words]
    return subprocess.run(command, env=steptrace.env(), capture_output=True, text=True)


def test_files_stay_below_a_file_size_limit(steptrace, tmp_path):
    done = under_file_size_limit(
        steptrace, 64, "run", "-o", tmp_path, *marks_job(WORK + "work(400, 0)")
    )
    report = steptrace.json("report", tmp_path)
    assert (done.returncode, report["ranks"][0]["steps"], report["lost_events"]) == (0, 400, 0)


def test_a_file_size_limit_below_one_block(steptrace, tmp_path):
    job = WORK + "work(100, 0); time.sleep(0.5); steptrace.step(); print('unchanged')"
    done = under_file_size_limit(steptrace, 2, "run", "-o", tmp_path, *marks_job(job))
    assert (done.returncode, done.stdout) == (0, "unchanged\n")
    assert done.stderr.count("File too large") == 1
    report = steptrace.json("report", tmp_path)
    assert report["ranks"][0]["last_step"] == 101 and report["lost_events"] > 0


def test_an_export_to_a_full_disk_leaves_what_was_there(steptrace, tmp_path):
    run, disk = tmp_path / "run", tmp_path / "disk"
    disk.mkdir()
    steptrace("run", "-o", run, "--", *stepping_job(20000))
    script = """cd "$0"; echo old >file; ln -s file link
for name in new file link; do "$1" export "$2" -f chrome -o $name; done; ls -A; cat file"""
    done = on_small_disk(steptrace, disk, script, steptrace.binary, run)
    assert done.stderr.count("No space left on device") == 3
    assert done.stdout.split() == ["file", "link", "old"]
