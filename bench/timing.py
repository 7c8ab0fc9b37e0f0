"""Runs a program under some profiler, and measures both from outside."""

import os
import select
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Tool:
    """What to put in front of a command, and in its environment."""

    prefix: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    wall: float  # Of the program alone, in seconds.
    tail: float  # From the program's end to the tool's.
    cpu: float  # Of every process.
    tool_cpu: float  # Of the outermost process alone.


def _descendants(pid: int) -> Iterator[int]:
    yield pid
    with suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from _descendants(int(child))


def find_program(tool: subprocess.Popen[bytes], program: str) -> int:
    """Waits until the tool has started the program, and returns its pid."""
    wanted = os.path.realpath(shutil.which(program) or program)
    while tool.poll() is None:
        for pid in _descendants(tool.pid):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/exe") == wanted:
                    return pid
        time.sleep(0.0002)
    raise RuntimeError(f"{tool.args!r} ended before {program} was seen")


@contextmanager
def started(tool: Tool, command: Sequence[str]) -> Iterator[subprocess.Popen[bytes]]:
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(
            [*tool.prefix, *command],
            env={**os.environ, "PYTHONMALLOC": "malloc", **tool.environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as process:
            yield process
        errors.seek(0)
        said = errors.read().decode(errors="replace")
        # A run that lost records would look faster than it is.
        if process.returncode != 0 or "warning:" in said:
            raise RuntimeError(f"{process.args!r} gave status {process.returncode}:\n{said}")


def run(tool: Tool, command: Sequence[str]) -> Run:
    with started(tool, command) as process:
        pidfd = os.pidfd_open(find_program(process, command[0]))
        start = time.monotonic()
        select.select([pidfd], [], [])
        end = time.monotonic()
        os.close(pidfd)
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        tail = time.monotonic() - end
        own_ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    tool_cpu = sum(map(int, own_ticks)) / os.sysconf("SC_CLK_TCK")
    return Run(end - start, tail, usage.ru_utime + usage.ru_stime, tool_cpu)


def seconds(command: Sequence[str]) -> float:
    start = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.monotonic() - start


def peak_memory(command: Sequence[str]) -> int:
    """Of the largest process. Started from here, it would inherit this one's high-water mark."""
    result = subprocess.run(["time", "-f", "%M", *command], check=True, capture_output=True)
    return int(result.stderr.split()[-1]) * 1024


def status_bytes(pid: int, key: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"\n{key}:")[1].split()[0]) * 1024


@dataclass(frozen=True)
class Pairs:
    """Runs made back to back, so that the machine's drift affects both alike."""

    runs: Sequence[tuple[Run, Run]]

    @staticmethod
    def of(base: Callable[[], Run], other: Callable[[], Run], count: int) -> "Pairs":
        runs = []
        for index in range(count):
            if index % 2 == 0:
                runs.append((base(), other()))
            else:
                first = other()
                runs.append((base(), first))
        return Pairs(runs)

    def median(self, figure: Callable[[Run, Run], float]) -> float:
        return statistics.median(figure(base, other) for base, other in self.runs)

    @property
    def wall_ratio(self) -> float:
        return self.median(lambda base, other: other.wall / base.wall)

    @property
    def cpu_ratio(self) -> float:
        return self.median(lambda base, other: other.cpu / base.cpu)

    @property
    def added_seconds(self) -> float:
        return self.median(lambda base, other: other.wall - base.wall)
