"""Killing or stopping dowse at any step of its work harms no program."""

import itertools
import random
import signal

import pytest
from harness import DOWSE, build, dowse, state_of, succeed, wait_for
from running import start
from strikes import STRIKES, BeatingService, end_service, is_traced, start_attach, start_service
from strikes import strike_at_random, strike_at_step

SERVICES = ["redis", "threads", "coroutine"]


def strike_id(value):
    return value.name if isinstance(value, signal.Signals) else value


def strike_each_step(name, number, whom, steps):
    """Each gets a new service, since the first attach has the most to do. Returns the count."""
    for count, step in enumerate(steps):
        service = start_service(name)
        was_struck = strike_at_step(service, step, number, whom)
        # Only the tracer's death can leave a wait unrestarted.
        assert service.interruptions() == 0 or (number == signal.SIGKILL and whom != "dowse"), step
        end_service(service)
        if not was_struck:
            assert step > 50
            return count


@pytest.mark.parametrize("number, whom", STRIKES, ids=strike_id)
@pytest.mark.parametrize("name", SERVICES)
def test_a_strike_at_a_step(name, number, whom):
    # The soak takes every step, and here the most dangerous strike does.
    is_worst = (name, number, whom) == ("coroutine", signal.SIGKILL, "tracer")
    strike_each_step(name, number, whom, itertools.count(1 + len(whom), 1 if is_worst else 11))


@pytest.mark.soak
@pytest.mark.parametrize("name", SERVICES)
def test_thousands_of_cycles(name):
    cycles = sum(strike_each_step(name, *strike, itertools.count(1)) for strike in STRIKES)
    chance = random.Random(name)
    while cycles < 3334:
        service = start_service(name)
        for _ in range(50):
            strike_at_random(service, chance, chance.choice([signal.SIGKILL, signal.SIGSTOP]))
            strike_at_step(service, chance.randrange(1, 100), *chance.choice(STRIKES))
            cycles += 2
        succeed(DOWSE, "attach", service.process.pid, "--duration=5ms", "-otest.dowse")
        service.await_progress()
        end_service(service)


def test_a_coroutine_on_a_used_up_stack_is_recorded():
    service = BeatingService("coroutine")
    result = dowse("attach", service.process.pid, "--duration=50ms", "-otest.dowse")
    assert result.returncode == 0 and "AllocateAndCompute" in result.stderr
    service.await_progress()


def test_a_thread_with_no_way_back_is_not_borrowed():
    service = BeatingService("no_spare_stack")
    result = dowse("attach", service.process.pid, "--duration=1ms", "-otest.dowse")
    assert result.returncode == 2 and "without spare stack" in result.stderr
    service.await_progress()


@pytest.mark.parametrize("number, whom", STRIKES, ids=strike_id)
def test_a_strike_during_a_leak_scan(number, whom):
    for step in itertools.count(90, 9):
        service = BeatingService("threads")
        was_struck = strike_at_step(service, step, number, whom, "--leaks")
        end_service(service)
        if not was_struck:
            break
    assert step > 100


def test_a_leak_scan_that_was_stopped_lets_go_and_starts_again():
    program = start(build("stalwart"), "read")
    program.stdout.readline()
    strike = {"LD_PRELOAD": str(build("strike"))}
    scanned = []
    # The scan's steps come between those of the attach and those of the detach.
    for step in itertools.count(1, 2):
        env = {**strike, "STRIKE": f"{step} {signal.SIGSTOP:d} dowse"}
        attach = start_attach(program.pid, "--leaks", env=env)
        if not attach.stdout.readline():
            break
        wait_for(lambda: state_of(attach.pid) == "T" and not is_traced(program.pid))
        attach.send_signal(signal.SIGCONT)
        assert attach.wait() == 0
        scanned.append("could not" not in succeed(DOWSE, "leaks", "test.dowse"))
    assert len(scanned) > 30 and all(scanned)
