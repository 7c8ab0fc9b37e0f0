import os
import signal

import pytest
from harness import DOWSE, PYTHON, Puppet, build, record, wait_for

WAYS = "execv execle execlp fexecve vfork posix_spawn posix_spawnp system popen daemon".split()


@pytest.mark.parametrize("way", WAYS)
def test_a_cleared_environment_does_not_lose_a_child(way):
    options = ["--exact", "--wait-children"]
    capture = record(build("launcher"), way, build("baseline"), options=options)
    assert capture.result.stdout == "ok\n"
    assert capture.leaked() == 409600
    first, *others = capture.report()["processes"]
    assert first["parent"] is None and all(process["parent"] for process in others)
    assert (others[-1]["command"], others[-1]["ending"]) == (str(build("baseline")), "exit 0")


@pytest.mark.parametrize("way", ["execv", "posix_spawn", "system"])
def test_no_children(way):
    capture = record(build("launcher"), way, build("baseline"), options=["--no-children"])
    assert capture.result.stdout == "ok\n"
    assert len(capture.report()["processes"]) == 1


def test_each_exec_is_an_entry_under_the_same_pid():
    processes = record(build("exec_chain"), options=["--no-children"]).report()["processes"]
    assert [process["ending"] for process in processes] == ["exec", "exec", "exec", "exit 0"]
    assert len({process["pid"] for process in processes}) == 1
    assert [process["live_bytes"] for process in processes] == [0, 0, 0, 409600]


def test_a_forked_child_reports_its_own_allocations_only():
    capture = record(build("raw_forks"))
    child = capture.report()["processes"][1]
    assert capture.leaked("--pid", child["pid"]) == 8192


def test_peaks_at_different_moments_are_not_added():
    capture = record("sh", "-c", f"{build('baseline')}; {build('odd_sizes')}")
    assert 1_025_000 <= capture.report()["total"] < 1_025_000 + 409_600
    assert capture.leaked() == 1_025_000 + 409_600


def test_children_that_come_and_go_while_the_collector_lags_are_not_added():
    script = 'kill -STOP $PPID; "$0"; "$0"; kill -CONT $PPID'
    capture = record("sh", "-c", script, build("baseline"), options=["--exact", "--buffer=16M"])
    assert capture.leaked() == 2 * 409_600
    assert 409_600 <= capture.report()["total"] < 2 * 409_600


def test_a_process_that_has_ended_is_no_part_of_a_later_peak():
    large, small = (
        f"{PYTHON} -c 'import os; b = bytes({n}); os._exit(0)'" for n in (9**8, 9**7)
    )
    capture = record("sh", "-c", f"{large}; sleep 0.1; {small}; :")
    start = capture.report()["processes"][-1]["start_ns"]
    assert 9**7 <= capture.report("--metric=peak", f"--from={start}ns")["total"] < 9**8


def test_peaks_at_the_same_moment_are():
    hold = f"{build('live_blocks')} 100000"
    # The first holds its blocks until the second has come and gone.
    script = f"mkfifo over; {hold} <over | (exec 3>over; read ready; {hold} </dev/null)"
    report = record("sh", "-c", script).report()
    highest = max(process["peak_bytes"] for process in report["processes"])
    assert report["total"] > 1.9 * highest > 8_000_000


ORPHAN = ["sh", "-c", 'exec 3<&0; "$0" <&3 & exit 7']


def test_descendants_that_live_on_are_left_running():
    with Puppet("--exact", wrapper=ORPHAN) as puppet:
        assert puppet.do("leak 1000").dowse.wait() == 7
        puppet.do("churn 1000000")
        capture = puppet.finish(status=7)
    assert "--wait-children" in puppet.said
    assert capture.report()["processes"][-1]["ending"] == "running"


def test_wait_children_waits_on():
    with Puppet("--exact", "--wait-children", wrapper=ORPHAN) as puppet:
        wait_for(
            lambda: puppet.capture.is_readable() and puppet.capture.report()["duration_ns"] > 2.5e9
        )
        capture = puppet.do("leak 1000").finish("exit 3", status=7)
    assert capture.leaked() == 1000
    assert capture.report()["processes"][-1]["ending"] == "exit 3"


def test_a_signal_ends_the_wait_for_descendants():
    with Puppet("--wait-children", wrapper=ORPHAN) as puppet:
        capture = puppet.capture
        wait_for(lambda: capture.is_readable() and capture.report()["processes"][0]["end_ns"])
        os.kill(puppet.dowse.pid, signal.SIGINT)
        assert puppet.dowse.wait() == 7
        assert puppet.do("hello").finish(status=7).report()["complete"]


def test_duration_ends_only_the_recording():
    with Puppet("--exact", "--duration=300ms") as puppet:
        wait_for(lambda: puppet.capture.is_readable() and puppet.capture.report()["complete"])
        capture = puppet.do("leak 1000", "churn 2000000").finish("exit 9", status=9)
    assert capture.leaked() == 0
    assert capture.report()["processes"][0]["ending"] == "detached"


def test_dowse_inside_dowse():
    outer = record(DOWSE, "run", "--exact", "-o", "inner.dowse", "--", build("baseline"))
    assert outer.result.stdout == "ok\n"
    assert type(outer)("inner.dowse").leaked() == 409600


@pytest.mark.parametrize("mode", ["--exact", "--interval=64"])
def test_unrecorded_children_that_are_forked_inside_a_hook(mode):
    capture = record(build("fork_in_handler"), options=[mode, "--no-children"])
    assert capture.leaked() == 409600 and not capture.warnings()
