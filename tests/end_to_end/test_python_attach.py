"""Attaching to an interpreter that is running."""

import pytest
from harness import PYTHON, Capture, wait_for
from pythons import SCRIPTS, bytes_by_line, each_version, line_of, python
from running import Attachment, Daemon, Target, captures, ctl

REMEMBER = line_of("puppet.py", "cache[len(cache)]")


def puppet(version="debian"):
    return Target(python(version), SCRIPTS / "puppet.py")


def remembered(capture):
    return bytes_by_line(capture, "puppet.py").get(REMEMBER, 0)


def assert_sees_objects(target):
    attachment = Attachment(target.pid, "--exact")
    target.do("cache.clear()", "remember(20_000)")
    # Each has a key and a place in the table too.
    assert 20_000 * 133 < remembered(attachment.finish()) < 20_000 * 240


@each_version
def test_an_idle_interpreter_is_seen_and_left_as_it_was(version):
    target = puppet(version)
    before = target.do("tables()").said
    for _ in range(2):
        assert_sees_objects(target)
        assert target.do("tables()").said == before
    target.finish()


@pytest.mark.parametrize("version", ["3.9", "debian", "3.13", "3.14t"])
def test_a_thread_that_never_runs_has_its_frames(version):
    target = puppet(version)
    attachment = Attachment(target.pid, "--wall")
    capture = attachment.capture
    wait_for(lambda: capture.is_readable() and capture.report()["duration_ns"] > 200e6)
    stacks = attachment.finish().stacks("--metric=wall")
    assert "<module>" in max(stacks, key=stacks.get)


@pytest.mark.parametrize("version", ["debian", "3.13"])
def test_tracemalloc_may_come_and_go(version):
    target = puppet(version)
    before = target.do("tables()").said
    target.do("tracemalloc.start()")
    attachment = Attachment(target.pid, "--exact")
    target.do("remember(10_000)", "tracemalloc.stop()", "remember(10_000)", "tracemalloc.start()")
    assert 20_000 * 133 < remembered(attachment.finish())
    target.do("remember(10_000)", "tracemalloc.get_traced_memory()[0]")
    assert target.said > 10_000 * 133
    assert target.do("tracemalloc.stop()", "tables()").said == before
    assert_sees_objects(target)


def cycle(version, count):
    target = puppet(version)
    before = target.do("tables()").said
    target.do("begin_churning()")
    for _ in range(count):
        Attachment(target.pid, "--cpu=999").finish()
    assert target.do("tables()").said == before
    assert target.do("threading.active_count()").said == 3
    assert_sees_objects(target)
    target.finish()


@pytest.mark.parametrize("version", ["3.9", "debian", "3.14t"])
def test_a_busy_interpreter_outlasts_many_attaches(version):
    cycle(version, 5)


@pytest.mark.soak
@each_version
def test_a_thousand_attaches(version):
    cycle(version, 1000)


@pytest.mark.parametrize("version", ["3.9", "debian"])
def test_objects_that_replace_older_ones_are_known_to(version):
    target = puppet(version).do("remember(100_000)")
    attachment = Attachment(target.pid)
    target.do("replace(100_000)")
    site = attachment.finish().verdicts()["replace"]
    assert site["replaced_bytes"] == pytest.approx(100_000 * 133, rel=0.3)


def test_names_last_through_a_rotation():
    daemon = Daemon("--rotate-after=200ms")
    target = Target(PYTHON, SCRIPTS / "puppet.py")
    ctl("start", target.pid, "--exact")
    target.do("remember(10_000)")
    wait_for(lambda: len(captures()) >= 2)
    target.do("remember(10_000)")
    [recording] = ctl("stop")
    daemon.finish()
    assert 20_000 * 133 < remembered(Capture(recording["file"])) < 20_000 * 240
