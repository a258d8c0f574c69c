"""Reads PROF directories, and what `steptrace msprof` prints."""

import csv
import json
import re
from collections import Counter, defaultdict
from decimal import Decimal

from support.ascend import ns

OUTPUT = "mindstudio_profiler_output"
ALWAYS = {"op_summary", "task_time", "op_statistic", "api_statistic"}
SAVED = "[INFO] Process profiling data complete. Data is saved in "


class Prof:
    def __init__(self, path):
        self.path = path
        self.output = path / OUTPUT

    @property
    def rank(self):
        return json.loads((self.path / "host" / "info.json").read_text())["rank_id"]

    def newest(self, name, suffix):
        return max(self.output.glob(f"{name}_{'[0-9]' * 14}.{suffix}"))

    def tables(self):
        return {path.name.rsplit("_", 1)[0] for path in self.output.glob("*.csv")}

    def table(self, name):
        with self.newest(name, "csv").open(newline="") as file:
            return list(csv.DictReader(file))

    def events(self):
        return json.loads(self.newest("msprof", "json").read_text(), parse_float=Decimal)

    def layers(self):
        return {e["pid"]: e["args"]["name"] for e in self.events() if e["name"] == "process_name"}

    def slices(self, layer):
        layers = self.layers()
        return [e for e in self.events() if e["ph"] == "X" and layers[e["pid"]] == layer]

    def slices_that_perfetto_drops(self):
        """It reads "ts" as a double, and takes no slice that then crosses another."""
        tracks, dropped = defaultdict(list), []
        for event in (event for event in self.events() if event["ph"] == "X"):
            us = float(event["ts"])
            begin = int(us) * 1000 if us.is_integer() else int(us * 1000)
            tracks[event["pid"], event["tid"]].append((begin, -ns(event["dur"]), event["name"]))
        for track in tracks.values():
            ends = []
            for begin, negated, name in sorted(track):
                ends = [end for end in ends if end > begin]
                if ends and begin - negated > ends[-1]:
                    dropped.append(name)
                ends.append(begin - negated)
        return dropped

    def overlap_ns(self):
        totals = Counter()
        for event in self.slices("Overlap Analysis"):
            totals[event["name"]] += ns(event["dur"])
        return totals


def profs(parent):
    return sorted(map(Prof, parent.glob("PROF_*")), key=lambda prof: prof.rank)


def union_ns(rows):
    """Of rows of op_summary, which come by their starts."""
    total = until = 0
    for row in rows:
        start = ns(row["Task Start Time(us)"])
        end = start + ns(row["Task Duration(us)"])
        total += max(end - max(start, until), 0)
        until = max(until, end)
    return total


def query_rows(stdout):
    return [
        [cell.strip() for cell in line.split("\t")] for line in stdout.splitlines() if "\t" in line
    ]


def unhonoured(result):
    return set(re.findall(r"--([\w-]+)=\S+ is not honoured", result.stderr))
