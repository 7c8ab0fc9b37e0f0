"""The figures that dowse is held to. Each group measures some, and yields them as rows."""

import functools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence

import fleet_targets
import live_targets
import page_targets
import timing
from rows import Row
from subjects import CAPTURE, DOWSE, HEAPTRACK, HEAPTRACK_FILE, NATIVE, PROFILERS, WORKLOADS
from subjects import built, dowse
from timing import Pairs, Tool

MIB = 1 << 20
ONE_THREAD = ("churn", "records.py", "orders.sql")


class Bench:
    def __init__(self, pair_count: int) -> None:
        self.pair_count = pair_count
        self.compared: dict[tuple[str, str], Pairs] = {}

    def compare(self, profiler: str, workload: str) -> Pairs:
        if (profiler, workload) not in self.compared:
            print(f"  {profiler} on {workload}", file=sys.stderr)
            base, other = (
                functools.partial(timing.run, tool, WORKLOADS[workload])
                for tool in PROFILERS[profiler]
            )
            # Small differences need many pairs; the large ones are slow to measure.
            is_close = (
                profiler in ("native (control)", "dowse", "dormant agent")
                or "--no-heap" in profiler
                or "Hz" in profiler
            )
            count = self.pair_count if is_close else max(self.pair_count // 4, 3)
            self.compared[profiler, workload] = Pairs.of(base, other, count)
        return self.compared[profiler, workload]

    def share_added(self, profiler: str, peer: str, workload: str) -> float:
        ours, theirs = (self.compare(name, workload).added_seconds for name in (profiler, peer))
        return ours / theirs


def _median_of(count: int, measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(count))


def default(bench: Bench) -> Iterator[Row]:
    for workload, target in zip(WORKLOADS, (1.30, 1.45, 1.05, 1.05)):
        bench.compare("native (control)", workload)
        ratio = bench.compare("dowse", workload).wall_ratio
        yield Row(f"Default on {workload}, against native", ratio, target, "{:.2f}×")
    tail = max(bench.compare("dowse", name).median(lambda _, run: run.tail) for name in WORKLOADS)
    yield Row("Program's end to summary, slowest workload", tail * 1000, 500, "{:.0f} ms")


def sampled(bench: Bench) -> Iterator[Row]:
    for workload, target in (("churn", 1 / 5), ("records.py", 1 / 3)):
        share = bench.share_added("dowse --interval 4K", "jemalloc, 4K", workload)
        yield Row(
            f"`--interval 4K` on {workload}: time added, of jemalloc's", share, target, "{:.0%}"
        )


def exact(bench: Bench) -> Iterator[Row]:
    for workload in ONE_THREAD:
        share = bench.share_added("dowse --exact", "heaptrack", workload)
        yield Row(f"`--exact` on {workload}: time added, of heaptrack's", share, 1 / 5, "{:.0%}")
    one, two = (
        functools.partial(timing.run, dowse("--exact"), WORKLOADS[name])
        for name in ("churn", "churn, 2 threads")
    )
    ratio = Pairs.of(one, two, 5).cpu_ratio / 2
    yield Row("`--exact` on churn: CPU per allocation, 2 threads against 1", ratio, 1.5, "{:.2f}×")


def collector(_: Bench) -> Iterator[Row]:
    count = 3_000_000
    for kind, workload in (("walked by the agent", "churn"), ("stack copies", "copied_stacks")):
        cpu = _median_of(3, lambda: timing.run(dowse("--exact"), built(workload, count)).tool_cpu)
        yield Row(
            f"Collector, samples per CPU second: {kind}", count / cpu, 300_000, "{:,.0f}", True
        )


def startup(_: Bench) -> Iterator[Row]:
    took = _median_of(21, lambda: timing.seconds([*dowse().prefix, "true"]))
    yield Row("`dowse run -- true`", took * 1000, 100, "{:.0f} ms")
    loop = ["sh", "-c", "for i in $(seq 1000); do /bin/true; done"]
    pairs = Pairs.of(lambda: timing.run(NATIVE, loop), lambda: timing.run(dowse(), loop), 7)
    yield Row("Shell loop of 1,000 `true`: added per process", pairs.added_seconds, 2, "{:.2f} ms")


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
        _program_peak(dowse(), WORKLOADS[name]) - _program_peak(NATIVE, WORKLOADS[name])
        for name in ONE_THREAD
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


def reports(_: Bench) -> Iterator[Row]:
    report = [DOWSE, "report", CAPTURE]
    timing.run(dowse("--exact"), built("churn", 5_000_000))
    timing.run(HEAPTRACK, built("churn", 5_000_000))
    share = os.path.getsize(CAPTURE) / os.path.getsize(HEAPTRACK_FILE)
    yield Row("`--exact` on churn 5000000: capture, of heaptrack's file", share, 1 / 30, "{:.1%}")
    share = _median_of(
        3, lambda: timing.seconds(report) / timing.seconds(["heaptrack_print", HEAPTRACK_FILE])
    )
    yield Row("`report` on that, of `heaptrack_print`'s time", share, 1 / 10, "{:.1%}")

    costs = []
    for stacks in (100_000, 1_000_000):
        timing.run(dowse("--exact"), built("many_stacks", stacks))
        counted = json.loads(subprocess.check_output([*report, "--json", "--metric=allocations"]))
        assert counted["total"] >= stacks
        costs.append((_median_of(7, lambda: timing.seconds(report)), timing.peak_memory(report)))
    (time_few, memory_few), (time_many, memory_many) = costs
    yield Row("`report` on 100,000 stacks", time_few * 1000, 500, "{:.0f} ms")
    yield Row(
        "`report` on 1 million stacks: time, against that", time_many / time_few, 12, "{:.1f}×"
    )
    yield Row("`report` on 1 million stacks: memory", memory_many / memory_few, 12, "{:.1f}×")


def exports(_: Bench) -> Iterator[Row]:
    def cost(output: str) -> float:
        return _median_of(3, lambda: timing.seconds([DOWSE, "export", CAPTURE, "-o", output]))

    outputs = {
        "folded": "out.folded",
        "pprof": "out.pb.gz",
        "perfetto": "out.pftrace",
        "sysprof": "out.syscap",
    }
    timing.run(dowse("--exact"), built("many_stacks", 100_000))
    few = {name: cost(output) for name, output in outputs.items()}
    timing.run(dowse("--exact"), built("many_stacks", 1_000_000))
    for name, output in outputs.items():
        yield Row(f"`export` of 100,000 stacks to {name}", few[name], 2, "{:.2f} s")
        yield Row("Ten times as many, against that", cost(output) / few[name], 12, "{:.1f}×")


def _printed(tool: Tool, command: Sequence[str]) -> float:
    with timing.started(tool, command) as process:
        return float(process.communicate()[0])


def cpu(bench: Bench) -> Iterator[Row]:
    spin = built("interruptions")
    taken = _median_of(15, lambda: _printed(dowse("--cpu"), spin) - _printed(NATIVE, spin))
    yield Row("`--cpu`: time taken from a thread that spins on the clock", taken, 0.01, "{:.2%}")
    for workload in ONE_THREAD:
        bench.compare("native (control)", workload)
        added = bench.compare("dowse --cpu --no-heap", workload).wall_ratio - 1
        yield Row(f"`--cpu` on {workload}: time added", added, 0.01, "{:.1%}")


def events(_: Bench) -> Iterator[Row]:
    runs = [
        (_printed(dowse(), built("spans")), _printed(NATIVE, built("sysprof_marks")))
        for _ in range(9)
    ]
    ours, theirs = (statistics.median(costs) for costs in zip(*runs))
    share = statistics.median(span / mark for span, mark in runs)
    yield Row(
        f"A span ({ours:.0f} ns), of Sysprof's timed mark ({theirs:.0f} ns)", share, 0.6, "{:.2f}×"
    )
    cost = _median_of(9, lambda: _printed(NATIVE, built("spans")))
    yield Row("A span when not recording", cost, 1, "{:.2f} ns")
    each = 3_000_000
    rate = _printed(dowse(), built("paced_spans", each))
    report = json.loads(subprocess.check_output([DOWSE, "report", CAPTURE, "--json"]))
    yield Row(
        "Two threads of paced spans: millions a second each",
        round(rate / 1e6, 2),
        1,
        "{:.2f}",
        True,
    )
    yield Row(
        "Two threads of paced spans: lost", 2 * each - report["marks"][0]["count"], 0, "{:.0f}"
    )


def _scan_speed(block_bytes: int) -> float:
    timing.seconds([*dowse("--leaks").prefix, *built("linked_heap", 1024, block_bytes)])
    scan = json.loads(subprocess.check_output([DOWSE, "leaks", CAPTURE, "--json"]))["scans"][0]
    return float(scan["scanned_bytes"] / (1 << 30) / (scan["duration_ns"] / 1e9))


def leaks(_: Bench) -> Iterator[Row]:
    for block_bytes in (4096, 512, 64):
        speed = _median_of(3, lambda: _scan_speed(block_bytes))
        name = f"Leak scan of 1 GiB in linked blocks of {block_bytes:,} B"
        yield Row(name, speed, 1, "{:.2f} GiB/s", True)
    command = WORKLOADS["orders.sql"]
    ratio = _median_of(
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
    yield from live_targets.redis(bench.pair_count)
    bench.compare("native (control)", "churn")
    ratio = bench.compare("dormant agent", "churn").wall_ratio
    yield Row("A dormant agent on churn, against native", ratio, 1.10, "{:.2f}×")


def safety(bench: Bench) -> Iterator[Row]:
    yield from live_targets.strikes()
    yield from live_targets.starvation()


def daemon(_: Bench) -> Iterator[Row]:
    yield from live_targets.daemon()


def peers(bench: Bench) -> Iterator[Row]:
    """Has no targets; it completes the table of slowdowns."""
    for profiler in PROFILERS:
        for workload in ONE_THREAD:
            bench.compare(profiler, workload)
    yield from ()


GROUPS = {
    group.__name__: group
    for group in (default, sampled, exact, collector, startup, memory, reports, cpu, events)
    + (exports, leaks, page, fleet, attach, safety, daemon, peers)
}
