"""The workloads, and the profilers to run them under."""

from pathlib import Path

from timing import Tool

ROOT = Path(__file__).resolve().parent.parent
DOWSE = str(ROOT / "build/bin/dowse")
CAPTURE = "bench.dowse"


def built(name: str, *arguments: int) -> list[str]:
    return [str(ROOT / "build/bench" / name), *map(str, arguments)]


def dowse(*options: str) -> Tool:
    return Tool([DOWSE, "run", "-o", CAPTURE, *options, "--"])


def jemalloc(interval_log2: int) -> Tool:
    settings = f"prof:true,lg_prof_sample:{interval_log2}"
    return Tool(environment={**JEMALLOC_OFF.environment, "MALLOC_CONF": settings})


WORKLOADS = {
    "churn": built("churn", 20_000_000),
    "churn, 2 threads": built("churn", 20_000_000, 2),
    "records.py": ["/usr/bin/python3", str(ROOT / "bench/workloads/records.py"), "2"],
    "orders.sql": ["sqlite3", ":memory:", f".read '{ROOT}/bench/workloads/orders.sql'"],
}

NATIVE = Tool()
JEMALLOC_OFF = Tool(environment={"LD_PRELOAD": "libjemalloc.so.2"})
TCMALLOC_OFF = Tool(environment={"LD_PRELOAD": "libtcmalloc.so.4"})
HEAPTRACK = Tool(["heaptrack", "-o", "heaptrack"])
HEAPTRACK_FILE = "heaptrack.zst"

# Each is compared with a base: the profilers that are allocators, with themselves switched off.
PROFILERS = {
    "native (control)": (NATIVE, NATIVE),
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
