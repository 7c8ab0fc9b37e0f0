"""The workloads, and the profilers to run them under."""

import functools
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from timing import Job, Tool

ROOT = Path(__file__).resolve().parent.parent
DOWSE = str(ROOT / "build/bin/dowse")
CAPTURE = "bench.dowse"
SOURCES = ROOT / "bench/workloads"


def built(name: str, *arguments: int) -> list[str]:
    return [str(ROOT / "build/bench" / name), *map(str, arguments)]


def dowse(*options: str) -> Tool:
    is_busy = "--exact" in options or "--interval" in options
    return Tool([DOWSE, "run", "-o", CAPTURE, *options, "--"], needs_a_core=is_busy)


def jemalloc(interval_log2: int) -> Tool:
    settings = f"prof:true,lg_prof_sample:{interval_log2}"
    return Tool(environment={**JEMALLOC_OFF.environment, "MALLOC_CONF": settings})


@functools.cache
def _compiler() -> list[str]:
    """g++ leaves the work to a child, which heaptrack would not follow."""
    command = ["g++", "-###", "-O2", "-S", "-o", "/dev/null", str(SOURCES / "compiled.cc")]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stderr.splitlines()
    return next(shlex.split(line) for line in lines if "/cc1plus " in line)


def _compiles(times: int) -> list[str]:
    loop = ["sh", "-c", f'for _ in $(seq {times}); do "$@"; done', "sh"]
    return [*loop, *_compiler()] if times > 1 else _compiler()


def _highlights(times: int) -> list[str]:
    headers = sorted(Path("/usr/include/c++").glob("*/bits/stl_[a-m]*.h"))[:HIGHLIGHTED_FILES]
    return ["batcat", "--no-config", "--color=always", "--paging=never", *map(str, headers * times)]


@functools.cache
def _databases() -> str:
    subprocess.run([SOURCES / "pgbench.sh", "create"], check=True, stdout=subprocess.DEVNULL)
    return str(SOURCES / "pgbench.sh")


def _orders(times: int) -> list[str]:
    return ["sqlite3", ":memory:", *[f".read '{SOURCES}/orders.sql'", ".open :memory:"] * times]


@dataclass(frozen=True)
class Workload:
    command: Callable[[int], list[str]]  # For so many times the work of a second or two.
    is_real: bool = True
    is_one_process: bool = True

    def under(self, tool: Tool, times: int = 1) -> Job:
        # Python would otherwise keep its small objects from malloc, and so from the peers.
        environment = {"PYTHONMALLOC": "malloc", **tool.environment}
        return replace(tool, environment=environment), self.command(times)


HIGHLIGHTED_FILES = 16
WORKLOADS = {
    "churn": Workload(lambda times: built("churn", 20_000_000 * times), is_real=False),
    "records.py": Workload(
        lambda times: ["/usr/bin/python3", str(SOURCES / "records.py"), str(3 * times)]
    ),
    "orders.sql": Workload(_orders),
    "catalog": Workload(lambda times: built("catalog", 2 * times)),
    "g++": Workload(_compiles),
    "bat": Workload(_highlights),
    "pgbench": Workload(lambda times: [_databases(), str(5000 * times)], is_one_process=False),
}

NATIVE = Tool()
JEMALLOC_OFF = Tool(environment={"LD_PRELOAD": "libjemalloc.so.2"})
TCMALLOC_OFF = Tool(environment={"LD_PRELOAD": "libtcmalloc.so.4"})
HEAPTRACK = Tool(["heaptrack", "-o", "heaptrack"], needs_a_core=True, follows_exec=False)
HEAPTRACK_FILE = "heaptrack.zst"

# Each is compared with a base: the profilers that are allocators, with themselves switched off.
PROFILERS = {
    "native (control)": (NATIVE, NATIVE),
    "bare hooks": (
        NATIVE,
        Tool(environment={"LD_PRELOAD": f"{ROOT}/build/bench/libbare_hooks.so"}),
    ),
    "dowse": (NATIVE, dowse()),
    "dowse --interval 4K": (NATIVE, dowse("--interval", "4K")),
    "dowse --exact": (NATIVE, dowse("--exact")),
    "dormant agent": (NATIVE, Tool(environment={"LD_PRELOAD": f"{ROOT}/build/lib/libdowse.so.1"})),
    "jemalloc, 512K": (JEMALLOC_OFF, jemalloc(19)),
    "jemalloc, 4K": (JEMALLOC_OFF, jemalloc(12)),
    "gperftools, 512K": (
        TCMALLOC_OFF,
        Tool(environment={**TCMALLOC_OFF.environment, "TCMALLOC_SAMPLE_PARAMETER": "524288"}),
    ),
    "heaptrack": (NATIVE, HEAPTRACK),
    "dowse --cpu --no-heap": (NATIVE, dowse("--cpu", "--no-heap")),
    "dowse --wall --no-heap": (NATIVE, dowse("--wall", "--no-heap")),
    "perf record, DWARF, 199 Hz": (
        NATIVE,
        Tool("perf record -q -N -F 199 --call-graph dwarf -o perf.data --".split()),
    ),
    "gperftools CPU, 199 Hz": (
        NATIVE,
        Tool(
            environment={
                "LD_PRELOAD": "libprofiler.so.0",
                "CPUPROFILE": "cpu.prof",
                "CPUPROFILE_FREQUENCY": "199",
            }
        ),
    ),
}
