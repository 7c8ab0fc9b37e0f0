"""A root daemon gives one user nothing of another's, whatever a program claims."""

import os
import shutil
from pathlib import Path

import pytest
from harness import PYTHON, build, plugin, succeed, wait_for
from running import Daemon, Namespace, Target, as_user, captures, ctl, needs_root, publish

pytestmark = needs_root
ALICE, BOB = 60001, 60002

# Gets the recording's secret as a prepared process does. For each "GREETING PID" it then greets the
# recording as src/wire/session.h says, with that pid's pidfd and rings of its own.
FORGER = """if True:
    import fcntl, os, socket, struct, sys

    def connect(number):
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        connection.connect(b"\\0dowse-" + struct.pack("Q", number).hex().encode())
        return connection

    daemon = 0
    for letter in os.environ["DOWSE_DAEMON"].encode():
        daemon = (daemon ^ letter) * 0x100000001B3 % 2**64
    for line in sys.stdin:
        if line != "hello\\n":
            greeting, pid = map(int, line.split())
            version, _, _, _, number, secret = struct.unpack_from("4I2Q", connect(daemon).recv(999))
            rings = os.memfd_create("rings", os.MFD_ALLOW_SEALING)
            os.ftruncate(rings, 64 << 20)
            os.pwrite(rings, b"dowseshm", 128)
            fcntl.fcntl(rings, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
            hello = struct.pack("I4B4Q2i", version, greeting, 0, 0, 0, secret, 0, 1, 0, 0, pid)
            socket.send_fds(connect(number), [hello + b"forged"], [os.pidfd_open(pid), rings])
        print(os.getpid(), 0, flush=True)"""


def functions_in(capture):
    return succeed("bin/dowse", "sql", capture.path, "SELECT function FROM frames")


@pytest.mark.parametrize("greeting", range(6))
def test_a_greeting_that_names_another_users_process_is_refused(greeting):
    inside = Namespace().enter
    _, puppet = publish(build("puppet"))
    daemon = Daemon(wrapper=inside)
    bobs = Target(puppet, wrapper=[*inside, *as_user(BOB)]).do("sleeper")
    alice = [*inside, *as_user(ALICE)]
    forger = Target(PYTHON, "-Ic", FORGER, wrapper=alice)
    ctl("start", "--wall=1000", "--name=python3*", user=alice)
    forger.do(f"{greeting} {bobs.pid}")
    [capture] = captures()
    wait_for(lambda: capture.report()["duration_ns"] > 300e6)
    daemon.finish()
    assert [process["pid"] for process in capture.report()["processes"]] == [forger.pid]
    assert "1 process was refused" in capture.warnings()
    assert "Sleeper" not in functions_in(capture)


def test_a_file_that_the_user_cannot_read_is_not_read_for_them():
    _, puppet, library = publish(build("puppet"), plugin())
    daemon = Daemon()
    sources = []
    for mode in (0o644, 0o600):
        library.chmod(0o644)
        target = Target(puppet, wrapper=as_user(ALICE)).do(f"load {library}")
        library.chmod(mode)
        ctl("start", "--exact", target.pid, user=as_user(ALICE))
        target.do("call")
        [stopped] = ctl("stop", user=as_user(ALICE))
        sources.append(succeed("bin/dowse", "sql", stopped["file"], "SELECT file FROM frames"))
    daemon.finish()
    assert ["plugin.cc" in text for text in sources] == [True, False]


def test_a_process_that_becomes_roots_is_no_longer_looked_at():
    publish()
    shutil.copy(build("puppet"), "privileged")
    os.chmod("privileged", 0o4711)
    # The exec is made behind the hooks' back, so nothing tells the recording of it.
    script = """if True:
        import ctypes, os, sys
        execve = ctypes.CDLL(None).execve
        input()
        print(os.getpid(), 0, flush=True)
        input()
        execve(b"privileged", (ctypes.c_char_p * 2)(b"privileged", None), None)"""
    daemon = Daemon()
    target = Target(PYTHON, "-c", script, wrapper=as_user(ALICE))
    ctl("start", "--wall=1000", target.pid, user=as_user(ALICE))
    print("exec", file=target.process.stdin, flush=True)
    wait_for(lambda: Path(f"/proc/{target.pid}/comm").read_text() == "privileged\n")
    if "Uid:\t60001\t0" not in Path(f"/proc/{target.pid}/status").read_text():
        pytest.skip("takes a file system that honours set-user-id bits")
    target.do("sleeper")
    [capture] = captures()
    wait_for(lambda: "could not be read" in capture.warnings())
    daemon.finish()
    assert "Sleeper" not in functions_in(capture)
