"""--metrics, --metrics-file, `export --format prometheus` and the alert rules."""

import os
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support.metrics import RULES, Metrics, prometheus, promtool, scrape
from support.runs import free_port, marks_job, python_job, stepping_job, the_one_line
from support.samples import sample
from support.trouble import line, wait_until

TESTS = Path(__file__).resolve().parent
HOST = socket.gethostname()
# Steps until its input ends, and then exits with the status that it was sent.
STEPS_ON = marks_job(
    "import select\n"
    "while not select.select([0], [], [], 0.02)[0]: steptrace.step()\n"
    "sys.exit(int(sys.stdin.read()))"
)


class Background:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def said(self):
        return self.log.read_text()

    def port(self):
        return wait_until(lambda: re.search(r"at http://.*:(\d+)/metrics", self.said()), "a port")[
            1
        ]

    def end(self, status=0):
        self.process.communicate(str(status), timeout=120)
        assert self.process.returncode == status, self.said()


@contextmanager
def background(steptrace, log, *words, env=None):
    with (
        log.open("w") as output,
        subprocess.Popen(
            list(map(str, words)),
            env=steptrace.env(env),
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            text=True,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield Background(process, log)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def launch(steptrace, tmp_path):
    """Starts `run` into tmp_path/run."""
    with ExitStack() as stack:

        def start(*options, job=STEPS_ON, name="log", env=None):
            words = [steptrace.binary, "run", "-o", tmp_path / "run", *options, "--", *job]
            return stack.enter_context(background(steptrace, tmp_path / name, *words, env=env))

        yield start


def once(read, condition, what):
    return wait_until(lambda: condition(metrics := read()) and metrics, what)


def in_file(path):
    return Metrics(path.read_text() if path.exists() else "")


def ranks_with_steps(metrics):
    """The first step, which begins only when the process attaches, counts while it is alone."""
    return {rank for rank, steps in metrics.by("rank", "measured_steps").items() if steps > 1}


@pytest.fixture(scope="module")
def hung(steptrace, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("hung"), free_port()
    words = [steptrace.binary, "run", "-o", folder / "run", "--hang-after", 1, "--metrics", port]
    job = python_job("trouble.py", folder, "hangs_alone")
    with (
        background(steptrace, folder / "log", *words, "--", *job),
        prometheus(folder, port) as ask,
    ):
        yield folder / "run", port, ask


# It also starts Prometheus, which waits five seconds to scrape. The other tests run meanwhile.
@pytest.mark.usefixtures("hung")
def test_the_alert_rules_pass_their_cases():
    assert "SUCCESS" in promtool("check", "rules", RULES)
    assert "SUCCESS" in promtool("test", "rules", TESTS / "alerts_cases.yml")
    alerts = set(re.findall(r"alert: (\w+)", RULES.read_text()))
    assert set(re.findall(r"alertname: (\w+)", (TESTS / "alerts_cases.yml").read_text())) == alerts


def test_the_manual_and_the_rules_name_what_there_is():
    source = (TESTS.parent / "src/cli/metrics/text.c").read_text()
    names = {f"steptrace_{name}" for name in re.findall(r'\] = {"(\w+)",', source)}
    manual = (TESTS.parent / "docs/outputs/metrics.md").read_text()
    assert set(re.findall(r"steptrace_\w+", manual)) == names
    assert set(re.findall(r"steptrace_\w+", RULES.read_text())) <= names
    assert set(re.findall(r"Steptrace\w+", manual)) == set(
        re.findall(r"alert: (\w+)", RULES.read_text())
    )


def test_one_task_serves_the_node_and_another_takes_over(launch, tmp_path):
    port, file = free_port(), tmp_path / "node.prom"
    options = ["--run-id", "job", "--metrics", f":{port}", "--metrics-file", file]

    def task(rank):
        return launch(*options, name=f"log{rank}", env={"RANK": rank, "WORLD_SIZE": 2})

    def is_whole(metrics):
        return ranks_with_steps(metrics) == {"0", "1"} and metrics.by("kind", "findings")

    first = task(0)
    once(lambda: scrape(port), lambda metrics: metrics.series, "a first answer")
    second = task(1)
    metrics = once(lambda: scrape(port), is_whole, "both ranks")
    assert metrics.value("ranks_expected") == 2 and metrics.value("run_ended") == 0
    assert metrics.by("run", "attempt") == {str(tmp_path / "run"): 1}
    assert metrics.by("host", "last_step").keys() == {HOST}
    assert all(seconds >= 0.02 for seconds in metrics.by("rank", "step_median_seconds").values())
    listening = Path("/proc/net/tcp").read_text()
    assert re.findall(rf"(\w+):{port:04X} 0+:0000 0A", listening) == ["0100007F"]

    first.end()
    assert in_file(file).value("run_ended") == 0
    once(
        lambda: scrape(port),
        lambda metrics: metrics.by("rank", "rank_state", state="ended") == {"0": 1, "1": 0},
        "the takeover",
    )
    second.end(3)
    last = in_file(file)
    assert last.value("run_ended") == 1
    assert last.by("rank", "finding", kind="crash") == {"1": 1}
    assert last.by("rank", "rank_state", state="failed") == {"0": 0, "1": 1}
    assert file.stat().st_mode & 0o777 == 0o644 and list(tmp_path.glob("node.*")) == [file]
    assert not scrape(port).text
    assert "etrics" not in (first.said() + second.said()).replace(str(tmp_path), "")


def test_the_end_is_told_when_run_is_killed_with_its_job(launch, tmp_path):
    file, told = tmp_path / "node.prom", tmp_path / "told"
    job = ["sh", "-c", '"$@"; kill -9 0', "sh", *marks_job("steptrace.step(); os.abort()")]
    launched = launch("--metrics-file", file, "--on-finding", f"cat >> {told}", job=job)
    assert launched.process.wait(120) == -signal.SIGKILL
    last = once(lambda: in_file(file), lambda metrics: metrics.value("run_ended"), "the end")
    assert last.by("rank", "rank_state", state="failed") == {"0": 1}
    assert last.by("rank", "finding", kind="crash") == {"0": 1}
    wait_until(lambda: told.exists() and '"crash"' in told.read_text(), "the command")


@pytest.mark.long
def test_no_end_is_told_of_a_job_that_outlives_run(launch, tmp_path):
    file = tmp_path / "node.prom"
    job = launch("--metrics", 0, "--metrics-file", file)
    once(lambda: in_file(file), ranks_with_steps, "steps")
    job.process.kill()
    wait_until(lambda: not scrape(job.port()).text, "the port's closing")
    assert in_file(file).value("run_ended") == 0


def test_a_busy_port_and_a_missing_folder_only_warn(launch, tmp_path):
    file = tmp_path / "later" / "m.prom"
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        job = launch("--metrics", port, "--metrics-file", file)
        wait_until(lambda: f"cannot write {file}" in job.said(), "a warning")
        assert f"cannot listen on 127.0.0.1:{port}: Address already in use" in job.said()
    assert job.port() == str(port) and scrape(port).value("run_ended") == 0
    file.parent.mkdir()
    job.end(7)
    assert job.said().count("No metrics for now") == 2
    assert in_file(file).value("run_ended") == 1


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_port_0_is_printed_and_the_job_has_no_socket(launch, host):
    if ":" in host:
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("this machine has no IPv6 on loopback")
    script = "read _; ls -l /proc/$$/fd; env"
    job = launch(job=["sh", "-c", script], env={"STEPTRACE_METRICS": f"{host}:0"})
    assert scrape(job.port(), host).value("updated_timestamp_seconds")
    job.end()
    assert f"http://{host}:" in job.said() and "pipe:" in job.said()
    assert "socket:" not in job.said() and "STEPTRACE_METRICS" not in job.said()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--metrics=::1", "is not PORT, HOST:PORT or [IPV6]:PORT"),
        ("--metrics=70000", "above 65535"),
        ("--metrics-file=-", "cannot be -"),
    ],
)
def test_bad_values_are_refused_before_the_job(steptrace, tmp_path, option, message):
    for words in ["run", option, "--", "touch", "ran"], ["watch", "run", option]:
        assert message in the_one_line(steptrace(*words, check=False, cwd=tmp_path), 2)
    assert list(tmp_path.iterdir()) == []


def test_watch_and_a_bare_preload_publish_too(steptrace, tmp_path):
    run, own, watched = tmp_path / "run", tmp_path / "own.prom", tmp_path / "watched.prom"
    words = [steptrace.binary, "watch", run, "--interval", 0.1, "--metrics-file", watched]
    env = {"LD_PRELOAD": steptrace.library, "STEPTRACE_OUTPUT": run, "STEPTRACE_METRICS_FILE": own}
    with background(steptrace, tmp_path / "watch", *words, "--metrics", 0) as watch:
        assert scrape(watch.port()).value("run_ended") == 0
        with background(steptrace, tmp_path / "job", *STEPS_ON, env=env) as job:
            live = once(lambda: scrape(watch.port()), ranks_with_steps, "steps")
            job.end()
        watch.end()
    assert live.by("reader", "findings", kind="hang") == {None: 0}
    last = once(lambda: in_file(own), lambda metrics: metrics.value("run_ended"), "the end")
    assert last.by("reader", "run_ended") == {HOST: 1}
    assert in_file(watched).value("run_ended") == 1
    assert in_file(watched).value("last_step") == last.value("last_step") > 0


def exported(steptrace, run, *options):
    return Metrics(steptrace("export", run, "-f", "prometheus", "-o", "-", *options).stdout)


def agrees_with_report(steptrace, run, *options):
    metrics, report = exported(steptrace, run, *options), steptrace.json("report", run, *options)
    assert len(metrics.by("rank", "rank_info")) == len(report["ranks"])
    for rank in report["ranks"]:
        which = {"rank": str(rank["rank"])}
        assert metrics.value("last_step", **which) == rank["last_step"]
        assert metrics.value("step_median_seconds", **which) == rank["median_step_ns"] / 1e9
        for label in "phase", "part":
            means = {name: ns / 1e9 for name, ns in rank[f"mean_{label}_ns"].items()}
            # The report gives what rounding to nanoseconds leaves over to the first.
            assert metrics.by(label, f"step_{label}_seconds", **which) == pytest.approx(
                means, abs=1e-8
            )
    assert set(metrics.by("id", "finding")) == {finding["id"] for finding in report["findings"]}
    assert promtool("check", "metrics", text=metrics.text) == ""
    return metrics


def test_an_export_has_the_figures_of_report_and_memory(steptrace):
    run = TESTS / "formats" / "1" / "run"
    for options in [], ["--rank", 1, "--steps", "2-3"]:
        metrics = agrees_with_report(steptrace, run, *options)
        pools = steptrace.json("memory", run, *options)["pools"]
        assert len(metrics.by("rank", "memory_peak_bytes")) == len(pools) > 0
        for pool in pools:
            which = {name: str(pool[name]) for name in ("rank", "device", "pool")}
            assert metrics.value("memory_peak_bytes", **which) == pool["peak_bytes"]
            assert metrics.value("memory_live_bytes", **which) == pool["live_bytes"]


def test_an_export_escapes_or_redacts_names(steptrace, tmp_path):
    run = tmp_path / 'a"b\\c\n'
    steptrace("run", "-o", run, "--", *stepping_job(3))
    metrics = agrees_with_report(steptrace, run)
    assert metrics.by("run", "run_ended") == {rf"{tmp_path}/a\"b\\c\\x0a": 1}
    redacted = exported(steptrace, run, "--redact")
    assert str(tmp_path) not in redacted.text and HOST not in redacted.by("host", "rank_info")


def test_an_import_has_no_series_for_what_it_does_not_tell(steptrace):
    metrics = exported(steptrace, sample("msprof/matmul"))
    assert metrics.value("rank_info") == 1
    for name in "lost_events_total", "last_step", "step_median_seconds":
        assert metrics.value(name) is None


def test_prometheus_scrapes_a_hang_and_raises_its_alert(steptrace, hung):
    run, port, ask = hung

    def query(expression):
        return ask("query", query=expression).get("result")

    [finding] = wait_until(lambda: query("steptrace_finding == 1"), "a finding")
    labels = finding["metric"]
    assert [labels[name] for name in ("kind", "rank", "host", "run")] == [
        "hang",
        "0",
        HOST,
        str(run),
    ]
    assert labels["where"] == line("sleep")
    [rank], [series] = steptrace.json("report", run)["ranks"], query("steptrace_last_step")
    assert int(series["value"][1]) == rank["last_step"] > 0
    [alert] = wait_until(lambda: ask("alerts").get("alerts"), "an alert")
    assert (alert["labels"]["alertname"], alert["state"]) == ("SteptraceHang", "firing")
    assert f"rank 0 on {HOST} at {labels['where']}" in alert["annotations"]["summary"]
    assert promtool("check", "metrics", text=scrape(port).text) == ""
