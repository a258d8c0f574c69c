"""Reads Prometheus's text format, and runs its programs on loopback."""

import json
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.runs import free_port

RULES = Path(__file__).resolve().parents[2] / "share" / "steptrace" / "alerts.yml"
WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def program(name):
    return shutil.which(name) or pytest.skip(f"no {name}: scripts/system-packages prometheus")


def promtool(*words, text=None):
    result = subprocess.run(
        [program("promtool"), *words], input=text, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def fetch(url):
    """Empty while nothing answers."""
    try:
        with WITHOUT_PROXY.open(url, timeout=60) as answer:
            return answer.read().decode()
    except OSError:
        return ""


class Metrics:
    def __init__(self, text):
        self.text = text
        self.series = [
            (name, dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^steptrace_(\w+){(.*)} (\S+)$", text, re.M)
        ]
        assert len(set(re.findall(r"^\w+{.*}", text, re.M))) == len(self.series)

    def by(self, label, name, **wanted):
        return {
            labels.get(label): value
            for other, labels, value in self.series
            if other == name and wanted.items() <= labels.items()
        }

    def value(self, name, **wanted):
        return next(iter(self.by("run", name, **wanted).values()), None)


def scrape(port, host="127.0.0.1"):
    return Metrics(fetch(f"http://{host}:{port}/metrics"))


@contextmanager
def prometheus(folder, target_port):
    """Gives a function that asks its API."""
    config = {
        "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
        "rule_files": [str(RULES)],
        "scrape_configs": [
            {"job_name": "steptrace", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
        ],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus"), f"--web.listen-address={address}", "--log.level=warn"]
    command += [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]

    def ask(what, **parameters):
        assert process.poll() is None, "Prometheus has ended"
        answer = fetch(f"http://{address}/api/v1/{what}?{urllib.parse.urlencode(parameters)}")
        return json.loads(answer)["data"] if answer else {}

    with subprocess.Popen(command) as process:
        try:
            yield ask
        finally:
            process.kill()
