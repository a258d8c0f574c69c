"""Every pause of the garbage collector, against what Python itself counts."""

import json

import pytest

from support.pythons import VERSIONS, find_python
from support.runs import slices

JOB = """
import gc, json
def start(): pass
gc.collect()
gc.disable()
told = []
gc.callbacks.append(lambda phase, info: phase == "stop" and told.append(info))
start()
gc.enable()
for _ in range(20000):
    ring = []
    ring.append(ring)
gc.collect()
gc.disable()
print(json.dumps(told))
start()
"""


@pytest.mark.parametrize("version", VERSIONS)
def test_pauses_equal_pythons_own(steptrace, tmp_path, version):
    job = [find_python(version), "-c", JOB]
    result = steptrace("run", "-o", tmp_path, "--python-function", "__main__:start", *job)
    pieces = slices(steptrace, tmp_path)
    begin, end = sorted(piece["ts"] for piece in pieces if piece["name"] == "__main__:start")
    pauses = [p for p in pieces if p["name"].startswith("GC ") and begin < p["ts"] < end]
    told = json.loads(result.stdout)
    figures = ("generation", "collected", "uncollectable")
    assert [[p["args"][f] for f in figures] for p in pauses] == [
        [info[f] for f in figures] for info in told
    ]
    assert [p["name"] for p in pauses] == [f"GC generation {i['generation']}" for i in told]
    assert sum(info["collected"] for info in told) >= 19999
    assert (
        f"<string>:{JOB.splitlines().index('gc.collect()', 4) + 1}" in pauses[-1]["args"]["stack"]
    )
