"""What an attach costs a server."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack

import pairs
import timing
from live_targets import ATTACH, answer, running
from rows import Row
from slowdowns import Bench
from subjects import NATIVE, built

REQUESTS_PER_SECOND = 20_000
SOCKETS = ("plain", "subject")


def _load(rate: int, milliseconds: int) -> tuple[list[float], list[float]]:
    """For each server: requests a second, and the 99th percentile of their latency."""
    client = ["taskset", "-c", str(pairs.TOOL_CORE), *built("redis_client", rate, milliseconds)]
    figures = timing.printed(NATIVE, [*client, *SOCKETS])
    return figures[:2], figures[2:]


def _round(index: int) -> list[float]:
    """Each has fresh servers, since no two are equally fast."""
    with ExitStack() as stack:
        pids = {}
        for name in SOCKETS[:: 1 if index % 2 == 0 else -1]:
            command = ["redis-server", "--port", "0", "--unixsocket", name, "--save", ""]
            server = stack.enter_context(running(command))
            while "ready to accept" not in answer(server).lower():
                pass
            pairs.pin(server.pid, pairs.PROGRAM_CORE)
            pids[name] = server.pid
        with running([*ATTACH, str(pids["subject"])], signal.SIGINT) as attach:
            assert "recording to" in answer(attach)
            pairs.pin(attach.pid, pairs.TOOL_CORE)
            _load(0, 2000)  # Fills the servers, and uses up the recording's exact start.
            plain, subject = _load(0, 2000)
            figures = [subject[0] / plain[0]]

            counted = pids["plain"], pids["subject"], attach.pid
            before = [timing.cpu_seconds(pid) for pid in counted]
            plain, subject = _load(REQUESTS_PER_SECOND, 2000)
            cpu = [timing.cpu_seconds(pid) - start for pid, start in zip(counted, before)]
            figures += [subject[1] / plain[1], cpu[1] / cpu[0], (cpu[1] + cpu[2]) / cpu[0]]
        plain, subject = _load(0, 1000)
    return [*figures, subject[0] / plain[0]]


def redis(bench: Bench) -> Iterator[Row]:
    attached, latency, own_cpu, all_cpu, detached = bench.budget.repeat(_round)
    paced = f"redis at {REQUESTS_PER_SECOND:,} requests a second"
    yield Row("redis throughput while attached, of native", attached, 0.98, "{:.1%}", True)
    yield Row("redis throughput after detach, of native", detached, 0.99, "{:.1%}", True)
    yield Row(f"{paced}: p99 latency", latency, 1.05, "{:.3f}×")
    yield Row("The same: the server's CPU per request", own_cpu, None, "{:.3f}×")
    yield Row("The same, with the collector's CPU", all_cpu, None, "{:.3f}×")
