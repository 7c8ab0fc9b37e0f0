"""A measured figure beside its target."""

from dataclasses import dataclass

from estimates import Estimate


@dataclass(frozen=True)
class Row:
    name: str
    measured: Estimate | float
    target: float | None
    shape: str  # Formats both.
    higher_is_better: bool = False

    @property
    def estimate(self) -> Estimate:
        return self.measured if isinstance(self.measured, Estimate) else Estimate(self.measured)

    @property
    def verdict(self) -> str:
        """A target is met or missed only if the whole interval is on one side of it."""
        if self.target is None:
            return ""
        sign = -1 if self.higher_is_better else 1
        holds = [
            sign * end <= sign * self.target for end in (self.estimate.low, self.estimate.high)
        ]
        return "met" if all(holds) else "undecided" if any(holds) else "missed"

    def cells(self) -> list[str]:
        target = "" if self.target is None else self.shape.format(self.target)
        rounds = str(self.estimate.rounds) if self.estimate.rounds > 1 else ""
        return [self.name, self.estimate.format(self.shape), rounds, target, self.verdict]
