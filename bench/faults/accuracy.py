"""Plants faults in real multi-rank jobs, and prints how well the report names them."""

from __future__ import annotations

import argparse
import os
import random
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import trial
from scenario import WORLDS, Scenario

SIZES = (0.03, 0.07, 0.15, 0.3, 0.6, 1.0)
BANDS = (
    (0, 0.045, "under 5%"),
    (0.045, 0.1, "5-10%"),
    (0.1, 0.2, "10-20%"),
    (0.2, 0.4, "20-40%"),
    (0.4, 99, "40% and up"),
)
# A fault, its layout, how many ranks have it, when, and the job's quirk.
PLANTED = (
    ("compute", "pair", 1, "", ""),
    ("compute", "ddp", 1, "", ""),
    ("compute", "groups", 1, "", ""),
    ("compute", "pipeline", 1, "later", ""),
    ("compute", "grid", 1, "", ""),
    ("compute", "ddp", 1, "spells", ""),
    ("compute", "ddp", 2, "", ""),
    ("hook", "ddp", 1, "", ""),
    ("loader", "ddp", 1, "", ""),
    ("loader", "ddp", 1, "", "workers"),
    ("gc", "ddp", 1, "", ""),
    ("gc", "groups", 1, "", ""),
    ("io", "ddp", 1, "", ""),
    ("hog", "pair", 1, "", ""),
    ("link", "groups", 1, "", ""),
    ("stage", "pipeline", 1, "first", ""),
    ("uneven", "ddp", 4, "", ""),
    ("compute", "ddp", 4, "later", ""),
)
HEALTHY = (
    ("pair", ""),
    ("ddp", ""),
    ("groups", ""),
    ("pipeline", ""),
    ("grid", ""),
    ("pair", "evaluation"),
    ("ddp", "evaluation"),
    ("ddp", "warm-up"),
    ("ddp", "workers"),
    ("groups", "warm-up"),
)


def plan(seed: int, healthy: int) -> list[Scenario]:
    draw = random.Random(seed)
    scenarios = [
        Scenario(
            layout,
            fault,
            sorted(draw.sample(range(WORLDS[layout]), count)),
            size,
            when or draw.choice(("first", "later")),
            quirk,
            seed=draw.getrandbits(32),
        )
        for fault, layout, count, when, quirk in PLANTED
        for size in SIZES
    ]
    for index in range(healthy):
        layout, quirk = HEALTHY[index % len(HEALTHY)]
        scenarios.append(Scenario(layout, quirk=quirk))
    draw.shuffle(scenarios)
    return scenarios


@dataclass
class Outcome:
    scenario: Scenario
    slowdown: float = 1
    found: bool = False
    true: int = 0
    false: int = 0
    error: float = 0  # of the reported slowdown
    steps_to_verdict: int = 0
    seconds_to_verdict: float = 0


def judge(each: trial.Trial, verbose: bool) -> Outcome:
    scenario, report = each.scenario, each.report()
    outcome = Outcome(scenario, found=each.is_found(report))
    true = [finding for finding in report["findings"] if each.is_true(finding)]
    outcome.true, outcome.false = len(true), len(report["findings"]) - len(true)
    if scenario.fault:
        outcome.slowdown = scenario.measured_slowdown(each.step_ns)
    if outcome.found:
        outcome.error = max(abs(finding["slowdown"] / outcome.slowdown - 1) for finding in true)
        steps = range(scenario.onset + 1, scenario.judged_steps + 1)
        last = next(step for step in steps if each.is_found(each.report(step)))
        outcome.steps_to_verdict = last - scenario.onset + 1
        outcome.seconds_to_verdict = sum(each.step_ns[max(scenario.onset - 1, 1) : last]) / 1e9
    if verbose and (
        outcome.false or outcome.error > 0.1 or (outcome.slowdown >= 1.1 and not outcome.found)
    ):
        print(f"attempt {each.attempt}: {scenario}, measured {outcome.slowdown:.2f}")
        for finding in report["findings"]:
            print(f"    {finding['kind']}: {finding['message']}")
    return outcome


def print_row(label: str, outcomes: list[Outcome]) -> None:
    found = [each for each in outcomes if each.found]
    true, false = sum(each.true for each in outcomes), sum(each.false for each in outcomes)
    line = f"  {label:<18}{len(found):>4} of {len(outcomes):<4}"
    line += f"{len(found) / len(outcomes):>7.0%}" if outcomes else f"{'-':>7}"
    line += f"{true / (true + false):>11.0%}" if true + false else f"{'-':>11}"
    if found:
        steps = statistics.median(each.steps_to_verdict for each in found)
        seconds = statistics.median(each.seconds_to_verdict for each in found)
        line += f"{steps:>6.0f} steps, {seconds:.1f} s{max(each.error for each in found):>12.1%}"
    print(line)


def summarise(outcomes: list[Outcome]) -> None:
    faulty = [each for each in outcomes if each.scenario.fault]
    large = [each for each in faulty if each.slowdown >= 1.1]
    heading = (
        f"{'found':>10}{'recall':>9}{'precision':>11}{'time to verdict':>19}{'worst error':>13}"
    )
    print(f"\n{'By measured size':<20}{heading}")
    for low, high, label in BANDS:
        print_row(label, [each for each in faulty if low <= max(each.slowdown - 1, 0) < high])
    print(f"\n{'From 10% up':<20}{heading}")
    for verdict in sorted({each.scenario.verdict() for each in large}, reverse=True):
        label = "whole job" if verdict[0] == "slow_steps" else verdict[1]
        print_row(label, [each for each in large if each.scenario.verdict() == verdict])
    print_row("in a hook", [each for each in large if each.scenario.fault == "hook"])
    print_row("comes and goes", [each for each in large if each.scenario.when == "spells"])
    print_row("two at once", [each for each in large if len(each.scenario.ranks) == 2])
    print_row("all (aim: 95%)", large)
    healthy = [each for each in outcomes if not each.scenario.fault]
    close = sum(each.error <= 0.1 for each in large if each.found)
    alarms = sum(each.false > 0 for each in healthy)
    print(f"\nHealthy runs with a finding: {alarms} of {len(healthy)}")
    print(
        f"Slowdown within 10% of the measured one: {close} of {sum(each.found for each in large)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=trial.HERE.parent.parent / "build")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--healthy", type=int, default=30, help="runs without a fault")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the runs; judged again if it has them"
    )
    parser.add_argument("--verbose", action="store_true", help="print every wrong verdict")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        build, folder = args.build.resolve(), (args.keep or Path(scratch)).resolve()
        if not (folder / "times.json").exists():
            scenarios = plan(args.seed, args.healthy)
            print(f"Running {len(scenarios)} jobs of about 4 s each.", flush=True)
            trial.record(build, folder, scenarios, os.environ)
        summarise([judge(each, args.verbose) for each in trial.load(build, folder)])


if __name__ == "__main__":
    main()
