"""What a recording costs a Python program that has its own allocator."""

import sys
from collections.abc import Iterator

import pairs
from rows import Row
from slowdowns import Bench, slowdown
from subjects import NATIVE, ROOT, SOURCES, dowse

MEMRAY_PYTHON = ROOT / "build/memray/bin/python"
MEMRAY = "-m memray run -q -f -o memray.bin --native --trace-python-allocators".split()
JOBS = {"records.py": "10", "tables.py": "8"}  # With the argument for a few seconds' work.


def python(bench: Bench) -> Iterator[Row]:
    for name, rounds in JOBS.items():
        command = ["/usr/bin/python3", str(SOURCES / name), rounds]
        found = slowdown((NATIVE, command), (dowse(), command), bench.budget)
        yield Row(f"Default on {name}, with Python's allocator", found.wall, 1.05, "{:.3f}×")
        yield Row("The same: CPU of all processes", found.cpu, None, "{:.3f}×")


def memray(bench: Bench) -> Iterator[Row]:
    if not MEMRAY_PYTHON.exists():
        print("  memray is not measured: it comes from conda-forge, by micromamba", file=sys.stderr)
        return
    for name, rounds in JOBS.items():
        interpreter, script = str(MEMRAY_PYTHON), [str(SOURCES / name), rounds]
        jobs = [(tool, [interpreter, *script]) for tool in (NATIVE, dowse("--exact"))]
        jobs.append((NATIVE, [interpreter, *MEMRAY, *script]))

        def measure(index: int) -> list[float]:
            native, ours, theirs = (run.wall for run in pairs.in_turns(jobs, index))
            return [(ours - native) / (theirs - native), ours / native, theirs / native]

        share, ours, theirs = bench.budget.for_slow_rounds().repeat(measure)
        yield Row(f"`--exact` on {name}: time added, of memray's", share, 0.2, "{:.1%}")
        yield Row("The same: `--exact` against native", ours, None, "{:.2f}×")
        yield Row("The same: memray against native", theirs, None, "{:.2f}×")
