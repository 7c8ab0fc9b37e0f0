"""Figures with 95% intervals, from as many rounds as they need or as there is time for."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

CLOSE_ENOUGH = 0.01  # The interval's whole width, as a share of the figure.


def _student(freedom: int) -> float:
    """The 97.5th percentile of Student's t, to three digits."""
    if freedom <= 4:
        return (12.71, 4.303, 3.182, 2.776)[freedom - 1]
    return 1.96 + 2.37 / freedom + 3.4 / freedom**2


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float = 0  # Half of the interval. Zero for a count, or a worst case.
    rounds: int = 1

    @staticmethod
    def of(values: Sequence[float]) -> "Estimate":
        count = len(values)
        error = _student(count - 1) * statistics.stdev(values) / math.sqrt(count)
        return Estimate(statistics.fmean(values), error, count)

    @property
    def low(self) -> float:
        return self.value - self.error

    @property
    def high(self) -> float:
        return self.value + self.error

    def format(self, shape: str) -> str:
        value, low, high = (shape.format(number) for number in (self.value, self.low, self.high))
        return f"{value} ({low} to {high})" if self.error != 0 else value


@dataclass(frozen=True)
class Budget:
    """How long one figure may take. The least rounds are made however long they take."""

    seconds: float
    least_rounds: int = 5

    def repeat(self, measure: Callable[[int], Sequence[float]]) -> list[Estimate]:
        """`measure` gets the round's number and gives its figures. The first says when to stop."""
        deadline = time.monotonic() + self.seconds
        rounds = [measure(index) for index in range(self.least_rounds)]
        while True:
            estimates = [Estimate.of(values) for values in zip(*rounds)]
            is_close = 2 * estimates[0].error <= CLOSE_ENOUGH * abs(estimates[0].value)
            if is_close or time.monotonic() >= deadline:
                return estimates
            rounds.append(measure(len(rounds)))

    def estimate(self, measure: Callable[[], float]) -> Estimate:
        return self.repeat(lambda _: [measure()])[0]

    def for_slow_rounds(self) -> "Budget":
        return Budget(self.seconds, 3)
