"""`dowse leaks`, on programs whose headers give the right verdicts, and beside Valgrind's memcheck."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import (
    DOWSE,
    PYTHON,
    ROOT,
    TESTS,
    build,
    dowse,
    execute,
    forbidding,
    header,
    record,
    source_of,
    succeed,
    wait_for,
)
from running import Attachment, Redis, Target

PROGRAMS = sorted(source.stem for source in (TESTS / "verdicts").glob("*.cc"))
INNOCENT = [name for name in PROGRAMS if not name.startswith(("lost", "growing"))]
MEMCHECK = ["valgrind", "--leak-check=full", "--undef-value-errors=no", "--log-file=memcheck.log"]
# At Valgrind's usual low addresses, the loader's cycle counts pass for pointers into large blocks.
MEMCHECK += ["--aspace-minaddr=0x200000000"]
SERVICE = {"Answer": "lost", "Remember": "growing", "MakeBuffer": "stable"}


def summary(capture, *options):
    return json.loads(succeed(DOWSE, "leaks", capture.path, "--json", *options))


def memcheck_lost():
    found = re.findall(
        r"(?:definitely|indirectly) lost: ([\d,]+)", Path("memcheck.log").read_text()
    )
    assert found or "no leaks are possible" in Path("memcheck.log").read_text()
    return sum(int(number.replace(",", "")) for number in found)


def accused(capture, *options):
    return {
        name: site["verdict"]
        for name, site in capture.verdicts(*options).items()
        if site["verdict"] != "stable"
    }


@pytest.mark.parametrize("name", PROGRAMS)
def test_known_verdicts(name):
    capture = record(build(name), options=["--leaks"])
    verdicts = capture.verdicts()
    expected = [text.split() for text in header(source_of(name), "expect").split(",")]
    for function, verdict, *amounts in expected:
        site = verdicts[function]
        assert site["verdict"] == verdict
        assert [site["lost_bytes"], site["indirectly_lost_bytes"]][: len(amounts)] == list(
            map(int, amounts)
        )
    assert accused(capture) == {row[0]: row[1] for row in expected if row[1] != "stable"}
    if name.startswith("lost") and os.uname().machine == "x86_64":  # Valgrind is not emulated.
        succeed(*MEMCHECK, build(name))
        assert summary(capture)["lost_bytes"] == memcheck_lost()


@pytest.mark.parametrize("name", INNOCENT)
def test_samples_accuse_no_innocent(name):
    assert accused(record(build(name), options=["--leaks", "--interval=256"])) == {}


@pytest.mark.parametrize(
    "allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]
)
def test_other_allocators(allocator):
    def lost(name):
        # tcmalloc really loses a block as it starts.
        capture = record(build(name, "-Wl,--no-as-needed", f"-l:{allocator}"), options=["--leaks"])
        return summary(capture, "--focus=^main$")["lost_bytes"]

    assert 0.95 * 30000 <= lost("lost_with_freed_owner") <= 30000
    assert (
        lost("kept_by_waiting_thread") == lost("kept_in_usable_slack") == lost("kept_by_libc") == 0
    )


def service_verdicts(capture):
    return {name: capture.verdicts()[name]["verdict"] for name in SERVICE}


@pytest.mark.parametrize("ending", ["", "exit\n"], ids=["return", "exit"])
def test_the_service_gets_three_verdicts(ending):
    capture = record(build("service"), options=["--leaks"], input="serve\n" + ending)
    assert service_verdicts(capture) == SERVICE
    sites = summary(capture)["sites"]
    assert [site["function"] for site in sites[:3]] == ["Remember", "Answer", "MakeBuffer"]
    assert sites[1]["bytes"] == 2400 * 3000
    assert sites[0]["bytes_per_second"] == pytest.approx(2400 * 4016 / 1.5, rel=0.3)
    assert re.search(r"lost .* Answer .*\n.*nothing points to 2,400 blocks", capture.result.stderr)


def test_the_service_under_attach():
    target = Target(build("service"))
    attachment = Attachment(target.pid, "--exact", "--leaks")
    target.do("serve")
    capture = attachment.finish()
    assert service_verdicts(capture) == SERVICE
    leak = capture.verdicts()["Answer"]
    assert leak["bytes"] >= 0.99 * 2400 * 3000 and leak["free_may_have_escaped"]
    assert "escaped the hooks" in succeed(DOWSE, "leaks", capture.path)
    target.do("hello").finish()


def test_a_scan_does_not_cut_a_blocked_write_short():
    target = Target(build("blocked_writer"))
    attachment = Attachment(target.pid, "--exact", "--leaks")
    target.do("block")
    tasks = Path(f"/proc/{target.pid}/task")
    wait_for(lambda: any(call.read_text().startswith("1 ") for call in tasks.glob("*/syscall")))
    capture = attachment.finish()
    assert target.do("drain").said == 1 << 20
    assert summary(capture)["lost_bytes"] == 0
    assert capture.verdicts()["(anonymous namespace)::Write"]["bytes"] == 5000
    target.finish()


@pytest.mark.parametrize("options", [[], ["--leaks"], ["--interval=16K"]], ids=str)
def test_the_killed_service_was_growing(options):
    capture = record(build("service"), options=options, input="serve\nkill\n", status=137)
    assert service_verdicts(capture) == {**SERVICE, "Answer": "growing"}
    assert summary(capture)["lost_bytes"] is None
    assert ("a signal ended it" in capture.result.stderr) == (options == ["--leaks"])


def test_samples_claim_only_what_they_prove():
    capture = record(
        build("service"), options=["--leaks", "--interval=16K", "--seed=1"], input="serve\n"
    )
    leak = capture.verdicts()["Answer"]
    assert leak["verdict"] == "lost" and abs(leak["bytes"] - 2400 * 3000) < 2 * leak["error"]
    assert "only what the samples prove" in "".join(summary(capture)["warnings"])


def test_children_are_scanned_and_a_fork_keeps_what_it_inherited():
    script = f"{build('lost_list')}; ({build('kept_by_global')}; :); {build('lost_one_block')}; :"
    capture = record("sh", "-c", script, options=["--leaks"])
    assert accused(capture) == {"Chain": "lost", "Drop": "lost"}


def test_a_scan_that_cannot_be_made_says_why(monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # That needs ptrace too.
    result = execute(
        *forbidding("ptrace", "errno"),
        DOWSE,
        "run",
        "--leaks",
        "-o",
        "test.dowse",
        "--",
        build("lost_list"),
    )
    assert result.returncode == 0 and re.search(
        "no scan for lost blocks in .*: cannot ptrace it", result.stderr
    )
    assert dowse("check", "test.dowse", "--max-lost=1G").returncode == 1


@pytest.mark.parametrize(
    "command",
    [
        [
            PYTHON,
            "-c",
            "import decimal, json, threading; threading.Thread(target=json.dumps, args=[1]).start()",
        ],
        [
            "sqlite3",
            ":memory:",
            "create table t as select value from generate_series(1, 5000); select sum(value) from t",
        ],
    ],
    ids=["python", "sqlite"],
)
def test_real_programs_lose_no_more_than_memcheck_finds(command):
    lost = summary(record(*command, options=["--leaks"]))["lost_bytes"]
    succeed(*MEMCHECK, *command)
    assert lost <= memcheck_lost()


def test_redis_loses_nothing():
    with Redis(["--leaks"]) as redis:
        succeed(*redis.load, "-n", 2000, "-r", 1000, "-t", "set,lpush,sadd,hset,zadd")
    result = json.loads(succeed(DOWSE, "leaks", "test.dowse", "--json"))
    assert result["scans"][0]["whole"] and result["lost_bytes"] == 0


@pytest.mark.parametrize(
    "text, left",
    [
        ("leak:Owner", []),
        ("leak:^Owned$", ["Owner"]),
        ("leak:^Own$\nleak:wner*x", ["Owned", "Owner"]),
        ("\ufeff# Why\r\n\r\n  leak: lost_*.cc$ \r\n", []),
        ("leak:test-programs/lost_owner", []),
    ],
)
def test_suppressions(text, left):
    capture = record(build("lost_owner"), options=["--leaks"])
    Path("known").write_bytes(text.encode())
    assert sorted(accused(capture, "--suppress=known")) == left


def test_what_a_suppressed_leak_owns_is_not_growing_either():
    capture = record(build("lost_owner_steadily"), options=["--leaks"])
    Path("known").write_text("leak:^Owner$")
    assert accused(capture, "--suppress=known") == {}


@pytest.mark.parametrize(
    "data, words",
    [
        (b"leak:a\nrace:b\n", "known:2: expected leak:PATTERN"),
        (b"leak:\n", "empty"),
        ("leak:a".encode("utf-16"), "UTF-16"),
    ],
)
def test_bad_suppressions(data, words):
    Path("known").write_bytes(data)
    result = dowse("leaks", ROOT / "tests/captures/version-1.dowse", "--suppress=known")
    assert result.returncode == 2 and words in result.stderr
