"""Debian's own programs, at work."""

from pathlib import Path

import pytest
from harness import PYTHON, ROOT, Capture, record, succeed, wait_for
from running import Redis

WORKLOADS = ROOT / "bench/workloads"
MODES = pytest.mark.parametrize("options", [["--exact"], []], ids=["exact", "default"])


def assert_stacks_reach_entry_points(capture):
    """Judged by the root frames themselves: a program has only a few entry points."""
    roots = {}
    for stack, value in capture.stacks("--metric=allocated").items():
        roots[stack[0]] = roots.get(stack[0], 0) + value
    whole = {root: value for root, value in roots.items() if not root.startswith("[")}
    assert len(whole) <= 4, roots
    assert sum(whole.values()) >= 0.999 * sum(roots.values()) > 0, roots


@MODES
def test_python(options):
    capture = record(
        PYTHON, WORKLOADS / "records.py", 1, options=options, env={"PYTHONMALLOC": "malloc"}
    )
    assert capture.result.stdout == "ok\n"
    assert "PYTHONMALLOC" not in capture.warnings()
    assert_stacks_reach_entry_points(capture)


@MODES
def test_sqlite(options):
    capture = record("sqlite3", ":memory:", f".read '{WORKLOADS}/orders.sql'", options=options)
    assert capture.result.stdout == "5003|8767052\n"
    assert_stacks_reach_entry_points(capture)


@MODES
def test_redis_under_load_with_a_background_save(options):
    with Redis(options) as redis:
        succeed(*redis.load, "-t", "set,lpush", "-n", 20000, "-r", 100000, "-d", 200, "-P", 8)
        assert "started" in redis.ask("bgsave")
        wait_for(lambda: "rdb_bgsave_in_progress:0" in redis.ask("info", "persistence"))
        used = int(redis.ask("info", "memory").split("used_memory_peak:")[1].split()[0])
    assert Path("dump.rdb").stat().st_size > 100_000
    capture = Capture()
    server, saver = capture.report()["processes"]
    assert (server["ending"], saver["ending"], saver["parent"]) == (
        "exit 0",
        "exit 0",
        server["id"],
    )
    assert 0 < saver["peak_bytes"] < server["peak_bytes"] / 4
    # Redis counts whole size classes.
    assert server["peak_bytes"] == pytest.approx(used, rel=0.35)
    assert_stacks_reach_entry_points(capture)


def test_make_names_the_compiler_that_peaked():
    Path("Makefile").write_text("CXXFLAGS = -O1\nall: small.o heavy.o tiny.o\n")
    Path("small.cc").write_text("#include <vector>\nstd::vector<int> v(3);\n")
    Path("heavy.cc").write_text('#include <regex>\nstd::regex r("a");\n')
    Path("tiny.cc").write_text("int x;\n")
    capture = record("make", "-j2", env={"MAKEFLAGS": ""})
    report = capture.report()
    highest = max(report["processes"], key=lambda process: process["peak_bytes"])
    assert "cc1plus" in highest["command"] and "heavy.cc" in highest["command"]
    assert (
        highest["peak_bytes"] <= report["total"] < sum(p["peak_bytes"] for p in report["processes"])
    )
    first_listed = capture.result.stderr.split("Processes by their own peak")[1].splitlines()[1]
    assert (
        f"pid {highest['pid']}" in first_listed
        and "cc1plus" in first_listed
        and "heavy.cc" in first_listed
    )
    assert all(Path(f"{name}.o").exists() for name in ("small", "heavy", "tiny"))
