"""What a snapshot costs dowse and the process."""

import json
import subprocess
from collections.abc import Iterator

import timing
from estimates import Estimate
from rows import Row
from slowdowns import Bench
from subjects import CAPTURE, DOWSE, NATIVE, built

BLOCKS = 4_000_000


def _measure(bench: Bench, blocks: int) -> tuple[list[Estimate], int]:
    """Gives the seconds and the pause for each GiB, and the memory."""
    with timing.started(NATIVE, built("grown", blocks)) as program:
        assert program.stdout and program.stdin
        program.stdout.readline()
        command = [DOWSE, "snapshot", str(program.pid), "-o", CAPTURE]
        gibibytes = timing.status_bytes(program.pid, "VmRSS") / 2**30

        def once(_: int) -> list[float]:
            seconds = timing.seconds(command)
            report = json.loads(subprocess.check_output([DOWSE, "report", CAPTURE, "--json"]))
            return [seconds, report["snapshot"]["pause_ns"] / 1e6 / gibibytes]

        figures = bench.budget.for_slow_rounds().repeat(once), timing.peak_memory(command)
        program.stdin.close()
    return figures


def snapshot(bench: Bench) -> Iterator[Row]:
    (seconds, pause), memory = _measure(bench, BLOCKS)
    yield Row("`snapshot` of 4 million blocks", seconds, 2, "{:.2f} s")
    yield Row("The same: memory for each block", memory / BLOCKS, 48, "{:.1f} B")
    yield Row("The same: the process's pause for each GiB", pause, 50, "{:.1f} ms")
    (more_seconds, pause), more_memory = _measure(bench, 10 * BLOCKS)
    growth = more_seconds.value / seconds.value
    yield Row("Ten times as many: time, against that", growth, 12, "{:.1f}×")
    yield Row("Ten times as many: memory", more_memory / memory, 12, "{:.1f}×")
    yield Row("Ten times as many: the pause for each GiB", pause, 50, "{:.1f} ms")
