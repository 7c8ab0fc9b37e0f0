"""Processes that run on while a test acts: targets, attaches and daemons."""

import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from harness import DOWSE, LIBRARIES, PATIENCE, Capture, build, execute, succeed, wait_for

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="takes root")
_started = []


def kill_all():
    while _started:
        process = _started.pop()
        process.kill()
        process.wait()


def start(*command, env=None, **how):
    process = subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, **(env or {})},
        text=True,
        **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **how},
    )
    _started.append(process)
    return process


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def publish(*programs):
    """Copies dowse and the programs to where every user can run them, and returns those copies."""
    here = Path.cwd()
    for folder in (here, here.parent, here.parent.parent, here.parent.parent.parent):
        folder.chmod(folder.stat().st_mode | 0o011)
    here.chmod(0o777)
    shutil.copytree(LIBRARIES, "lib")
    Path("bin").mkdir()
    return [Path(shutil.copy(program, "bin")).resolve() for program in (DOWSE, *programs)]


def only_child(pid):
    return int(wait_for(Path(f"/proc/{pid}/task/{pid}/children").read_text).split()[0])


def is_recorded(pid):
    return "/memfd:dowse (deleted)" in Path(f"/proc/{pid}/maps").read_text()


class Namespace:
    """A pid namespace, in which --name and --all can find only what the test has started."""

    def __init__(self):
        unshare = ["unshare", "--pid", "--mount-proc", "--kill-child"]
        self.holder = start(*unshare, "sh", "-c", "echo; exec cat")
        self.holder.stdout.readline()
        self.enter = ["nsenter", "--pid", "--mount", f"--wd={Path.cwd()}"]
        self.enter += ["--target", only_child(self.holder.pid)]


class Target:
    """A running program that answers each line of its input with two numbers, as puppet does."""

    def __init__(self, *command, wrapper=(), env=None):
        self.process = start(*wrapper, *(command or [build("puppet")]), env=env)
        self.do("hello")

    def do(self, *commands):
        for command in commands:
            print(command, file=self.process.stdin, flush=True)
            self.pid, self.said = map(int, self.process.stdout.readline().split())
        return self

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0


class Redis:
    """A server on a private socket. With options, it runs under `dowse run`."""

    def __init__(self, run_options=None):
        server = ["redis-server", "--port", 0, "--unixsocket", "redis.sock", "--save", ""]
        run = [] if run_options is None else [DOWSE, "run", "-o", "test.dowse", *run_options, "--"]
        self.process = start(*run, *server, stdout=subprocess.DEVNULL)
        self.load = ["redis-benchmark", "-s", "redis.sock"]
        wait_for(lambda: execute("redis-cli", "-s", "redis.sock", "ping").stdout == "PONG\n")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0

    def ask(self, *words):
        return succeed("redis-cli", "-s", "redis.sock", *words)


class Service:
    """A dowse that runs until it is signalled. It is ready once it has said `ready_words`."""

    def __init__(self, command, ready_words, wrapper):
        self.process = start(*wrapper, *command, stderr=subprocess.PIPE)
        self.said = ""
        self.await_words(ready_words)
        self.pid = only_child(self.process.pid) if "nsenter" in wrapper else self.process.pid

    def await_words(self, words):
        give_up = threading.Timer(PATIENCE, self.process.kill)
        give_up.start()
        try:
            while not re.search(words, self.said):
                line = self.process.stderr.readline()
                assert line, self.said
                self.said += line
        finally:
            give_up.cancel()

    def wait(self):
        self.said += self.process.stderr.read()
        assert self.process.wait(PATIENCE) == 0, self.said


class Attachment(Service):
    def __init__(self, *words, output="test.dowse", wrapper=(), program=DOWSE):
        self.capture = Capture(output)
        super().__init__([program, "attach", "-o", output, *words], "recording to", wrapper)

    def finish(self):
        os.kill(self.pid, signal.SIGINT)
        self.wait()
        return self.capture


class Daemon(Service):
    def __init__(self, *words, wrapper=()):
        command = [DOWSE, "daemon", "--socket=control", "--dir=captures", *words]
        super().__init__(command, "listening on", wrapper)

    def finish(self):
        os.kill(self.pid, signal.SIGTERM)
        self.wait()


def try_ctl(*words, user=()):
    program = "bin/dowse" if user else DOWSE
    return execute(*user, program, "ctl", *words, "--socket=control", "--json")


def ctl(*words, user=()):
    result = try_ctl(*words, user=user)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["recordings"]


def captures():
    """The daemon's, oldest first."""
    paths = Path("captures").glob("*Z.*.dowse")
    return [Capture(path) for path in sorted(paths, key=lambda p: int(p.name.split(".")[-2]))]


def url_of(daemon):
    daemon.await_words("serving http")
    return re.search(r"serving (\S+)", daemon.said)[1]


def get(url, **headers):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)
    connection.request("GET", f"{address.path}?{address.query}", headers=headers)
    response = connection.getresponse()
    return response.status, response.read().decode(errors="replace")
