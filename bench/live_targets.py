"""The figures for attach and for the daemon."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import timing
from estimates import Estimate
from rows import Row
from subjects import CAPTURE, DOWSE, ROOT

ATTACH = [DOWSE, "attach", "-o", CAPTURE]
SPINNER = ["env", "PYTHONMALLOC=malloc", "/usr/bin/python3", f"{ROOT}/bench/workloads/pauses.py"]


@contextmanager
def running(command: Sequence[str], stop: int = signal.SIGKILL) -> Iterator[Popen[str]]:
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(stop)
            process.communicate()


def answer(process: Popen[str], question: str | None = None) -> str:
    assert process.stdin is not None and process.stdout is not None
    if question is not None:
        print(question, file=process.stdin, flush=True)
    return process.stdout.readline()


def delays() -> Iterator[Row]:
    firsts, pauses = [], []
    for _ in range(15):
        with running(SPINNER) as program:
            answer(program)
            start_ns = time.monotonic_ns()
            subprocess.run([*ATTACH, "-q", "--duration=100ms", str(program.pid)], check=True)
            report = json.loads(
                subprocess.check_output([DOWSE, "report", CAPTURE, "--json", "--events"])
            )
            # A thread is entered just before its first sample.
            first_ns = report["monotonic_start_ns"] + report["thread_names"][0]["time_ns"]
            firsts.append((first_ns - start_ns) / 1e6)
        with running(SPINNER) as program:
            answer(program)
            subprocess.run([*ATTACH, "-q", "--duration=100ms", str(program.pid)], check=True)
            pauses.append(float(answer(program, "")) * 1000)
    yield Row("`attach`: command to first sample", Estimate.of(firsts), 100, "{:.0f} ms")
    name = f"`attach`: longest pause of a busy thread (worst of 15: {max(pauses):.1f} ms)"
    yield Row(name, Estimate.of(pauses), 10, "{:.1f} ms")


def _tracer_of(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("\nTracerPid:")[1].split()[0])


def strikes() -> Iterator[Row]:
    """Signals dowse and its helper alike, at moments spread over the time that a thread is held."""
    for name, number in (("killed", signal.SIGKILL), ("stopped", signal.SIGSTOP)):
        pauses = []
        for index in range(40):
            with running(SPINNER) as program:
                answer(program)
                with running([*ATTACH, "-q", "--duration=1ms", str(program.pid)]) as attach:
                    while not (tracer := _tracer_of(program.pid)) and attach.poll() is None:
                        pass
                    time.sleep(index * 0.0001)
                    attach.send_signal(number)
                    with suppress(ProcessLookupError):
                        os.kill(tracer or attach.pid, number)
                    time.sleep(0.2)
                    pauses.append(float(answer(program, "")) * 1000)
        yield Row(f"`attach`: longest pause if dowse is {name}", max(pauses), 100, "{:.0f} ms")


def starvation() -> Iterator[Row]:
    """dowse gets only what four spinning loops leave of one core."""
    core = str(max(os.sched_getaffinity(0)))
    with ExitStack() as stack:
        program = stack.enter_context(running([f"{ROOT}/build/bench/waits", "20"]))
        answer(program)
        attach = stack.enter_context(running([*ATTACH, str(program.pid)]))
        answer(attach)
        for _ in range(4):
            stack.enter_context(running(["taskset", "-c", core, "sh", "-c", "while :; do :; done"]))
        for tid in map(int, os.listdir(f"/proc/{attach.pid}/task")):
            os.sched_setaffinity(tid, {int(core)})
            os.sched_setscheduler(tid, os.SCHED_IDLE, os.sched_param(0))
        longest, share = map(float, answer(program, "").split())
    yield Row("Starved dowse: longest wait in one call", longest * 1000, 10, "{:.1f} ms")
    yield Row("Starved dowse: share of a thread's time spent waiting", share, 0.01, "{:.2%}")


def _only_child(pid: int) -> int:
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def daemon() -> Iterator[Row]:
    """In a pid namespace, so that the rule finds only the benchmark's own processes."""
    count = 200
    work = "select count(distinct hex(randomblob(20))) from generate_series(1, 20000);"
    unshare = [
        "unshare",
        "--map-current-user",
        "--keep-caps",
        "--pid",
        "--mount-proc",
        "--kill-child",
    ]
    with ExitStack() as stack:
        os.environ["DOWSE_DAEMON"] = f"bench-{os.getpid()}"
        options = ["--socket=control", "--dir=captures", "--name=sqlite3"]
        holder = stack.enter_context(running([*unshare, DOWSE, "daemon", *options]))
        answer(holder)
        pid = _only_child(holder.pid)
        enter = [
            "nsenter",
            "--user",
            "--pid",
            "--mount",
            "--preserve-credentials",
            f"--target={pid}",
        ]
        programs = [stack.enter_context(running([*enter, "sqlite3"], 0)) for _ in range(count)]
        listing = [DOWSE, "ctl", "list", "--json", "--socket=control"]
        while len(json.loads(subprocess.check_output(listing))["recordings"][0]["pids"]) < count:
            time.sleep(0.2)
        for program in programs * 2:
            assert answer(program, work) == "20000\n"
        time.sleep(12)
        before = timing.cpu_seconds(pid)
        time.sleep(20)
        idle = (timing.cpu_seconds(pid) - before) / 20
        memory = timing.status_bytes(pid, "VmHWM") / (1 << 20)
        subprocess.run([DOWSE, "ctl", "stop", "--socket=control"], check=True, stdout=DEVNULL)
    yield Row(f"Daemon with {count} processes: most memory", memory, 256, "{:.0f} MiB")
    yield Row(f"Daemon with {count} idle processes: share of a core", idle, 0.005, "{:.2%}")
