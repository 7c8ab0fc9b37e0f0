"""SYSPROF_CONTROL_FD from both ends: `run --sysprof`, and the event API under sysprof-cli."""

import shlex
from pathlib import Path

import pytest
from harness import LINK, PYTHON, build, record, succeed
from peers import Syscap, bits_of, build_with, imported, needs, needs_libsysprof, per_function
from running import needs_root

pytestmark = needs_libsysprof


def user():
    return build_with("sysprof-capture-4", "sysprof_user")


def host(*command, options=()):
    capture = record(*command, options=["--exact", "--sysprof", *options])
    assert capture.result.stdout.endswith("ok\n")
    return capture


def marks(capture, *selection):
    return {mark["name"]: mark["count"] for mark in capture.report(*selection)["marks"]}


def test_a_program_that_knows_only_sysprof():
    capture = host(user(), "values")
    report = capture.report()
    assert [(m["group"], m["count"], m["total_ns"]) for m in report["marks"]] == [
        ("toy", 100, 5050)
    ]
    assert report["logs"] == [
        {"severity": "warning", "domain": "toy", "count": 1, "last_message": "nearly full"}
    ]
    assert {c["name"]: (c["count"], c["last"]) for c in report["counters"]} == {
        "first": (3, 3),
        "second": (7, 7),
    }
    for metric, bytes in [("peak", 100_000), ("live", 40_000)]:
        totals = per_function(capture.stacks("--heap=sysprof", "--metric", metric))
        assert totals["Pooled"] == totals["main"] == bytes
    assert per_function(capture.stacks("--metric=cpu"))["Sampled"] == 5e6
    assert capture.leaked() == 12345 and "ring" not in capture.warnings()


def test_each_process_and_thread_gets_its_rings():
    capture = host("sh", "-c", f"{user()} threads & {user()} threads & wait; exec {user()} values")
    assert marks(capture) == {"worker": 80_000, "main": 100}
    pids = {p["pid"] for p in capture.report()["processes"] if p["command"].endswith(" threads")}
    assert [marks(capture, "--pid", pid) for pid in pids] == [{"worker": 40_000}] * 2


# Asks for a ring and leaves it in the socket, so each child gets the one before its own. The second
# child starts once dowse has let go of the ring that the first one used.
ASKER = """
import os, select, subprocess, sys
control = int(os.environ["SYSPROF_CONTROL_FD"])
os.write(control, b"CreatRing\\0")
select.select([control], [], [])
subprocess.run(sys.argv[1:], pass_fds=[control], check=True)
while open(f"/proc/{os.getppid()}/maps").read().count("dowse-sysprof") > 1:
    os.sched_yield()
subprocess.run(sys.argv[1:], pass_fds=[control], check=True)
"""


def test_a_ring_outlives_the_process_that_it_was_meant_for():
    assert marks(host(PYTHON, "-c", ASKER, user(), "values")) == {"main": 200}


def test_children_that_are_left_out_run_on():
    capture = host("sh", "-c", f"{user()} values; :", options=["--no-children"])
    assert marks(capture) == {}


@pytest.mark.parametrize("scene", ["bad_position", "bad_frame"])
def test_a_broken_ring_costs_only_that_ring(scene):
    capture = host(user(), scene)
    assert marks(capture) == {"sound": 10} and "1 Sysprof ring was corrupt" in capture.warnings()
    assert not capture.report()["processes"][0]["buffer_corrupt"]


def test_a_ring_that_fills_up_is_reported():
    capture = host(user(), "flood", options=["--buffer=32K"])
    assert 0 < marks(capture)["flood"] < 200_000 and "larger --buffer" in capture.warnings()


def test_the_event_api_is_not_recorded_twice():
    capture = record(build("events", *LINK), "values", options=["--sysprof"])
    assert marks(capture) == {"query": 100, "request": 1}


@pytest.mark.parametrize("value", ["1", "999", "", "x"])
def test_the_event_api_ignores_a_variable_that_names_no_socket(value):
    said = succeed(build("events", *LINK), "values", env={"SYSPROF_CONTROL_FD": value})
    assert said.startswith("0 ")


def sysprof_cli(*command):
    quiet = [f"--no-{what}" for what in "perf battery cpu disk memory network decode".split()]
    script = shlex.join(["sysprof-cli", *quiet, "out.syscap", "--", *map(str, command)])
    succeed("with-sysprof-bus", "sh", "-c", script)
    return Syscap(Path("out.syscap"))


@needs_root
@needs("sysprof-cli", "with-sysprof-bus")
class TestTheEventApiUnderSysprof:
    def test_events(self):
        syscap = sysprof_cli(build("events", *LINK), "everything")
        queries = [mark[1:] for mark in syscap.frames["mark"] if mark[2] == "query"]
        assert queries == [("db", "query", str(1000 * i), "größe") for i in range(1, 101)]
        ((pid, _, _, duration, message),) = (m for m in syscap.frames["mark"] if m[1] == "net")
        assert int(duration) > 19e6 and message == "GET /"
        assert (pid, "16", "cache", "nearly full") in syscap.frames["log"]
        assert (pid, "build", "1.2.3") in syscap.frames["metadata"]
        counters = syscap.counters()
        assert counters[pid, "depth"] == [3, 9, 4] and counters[pid, "load"] == [bits_of(0.25)]
        assert syscap.samples() == {("root.py", "leaf.py"): 1, ("root.py",): 1}
        assert syscap.heap()["live"]["outer.lua", "inner.lua"] == 1 << 20
        assert syscap.file("note") == b"hello"
        assert marks(imported("out.syscap")) == {"query": 100, "request": 1}

    def test_a_forked_child_has_its_own_rings_and_counters(self):
        syscap = sysprof_cli(build("events", *LINK), "fork")
        pids = sorted(mark[0] for mark in syscap.frames["mark"])
        assert [syscap.counters()[pid, "depth"] for pid in pids] == [[1], [2]]

    def test_threads_lose_nothing_without_saying_so(self):
        syscap = sysprof_cli(build("events", *LINK), "threads")
        logs = syscap.frames["log"]
        lost = sum(int(message.split()[0]) for _, _, domain, message in logs if domain == "dowse")
        assert len(syscap.frames["mark"]) + lost >= 64 * 5000 >= len(syscap.frames["mark"])
