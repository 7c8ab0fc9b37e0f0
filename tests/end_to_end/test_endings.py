"""However the program or dowse ends, the other carries on and the capture says what happened."""

import os
import resource
import signal
from pathlib import Path

import pytest
from harness import Capture, Puppet, build, dowse, state_of, wait_for

ENDINGS = {
    "exit 3": ("exit 3", 3),
    "_exit 4": ("exit 4", 4),
    "raw_exit 5": ("exit 5", 5),
    "abort": ("signal 6", 134),
    "crash": ("signal 11", 139),
    "kill": ("signal 9", 137),
}


def no_core_files():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@pytest.mark.parametrize("command", ENDINGS)
def test_every_record_survives(command):
    ending, status = ENDINGS[command]
    with Puppet("--exact", preexec_fn=no_core_files) as puppet:
        capture = puppet.finish(f"churn 100000\nleak 777\n{command}", status)
    report = capture.report()
    assert report["complete"] and report["processes"][0]["ending"] == ending
    assert capture.leaked() == 777
    assert capture.sites("--metric=allocations")["Churn"]["value"] == 100000
    assert ending in puppet.said


@pytest.mark.parametrize("command", ENDINGS)
def test_a_descendants_ending_is_right_or_unknown(command):
    wrapper = ["sh", "-c", '"$0"; true']
    with Puppet("--exact", wrapper=wrapper, preexec_fn=no_core_files) as puppet:
        capture = puppet.finish(f"leak 777\n{command}")
    allowed = {ENDINGS[command][0]} | (
        set() if command.startswith(("exit", "_exit")) else {"unknown"}
    )
    assert capture.report()["processes"][-1]["ending"] in allowed
    assert capture.leaked() == 777


def test_the_program_and_the_capture_outlive_a_killed_dowse():
    with Puppet("--exact") as puppet:
        puppet.do("leak 777").wait_until_booked(777)
        puppet.dowse.kill()
        puppet.dowse.wait()
        capture = puppet.do("churn 5000000", "thread late").finish(status=-9)
    report = capture.report()
    assert not report["complete"] and "incomplete" in capture.warnings()
    assert report["processes"][0]["ending"] == "running"
    assert capture.leaked() == 777


def stall(puppet, *commands):
    os.kill(puppet.dowse.pid, signal.SIGSTOP)
    wait_for(lambda: state_of(puppet.dowse.pid) == "T")
    puppet.do(*commands)
    os.kill(puppet.dowse.pid, signal.SIGCONT)


@pytest.mark.parametrize("policy", ["wait", "drop", "stop"])
def test_an_overrun_is_flagged_everywhere(policy):
    with Puppet("--exact", "--buffer=32K", "--when-full", policy, "--quiet") as puppet:
        stall(puppet, "keep 5000", "churn 5000000", "release")
        capture = puppet.finish()
    report = capture.report()
    assert not report["exact"]
    assert (
        report["processes"][0]["buffer_overran"] and report["processes"][0]["dropped_records"] > 0
    )
    assert report["processes"][0]["ended_early"] == (policy == "stop")
    exports = [
        dowse("export", capture.path, "--format", kind, "-o", "out").stderr
        for kind in ("folded", "pprof")
    ]
    for text in (puppet.said, capture.text(), capture.warnings(), *exports):
        assert "overran" in text and "--buffer" in text and "live" in text


def test_recording_resumes_after_a_stall():
    with Puppet("--exact", "--buffer=32K") as puppet:
        stall(puppet, "churn 5000000")
        wait_for(lambda: puppet.capture.is_readable() and "overran" in puppet.capture.warnings())
        capture = puppet.do("churn 100000", "leak 777").finish()
    assert capture.leaked() == 777


def test_waiting_loses_nothing_even_in_the_smallest_buffer():
    with Puppet("--exact", "--buffer=32K") as puppet:
        capture = puppet.do("churn 1000000").finish()
    assert capture.report()["exact"]
    assert capture.sites("--metric=allocations")["Churn"]["value"] == 1_000_000


def test_a_full_disk_stops_the_recording_and_nothing_else():
    with Puppet("--exact") as puppet:
        puppet.do("leak 777").wait_until_booked(777)
        limit = puppet.capture.path.stat().st_size + 10
        resource.prlimit(puppet.dowse.pid, resource.RLIMIT_FSIZE, (limit, limit))
        puppet.do("leak 1")
        assert "cannot write the capture" in puppet.dowse.stderr.readline()
        capture = puppet.do("churn 5000000").finish("exit 3", status=3)
    assert capture.leaked() == 777 and not capture.report()["complete"]


@pytest.mark.parametrize(
    "cleaning, saved",
    [
        ("rm out/x.dowse", "out/x.dowse"),
        ("rm -r out", "restored.*.dowse"),
        ("rm out/x.dowse; echo mine >out/x.dowse", "restored.*.dowse"),
    ],
)
def test_a_capture_that_the_program_deletes_is_saved_again(cleaning, saved):
    Path("out").mkdir()
    script = f"{cleaning}; {build('baseline')}"
    result = dowse("run", "--exact", "-o", "out/x.dowse", "--", "sh", "-c", script)
    [path] = Path().glob(saved)
    assert result.returncode == 0 and f"it is saved as {path}" in result.stderr
    assert Capture(path).leaked() == 409600 and Capture(path).report()["complete"]
    assert "mine" not in cleaning or Path("out/x.dowse").read_text() == "mine\n"


def test_a_device_that_is_always_full():
    result = dowse("run", "-o", "/dev/full", "--", build("baseline"))
    assert (result.returncode, result.stdout) == (0, "ok\n")
    assert "No space left" in result.stderr


@pytest.mark.parametrize("seed", range(8))
def test_scribbling_ends_only_the_scribblers_recording(seed):
    with Puppet("--exact", wrapper=["sh", "-c", f'"$0" && {build("baseline")}']) as puppet:
        capture = puppet.do(f"scribble {seed}", "churn 200000", "thread late").finish()
    *_, scribbler, later = capture.report()["processes"]
    assert scribbler["buffer_corrupt"] and "corrupt" in capture.warnings()
    assert not later["buffer_corrupt"] and capture.leaked("--pid", later["pid"]) == 409600
