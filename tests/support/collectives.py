"""A run's collectives and waits, and what must hold for them whatever the library."""

import json
import subprocess
from collections import defaultdict

from support.runs import trace_files

WHOLE_CALL = ("group", "members", "operation", "pattern", "timed_by", "where", "issuing_step")


def ranks_in(members):
    for part in members.split(","):
        span, _, stride = part.partition(":")
        first, _, last = span.partition("-")
        yield from range(int(first), int(last or first) + 1, int(stride or 1))


def part_of_run(run, pids, directory):
    """A run of these processes alone."""
    for path in trace_files(run):
        if path.name.split("-")[0] in pids:
            (directory / path.parent.name).mkdir(parents=True, exist_ok=True)
            (directory / path.parent.name / path.name).write_bytes(path.read_bytes())
    return directory


class Communication:
    def __init__(self, steptrace, run):
        self.run = run
        self.events = json.loads(
            subprocess.check_output([steptrace.build / "jobs" / "list_collectives", run])
        )
        self.by_id = {}
        for event in self.events:
            if "call" in event:
                call = self.by_id.setdefault((event["rank"], event["call"]), dict(event))
                assert [call[key] for key in WHOLE_CALL] == [event[key] for key in WHOLE_CALL]
                assert event["event"] not in call
                call.update(event, **{event["event"]: event})

    def calls(self, rank, *fields, **wanted):
        """In the order of issue, each as its last stage has it."""
        wanted["rank"] = rank
        found = [call for call in self.by_id.values() if wanted.items() <= call.items()]
        return [tuple(call[field] for field in fields) for call in found] if fields else found

    def spans(self, rank, event, name=None):
        found = [e for e in self.events if (e["rank"], e["event"]) == (rank, event)]
        return [span for span in found if name in (None, span["name"])]

    def check_that_all_match(self):
        """Every call finished, once on each of its members, and none before its causes."""
        meetings = defaultdict(list)
        for call in self.by_id.values():
            assert call["issued"]["ns"] <= call.get("started", call)["ns"] <= call["finished"]["ns"]
            assert not call["failed"]
            ends = {"send": (call["rank"], call["peer"]), "receive": (call["peer"], call["rank"])}
            channel = ends.get(call["pattern"]), call["tag"]
            meetings[call["group"], call["members"], channel, call["sequence"]].append(call)
        assert meetings
        for (group, members, channel, sequence), calls in meetings.items():
            expected = channel[0] or ranks_in(members)
            assert sorted(call["rank"] for call in calls) == sorted(expected), calls
            assert sequence == 0 or (group, members, channel, sequence - 1) in meetings
            if channel[0]:
                assert calls[0]["bytes"] == calls[1]["bytes"]
            else:
                assert len({(call["operation"], call["peer"]) for call in calls}) == 1
            last_issue = max(call["issued"]["ns"] for call in calls)
            for call in calls:
                if call["pattern"] in ("all", "receive"):
                    assert call["finished"]["ns"] >= last_issue
        assert all(event["flags"] == 0 for event in self.events if event["event"] == "wait")


def overlap(a, b):
    return a["begin_ns"] < b["ns"] and b["begin_ns"] < a["ns"]


def holds(span, ns):
    return span["begin_ns"] <= ns <= span["ns"]
