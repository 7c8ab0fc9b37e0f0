"""A snapshot leaves nothing behind, and the program notices nothing of it."""

import itertools
import signal
import subprocess
from pathlib import Path

import pytest
from harness import DOWSE, build, dowse, forbidding, state_of, succeed, wait_for
from running import needs_root, only_child, start
from snapshots import Owners, Snapshot, children_of
from strikes import STRIKES, BeatingService, end_service, survive


def test_the_program_sees_no_child_and_no_signal():
    script = """import os, signal, sys
signal.signal(signal.SIGCHLD, lambda *_: os._exit(9))
print("end 0", flush=True)
os.set_blocking(0, False)
while not sys.stdin.buffer.read(1):
    try: os._exit(10 + len(os.waitpid(-1, os.WNOHANG)))
    except ChildProcessError: pass"""
    program = Owners("/usr/bin/python3", "-c", script)
    for _ in range(3):
        assert Snapshot(program.pid).facts["pause_ns"] > 0
        assert children_of(program.pid) == ""
    program.process.communicate("x")
    assert program.process.returncode == 0


@pytest.mark.parametrize("mode", ["threads", "coroutine"])
def test_a_busy_service_goes_on(mode):
    service = BeatingService(mode)
    for _ in range(5):
        assert Snapshot(service.process.pid).facts["in_use_bytes"] > 200_000
        service.await_progress()
    assert service.interruptions() == 0


def strike_each_step(number, whom, stride):
    for step in itertools.count(1 + len(whom) % stride, stride):
        service = BeatingService("coroutine")
        pid = service.process.pid
        env = {"LD_PRELOAD": str(build("strike")), "STRIKE": f"{step} {number:d} {whom}"}
        how = {"env": env, "stderr": subprocess.DEVNULL, "start_new_session": True}
        snapshot = start(DOWSE, "snapshot", pid, "-otest.dowse", **how)
        was_struck = snapshot.stdout.readline() == "struck\n"
        survive(service, snapshot)
        # Only the helper's death leaves a zombie. A copy that ran on would never be one.
        may_stay = number == signal.SIGKILL and whom != "dowse"
        wait_for(
            lambda: all(may_stay and state_of(child) == "Z" for child in children_of(pid).split())
        )
        service.await_progress()
        end_service(service)
        if not was_struck:
            return step


@pytest.mark.parametrize("number, whom", STRIKES, ids=lambda value: getattr(value, "name", value))
def test_a_strike_at_a_step(number, whom):
    is_worst = (number, whom) == (signal.SIGKILL, "tracer")
    assert strike_each_step(number, whom, 1 if is_worst else 7) > 30


@pytest.mark.soak
@pytest.mark.parametrize("number, whom", STRIKES)
def test_a_strike_at_every_step(number, whom):
    assert strike_each_step(number, whom, 1) > 30


def test_a_full_cgroup_is_refused_until_the_process_may_be_stopped(small_cgroup):
    script = f"echo $$ > {small_cgroup}/cgroup.procs; exec {build('owners')} arenas list deque ring"
    program = Owners("sh", "-c", script)
    result = dowse("snapshot", program.pid)
    assert result.returncode == 2 and "its cgroup has room" in result.stderr
    assert "--stop" in result.stderr and not list(Path().glob("*.dowse"))
    Snapshot(program.pid, "--stop").assert_agrees_with(program)


@needs_root
def test_a_filter_against_fork_is_respected():
    program = Owners(*forbidding("clone"), build("owners"), "map")
    result = dowse("snapshot", program.pid)
    assert result.returncode == 2 and "seccomp" in result.stderr
    Snapshot(program.pid, "--stop").assert_agrees_with(program)


@needs_root
def test_the_first_process_of_a_container():
    program = Owners("unshare", "--pid", "--kill-child", build("owners"), "map")
    pid = only_child(program.pid)
    Snapshot(pid).assert_agrees_with(program)
    assert children_of(pid) == "" and program.grow() > 0


def test_a_stopped_process_stays_stopped():
    program = Owners(build("owners"), "map")
    program.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: state_of(program.pid) == "T")
    Snapshot(program.pid).assert_agrees_with(program)
    wait_for(lambda: state_of(program.pid) == "T")
    program.process.send_signal(signal.SIGCONT)
    assert children_of(program.pid) == "" and program.grow() > 0


def test_a_process_that_is_being_recorded():
    program = Owners(DOWSE, "run", "-orun.dowse", "--", build("owners"), "map", "lost")
    pid = succeed("pgrep", "-P", program.pid, "owners").strip()
    Snapshot(pid).assert_agrees_with(program)
    program.process.communicate()
    assert program.process.returncode == 0
