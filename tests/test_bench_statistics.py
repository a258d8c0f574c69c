"""The arithmetic of `make bench`, on made-up numbers."""

import json
import math
import random

import pytest

from cost import instructions, intervals
from cost.figures import ADDED, Figure, Table, Target
from cost.instructions import Dump
from cost.intervals import Estimate

TRIALS = 400


def coverage(truth, draw):
    generator = random.Random(1)
    estimates = [draw(generator) for _ in range(TRIALS)]
    return sum(each.low <= truth <= each.high for each in estimates) / TRIALS


def noisy_mean(generator, value, deviation):
    return intervals.mean([generator.gauss(value, deviation) for _ in range(12)])


def drifting_pairs(generator):
    speeds = [generator.uniform(1, 2) for _ in range(10)]
    return [(s * generator.gauss(1.005, 0.01), s * generator.gauss(1, 0.01)) for s in speeds]


@pytest.mark.parametrize(
    ("truth", "draw"),
    [
        (math.log(2), lambda g: intervals.median([g.expovariate(1) for _ in range(17)])),
        (3, lambda g: noisy_mean(g, 3, 1)),
        (1.005, lambda g: intervals.ratio_of_sums(drifting_pairs(g))),
        (5, lambda g: intervals.total(noisy_mean(g, 2, 1), noisy_mean(g, 3, 2))),
        (0.4, lambda g: intervals.quotient(noisy_mean(g, 4, 1), noisy_mean(g, 10, 3))),
    ],
    ids=["median", "mean", "ratio_of_sums", "total", "quotient"],
)
def test_intervals_hold_the_truth_19_times_in_20(truth, draw):
    assert 0.92 <= coverage(truth, draw) <= 0.985


@pytest.mark.parametrize(("freedom", "tabled"), [(1, 12.706), (5, 2.571), (9, 2.262), (120, 1.980)])
def test_student_quantile(freedom, tabled):
    assert intervals.student_quantile(freedom) == pytest.approx(tabled, abs=0.001)


def test_a_rare_cost_counts_in_full():
    assert intervals.ratio_of_sums([(100, 100)] * 19 + [(120, 100)]).value == pytest.approx(1.01)


def test_too_little_evidence_gives_no_bounds():
    assert intervals.median([1, 2, 3, 4, 5]) == (3, -math.inf, math.inf)
    assert intervals.median([1, 2, 3, 4, 5, 6]) == (3.5, 1, 6)
    assert intervals.mean([2]) == (2, -math.inf, math.inf)
    assert intervals.quotient(Estimate(1, 0.9, 1.1), Estimate(2, -1, 5)).high == math.inf


@pytest.mark.parametrize(
    ("bound", "verdicts"),
    [
        ("at most", ["met", "not resolved", "missed"]),
        ("at least", ["missed", "not resolved", "met"]),
        ("reads", ["off", "holds", "off"]),
    ],
)
def test_a_verdict_needs_the_whole_interval(bound, verdicts):
    estimates = [Estimate(value, value - 1, value + 1) for value in (8, 9.5, 12)]
    assert [Target(bound, 10).verdict(each) for each in estimates] == verdicts


def test_a_table_as_markdown_and_as_json():
    target = Target("at most", 0.004)
    table = Table(
        "Cost",
        [
            Figure("a", Estimate(0.002, 0.001, 0.003), ADDED, "9 steps", target),
            Figure("b", intervals.unbounded(0.002), ADDED, "1 step", target),
            Figure("c", None, ADDED, "refused"),
        ],
    )
    rows = [[cell.strip() for cell in row.split("|")[1:-1]] for row in table.markdown().split("\n")]
    assert rows[4] == ["a", "+0.20% [+0.10, +0.30]", "at most 0.4%", "met", "9 steps"]
    assert rows[6] == ["c", "", "", "not measured", "refused"]
    figures = json.loads(json.dumps(table.as_json(), allow_nan=False))["figures"]
    assert [(each["value"], each["high"], each["verdict"]) for each in figures] == [
        (0.002, 0.003, "met"),
        (0.002, None, "not resolved"),
        (None, None, "not measured"),
    ]


def test_a_callgrind_dump_counts_each_instruction_once():
    dump = """\
summary: 125
ob=/usr/bin/python3
fn=main
0 100
cob=/lib/libsteptrace.so
cfn=hook
calls=2 30
* 25
ob=/lib/libsteptrace.so
fn=hook
30 20
+1 5
totals: 125
"""
    assert instructions.read_dump(dump) == Dump(125, 25)


def test_steps_are_compared_with_the_same_steps_of_the_bare_process():
    bare = [Dump(total, 0) for total in (9000, 1000, 1010, 9000, 1020, 1030)]
    added = (500, 10, 10, 500, 110, 910)
    counts = instructions.compare(bare, [Dump(d.total + n, 20) for d, n in zip(bare, added)])
    assert counts.recorded_over_bare == [110, 910]
    assert (counts.paused_over_bare, counts.paused_in_library) == ([10, 10], [20, 20])
