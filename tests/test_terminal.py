"""What `report` and `watch` put on a terminal, and into a pipe."""

import contextlib
import fcntl
import json
import os
import pty
import select
import signal
import struct
import subprocess
import termios
import time

import pytest

from support.runs import marks_job, stepping_job, the_one_line
from support.trouble import Job

CRASH = "for _ in range(5): steptrace.step()\nraise ValueError('planted ' * 12)"
UNTIL_TOLD = "while not os.path.exists(sys.argv[1]): time.sleep(0.02); steptrace.step()"
LEAVES_SCREEN = "\x1b[?25h\x1b[?1049l"


class Terminal:
    def __init__(self, steptrace, *words, **env):
        self.ours, self.theirs = pty.openpty()
        self.resize(24, 80)
        self.modes, self.text = termios.tcgetattr(self.theirs), ""
        self.process = subprocess.Popen(
            [steptrace.binary, *map(str, words)],
            env=steptrace.env({"TERM": "xterm", "NO_COLOR": "", **env}),
            stdin=self.theirs,
            stdout=self.theirs,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.ours)
        os.close(self.theirs)

    def resize(self, rows, columns):
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def read_until(self, condition):
        deadline = time.monotonic() + 120
        while True:
            is_met = condition()
            while select.select([self.ours], [], [], 0.05)[0]:
                self.text += os.read(self.ours, 1 << 16).decode()
            if is_met:
                return self.text
            assert time.monotonic() < deadline, self.text[-2000:]

    def await_words(self, words):
        self.text = ""
        self.read_until(lambda: words in self.text)

    def finish(self):
        return self.read_until(lambda: self.process.poll() is not None)


@pytest.fixture(scope="module")
def crashed(steptrace, tmp_path_factory):
    run = tmp_path_factory.mktemp("crashed")
    steptrace("run", "-o", run, *marks_job(CRASH), check=False)
    return run


@pytest.mark.parametrize("env", [{}, {"NO_COLOR": 1}, {"TERM": "dumb"}])
def test_colour_is_for_terminals_that_want_it(steptrace, crashed, env):
    with Terminal(steptrace, "report", crashed, **env) as terminal:
        text = terminal.finish()
    assert text.startswith("CRASH  " if env else "\x1b[1;31mCRASH\x1b[0m  ")
    assert text.count("\x1b") == (0 if env else 2)
    piped = steptrace("report", crashed, env={"TERM": "xterm"}).stdout
    plain = text.replace("\x1b[1;31m", "").replace("\x1b[0m", "")
    assert plain.split() == piped.split()
    assert max(map(len, plain.splitlines())) <= 80 < max(map(len, piped.splitlines()))


@pytest.mark.parametrize("ranks", [1, 4, 40])
def test_a_healthy_report_fits_one_screen(steptrace, tmp_path, ranks):
    code = f"""
for rank in range({ranks}):
    os.environ.update(RANK=str(rank), WORLD_SIZE="{ranks}")
    if not os.fork():
        for _ in range(4): steptrace.step()
        os._exit(0)
    os.wait()"""
    steptrace("run", "-o", tmp_path, *marks_job(code))
    with Terminal(steptrace, "report", tmp_path) as terminal:
        lines = terminal.finish().splitlines()
    assert lines[0].startswith(f"No findings. {ranks} rank")
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    assert any("--all-ranks" in line for line in lines) == (ranks == 40)
    rows = steptrace("report", tmp_path, "--all-ranks").stdout.splitlines()
    numbers = [int(row.split()[0]) for row in rows if row[:4].strip().isdigit() and "  " in row]
    assert numbers == [*range(ranks)] * 2


@pytest.mark.parametrize("command", ["report", "watch"])
@pytest.mark.parametrize("restore_signals", [True, False])
def test_a_closed_pipe_ends_quietly(steptrace, crashed, command, restore_signals):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [steptrace.binary, command, crashed],
        stdout=writer,
        stderr=subprocess.PIPE,
        restore_signals=restore_signals,
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE if restore_signals else 0, b"")


def test_watch_on_a_finished_run(steptrace, crashed):
    [crash] = steptrace.json("report", crashed)["findings"]
    done = steptrace("watch", crashed, "--fail-on-findings", check=False)
    finding, view, ending = [line[9:] for line in done.stdout.splitlines()]
    assert (done.returncode, finding) == (3, f"CRASH  {crash['message']}")
    assert view.startswith("Step 5; ") and "1 rank failed" in view
    assert ending.startswith("The job exited with status 1 after ")


def test_watch_redacts(steptrace, crashed):
    [crash] = steptrace.json("report", crashed, "--redact")["findings"]
    lines = steptrace("watch", crashed, "--redact", "--json").stdout.splitlines()
    finding, view = map(json.loads, lines)
    assert finding.items() >= crash.items()
    assert (finding["run"], view["run"], view["ranks"][0]["host"]) == ("run-1", "run-1", "host-1")


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ([], 2, "no run given"),
        (["x", "--interval", "0"], 2, "'0' is not a number of seconds"),
        (["x", "--redact", "--metrics", "0"], 2, "does not cover live metrics"),
        ([__file__], 1, "is not the directory of a steptrace run"),
        ([f"{__file__}/x"], 1, "Not a directory"),
    ],
)
def test_watch_refuses(steptrace, words, status, cause):
    assert cause in the_one_line(steptrace("watch", *words, check=False), status)


def test_watch_waits_for_a_run_follows_its_attempts_and_ends_with_it(steptrace, tmp_path):
    words = [steptrace.binary, "watch", tmp_path / "run", "--json", "--interval", "0.1"]
    script = 'for i in 0 1; do TORCHELASTIC_RESTART_COUNT=$i "$@" "$0/$i"; done'
    code = UNTIL_TOLD + "\nassert sys.argv[1].endswith('1')"
    with contextlib.ExitStack() as stack:
        watch = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        stack.enter_context(watch)
        stack.callback(watch.kill)
        assert "waiting for the run to begin" in watch.stderr.readline()
        job = ["sh", "-c", script, tmp_path, *marks_job(code)]
        stack.enter_context(Job(steptrace, tmp_path, options=(), job=job))
        lines = []
        for line in map(json.loads, watch.stdout):
            lines.append(line)
            if any(
                (rank["last_step"] or 0) > 3 for rank in line["ranks"] if line["type"] == "view"
            ):
                (tmp_path / str(line["attempt"] - 1)).touch()
        assert watch.wait() == 0
    crashes = [(f["attempt"], f["state"]) for f in lines if f.get("kind") == "crash"]
    assert crashes == [(1, "active")]
    [rank], [reported] = lines[-1]["ranks"], steptrace.json("report", tmp_path / "run")["ranks"]
    assert (lines[-1]["attempt"], lines[-1]["ended"], rank["state"]) == (2, True, "ended")
    assert (rank["last_step"], rank["pid"]) == (reported["last_step"], reported["pid"])
    assert rank["median_step_ns"] >= 20e6


@pytest.mark.long
def test_watch_ends_when_run_was_killed_with_the_job(steptrace, tmp_path):
    with Job(steptrace, tmp_path, job=marks_job("steptrace.step(); os.killpg(0, 9)")) as job:
        job.process.wait(120)
    assert "recorded, and no end" in steptrace("watch", job.run).stdout


def test_watch_draws_a_screen_and_gives_the_terminal_back(steptrace, tmp_path):
    with Job(steptrace, tmp_path, job=[*marks_job(UNTIL_TOLD), tmp_path / "stop"]) as job:
        for key, status in (b"q", 0), (b"\x03", -signal.SIGINT), (None, 0):
            with Terminal(steptrace, "watch", job.run, "--interval", 0.1) as terminal:
                terminal.await_words("1 rank running")
                assert termios.tcgetattr(terminal.theirs) != terminal.modes
                terminal.resize(30, 150)
                terminal.await_words("backward")
                if key:
                    os.write(terminal.ours, key)
                else:
                    (tmp_path / "stop").touch()
                left = terminal.finish().split(LEAVES_SCREEN)[1]
                assert terminal.process.returncode == status
                assert termios.tcgetattr(terminal.theirs) == terminal.modes
                assert ("The job exited with status 0" in left) == (not key)


def test_watch_prints_lines_on_a_dumb_terminal(steptrace, tmp_path):
    steptrace("run", "-o", tmp_path, *stepping_job(3))
    with Terminal(steptrace, "watch", tmp_path, TERM="dumb") as terminal:
        assert "Step 3; " in terminal.finish() and "\x1b" not in terminal.text
