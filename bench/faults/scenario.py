"""One job with its planted fault, and the verdict that it should get."""

from __future__ import annotations

from dataclasses import dataclass, field

WORLDS = {"alone": 1, "pair": 2, "ddp": 4, "groups": 4, "pipeline": 4, "grid": 4}
# Level auto records operators on these, and step 1 holds start-up.
UNTIMED_STEPS = {1, 2, 3, 20, 100}
SPELL = 8

# The kind and cause of the finding, by fault.
VERDICTS = {
    "compute": ("slow_rank", "compute"),
    "hook": ("slow_rank", "compute"),
    "loader": ("slow_rank", "dataloader"),
    "gc": ("slow_rank", "gc"),
    "io": ("slow_rank", "io"),
    "hog": ("slow_rank", "cpu_contention"),
    "link": ("slow_rank", "network"),
    "stage": ("imbalance", "pipeline_stage"),
    "uneven": ("imbalance", "uneven_work"),
}


@dataclass
class Scenario:
    """`pair` and `alone` compute. The others mostly sleep, as a host beside a device does."""

    layout: str
    fault: str = ""
    ranks: list[int] = field(default_factory=list)
    size: float = 0  # the share of a step that the fault should add
    when: str = "later"  # or "first", "spells"
    quirk: str = ""  # no fault: "evaluation", "warm-up", "workers"
    steps: int = 60
    seed: int = 0

    @property
    def world(self) -> int:
        return WORLDS[self.layout]

    @property
    def onset(self) -> int:
        return 1 if self.when == "first" else self.steps * 2 // 5

    @property
    def judged_steps(self) -> int:
        """A fault from the first step ends, unseen by the report, to show the step without it."""
        return self.steps * 3 // 5 if self.when == "first" else self.steps

    def is_faulty(self, step: int) -> bool:
        if not self.fault or not self.onset <= step <= self.judged_steps:
            return False
        return self.when != "spells" or (step - self.onset) // SPELL % 2 == 0

    def verdict(self) -> tuple[str, str]:
        kind, cause = VERDICTS[self.fault]
        on_all = len(self.ranks) == self.world and kind == "slow_rank"
        return ("slow_steps" if on_all else kind), cause

    def measured_slowdown(self, step_ns: list[int]) -> float:
        """By the job's own clock."""
        timed = [(n, ns) for n, ns in enumerate(step_ns, 1) if n not in UNTIMED_STEPS]
        slow = [ns for n, ns in timed if self.is_faulty(n)]
        usual = [ns for n, ns in timed if not self.is_faulty(n)]
        return sum(slow) / len(slow) / (sum(usual) / len(usual))
