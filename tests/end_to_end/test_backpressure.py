"""A collector that falls behind does not hold up the program, and the totals stay right."""

import contextlib
import ctypes
import os
import re
from pathlib import Path

import pytest
from harness import Puppet, build, dowse, plugin, wait_for
from running import Attachment, Target, start

# An agent that waits for 3 s does so in 300 steps, and a wait of 8 ms is one.
FEW_WAITS = 10


@contextlib.contextmanager
def starved(pid):
    """Stops it under ptrace, which to an agent looks like being busy rather than stopped."""
    seize, interrupt, detach, wait_all = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    tried, held = set(), []
    # A thread may start another before it is stopped.
    while tids := set(map(int, os.listdir(f"/proc/{pid}/task"))) - tried:
        tried |= tids
        for tid in tids:
            if ptrace(seize, tid, 0, 0) == 0:
                held.append(tid)
                ptrace(interrupt, tid, 0, 0)
                os.waitpid(tid, wait_all)
    try:
        yield
    finally:
        for tid in held:
            ptrace(detach, tid, 0, 0)


def waits_in(target, *commands):
    """The agent's own waits. A count of context switches would include the kernel's, for locks."""
    tracer = start("strace", "-fqq", "-efutex,write", "-otrace", "-p", target.pid)
    status = Path(f"/proc/{target.pid}/status")
    wait_for(lambda: "TracerPid:\t0\n" not in status.read_text())
    target.do(*commands)
    tracer.terminate()
    tracer.wait()
    trace = Path("trace").read_text()
    assert "write(1" in trace
    return trace.count("tv_nsec")  # No other wait has a timeout.


def recorded(*options):
    target = Target(build("backlog"))
    attachment = Attachment(target.pid, "--seed=1", *options)
    return target.do("churn 100", "fill 10", "release"), attachment


def shared_kib(pid):
    return int(re.search(r"RssShmem:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@pytest.mark.parametrize("options", [[], ["--interval=4K"], ["--buffer=32K"]])
def test_a_starved_collector_costs_neither_waits_nor_records(options):
    target, attachment = recorded(*options)
    with starved(attachment.pid):
        assert waits_in(target, "churn 3000000") < FEW_WAITS
        assert shared_kib(target.pid) < 24 << 10
    capture = attachment.finish()
    assert capture.report()["processes"][0]["dropped_records"] == 0
    assert "Descend" not in capture.sites("--metric=live")
    site = capture.sites("--metric=allocated")["Descend"]
    assert abs(site["value"] - 2000 * 3_000_100) < 2 * site["error"] < site["value"]


def test_it_samples_less_while_behind_and_as_before_afterwards():
    target, attachment = recorded("--interval=1K")
    with starved(attachment.pid):
        target.do("churn 1000000")
    wait_for(lambda: "fell behind" in attachment.capture.warnings())
    target.do("churn 100", "fill 10000")
    site = attachment.finish().sites("--metric=live")["Fill"]
    assert site["value"] == pytest.approx(256 * 10_000, rel=0.1)


@pytest.mark.parametrize("policy", ["adapt", "drop"])
def test_no_free_is_lost_however_many_blocks_were_sampled(policy):
    target, attachment = recorded("--interval=64", "--when-full", policy)
    for _ in range(100):
        target.do("fill 4000")
    wait_for(lambda: attachment.capture.report("--metric=live")["total"] > 50e6)
    with starved(attachment.pid):
        assert waits_in(target, "release") < FEW_WAITS
    assert "Fill" not in attachment.finish().sites("--metric=live")


def test_large_stack_copies_do_not_crowd_out_samples():
    target, attachment = recorded()
    with starved(attachment.pid):
        target.do("deep 2000000")
    report = attachment.finish().report("--metric=allocated")
    assert report["processes"][0]["dropped_records"] == 0
    assert report["total"] == pytest.approx(2_000_000 * 30e6, rel=0.1)


def test_a_flood_of_mappings_costs_no_heap_sample_and_shows_no_false_leak():
    target, attachment = recorded("--interval=4K")
    target.do("map 1000")
    wait_for(lambda: attachment.capture.report("--metric=mapped")["total"] >= 1000 * 4096)
    with starved(attachment.pid):
        target.do("unmap 500000", "churn 100000")
    capture = attachment.finish()
    assert capture.report()["processes"][0]["dropped_records"] > 0
    assert capture.report("--metric=mapped")["total"] < 10 * 4096
    allocated = capture.report("--metric=allocated")
    assert abs(allocated["total"] - 2000 * 100_100) < 3 * allocated["error"] < allocated["total"]


def test_new_threads_share_the_allowance():
    target, attachment = recorded("--interval=1K")
    with starved(attachment.pid):
        target.do("threads 5000")
        assert shared_kib(target.pid) < 24 << 10
    capture = attachment.finish()
    assert capture.report()["processes"][0]["dropped_records"] == 0
    site = capture.sites("--metric=allocated")["Descend"]
    assert abs(site["value"] - 2000 * 500_100) < 2 * site["error"]


def test_drop_never_waits():
    target, attachment = recorded("--exact", "--when-full=drop")
    with starved(attachment.pid):
        assert waits_in(target, "churn 20000") == 0
    assert attachment.finish().report()["processes"][0]["dropped_records"] > 0


def test_drop_waits_neither_for_new_threads_nor_after_a_new_library():
    with Puppet("--exact", "--when-full=drop", "--buffer=32K") as puppet:
        with starved(puppet.dowse.pid):
            puppet.do(f"load {plugin()}", "churn 100000")
            assert waits_in(puppet, "call", "thread late") == 0
        puppet.finish()


def test_a_small_program_stays_exact_behind_a_starved_collector():
    with Puppet() as puppet:
        with starved(puppet.dowse.pid):
            puppet.do("churn 2000", "leak 777")
        capture = puppet.finish()
    assert capture.report()["exact"] and capture.leaked() == 777


def test_adapting_contradicts_asking_for_everything():
    result = dowse("run", "--exact", "--when-full=adapt", "--", "true")
    assert result.returncode == 125 and "--exact" in result.stderr
