"""`dowse top` and the line of progress, in a real terminal."""

import os
import re
from pathlib import Path

import pytest
from harness import DOWSE, Puppet, build, dowse, execute, record, succeed, wait_for
from running import Target, is_recorded


class Terminal:
    def __init__(self):
        self.tmux("new-session", "-d", "-x", 120, "-y", 30, "env", "PS1=ready> ", "sh")
        self.shows("ready>")

    def tmux(self, *words):
        return succeed("tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket", *words)

    def type(self, *keys):
        self.tmux("send-keys", *keys)

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def shows(self, pattern):
        return wait_for(lambda: re.search(pattern, self.screen(), re.MULTILINE))


@pytest.fixture
def terminal():
    terminal = Terminal()
    yield terminal
    print(terminal.screen())
    execute("tmux", "-S", "tmux.socket", "kill-server")


def first_row_is(function):
    return rf" all\n.* {function}\b"


@pytest.mark.parametrize("way_out", ["q", "C-c"])
def test_top_on_a_process(terminal, way_out):
    target = Target(build("service"))
    terminal.type(f"stty -g > before; {DOWSE} top {target.pid} --exact; echo status $?", "Enter")
    terminal.shows("recording for")
    target.do("serve")
    terminal.shows(
        r"32.0 MiB .*█ +MakeBuffer +service.cc:\d+\n +9.2\d MiB .* Remember .*\n +6.87 MiB .* Answer"
    )

    terminal.type("Down", "Down", "Enter")
    terminal.shows(r"heaviest stack\n +Answer .*\n(.*\n)* +main ")
    terminal.type("Escape")
    terminal.shows("MakeBuffer")
    terminal.type("Space")
    terminal.shows("PAUSED")
    target.do("serve")
    assert "6.87 MiB" in terminal.screen()
    terminal.type("Space", "g")
    terminal.shows(r"13.7 MiB .* Answer")
    terminal.shows("growth▼(.*\n)+.*" + first_row_is("Remember"))

    terminal.tmux("resize-window", "-x", 12, "-y", 3)
    terminal.shows(r"\Apid .*…$")
    terminal.tmux("resize-window", "-x", 80, "-y", 12)
    terminal.shows(r"\A(.*\n){11} Sort")
    terminal.type(way_out)
    terminal.shows("ready>\\s*\\Z")
    terminal.type("stty -g > after; echo done $?", "Enter")
    terminal.shows("done 0")
    assert "Remember" not in terminal.screen()
    assert Path("before").read_text() == Path("after").read_text()
    assert not is_recorded(target.pid)
    target.do("hello").finish()


def test_top_follows_a_file(terminal):
    with Puppet("--exact") as puppet:
        puppet.do("leak 1048576").wait_until_booked(1 << 20)
        terminal.type(f"{DOWSE} top test.dowse", "Enter")
        terminal.shows("1.00 MiB .* LeakHere")
        puppet.do("leak 1048576").finish()
    terminal.shows("ended after(.*\n)+ +2.00 MiB .* LeakHere")


def test_top_needs_a_terminal_and_a_capture(terminal):
    assert "needs a terminal" in dowse("top", "test.dowse").stderr
    terminal.type(f"{DOWSE} top missing", "Enter")
    terminal.shows("cannot open missing")


def test_a_slow_command_shows_progress_and_takes_it_away(terminal):
    data = record("true").path.read_bytes()
    os.mkfifo("slow")
    terminal.type(f"clear; {DOWSE} report slow", "Enter")
    with open("slow", "wb", buffering=0) as pipe:
        pipe.write(data[:100])
        terminal.shows(r"^dowse: reading the capture \(\d+ s\)")
        pipe.write(data[100:])
    terminal.shows("exit 0 after")
    assert "reading" not in terminal.screen()


def test_top_does_not_count_turnover_as_growth(terminal):
    target = Target(build("turnover"), "in-order", "same", 3000)
    terminal.type(f"{DOWSE} top {target.pid}", "Enter")
    terminal.shows("recording for")
    target.do("serve")
    terminal.shows(r"2[23]\.\d MiB .* Replace")
    terminal.type("Space", "g")
    terminal.shows("growth▼(.*\n)+.*" + first_row_is("Leak"))
    terminal.type("q")
