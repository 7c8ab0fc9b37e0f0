"""After an attach, a site that only replaces older memory is not growing, and a leak beside it is."""

import json

import pytest
from harness import DOWSE, Capture, build, succeed
from running import Attachment, Redis, Target

MB = 1 << 20
TURNOVER = 600 * 40 * 1000
LEAKS = 600 * 4


def served(*words, options=(), flags=()):
    target = Target(build("turnover", *flags), *words)
    attachment = Attachment(target.pid, *options)
    target.do("serve")
    capture = attachment.finish()
    target.finish()
    return capture


def verdict_on(capture, function):
    return capture.verdicts()[function]["verdict"]


@pytest.mark.parametrize(
    "order, sizes, leaked, options",
    [
        ("in-order", "same", 1000, []),
        ("at-random", "varied", 500, ["--exact"]),
        ("in-order", "shrinking", 2000, ["--interval=4K"]),
    ],
)
def test_only_the_leak_grows(order, sizes, leaked, options):
    capture = served(order, sizes, leaked, options=options)
    verdicts = capture.verdicts()
    assert verdicts["Replace"]["verdict"] != "growing"
    assert verdicts["Leak"]["verdict"] == "growing"
    assert verdicts["Leak"]["bytes"] == pytest.approx(LEAKS * leaked, rel=0.15)


@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_other_allocators(allocator):
    capture = served("at-random", "same", 3000, flags=["-Wl,--no-as-needed", f"-l:{allocator}"])
    assert verdict_on(capture, "Replace") == "stable" and verdict_on(capture, "Leak") == "growing"


def test_a_cache_whose_entries_get_larger_is_charged_the_difference():
    site = served("in-order", "growing", 0).verdicts()["Replace"]
    assert site["verdict"] == "growing" and site["bytes"] == pytest.approx(TURNOVER / 2, rel=0.1)


def test_what_a_shutdown_frees_is_not_taken_off_a_leak():
    target = Target(build("turnover"), "in-order", "same", 1000)
    attachment = Attachment(target.pid)
    target.do("serve", "clear").finish()
    attachment.wait()
    leak = attachment.capture.verdicts()["Leak"]
    assert leak["verdict"] == "growing" and leak["bytes"] == pytest.approx(LEAKS * 1000, rel=0.2)


@pytest.mark.parametrize("leaked", [1000, 400])
def test_a_rise_beside_old_memory_that_drains_is_unsure(leaked):
    target = Target(build("turnover"), "in-order", "same", leaked)
    attachment = Attachment(target.pid)
    target.do("drain")
    assert verdict_on(attachment.finish(), "Leak") == "unsure"


def test_every_reader_allows_for_it():
    capture = served("in-order", "same", 400)
    site = capture.verdicts()["Replace"]
    assert site["verdict"] == "stable"
    assert site["replaced_bytes"] == pytest.approx(TURNOVER, rel=0.06)

    difference = json.loads(succeed(DOWSE, "diff", "test.dowse@0s", "test.dowse", "--json"))
    assert difference["change"] == pytest.approx(LEAKS * 400, abs=0.06 * TURNOVER)
    changes = {site["function"]: site["change"] for site in difference["sites"]}
    assert abs(changes.get("Replace", 0)) < 0.06 * TURNOVER
    assert changes["Leak"] == pytest.approx(LEAKS * 400, rel=0.1)

    total = succeed(DOWSE, "sql", "test.dowse", "SELECT sum(bytes) FROM replacements").split()[-1]
    assert float(total) == pytest.approx(TURNOVER, rel=0.06)

    # An export has no place for them, and must not be read back as growth.
    succeed(DOWSE, "export", "test.dowse", "-o", "out.syscap")
    succeed(DOWSE, "import", "out.syscap", "-o", "back.dowse")
    assert verdict_on(Capture("back.dowse"), "Replace") != "growing"


def test_redis_under_overwrites():
    with Redis() as redis:
        redis.ask(
            "eval",
            "for i=0,39999 do redis.call('set',string.format('key:%012d',i),string.rep('x',900)) end",
            0,
        )
        attachment = Attachment(redis.process.pid)
        succeed(*redis.load, "-t", "set", "-n", 40000, "-r", 40000, "-d", 900, "-c", 2)
        sites = attachment.finish().verdicts().values()
    assert max(site["held_bytes"] for site in sites) > 15 * MB
    assert sum(site["bytes"] for site in sites if site["verdict"] == "growing") < MB
