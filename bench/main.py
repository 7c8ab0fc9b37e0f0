"""Measures dowse against its targets and its peers, and prints Markdown tables."""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Iterable, Sequence

from estimates import Budget
from slowdowns import Bench
from subjects import PROFILERS, WORKLOADS
from targets import GROUPS


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print()
    for cells in (heading, ["---"] * len(heading), *rows):
        print("|", " | ".join(cells), "|")


def print_slowdowns(bench: Bench) -> None:
    print_table(
        ["Workload", "Profiler", "Wall time", "CPU of all processes", "Rounds"],
        (
            [workload, profiler]
            + [ratio.format("{:.3f}") for ratio in (found.wall, found.cpu)]
            + [str(found.wall.rounds)]
            for workload in WORKLOADS
            for profiler in PROFILERS
            if (found := bench.compared.get((profiler, workload)))
        ),
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument(
        "--seconds", type=float, default=60, help="how long to narrow each interval (default: 60)"
    )
    parser.add_argument("--on", action="append", choices=WORKLOADS, help="use only this workload")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"no group {unknown.pop()!r}; there are {', '.join(GROUPS)}")

    bench = Bench(Budget(arguments.seconds), arguments.on or list(WORKLOADS))
    rows = []
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name in arguments.groups or GROUPS:
            for row in GROUPS[name](bench):
                print(*filter(None, row.cells()), sep=" | ", file=sys.stderr)
                rows.append(row)
    if bench.compared:
        print_slowdowns(bench)
    print_table(["Figure", "Measured", "Rounds", "Target", ""], (row.cells() for row in rows))
    return 1 if any(row.verdict == "missed" for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
