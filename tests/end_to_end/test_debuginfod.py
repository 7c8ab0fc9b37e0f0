"""A debuginfod server adds names, and never holds anything up."""

import os
from pathlib import Path

from debuginfod import Server, build_id, strip
from harness import build, dowse, plugin, record, wait_for
from running import Daemon, Target, captures, ctl
from test_symbols import assert_fully_named, assert_unnamed


def named_bytes(capture):
    sites = capture.report("--metric=live")["sites"]
    return sum(site["value"] for site in sites if site["function"] == "LeakHere")


def test_names_come_from_the_server_and_then_from_its_cache():
    with Server(strip(build("names"), "names")) as server:
        assert_fully_named(record("./names", env=server.settings))
        assert_fully_named(record("./names", env=server.settings))
        assert server.asked.count(build_id("names")) == 1


def test_symbolize_needs_only_the_server():
    with Server(strip(build("names"), "names")) as server:
        capture = record("./names")
        assert_unnamed(capture, "names")
        os.remove("names")
        dowse("symbolize", capture.path, env=server.settings)
        assert_fully_named(capture)


def test_a_silent_server_is_asked_once_and_symbolize_can_ask_again():
    with Server(strip(build("names"), "names"), silent=True) as server:
        capture = record("sh", "-c", "ls; ./names; env", env=server.settings)
        said = capture.result.stderr
        assert len(server.asked) == 1 and "secret" not in said
        (warning,) = [line for line in said.splitlines() if "debuginfod" in line]
        assert server.url in warning and "dowse symbolize" in warning
        variables = {line.split("=")[0] for line in capture.result.stdout.splitlines()}
        assert {name for name in variables if "DEBUGINFOD" in name} <= set(server.settings)
        assert not list(Path("cache").glob("*/*")), "nothing is left, not even a miss"

        server.released.set()
        dowse("symbolize", capture.path, env=server.settings)
        assert "shop::Label" in capture.sites("--metric=live")


def test_the_users_timeout_counts():
    with Server(strip(build("names"), "names"), silent=True) as server:
        settings = {**server.settings, "DEBUGINFOD_TIMEOUT": "1"}
        assert "for 1 s" in record("./names", env=settings).result.stderr


def test_a_download_that_never_ends_is_given_up():
    files = strip(build("names"), "names")
    with Server(files, slow=files) as server:
        capture = record("./names", env=server.settings)
        assert "had not sent everything" in capture.result.stderr
        assert not list(Path("cache", build_id("names")).iterdir())
        assert_unnamed(capture, "names")


def test_a_slow_download_delays_no_other_names_and_no_dump():
    slow = strip(build("puppet"), "puppet")
    with Server({**slow, **strip(plugin(), "plugin.so")}, slow=slow) as server:
        daemon, target = Daemon(wrapper=server.wrapper), Target("./puppet")
        ctl("start", target.pid, "--exact")
        target.do("leak 1000")
        wait_for(lambda: build_id("puppet") in server.asked)
        target.do("load ./plugin.so", "call")
        ctl("dump")
        (capture,) = captures()
        wait_for(lambda: named_bytes(capture) == 4096)

        server.released.set()
        wait_for(lambda: named_bytes(capture) == 5096)
        daemon.finish()
        assert "debuginfod" not in daemon.said


def test_a_daemon_waits_for_a_silent_server_once():
    strip(build("puppet"), "puppet")
    with Server(silent=True) as server:
        daemon = Daemon(wrapper=server.wrapper)
        for _ in range(2):
            target = Target("./puppet")
            ctl("start", target.pid, "--exact")
            target.do("leak 1000")
            ctl("dump")
            daemon.await_words("debuginfod server")
            ctl("stop")
        daemon.finish()
        assert len(server.asked) == 1 and daemon.said.count("debuginfod server") == 1


def test_names_that_come_after_a_rotation_go_to_the_right_frames():
    slow = strip(build("puppet"), "puppet")
    with Server(slow, slow=slow) as server:
        daemon = Daemon("--rotate-after=600ms", wrapper=server.wrapper)
        target = Target("./puppet")
        ctl("start", target.pid, "--exact")
        target.do("churn 10", "thread worker", "leak 1000")
        wait_for(lambda: len(captures()) > 1)
        server.released.set()
        wait_for(lambda: captures()[-1].is_readable() and named_bytes(captures()[-1]) >= 1000)
        daemon.finish()
        assert all(capture.report()["complete"] for capture in captures())
