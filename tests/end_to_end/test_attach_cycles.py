"""Attaching and detaching again and again, and being killed at it, harm no program."""

import itertools
import os
import re
import signal
import time
from pathlib import Path

import pytest
from harness import DOWSE, PATIENCE, PREPARED, build, dowse, plugin, state_of, wait_for
from running import is_recorded, start

MODES = ["malloc", "dlopen", "simd", "read", "poll", "epoll", "nanosleep"]
OPTIONS = [[], ["--exact"], ["--cpu=1000"], ["--interval=4K", "--wall"]]
COUNTS = [20, pytest.param(125, marks=pytest.mark.soak)]


def start_stalwart(mode, env=None):
    process = start(build("stalwart"), mode, plugin(), env=env)
    assert process.stdout.readline() == "ready\n"
    return process


def assert_unharmed(process):
    assert process.communicate("\n", PATIENCE)[0] == "ok\n" and process.returncode == 0


def holdings(pid):
    """Descriptors, timers, mappings and kilobytes. The least of some looks, as programs vary."""

    # The program itself may be held up in dlopen, of the file that its command line ends with.
    words = Path(f"/proc/{pid}/cmdline").read_text().rstrip("\0").split("\0")
    own_file = os.path.realpath(words[-1])

    def is_foreign(descriptor):
        try:
            return os.readlink(descriptor) != own_file
        except FileNotFoundError:
            return False

    def look():
        folder = Path(f"/proc/{pid}")
        return (
            sum(map(is_foreign, (folder / "fd").iterdir())),
            (folder / "timers").read_text().count("ID:"),
            (folder / "maps").read_text().count("\n"),
            int(re.search(r"RssAnon:\s*(\d+)", (folder / "status").read_text())[1]),
        )

    return [min(figures) for figures in zip(*(look() for _ in range(20)))]


def cycle(pid, count, *options):
    warm_up = 3 * len(OPTIONS)
    for index in range(count):
        if index == warm_up:
            before = holdings(pid)
        words = [
            *OPTIONS[index % len(OPTIONS)],
            *options,
            "--duration=5ms",
            "-q",
            "-o",
            "test.dowse",
        ]
        result = dowse("attach", pid, *words)
        assert (result.returncode, result.stderr) == (0, "")
        assert not is_recorded(pid)
    # A busy thread may first meet the agent, and get its buffers, at any cycle.
    growth = [after - earlier for earlier, after in zip(before, holdings(pid))]
    assert all(grown <= most for grown, most in zip(growth, (0, 0, 24, 4096))), growth


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("mode", MODES)
def test_by_ptrace(mode, count):
    process = start_stalwart(mode)
    cycle(process.pid, count)
    assert_unharmed(process)


@pytest.mark.parametrize("count", [16, pytest.param(50, marks=pytest.mark.soak)])
@pytest.mark.parametrize("mode", MODES)
def test_by_signal(mode, count):
    process = start_stalwart(mode, PREPARED)
    cycle(process.pid, count, "--no-ptrace")
    assert_unharmed(process)


@pytest.mark.parametrize("mode", ["fork", "zeros", "coroutine", "local_coroutine", "dlerror"])
def test_the_first_attach_loads_the_agent_unnoticed(mode):
    for _ in range(20 if mode == "fork" else 3):
        process = start_stalwart(mode)
        for _ in range(2):
            assert (
                dowse(
                    "attach", process.pid, "--duration=1ms", "--no-heap", "-o", "test.dowse"
                ).returncode
                == 0
            )
        assert_unharmed(process)


@pytest.mark.parametrize("count", COUNTS)
def test_a_stopped_process_stays_stopped(count):
    process = start_stalwart("poll")
    wait_for(lambda: state_of(process.pid) == "S")
    process.send_signal(signal.SIGSTOP)
    wait_for(lambda: state_of(process.pid) == "T")
    cycle(process.pid, count)
    wait_for(lambda: state_of(process.pid) == "T")
    process.send_signal(signal.SIGCONT)
    assert_unharmed(process)


@pytest.mark.parametrize("mode", ["simd", "read", "malloc"])
def test_a_kill_under_ptrace_leaves_the_program_running(mode):
    def is_traced():
        return any(
            "TracerPid:\t0\n" not in (task / "status").read_text()
            for task in Path(f"/proc/{process.pid}/task").iterdir()
        )

    process = start_stalwart(mode)
    kills = 0
    for _ in range(1000):
        attach = start(DOWSE, "attach", process.pid, "--duration=5ms", "-q", "-o", "test.dowse")
        while attach.poll() is None and not is_traced():
            pass
        # Each kill strikes a little later in the window.
        later = time.monotonic() + kills * 0.0002
        while time.monotonic() < later:
            pass
        kills += attach.poll() is None
        attach.kill()
        assert attach.wait() in (0, -signal.SIGKILL)
        if kills == 12:
            break
    assert kills == 12
    assert dowse("attach", process.pid, "--duration=5ms").returncode == 0
    assert_unharmed(process)


@pytest.mark.parametrize("mode", ["handler", "coroutine", "thread_coroutine"])
def test_a_kill_at_each_step_spares_a_thread_without_stack_room(mode):
    for step in itertools.count(1):
        process = start_stalwart(mode)
        strike = {"LD_PRELOAD": str(build("strike")), "STRIKE": f"{step} {signal.SIGKILL:d} both"}
        result = dowse("attach", process.pid, "--duration=1ms", "-otest.dowse", env=strike)
        assert_unharmed(process)
        if result.returncode != -signal.SIGKILL:
            break
    assert result.returncode == 0
    assert step > 20


def test_a_detach_waits_for_a_thread_that_is_mapping_its_ring():
    process = start_stalwart("malloc", PREPARED)
    tasks = Path(f"/proc/{process.pid}/task")
    worker = max(tasks.iterdir(), key=lambda task: task.name != str(process.pid))
    start("strace", "-qqo/dev/null", "-einject=mremap:delay_exit=700ms", "-p", worker.name)
    wait_for(lambda: "TracerPid:\t0\n" not in (worker / "status").read_text())
    result = dowse("attach", process.pid, "--exact", "--no-ptrace", "--duration=.1s", "-qot.dowse")
    assert (result.returncode, result.stderr) == (0, "")
    assert not is_recorded(process.pid)
    assert_unharmed(process)
