"""A measured figure beside its target."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    name: str
    measured: float
    target: float
    shape: str  # Formats both.
    higher_is_better: bool = False

    @property
    def is_met(self) -> bool:
        return (
            self.measured >= self.target if self.higher_is_better else self.measured <= self.target
        )
