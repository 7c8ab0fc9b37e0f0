"""How much each profiler slows each workload, measured once for all the groups that ask."""

import sys
from dataclasses import dataclass, field

import pairs
from estimates import Budget, Estimate
from subjects import HEAPTRACK, NATIVE, PROFILERS, WORKLOADS, dowse
from timing import Job


@dataclass(frozen=True)
class Slowdown:
    wall: Estimate
    cpu: Estimate


def slowdown(base: Job, other: Job, budget: Budget) -> Slowdown:
    def measure(index: int) -> list[float]:
        if other[0].needs_a_core:
            without, under = pairs.in_turns([base, other], index)
        else:
            without, under = pairs.side_by_side(base, other, index)
        return [under.wall / without.wall, under.cpu / without.cpu]

    return Slowdown(*budget.repeat(measure))


@dataclass
class Bench:
    budget: Budget
    workloads: list[str]
    compared: dict[tuple[str, str], Slowdown] = field(default_factory=dict)

    def compare(self, profiler: str, workload: str) -> Slowdown:
        if (profiler, workload) not in self.compared:
            print(f"  {profiler} on {workload}", file=sys.stderr)
            base, other = map(WORKLOADS[workload].under, PROFILERS[profiler])
            self.compared[profiler, workload] = slowdown(base, other, self.budget)
        return self.compared[profiler, workload]

    def share_of_heaptrack(self, workload: str) -> Estimate:
        """The time that --exact adds, of the time that heaptrack adds in the same round."""
        print(f"  dowse --exact and heaptrack on {workload}", file=sys.stderr)
        jobs = [WORKLOADS[workload].under(tool) for tool in (NATIVE, dowse("--exact"), HEAPTRACK)]

        def measure(index: int) -> list[float]:
            native, *profiled = pairs.in_turns(jobs, index)
            ours, theirs = (run.wall - native.wall for run in profiled)
            ratios = [(run.wall / native.wall, run.cpu / native.cpu) for run in profiled]
            return [ours / theirs, *ratios[0], *ratios[1]]

        share, *ratios = self.budget.for_slow_rounds().repeat(measure)
        self.compared["dowse --exact", workload] = Slowdown(*ratios[:2])
        self.compared["heaptrack", workload] = Slowdown(*ratios[2:])
        return share
