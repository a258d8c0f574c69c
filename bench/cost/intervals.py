"""Estimates with 95% intervals."""

from __future__ import annotations

import math
import statistics
from typing import Callable, NamedTuple, Sequence


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def through(self, monotonic: Callable[[float], float]) -> Estimate:
        low, high = sorted((monotonic(self.low), monotonic(self.high)))
        return Estimate(monotonic(self.value), low, high)

    def times(self, factor: float) -> Estimate:
        return self.through(lambda value: value * factor)


def exact(value: float) -> Estimate:
    return Estimate(value, value, value)


def unbounded(value: float) -> Estimate:
    return Estimate(value, -math.inf, math.inf)


def median(samples: Sequence[float]) -> Estimate:
    """Its interval comes from order statistics, and assumes no distribution."""
    ordered, n = sorted(samples), len(samples)
    # How many samples lie below the true median is binomial: cut off at most 2.5% on each side.
    cut, ways, tail = 0, 1, 1
    while 40 * tail <= 2**n:
        cut += 1
        ways = ways * (n - cut + 1) // cut
        tail += ways
    if cut == 0:
        return unbounded(statistics.median(ordered))
    return Estimate(statistics.median(ordered), ordered[cut - 1], ordered[-cut])


def student_quantile(freedom: int) -> float:
    """The 97.5% point of Student's t. From 5 degrees on, a series is right to three digits."""
    if freedom < 5:
        return (12.706, 4.303, 3.182, 2.776)[freedom - 1]
    terms = (1.959964, 2.372272, 2.822499, 2.555850, 1.589534)
    return sum(term / freedom**power for power, term in enumerate(terms))


def mean(samples: Sequence[float]) -> Estimate:
    middle, n = statistics.mean(samples), len(samples)
    if n < 2:
        return unbounded(middle)
    margin = student_quantile(n - 1) * statistics.stdev(samples) / math.sqrt(n)
    return Estimate(middle, middle - margin, middle + margin)


def ratio_of_sums(pairs: Sequence[tuple[float, float]]) -> Estimate:
    """All first values over all second ones, so a rare cost counts in full."""
    top, bottom = (statistics.mean(column) for column in zip(*pairs))
    ratio = top / bottom
    return mean([ratio + (first - ratio * second) / bottom for first, second in pairs])


def total(*parts: Estimate) -> Estimate:
    """Of independent estimates."""
    value = sum(part.value for part in parts)
    below = math.sqrt(sum((part.value - part.low) ** 2 for part in parts))
    above = math.sqrt(sum((part.high - part.value) ** 2 for part in parts))
    return Estimate(value, value - below, value + above)


def quotient(top: Estimate, bottom: Estimate) -> Estimate:
    """Of independent estimates with symmetric intervals, by Fieller's theorem."""
    ratio = top.value / bottom.value
    top_margin, bottom_margin = top.high - top.value, bottom.high - bottom.value
    clearance = bottom.value**2 - bottom_margin**2
    if clearance <= 0 or math.isinf(top_margin):
        return unbounded(ratio)
    middle = top.value * bottom.value / clearance
    margin = math.sqrt((top.value * bottom_margin) ** 2 + clearance * top_margin**2) / clearance
    return Estimate(ratio, middle - margin, middle + margin)
