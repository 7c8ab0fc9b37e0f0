"""dowse daemon and dowse ctl."""

import json
import os
import re
import shutil
import signal
import socket
from pathlib import Path

import pytest
from harness import DOWSE, LINK, PATIENCE, PREPARED, ROOT, Capture, build, dowse, execute, succeed
from harness import wait_for
from running import NOBODY, Daemon, Namespace, Service, Target, as_user, captures, ctl
from running import is_recorded, needs_root, publish, try_ctl


def is_listed(pid):
    return any(pid in recording["pids"] for recording in ctl("list"))


def connect():
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(PATIENCE)
    client.connect("control")
    return client


def test_two_recordings_from_start_to_stop():
    daemon, one, two = Daemon(), Target(), Target()
    [first] = ctl("start", one.pid, "--exact", "--as=first")
    [second] = ctl("start", two.pid, "--exact")
    assert "another dowse" in try_ctl("start", one.pid).stderr
    assert [row["id"] for row in ctl("list")] == [first["id"], second["id"]]
    one.do("leak 100")
    two.do("leak 7")
    [dumped] = ctl("dump", "first", "--as=warm")
    # No waiting: the answer means that the dump is in the file, with its names.
    assert Capture(dumped["file"]).leaked("--at=warm") == 100
    one.do("leak 20")
    assert sorted(row["dump"] for row in ctl("flush")) == ["dump-1", "dump-1"]
    wait_for(lambda: [row["pids"] for row in ctl("list")] == [[one.pid], [two.pid]])
    assert "2 recordings" in try_ctl("stop").stderr
    assert "first" in succeed(DOWSE, "ctl", "--socket=control", "list")

    ctl("stop", first["id"])
    capture = Capture(first["file"])
    assert capture.report()["complete"] and not is_recorded(one.pid)
    assert (capture.leaked("--at=warm"), capture.leaked("--at=dump-1")) == (100, 120)
    assert capture.sites("--metric=allocated", "--from=warm")["LeakHere"]["value"] == 20

    daemon.finish()
    assert Capture(second["file"]).report()["complete"] and Capture(second["file"]).leaked() == 7
    two.do("hooked no").finish()
    assert not Path("control").exists()


def test_continuous_dumps_and_dumps_on_a_signal():
    daemon, target = Daemon(), Target()
    [periodic] = ctl("start", target.pid, "--dump-after=300ms", "--dump-every=50ms")
    [plain] = ctl("start", Target().pid)
    os.kill(daemon.pid, signal.SIGUSR1)
    for recording, count in ((periodic, 4), (plain, 1)):
        capture = Capture(recording["file"])
        wait_for(lambda: capture.is_readable() and len(capture.report()["dumps"]) >= count)
    times = [dump["time_ns"] for dump in Capture(periodic["file"]).report()["dumps"]]
    assert sum(time < 300e6 for time in times) <= 1 and times[3] >= 400e6


def test_a_moved_file_is_reported():
    daemon, target = Daemon(), Target()
    [started] = ctl("start", target.pid)
    assert "was moved" not in try_ctl("dump").stdout
    os.rename(started["file"], "moved.dowse")
    assert "was moved or deleted" in try_ctl("dump").stdout
    assert "was moved or deleted" in try_ctl("stop").stdout
    daemon.finish()


def test_a_recording_ends_with_its_last_process():
    daemon, target = Daemon(), Target()
    [recording] = ctl("start", target.pid, "--exact")
    target.do("leak 5").finish()
    wait_for(lambda: not ctl("list"))
    assert Capture(recording["file"]).report()["processes"][0]["ending"] == "exit 0"
    assert not is_recorded(daemon.pid)


@needs_root
def test_a_rule_covers_running_and_later_processes():
    inside = Namespace().enter
    shutil.copy(build("puppet"), "service")
    running, bystander = Target("./service", wrapper=inside), Target(wrapper=inside)
    daemon = Daemon("--name=service", "--exact", wrapper=inside)
    later = Target("./service", wrapper=inside)
    wait_for(lambda: is_listed(running.pid) and is_listed(later.pid))
    running.do("leak 1")
    later.do("leak 10").finish()
    bystander.do("leak 100", "hooked no")
    wait_for(lambda: not is_listed(later.pid))
    assert Path(f"/proc/{daemon.pid}/maps").read_text().count("/memfd:dowse (deleted)") == 1
    daemon.finish()
    assert captures()[0].leaked() == 11


@needs_root
@pytest.mark.parametrize("name", ["before_main", "baseline"])
def test_a_prepared_process_is_caught_from_its_first_allocation(name):
    inside = Namespace().enter
    daemon = Daemon(f"--exe={build(name)}", "--exact", wrapper=inside)
    daemon.await_words("is being written")
    preload = ["env", f"LD_PRELOAD={PREPARED['LD_PRELOAD']}"]
    assert succeed(*inside, *preload, build(name)) == "ok\n"
    assert succeed(*inside, *preload, build("end_exit")) == "ok\n"
    daemon.finish()
    [capture] = captures()
    launched = json.loads(
        succeed(
            "sh", "-c", f"{DOWSE} run -q -o r --exact {build(name)} >&2; {DOWSE} report r --json"
        )
    )
    [process] = capture.report()["processes"]
    assert process["allocations"] == launched["processes"][0]["allocations"]
    assert process["held_before_attach_bytes"] is None
    assert capture.leaked() == Capture("r").leaked() > 0


@needs_root
def test_a_rule_takes_a_process_once_another_recording_lets_go():
    inside = Namespace().enter
    daemon, target = Daemon(wrapper=inside), Target(wrapper=inside)
    ctl("start", target.pid, "--as=first")
    assert "named first already" in try_ctl("start", "--all", "--as=first").stderr
    assert ctl("start", "--name=puppet*")[0]["pids"] == []
    ctl("stop", "first")
    wait_for(lambda: is_listed(target.pid))
    daemon.finish()


@needs_root
def test_a_start_that_cannot_write_says_so():
    daemon = Daemon(wrapper=[*Namespace().enter, "prlimit", "--fsize=10"])
    assert "cannot write the capture" in try_ctl("start", "--name=absent").stderr
    daemon.finish()


@needs_root
def test_users_reach_only_their_own():
    inside = Namespace().enter
    _, puppet = publish(build("puppet"))
    nobody, other = as_user(NOBODY), as_user(NOBODY - 1)
    theirs, roots = Target(puppet, wrapper=[*inside, *nobody]), Target(puppet, wrapper=inside)
    daemon = Daemon(wrapper=inside)
    assert "another user" in try_ctl("start", roots.pid, user=nobody).stderr
    [recording] = ctl("start", "--all", "--exact", user=nobody)
    assert ctl("list", user=other) == []
    for verb in ("stop", "dump"):
        assert "no recording" in try_ctl(verb, recording["id"], user=other).stderr
    theirs.do("leak 1")
    roots.do("leak 10", "hooked no")
    assert [row["id"] for row in ctl("list")] == [recording["id"]]
    ctl("stop", user=nobody)
    file = Path(recording["file"])
    assert (file.stat().st_uid, file.stat().st_mode & 0o777) == (NOBODY, 0o600)
    assert [row["pid"] for row in Capture(file).report()["processes"]] == [theirs.pid]
    daemon.finish()


def test_no_client_can_stall_it():
    daemon, target = Daemon(), Target()
    [recording] = ctl("start", target.pid, "--exact")
    silent = [connect() for _ in range(40)]
    silent[-1].send(b'{"verb": "li')
    for nonsense in (b"\n", b"[]\n", b'{"verb": 1}\n', b"[" * 100_000 + b"\n", b'{"verb":"x"}\n'):
        with connect() as client:
            client.sendall(nonsense)
            assert "error" in json.loads(client.makefile().read())
    with connect() as client, pytest.raises(OSError):
        client.sendall(b" " * (20 << 20))
    with connect() as deaf:
        deaf.send(b'{"verb": "dump"}\n')
    target.do("leak 4")
    ctl("stop")
    assert Capture(recording["file"]).leaked() == 4
    daemon.finish()


def test_strangers_are_turned_away():
    def sockets_of(pid):
        inodes = {os.readlink(fd)[8:-1] for fd in Path(f"/proc/{pid}/fd").iterdir()}
        rows = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
        return [row[7] for row in rows if row[6] in inodes and row[-1].startswith("@dowse-")]

    daemon, target = Daemon(), Target()
    [recording] = ctl("start", target.pid)
    wait_for(lambda: is_listed(target.pid))
    names = sockets_of(daemon.pid)
    assert len(names) == 2
    for name in names:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stranger:
            stranger.connect("\0" + name[1:])
            try:
                stranger.send(b"\1" + bytes(47) + b"intruder\0")
                assert stranger.recv(1000) == b""
            except (BrokenPipeError, ConnectionResetError):
                pass
    ctl("stop")
    assert len(Capture(recording["file"]).report()["processes"]) == 1


def test_each_rotated_file_opens_by_itself():
    daemon, target = Daemon("--rotate-after=200ms"), Target(build("slow_events", *LINK))
    other = Target()
    ctl("start", other.pid, target.pid, "--exact", "--cpu", "--wall")
    other.do("leak 5", "keep 1000000").finish()
    for rounds in range(1, 4):
        target.do("work")
        count = len(captures())
        wait_for(lambda: len(captures()) >= count + 2)
    daemon.finish()
    reports = [capture.report() for capture in captures()]
    assert [report["part"] for report in reports] == list(range(1, len(reports) + 1))
    assert all(report["complete"] for report in reports)
    assert sum(mark["count"] for report in reports for mark in report["marks"]) == 3
    allocated = (capture.stacks("--metric=allocated", "--heap=malloc") for capture in captures())
    assert sum(n for stacks in allocated for s, n in stacks.items() if "LeakHere" in s) == 9005
    for earlier, later in zip(reports, reports[1:]):
        assert earlier["monotonic_start_ns"] + earlier["duration_ns"] == later["monotonic_start_ns"]

    last = Capture(shutil.move(captures()[-1].path, "moved.dowse"))
    assert [row["pid"] for row in last.report()["processes"]] == [target.pid]
    assert last.leaked() == last.sites("--metric=peak")["LeakHere"]["value"] == 9000
    assert last.sites("--metric=live", "--heap=pool")["FillHeaps"]["value"] == 300_000
    assert "part" in last.warnings()


def test_blocks_from_an_earlier_file_can_be_freed_in_a_later_one():
    daemon, target = Daemon("--rotate-after=100ms"), Target()
    ctl("start", target.pid, "--interval=4K")
    target.do("keep 5000000", "churn 100000")
    count = len(captures())
    wait_for(lambda: len(captures()) >= count + 2)
    [before] = ctl("dump")
    target.do("release", "churn 100000")
    [after] = ctl("dump")
    assert Capture(before["file"]).sites("--at=dump-1")["Keep"]["value"] == 5_000_000
    assert "Keep" not in Capture(after["file"]).sites("--at=dump-2")
    daemon.finish()


def test_rotation_by_size_under_a_disk_cap():
    Path("captures").mkdir()
    Path("captures/mine.0.dowse").write_bytes(bytes(200_000))
    daemon, target = Daemon("--rotate-size=16K", "--max-disk=64K"), Target(
        build("slow_events", *LINK)
    )
    ctl("start", target.pid, "--no-heap")
    wait_for(
        lambda: target.do(*["work"] * 200) and int(captures()[-1].path.name.split(".")[-2]) >= 6
    )
    daemon.finish()
    assert sum(capture.path.stat().st_size for capture in captures()) <= 64 << 10
    assert all(capture.report()["part"] > 1 for capture in captures())
    assert Path("captures/mine.0.dowse").exists()


@pytest.mark.parametrize(
    "daemons, own, words",
    [(["--max-memory=1M"], [], "of memory"), ([], ["--max-cpu=1ms"], "of CPU time")],
)
def test_guardrails(daemons, own, words):
    daemon, target = Daemon(*daemons), Target()
    ctl("start", target.pid, "--exact", *own)
    wait_for(lambda: target.do("churn 100000") and not ctl("list"))
    report = captures()[0].report()
    assert report["complete"] and words in report["guardrail"]
    assert "guardrail" in captures()[0].warnings()
    target.do("hooked no")
    daemon.finish()


def test_socket_activation():
    activate = ["systemd-socket-activate", "-l", Path("control").resolve(), "-E", "DOWSE_DAEMON"]
    daemon = Service([*activate, DOWSE, "daemon", "--dir=captures"], "Listening on", ())
    target = Target()
    ctl("start", target.pid, "--exact")
    target.do("leak 2")
    daemon.process.terminate()
    daemon.wait()
    assert captures()[0].leaked() == 2 and Path("control").exists()


@needs_root
def test_the_units_capabilities_are_enough_and_all_needed():
    units = ROOT / "packaging/systemd"
    service = (units / "dowse.service").read_text()
    capabilities = re.search(r"^CapabilityBoundingSet=(.*)", service, re.MULTILINE)[1].split()
    _, puppet = publish(build("puppet"))

    def works(held):
        kept = ",".join(f"+{name[4:].lower()}" for name in held)
        daemon = Daemon(wrapper=["setpriv", f"--bounding-set=-all,{kept}"])
        target = Target(puppet, wrapper=as_user(NOBODY))
        started = try_ctl("start", target.pid, "--exact", user=as_user(NOBODY))
        target.do("leak 3")
        daemon.finish()
        return (
            started.returncode == 0
            and Capture(json.loads(started.stdout)["recordings"][0]["file"]).leaked() == 3
        )

    assert works(capabilities)
    assert not any(works(set(capabilities) - {name}) for name in capabilities)
    Path("dowse.service").write_text(service.replace("ExecStart=dowse", f"ExecStart={DOWSE}"))
    shutil.copy(units / "dowse.socket", ".")
    verified = execute("systemd-analyze", "verify", "--man=no", "./dowse.service", "./dowse.socket")
    assert verified.returncode == 0 and "dowse" not in verified.stderr, verified.stderr


def test_bad_use():
    assert "no daemon answers" in try_ctl("list").stderr
    daemon = Daemon()
    second = dowse("daemon", "--socket=control", "--dir=other")
    assert second.returncode == 2 and "listening on control already" in second.stderr
    assert "another daemon writes" in dowse("daemon", "--socket=b", "--dir=captures").stderr
    assert "no such process" in try_ctl("start", 2**22 + 1).stderr
    assert "--as takes" in try_ctl("start", "1", "--as=../up").stderr
    assert "no recording" in try_ctl("stop").stderr
    daemon.process.kill()
    daemon.process.wait()
    Daemon().finish()
    assert not captures()
