"""Times runs of a program against each other, on a machine whose speed keeps changing.

On a shared host, two runs back to back can differ by a third. Both ways here give the runs the same
share of each core's good and bad moments, which brings that down to about 2%.
"""

import itertools
import mmap
import os
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import timing
from timing import Job

CORES = sorted(os.sched_getaffinity(0))
PROGRAM_CORE, TOOL_CORE = CORES[0], CORES[-1]


@dataclass(frozen=True)
class Run:
    wall: float  # Of the program alone, in seconds.
    cpu: float  # Of every process.


def pin(pid: int, core: int) -> None:
    """With its threads and descendants so far. Later ones inherit it."""
    for process in timing.descendants(pid):
        with suppress(OSError):
            for task in os.listdir(f"/proc/{process}/task"):
                os.sched_setaffinity(int(task), {core})


def signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, number)


class _Held:
    """A tool whose program waits before its exec, so that all of the program's start is timed."""

    def __init__(self, stack: ExitStack, job: Job) -> None:
        tool, command = job
        if tool.follows_exec:
            held = ["sh", "-c", 'echo $$; read go; exec "$@" >/dev/null', "sh", *command]
            self.tool = stack.enter_context(timing.started(tool, held))
            assert self.tool.stdout
            self.pid = int(self.tool.stdout.readline())
        else:
            self.tool = stack.enter_context(timing.started(tool, command, subprocess.DEVNULL))
            self.pid = timing.find_program(self.tool, command[0])
            signal_group(self.tool.pid, signal.SIGSTOP)
        self._pidfd = os.pidfd_open(self.pid)
        stack.callback(os.close, self._pidfd)
        pin(self.tool.pid, TOOL_CORE)
        pin(self.pid, PROGRAM_CORE)
        self.wall = 0.0

    def fileno(self) -> int:
        """Readable once the program has ended."""
        return self._pidfd

    def release(self) -> None:
        assert self.tool.stdin
        os.write(self.tool.stdin.fileno(), b"\n")

    def finish(self) -> Run:
        signal_group(self.tool.pid, signal.SIGCONT)
        _, status, usage = os.wait4(self.tool.pid, 0)
        self.tool.returncode = os.waitstatus_to_exitcode(status)
        return Run(self.wall, usage.ru_utime + usage.ru_stime)


def _warm_pages() -> None:
    """A virtual machine's host may take free pages back, and their next use is thrice as slow."""
    mmap.mmap(-1, 512 << 20, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE).close()


def side_by_side(base: Job, other: Job, round_number: int) -> tuple[Run, Run]:
    """For a profiler that needs little CPU. Both run at once, and exchange cores every 10 ms."""
    _warm_pages()
    order = 1 if round_number % 2 == 0 else -1  # The first has a small advantage.
    with ExitStack() as stack:
        both = [_Held(stack, job) for job in (base, other)[::order]]
        running = list(both)
        start = 0.0
        for turn in itertools.count():
            for program in running:
                pin(program.pid, CORES[(turn + both.index(program)) % 2])
            if turn == 0:
                start = time.monotonic()
                for program in both:
                    program.release()
            for program in select.select(running, [], [], 0.01)[0]:
                program.wall = time.monotonic() - start
                running.remove(program)
            if not running:
                break
        without, under = (program.finish() for program in both[::order])
    return without, under


def in_turns(jobs: Sequence[Job], round_number: int) -> list[Run]:
    """For a profiler that needs a core. Each job runs for 20 ms, while the others are stopped."""
    _warm_pages()
    with ExitStack() as stack:
        programs = [_Held(stack, job) for job in jobs]
        for program in programs:
            signal_group(program.tool.pid, signal.SIGSTOP)
            program.release()
        first = round_number % len(jobs)
        running = programs[first:] + programs[:first]
        while running:
            program = running.pop(0)
            start = time.monotonic()
            signal_group(program.tool.pid, signal.SIGCONT)
            if not select.select([program], [], [], 0.02 if running else None)[0]:
                running.append(program)
            signal_group(program.tool.pid, signal.SIGSTOP)
            program.wall += time.monotonic() - start
        runs = [program.finish() for program in programs]
    return runs
