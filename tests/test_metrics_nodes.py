"""The metrics of an MPI job on two nodes, with one `run` for each task."""

import sys

import pytest

from support.metrics import Metrics
from support.nodes import finish
from support.trouble import wait_until
from test_nodes import HOSTS, cluster, program  # noqa: F401

pytestmark = pytest.mark.long

# Each node has a loopback and a /run of its own.
OPTIONS = ["--metrics", 9400, "--metrics-file", "/run/job.prom"]
SCRAPE = """
import contextlib, http.client
with contextlib.suppress(OSError, http.client.HTTPException):
    connection = http.client.HTTPConnection("127.0.0.1", 9400)
    connection.request("GET", "/metrics")
    print(connection.getresponse().read().decode())
"""


def test_each_node_serves_its_ranks_and_one_the_findings(cluster):  # noqa: F811
    def scrape_both():
        texts = [node.run(sys.executable, "-c", SCRAPE) for node in (cluster.alpha, cluster.beta)]
        nodes = [Metrics(text) for text in texts]
        found = any(node.value("finding", kind="slow_rank") for node in nodes)
        return found and all(len(node.by("rank", "last_step")) == 2 for node in nodes) and nodes

    job = cluster.per_task(100000, "slow", 3, options=OPTIONS)
    alpha, beta = wait_until(scrape_both, "a slow rank")
    both = Metrics(alpha.text + beta.text)
    for node, name in (alpha, "alpha"), (beta, "beta"):
        assert {int(rank) for rank in node.by("rank", "rank_info")} == {
            rank for rank, host in HOSTS.items() if host == name
        }
    assert both.by("rank", "finding", kind="slow_rank", host="beta") == {"3": 1}
    assert list(both.by("reader", "ranks", state="running").values()) == [4]
    waits = both.by("rank", "collective_wait_seconds")
    assert min(waits, key=waits.get) == "3"
    assert "No metrics" not in job.said.read_text()


def test_the_files_keep_a_crash(cluster):  # noqa: F811
    finish(cluster.per_task(100, "crashes", 2, options=OPTIONS), status=None)

    def read_both():
        nodes = cluster.alpha, cluster.beta
        both = Metrics("".join(node.run("cat", "/run/job.prom") for node in nodes))
        return both.by("reader", "run_ended") == {"alpha": 1, "beta": 1} and both

    assert wait_until(read_both, "both ends").by("rank", "finding", kind="crash") == {"2": 1}
