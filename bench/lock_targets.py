"""The figures for --locks."""

from collections.abc import Iterator, Sequence

import timing
from rows import Row
from slowdowns import Bench
from subjects import NATIVE, built, dowse
from timing import Tool


def _in_rotation(tools: Sequence[Tool], command: list[str], index: int) -> list[list[float]]:
    order = [(index + step) % len(tools) for step in range(len(tools))]
    printed = {place: timing.printed(tools[place], command) for place in order}
    return [printed[place] for place in range(len(tools))]


def locks(bench: Bench) -> Iterator[Row]:
    def uncontended(index: int) -> list[float]:
        tools = [NATIVE, dowse("--locks"), dowse()]
        native, *others = _in_rotation(tools, built("locking", 1, 4_000_000, 0), index)
        return [other[0] - native[0] for other in others]

    under, without = bench.budget.repeat(uncontended)
    yield Row("An uncontended lock and unlock, added by --locks", under, 3, "{:.2f} ns")
    yield Row("Added by dowse without it", without, None, "{:.2f} ns")

    for threads, rounds, work in (8, 400_000, 200), (8, 2_500_000, 20), (64, 6_000, 2000):

        def contended(index: int) -> list[float]:
            command = built("locking", threads, rounds, work)
            native, profiled = _in_rotation([NATIVE, dowse("--locks")], command, index)
            return [profiled[1] / native[1]]

        name = f"{threads} threads on one mutex, {work} steps inside: slowdown"
        yield Row(name, bench.budget.repeat(contended)[0], 1.05, "{:.3f}×")
