"""The figures for an allocator that is built into the program."""

import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace

import pairs
from estimates import Estimate
from live_targets import ATTACH, answer, running
from rows import Row
from slowdowns import Bench
from subjects import JEMALLOC_OFF, NATIVE, built, dowse


def _against_shared(bench: Bench, name: str, size: int) -> Iterator[Row]:
    profiled = replace(dowse(), environment=JEMALLOC_OFF.environment)
    shared = [(tool, built(name, size)) for tool in (JEMALLOC_OFF, profiled)]
    inside = [(tool, built(f"{name}_built_in", size)) for tool in (NATIVE, dowse())]

    def measure(index: int) -> list[float]:
        runs = (pairs.side_by_side(jobs[0], jobs[1], index) for jobs in (inside, shared))
        ours, theirs = (under.wall / without.wall for without, under in runs)
        return [ours / theirs, ours, theirs]

    ratio, *slowdowns = bench.budget.repeat(measure)
    yield Row(f"{name} with jemalloc built in: slowdown", slowdowns[0], None, "{:.3f}×")
    yield Row("With jemalloc shared", slowdowns[1], None, "{:.3f}×")
    yield Row("The first, against the second", ratio, 1.01, "{:.3f}×")


def _pause() -> float:
    with running(built("paused_threads", 100)) as program:
        answer(program, "")
        time.sleep(0.05)  # The threads have settled by then.
        answer(program, "")
        subprocess.run([*ATTACH, "-q", "--duration=10ms", str(program.pid)], check=True)
        return float(answer(program, ""))


def built_in(bench: Bench) -> Iterator[Row]:
    pauses = [_pause() for _ in range(20)]
    name = f"Patching 100 threads: longest pause (worst of 20: {max(pauses):.1f} ms)"
    yield Row(name, Estimate.of(pauses), 10, "{:.1f} ms")
    yield from _against_shared(bench, "churn", 40_000_000)
    yield from _against_shared(bench, "catalog", 2)
