"""Runs a program under some profiler, and measures both from outside."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

LOSSES = re.compile("warning:.*(dropped|lost|fell behind|stopped)")


@dataclass(frozen=True)
class Tool:
    """What to put in front of a command, and in its environment."""

    prefix: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    needs_a_core: bool = False  # Beside the program's.
    follows_exec: bool = True


Job = tuple[Tool, Sequence[str]]


@dataclass(frozen=True)
class Usage:
    wall: float  # In seconds, with the tool's start and end.
    cpu: float  # Of every process.
    tool_cpu: float  # Of the outermost process alone.


def descendants(pid: int) -> Iterator[int]:
    yield pid
    with suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from descendants(int(child))


def find_program(tool: subprocess.Popen[bytes], program: str) -> int:
    """Waits until the tool has started the program, and returns its pid."""
    wanted = os.path.realpath(shutil.which(program) or program)
    while tool.poll() is None:
        for pid in descendants(tool.pid):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/exe") == wanted:
                    return pid
        time.sleep(0.0002)
    raise RuntimeError(f"{tool.args!r} ended before {program} was seen")


@contextmanager
def started(
    tool: Tool, command: Sequence[str], output: int = subprocess.PIPE
) -> Iterator[subprocess.Popen[bytes]]:
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(
            [*tool.prefix, *command],
            env={**os.environ, **tool.environment},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
            process_group=0,
        ) as process:
            try:
                yield process
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        errors.seek(0)
        said = errors.read().decode(errors="replace")
        # A run that lost records would look faster than it is.
        if process.returncode != 0 or LOSSES.search(said):
            raise RuntimeError(f"{process.args!r} gave status {process.returncode}:\n{said}")


def run(tool: Tool, command: Sequence[str]) -> Usage:
    start = time.monotonic()
    with started(tool, command) as process:
        assert process.stdout is not None
        while os.read(process.stdout.fileno(), 1 << 16):
            pass
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        wall = time.monotonic() - start
        tool_cpu = cpu_seconds(process.pid)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    return Usage(wall, usage.ru_utime + usage.ru_stime, tool_cpu)


def cpu_seconds(pid: int) -> float:
    """Of all its threads, past and present, but not its children."""
    return time.clock_gettime(~pid << 3 | 2)


def printed(tool: Tool, command: Sequence[str]) -> list[float]:
    with started(tool, command) as process:
        return [float(word) for word in process.communicate()[0].split()]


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
