"""The figures that dowse is held to. Each group measures some, and yields them as rows."""

import functools
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import fleet_targets
import live_targets
import overhead_targets as overhead
import page_targets
import timing
from estimates import Budget, Estimate
from lock_targets import locks
from patch_targets import built_in
from python_targets import memray, python
from redis_targets import redis
from rows import Row
from slowdowns import Bench
from snapshot_targets import snapshot
from subjects import CAPTURE, DOWSE, HEAPTRACK, HEAPTRACK_FILE, NATIVE, WORKLOADS, built, dowse
from timing import Tool

MIB = 1 << 20


def _mean_of(count: int, measure: Callable[[], float]) -> Estimate:
    return Estimate.of([measure() for _ in range(count)])


def _when_ready(tool: Tool, command: Sequence[str], measure: Callable[[int, int], int]) -> int:
    with timing.started(tool, command) as process:
        assert process.stdout is not None
        process.stdout.readline()
        return measure(process.pid, timing.find_program(process, command[0]))


def _program_peak(tool: Tool, command: Sequence[str]) -> int:
    peak = 0
    with timing.started(tool, command) as process:
        pid = timing.find_program(process, command[0])
        while process.poll() is None:
            try:
                peak = timing.status_bytes(pid, "VmHWM")
            except (OSError, IndexError):
                break
            time.sleep(0.005)
    return peak


def memory(_: Bench) -> Iterator[Row]:
    added = max(
        _program_peak(*WORKLOADS[name].under(dowse()))
        - _program_peak(*WORKLOADS[name].under(NATIVE))
        for name in ("churn", "records.py", "orders.sql")
    )
    yield Row("Memory added to a one-thread program, worst workload", added / MIB, 4, "{:.1f} MiB")

    native, *profiled = (
        _when_ready(
            tool, built("idle_threads", 1000), lambda _, pid: timing.status_bytes(pid, "VmHWM")
        )
        for tool in (NATIVE, dowse(), dowse("--exact"))
    )
    added = max(profiled) - native
    yield Row(
        "Memory added to 1,000 mostly idle threads, worst mode", added / MIB, 64, "{:.0f} MiB"
    )

    few, many = (
        _when_ready(
            dowse("--exact"),
            built("live_blocks", count),
            lambda pid, _: timing.status_bytes(pid, "VmHWM"),
        )
        for count in (1, 10_000_000)
    )
    yield Row("Collector memory per block, 10 million live", (many - few) / 1e7, 64, "{:.0f} B")

    short, long = (
        timing.peak_memory([*dowse().prefix, *built("churn", pairs)])
        for pairs in (20_000_000, 200_000_000)
    )
    yield Row("churn ten times as long: collector memory", long / short, 1.1, "{:.2f}×")
    yield Row("churn ten times as long: capture", os.path.getsize(CAPTURE) / MIB, 1, "{:.2f} MiB")


@functools.cache
def _many_stacks(count: int) -> str:
    timing.run(dowse("--exact"), built("many_stacks", count))
    report = [DOWSE, "report", CAPTURE, "--json", "--metric=allocations"]
    assert json.loads(subprocess.check_output(report))["total"] >= count
    return str(Path(CAPTURE).rename(f"{count}.dowse"))


def _scaling(commands: Sequence[Sequence[str]]) -> list[Estimate]:
    """The first command's seconds, and the second's against those."""

    def measure(_: int) -> list[float]:
        small, large = map(timing.seconds, commands)
        return [small, large / small]

    return Budget(0).repeat(measure)


def reports(_: Bench) -> Iterator[Row]:
    report = [DOWSE, "report", CAPTURE]
    timing.run(dowse("--exact"), built("churn", 5_000_000))
    timing.run(HEAPTRACK, built("churn", 5_000_000))
    share = os.path.getsize(CAPTURE) / os.path.getsize(HEAPTRACK_FILE)
    yield Row("`--exact` on churn 5000000: capture, of heaptrack's file", share, 1 / 30, "{:.1%}")
    took = _mean_of(
        3, lambda: timing.seconds(report) / timing.seconds(["heaptrack_print", HEAPTRACK_FILE])
    )
    yield Row("`report` on that, of `heaptrack_print`'s time", took, 1 / 10, "{:.1%}")

    few, many = _many_stacks(100_000), _many_stacks(1_000_000)
    commands = [[DOWSE, "report", capture] for capture in (few, many)]
    took, growth = _scaling(commands)
    yield Row("`report` on 100,000 stacks", took, 0.5, "{:.2f} s")
    yield Row("Ten times as many, against that", growth, 12, "{:.1f}×")
    memory_few, memory_many = map(timing.peak_memory, commands)
    yield Row("Ten times as many: memory", memory_many / memory_few, 12, "{:.1f}×")


def exports(_: Bench) -> Iterator[Row]:
    captures = _many_stacks(100_000), _many_stacks(1_000_000)
    outputs = {
        "folded": "out.folded",
        "pprof": "out.pb.gz",
        "perfetto": "out.pftrace",
        "sysprof": "out.syscap",
    }
    for name, output in outputs.items():
        took, growth = _scaling([[DOWSE, "export", capture, "-o", output] for capture in captures])
        yield Row(f"`export` of 100,000 stacks to {name}", took, 2, "{:.2f} s")
        yield Row("Ten times as many, against that", growth, 12, "{:.1f}×")


def events(_: Bench) -> Iterator[Row]:
    def measure(_: int) -> list[float]:
        (span,) = timing.printed(dowse(), built("spans"))
        (mark,) = timing.printed(NATIVE, built("sysprof_marks"))
        return [span / mark, span]

    share, span = Budget(0, 9).repeat(measure)
    yield Row("A span", span, None, "{:.0f} ns")
    yield Row("The same, of Sysprof's timed mark", share, 0.6, "{:.2f}×")
    cost = _mean_of(9, lambda: timing.printed(NATIVE, built("spans"))[0])
    yield Row("A span when not recording", cost, 1, "{:.2f} ns")
    each = 3_000_000
    millions = round(timing.printed(dowse(), built("paced_spans", each))[0] / 1e6, 2)
    report = json.loads(subprocess.check_output([DOWSE, "report", CAPTURE, "--json"]))
    yield Row("Two threads of paced spans: millions a second each", millions, 1, "{:.2f}", True)
    lost = 2 * each - report["marks"][0]["count"]
    yield Row("Two threads of paced spans: lost", lost, 0, "{:.0f}")


def _scan_speed(block_bytes: int) -> float:
    timing.seconds([*dowse("--leaks").prefix, *built("linked_heap", 1024, block_bytes)])
    scan = json.loads(subprocess.check_output([DOWSE, "leaks", CAPTURE, "--json"]))["scans"][0]
    return float(scan["scanned_bytes"] / (1 << 30) / (scan["duration_ns"] / 1e9))


def leaks(_: Bench) -> Iterator[Row]:
    for block_bytes in (4096, 512, 64):
        speed = _mean_of(5, lambda: _scan_speed(block_bytes))
        name = f"Leak scan of 1 GiB in linked blocks of {block_bytes:,} B"
        yield Row(name, speed, 1, "{:.2f} GiB/s", True)
    command = WORKLOADS["orders.sql"].command(1)
    ratio = _mean_of(
        3,
        lambda: timing.seconds(["valgrind", "--leak-check=full", *command])
        / timing.seconds([*dowse("--leaks").prefix, *command]),
    )
    yield Row("`--leaks` on orders.sql: times as fast as memcheck", ratio, 10, "{:.1f}×", True)


def page(_: Bench) -> Iterator[Row]:
    yield from page_targets.page()


def fleet(_: Bench) -> Iterator[Row]:
    yield from fleet_targets.pull()


def attach(bench: Bench) -> Iterator[Row]:
    yield from live_targets.delays()
    ratio = bench.compare("dormant agent", "churn").wall
    yield Row("A dormant agent on churn", ratio, 1.10, "{:.3f}×")


def safety(_: Bench) -> Iterator[Row]:
    yield from live_targets.strikes()
    yield from live_targets.starvation()


def daemon(_: Bench) -> Iterator[Row]:
    yield from live_targets.daemon()


GROUPS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    group.__name__: group
    for group in (overhead.default, overhead.floors, overhead.steady, overhead.fixed)
    + (overhead.instructions, overhead.exact, overhead.collector, overhead.cpu, redis, memory)
    + (python, memray, snapshot, reports, events, exports, leaks, page, fleet, attach, safety)
    + (built_in, locks, daemon, overhead.peers)
}
