"""Services that show whether they were harmed, and ways to kill or stop dowse while it holds one."""

import mmap
import os
import signal
import socket
import struct
import subprocess
from pathlib import Path

from harness import DOWSE, PATIENCE, build, wait_for
from running import Redis, start

# To whom a signal goes. The tracer is a process of its own.
STRIKES = [
    (signal.SIGKILL, "tracer"),
    (signal.SIGKILL, "dowse"),
    (signal.SIGKILL, "both"),
    (signal.SIGSTOP, "tracer"),
    (signal.SIGSTOP, "dowse"),
    (signal.SIGSTOP, "both"),
]


def is_traced(pid):
    try:
        statuses = [task.read_text() for task in Path(f"/proc/{pid}/task").glob("*/status")]
    except (FileNotFoundError, ProcessLookupError):
        return True
    return any("TracerPid:\t0\n" not in status for status in statuses)


class BeatingService:
    def __init__(self, mode):
        Path("board").write_bytes(bytes(4096))
        with open("board", "r+b") as file:
            self.board = mmap.mmap(file.fileno(), 4096)
        self.process = start(build("beating_service"), "board", mode)
        wait_for(lambda: self.read()[0])
        self.await_progress()

    def read(self):
        workers, interruptions, *rounds = struct.unpack_from("6Q", self.board)
        return workers, interruptions, rounds[:workers]

    def interruptions(self):
        return self.read()[1]

    def await_progress(self):
        def has_moved():
            assert self.process.poll() is None
            return all(now > then + 1 for now, then in zip(self.read()[2], before))

        before = self.read()[2]
        wait_for(has_moved)


class CountingRedis:
    def __init__(self):
        self.process = Redis().process
        self.connection = socket.socket(socket.AF_UNIX)
        self.connection.settimeout(PATIENCE)
        self.connection.connect("redis.sock")
        self.length = 0

    def interruptions(self):
        return 0

    def await_progress(self):
        self.length += 1
        self.connection.sendall(b"APPEND key x\r\n")
        assert self.connection.recv(100) == b":%d\r\n" % self.length


def start_service(name):
    return CountingRedis() if name == "redis" else BeatingService(name)


def end_service(service):
    service.process.kill()
    service.process.wait()


def start_attach(pid, *options, env=None):
    words = ["attach", pid, "-q", "-otest.dowse", "--duration=5ms", *options]
    return start(DOWSE, *words, env=env, stderr=subprocess.DEVNULL, start_new_session=True)


def survive(service, attach):
    """The service must go on even if dowse stays stopped."""
    service.await_progress()
    while attach.poll() is None:
        attach.send_signal(signal.SIGCONT)
        service.await_progress()
    wait_for(lambda: not is_traced(service.process.pid))
    service.await_progress()


def strike_at_step(service, step, number, whom, *options):
    """Returns False if the attach and the detach together had fewer steps."""
    env = {"LD_PRELOAD": str(build("strike")), "STRIKE": f"{step} {number:d} {whom}"}
    attach = start_attach(service.process.pid, *options, env=env)
    was_struck = attach.stdout.readline() == "struck\n"
    survive(service, attach)
    attach.stdout.close()
    attach.stdin.close()
    return was_struck


def strike_at_random(service, random, number):
    """Signals dowse's process group, as a terminal does, soon after it has taken hold."""
    attach = start_attach(service.process.pid)
    for _ in range(random.randrange(1, 4)):
        while attach.poll() is None and not is_traced(service.process.pid):
            pass
        for _ in range(random.randrange(20)):
            is_traced(service.process.pid)
    if attach.poll() is None:
        os.killpg(attach.pid, number)
    survive(service, attach)
    attach.stdout.close()
    attach.stdin.close()
