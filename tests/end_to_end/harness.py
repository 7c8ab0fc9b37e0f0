"""Builds test programs, and runs the real dowse on them."""

import fcntl
import hashlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
ROOT = TESTS.parent
DOWSE = Path(os.environ.get("DOWSE_BUILD", ROOT / "build")).resolve() / "bin/dowse"
LIBRARIES = DOWSE.parent.parent / "lib"
AGENT = LIBRARIES / "libdowse-preload.so"
PREPARED = {"LD_PRELOAD": str(LIBRARIES / "libdowse.so.1")}
LINK = [
    f"-I{ROOT}/include",
    f"-L{LIBRARIES}",
    "-ldowse",
    f"-Wl,-rpath,{LIBRARIES}",
]  # For the event API.
PROGRAMS = Path(os.environ.get("DOWSE_TEST_PROGRAMS", ROOT / "build/test-programs"))
PYTHON = "/usr/bin/python3"
PATIENCE = 120  # Seconds. Only a hang takes this long.


def header(source, key):
    found = re.search(rf"^// {key}: (.*)", source.read_text(), re.MULTILINE)
    return found[1] if found else ""


def source_of(name):
    folders = (TESTS / "targets", TESTS / "programs", TESTS / "verdicts", ROOT / "bench/workloads")
    return next(path for folder in folders if (path := folder / f"{name}.cc").exists())


def build(name, *flags, compiler="g++"):
    """Returns the program, which is kept for as long as its recipe stays the same."""
    source = source_of(name)
    command = [compiler, "-std=c++17", "-O2", "-g", "-pthread", f"-I{TESTS}", str(source)]
    command += [*header(source, "flags").split(), *flags]
    return made_by(
        command, name, source, *sorted(TESTS.glob("**/*.h")), *sorted(ROOT.glob("include/dowse/*"))
    )


def made_by(command, name, *inputs):
    recipe = repr(command).encode() + b"".join(path.read_bytes() for path in inputs)
    program = PROGRAMS / f"{name}-{hashlib.sha256(recipe).hexdigest()[:8]}"
    PROGRAMS.mkdir(exist_ok=True)
    with open(f"{program}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            subprocess.run([*command, "-o", program], check=True)
    return program


def plugin(*flags):
    return build("plugin", "-shared", "-fPIC", *flags)


def namesakes():
    return build("namesakes", build("namesakes", "-c", "-DOTHER"))


def forbidding(call, verdict="kill"):
    """What to put in front of a command for it to run under a seccomp filter."""
    x86 = {"clone": 56, "ptrace": 101, "perf_event_open": 298, "memfd_create": 319}
    arm = {"clone": 220, "ptrace": 117, "perf_event_open": 241, "memfd_create": 279}
    return [build("forbid"), (arm if os.uname().machine == "aarch64" else x86)[call], verdict]


def execute(*command, env=None, **options):
    return subprocess.run(
        [str(word) for word in command],
        env={**os.environ, **(env or {})},
        **{"capture_output": True, "text": True, "timeout": PATIENCE, **options},
    )


def succeed(*command, **options):
    result = execute(*command, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def dowse(*words, **options):
    return execute(DOWSE, *words, **options)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
    return result


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "gone"


class Capture:
    def __init__(self, path="test.dowse", result=None):
        self.path = Path(path)
        self.result = result

    def report(self, *selection):
        return json.loads(succeed(DOWSE, "report", self.path, "--json", *selection))

    def text(self, *selection):
        return succeed(DOWSE, "report", self.path, *selection)

    def sites(self, *selection):
        return {site["function"]: site for site in reversed(self.report(*selection)["sites"])}

    def stacks(self, *selection):
        """From each stack, as a tuple of names starting at the root, to its value."""
        folded = succeed(DOWSE, "export", self.path, "--format=folded", "-o-", *selection)
        rows = (line.rpartition(" ") for line in folded.splitlines())
        return {tuple(stack.split(";")): int(value) for stack, _, value in rows}

    def leaks(self, *selection):
        stacks = self.stacks("--metric=live", *selection)
        return {stack: value for stack, value in stacks.items() if "LeakHere" in stack}

    def leaked(self, *selection):
        return sum(self.leaks(*selection).values())

    def verdicts(self, *options):
        """The worst finding of each function."""
        sites = json.loads(succeed(DOWSE, "leaks", self.path, "--json", *options))["sites"]
        return {site["function"]: site for site in reversed(sites)}

    def is_readable(self):
        return dowse("report", self.path).returncode == 0

    def warnings(self):
        return "\n".join(self.report()["warnings"])


def record(*command, options=("--exact",), status=0, **how):
    result = dowse("run", "-o", "test.dowse", *options, "--", *command, **how)
    assert result.returncode == status, result.stderr
    return Capture(result=result)


class Puppet:
    """A recording of programs/puppet.cc that is still going on."""

    def __init__(self, *options, program=None, wrapper=(), **how):
        self.capture = Capture()
        command = [*wrapper, program or build("puppet")]
        self.dowse = subprocess.Popen(
            [DOWSE, "run", "-o", self.capture.path, *options, "--", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **how,
        )
        self.do("hello")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.dowse.returncode is None:
            self.dowse.kill()
            self.dowse.communicate(timeout=PATIENCE)

    def do(self, *commands):
        for command in commands:
            print(command, file=self.dowse.stdin, flush=True)
            self.pid, self.signals_seen = map(int, self.dowse.stdout.readline().split())
        return self

    def wait_until_booked(self, leaked):
        wait_for(lambda: self.capture.is_readable() and self.capture.leaked() == leaked)

    def finish(self, last_command=None, status=0):
        _, self.said = self.dowse.communicate(last_command and last_command + "\n", PATIENCE)
        assert self.dowse.returncode == status, self.said
        return self.capture
