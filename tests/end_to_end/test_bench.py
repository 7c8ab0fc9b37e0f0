"""The benchmark's intervals mean what they say."""

import itertools
import random

import pytest
from estimates import Budget, Estimate
from rows import Row


@pytest.mark.parametrize("count", [2, 3, 5, 6, 10, 40])
def test_an_interval_holds_the_truth_19_times_in_20(count):
    noise = random.Random(1)
    estimates = [Estimate.of([noise.gauss(1, 0.1) for _ in range(count)]) for _ in range(2000)]
    held = sum(estimate.low <= 1 <= estimate.high for estimate in estimates)
    assert held / len(estimates) == pytest.approx(0.95, abs=0.015)


def test_rounds_go_on_until_the_interval_is_narrow_or_time_is_up():
    values = itertools.cycle([0.98, 1.02])
    narrow = Budget(seconds=1000).estimate(lambda: next(values))
    assert 50 < narrow.rounds < 100 and narrow.high - narrow.low <= 0.0101
    assert Budget(seconds=0).estimate(lambda: next(values)).rounds == 5


@pytest.mark.parametrize(
    "value, at_most, at_least",
    [(0.8, "met", "missed"), (0.95, "undecided", "undecided"), (1.2, "missed", "met")],
)
def test_a_verdict_takes_the_whole_interval(value, at_most, at_least):
    estimate = Estimate(value, error=0.1)
    assert Row("", estimate, 1, "{}").verdict == at_most
    assert Row("", estimate, 1, "{}", higher_is_better=True).verdict == at_least
