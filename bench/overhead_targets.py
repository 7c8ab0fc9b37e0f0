"""What a recording costs the program and the machine."""

import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pairs
import timing
from estimates import Budget
from rows import Row
from slowdowns import Bench, slowdown
from subjects import NATIVE, PROFILERS, WORKLOADS, built, dowse
from timing import Tool

LONG_RUN_SECONDS = 22


def default(bench: Bench) -> Iterator[Row]:
    for name in bench.workloads:
        target = 1.02 if WORKLOADS[name].is_real else 1.10
        yield Row(f"Default on {name}", bench.compare("dowse", name).wall, target, "{:.3f}×")


def floors(bench: Bench) -> Iterator[Row]:
    """Has no targets. It shows the method's own error, and what any hook on malloc costs."""
    for name in bench.workloads:
        bench.compare("native (control)", name)
        bench.compare("bare hooks", name)
    yield from ()


def steady(bench: Bench) -> Iterator[Row]:
    for name in bench.workloads:
        workload = WORKLOADS[name]
        if not workload.is_real:
            continue
        print(f"  a long run of {name}", file=sys.stderr)
        times = 1 + int(4 * LONG_RUN_SECONDS / timing.run(*workload.under(NATIVE, 4)).wall)
        jobs = workload.under(NATIVE, times), workload.under(dowse(), times)
        found = slowdown(*jobs, bench.budget.for_slow_rounds())
        yield Row(f"Default on {name}, over 20 s", found.wall, 1.02, "{:.3f}×")
        yield Row("The same: CPU of all processes", found.cpu, 1.03, "{:.3f}×")


def fixed(bench: Bench) -> Iterator[Row]:
    command = built("churn", 8)  # Its stacks pass through libc, so libc's lines are looked up.
    cache = os.path.abspath("cache")
    tool = Tool(dowse().prefix, {"XDG_CACHE_HOME": cache})

    def added_ms(is_first: bool = False) -> float:
        if is_first:
            shutil.rmtree(cache, ignore_errors=True)
        return 1000 * (timing.run(tool, command).cpu - timing.run(NATIVE, command).cpu)

    brief = Budget(bench.budget.seconds / 4)
    first = brief.estimate(lambda: added_ms(is_first=True))
    yield Row("Fixed CPU cost of a recording", brief.estimate(added_ms), 40, "{:.0f} ms")
    yield Row("The same, with an empty cache of debug files", first, None, "{:.0f} ms")
    took = brief.estimate(lambda: 1000 * timing.seconds([*dowse().prefix, "true"]))
    yield Row("`dowse run -- true`", took, 100, "{:.0f} ms")
    loop = ["sh", "-c", "for i in $(seq 1000); do /bin/true; done"]
    each = brief.estimate(lambda: timing.run(dowse(), loop).wall - timing.run(NATIVE, loop).wall)
    yield Row("Shell loop of 1,000 `true`: added per process", each, 2, "{:.2f} ms")


def _agent_instructions(pair_count: int) -> Counter[str]:
    """By function, without what it calls."""
    callgrind = "valgrind -q --tool=callgrind --compress-strings=no --callgrind-out-file=counts"
    timing.run(dowse("--interval", "4G"), [*callgrind.split(), *built("churn", pair_count)])
    counts: Counter[str] = Counter()
    is_agent, function, previous = False, "", ""
    for line in Path("counts").read_text().splitlines():
        if line.startswith("ob="):
            is_agent = "libdowse" in line
        elif line.startswith("fn="):
            function = line.removeprefix("fn=")
        elif is_agent and re.match(r"[-+*\d]", line) and not previous.startswith("calls="):
            counts[function] += int(line.split()[1])
        previous = line
    return counts


def instructions(_: Bench) -> Iterator[Row]:
    count = 200_000
    added = _agent_instructions(2 * count) - _agent_instructions(count)
    for function in ("malloc", "free"):
        assert added[function] >= count, f"callgrind did not see the agent's {function}"
        name = f"Instructions added to an unsampled `{function}`"
        yield Row(name, added[function] / count, None, "{:.1f}")


def exact(bench: Bench) -> Iterator[Row]:
    for name in bench.workloads:
        if WORKLOADS[name].is_one_process:
            share = bench.share_of_heaptrack(name)
            yield Row(f"`--exact` on {name}: time added, of heaptrack's", share, 0.1, "{:.1%}")


def collector(bench: Bench) -> Iterator[Row]:
    brief, count = Budget(bench.budget.seconds / 4), 3_000_000
    for threads in (1, 64):
        rate = brief.estimate(lambda: timing.printed(NATIVE, built("replay", threads))[0] / 1e6)
        name = (
            f"Collector's ceiling, replaying {threads} ring{'s' * (threads > 1)}: blocks a second"
        )
        yield Row(name, rate, None, "{:.1f} M")
    for kind, workload in (("walked by the agent", "churn"), ("stack copies", "copied_stacks")):
        command = built(workload, count)
        rate = brief.estimate(lambda: count / timing.run(dowse("--exact"), command).tool_cpu / 1e6)
        yield Row(f"Collector, samples per CPU second: {kind}", rate, 0.3, "{:.2f} M", True)


def cpu(bench: Bench) -> Iterator[Row]:
    frequency = 199
    core = ["taskset", "-c", str(pairs.PROGRAM_CORE)]
    tool, native = Tool([*dowse("--no-heap", f"--cpu={frequency}").prefix, *core]), Tool(core)

    def measure(_: int) -> list[float]:
        (ours,) = timing.printed(tool, built("interruptions"))
        (timer,) = timing.printed(native, built("interruptions", frequency))
        (neither,) = timing.printed(native, built("interruptions"))
        costs = [(share - neither) / frequency * 1e6 for share in (ours, timer)]
        return [costs[0] - 1.2 * costs[1], *costs]

    excess, ours, timer = bench.budget.repeat(measure)
    yield Row("`--cpu`: cost of a sample", ours, None, "{:.1f} µs")
    yield Row("A timer's signal with an empty handler", timer, None, "{:.1f} µs")
    yield Row("The sample, less 1.2 times that", excess, 0, "{:.1f} µs")


def peers(bench: Bench) -> Iterator[Row]:
    """Has no targets; it completes the table of slowdowns."""
    for profiler in PROFILERS:
        for name in bench.workloads:
            if WORKLOADS[name].is_one_process:
                bench.compare(profiler, name)
    yield from ()
