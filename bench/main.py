"""Measures dowse against its targets and its peers, and prints Markdown tables."""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Iterable, Sequence

from subjects import PROFILERS, WORKLOADS
from targets import GROUPS, Bench


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print()
    for cells in (heading, ["---"] * len(heading), *rows):
        print("|", " | ".join(cells), "|")


def print_slowdowns(bench: Bench) -> None:
    def cell(profiler: str, workload: str) -> str:
        pairs = bench.compared.get((profiler, workload))
        return f"{pairs.wall_ratio:.2f} / {pairs.cpu_ratio:.2f}" if pairs else ""

    rows = [[name, *(cell(name, workload) for workload in WORKLOADS)] for name in PROFILERS]
    print_table(["Wall time / total CPU", *WORKLOADS], (row for row in rows if any(row[1:])))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--pairs", type=int, default=31, help="pairs of runs for each close ratio")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"no group {unknown.pop()!r}; there are {', '.join(GROUPS)}")

    bench = Bench(arguments.pairs)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        rows = [row for name in arguments.groups or GROUPS for row in GROUPS[name](bench)]
    if bench.compared:
        print_slowdowns(bench)
    print_table(
        ["Figure", "Measured", "Target", ""],
        (
            [
                row.name,
                row.shape.format(row.measured),
                row.shape.format(row.target),
                "met" if row.is_met else "MISSED",
            ]
            for row in rows
        ),
    )
    return 0 if all(row.is_met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
