"""dowse stands between the user and the program without being noticed."""

import os
import pty
import select
import signal
import subprocess

import pytest
from harness import DOWSE, PATIENCE, Capture, Puppet, build, record, state_of, succeed, wait_for


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to dowse", "to the group"])
def test_a_signal_arrives_once(send):
    # Real-time signals queue, so a second copy could not hide in the first.
    with Puppet(start_new_session=True) as puppet:
        puppet.do(f"catch {signal.SIGRTMIN + 1}", f"catch {signal.SIGRTMIN + 2}")
        for round in range(1, 11):
            send(puppet.dowse.pid, signal.SIGRTMIN + 1)
            os.kill(puppet.dowse.pid, signal.SIGRTMIN + 2)  # Is passed on after the other.
            wait_for(lambda: puppet.do("hello").signals_seen >= 2 * round)
        assert puppet.do("churn 1000000").signals_seen == 20
        puppet.finish()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_fatal_signal_becomes_the_status(number):
    with Puppet() as puppet:
        puppet.dowse.send_signal(number)
        puppet.dowse.wait(PATIENCE)
        report = puppet.finish(status=128 + number).report()
    assert report["complete"] and report["processes"][0]["ending"] == f"signal {number}"


def test_the_program_outlives_the_signal_witness():
    with Puppet(start_new_session=True) as puppet:
        witness = int(succeed("pgrep", "--pgroup", puppet.dowse.pid, "signal-witness"))
        os.kill(witness, signal.SIGKILL)
        puppet.do(f"catch {signal.SIGUSR1:d}", "leak 777")
        puppet.dowse.send_signal(signal.SIGUSR1)
        wait_for(lambda: puppet.do("hello").signals_seen == 1)
        assert puppet.finish().leaked() == 777


def test_signal_settings_and_limits_are_inherited():
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    command = ["grep", "-hE", "^Sig(Blk|Ign)|^Max", "/proc/self/status", "/proc/self/limits"]
    assert record(*command, preexec_fn=prepare).result.stdout == succeed(
        *command, preexec_fn=prepare
    )


def test_the_other_end_sees_the_program_close_its_output():
    run = [DOWSE, "run", "-q", "--", "sh", "-c", "exec >&-; read line"]
    with subprocess.Popen(run, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as dowse:
        assert select.select([dowse.stdout], [], [], PATIENCE)[0]
        assert dowse.stdout.read() == b""


class Shell:
    """An interactive bash on a terminal of its own."""

    def __init__(self):
        self.terminal, other_end = pty.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", "bash", "--norc", "--noediting"],
            env={**os.environ, "PS1": "ready>", "TERM": "xterm", "HISTFILE": ""},
            **dict.fromkeys(("stdin", "stdout", "stderr"), other_end),
        )
        os.close(other_end)
        self.type("", "ready>")

    def type(self, keys, awaited):
        os.write(self.terminal, keys.encode())
        shown = b""
        while awaited.encode() not in shown:
            assert select.select([self.terminal], [], [], PATIENCE)[0], shown
            shown += os.read(self.terminal, 65536)
        return shown.decode()


@pytest.fixture
def shell():
    shell = Shell()
    yield shell
    os.close(shell.terminal)
    shell.process.wait(PATIENCE)


def test_job_control(shell):
    shown = shell.type(f"{DOWSE} run -o test.dowse -- {build('puppet')}\nleak 777\n", " 0\r\n")
    pid = int(shown.split()[-2])
    assert "Stopped" in shell.type("\x1a", "ready>")
    assert state_of(pid) == "T"
    shell.type("fg\nleak 1000\n", f"{pid} 0")
    assert "SIGINT" in shell.type("\x03", "ready>")
    assert "status 130" in shell.type("echo status $?\n", "ready>")
    assert Capture().leaked() == 1777


def test_colour_is_for_terminals_only(shell):
    assert "\x1b[" not in record(build("baseline")).result.stderr
    assert "\x1b[1m" in shell.type(f"{DOWSE} report test.dowse\n", "ready>")
    assert "\x1b[" not in shell.type(f"NO_COLOR=1 {DOWSE} report test.dowse\n", "ready>")
