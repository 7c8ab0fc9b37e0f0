"""Programs with another glibc than dowse's, or with musl."""

import pytest
from harness import DOWSE, PREPARED, Capture, dowse, record, succeed
from libcs import Libc
from running import Attachment, Target, start
from snapshots import Snapshot
from test_attach_cycles import assert_unharmed, cycle
from test_targets import TARGETS, check_exact
from test_verdicts import accused


def versions(*in_ci):
    others = {"2.17", "2.28", "2.31", "2.34", "2.41", "newest"} - set(in_ci)
    marked = [pytest.param(version, marks=pytest.mark.soak) for version in sorted(others)]
    return pytest.mark.parametrize("libc", [*in_ci, *marked], indirect=True)


GLIBCS = versions("2.17", "newest")
ALL = versions("2.17", "newest", "musl")


@pytest.fixture
def libc(request):
    return Libc(request.param)


def pytest_generate_tests(metafunc):
    if "target" in metafunc.fixturenames:
        metafunc.parametrize(
            "libc, target",
            [
                pytest.param(Libc(version), name, id=f"{version}-{name}", marks=marks)
                for version in ("2.17", "2.28", "2.31", "2.34", "2.41", "newest", "musl")
                for marks in [[] if version in ("2.17", "newest", "musl") else [pytest.mark.soak]]
                for name in TARGETS
                if Libc(version).can_build(name)
            ],
        )


def test_targets_are_exact(libc, target):
    check_exact(target, "--cpu=1000", build=libc.build)


@ALL
def test_time_has_whole_stacks(libc):
    capture = record(libc.build("libc_work"), "compute", options=["--cpu=1000"])
    stacks = capture.stacks("--metric=cpu")
    whole = sum(value for stack, value in stacks.items() if "main" in stack and "Sort" in stack)
    assert whole > 0.85 * sum(stacks.values())
    # There are about 40 samples, and musl's code has no unwind rules.
    assert capture.report("--metric=cpu")["with_cut_stack"] < 0.1 * whole


@ALL
def test_a_blocked_thread_has_its_stack(libc):
    capture = record(libc.build("libc_work"), "sleep", options=["--wall"])
    assert capture.report("--metric=wall", "--focus=Sleep")["total"] > 0.2e9


@pytest.mark.parametrize("way", ["timer", "aio", "cancel"])
@ALL
def test_libc_does_not_keep_the_signal(libc, way):
    capture = record(libc.build("libc_work"), way, options=["--cpu=1000"])
    report = capture.report("--metric=cpu")
    assert report["not_sampled"] < 0.2 * report["total"]


@ALL
def test_locks(libc):
    capture = record(libc.build("libc_work"), "contend", options=["--locks"])
    assert capture.report("--metric=lock-blame")["sites"][0]["function"] == "Hog"
    assert capture.report("--by=lock")["groups"][0]["kind"] == "rwlock"


@ALL
def test_leaks_are_found(libc):
    capture = record(libc.build("lost_list"), options=["--leaks"])
    assert accused(capture) == {"Chain": "lost"}


@GLIBCS
def test_an_attach(libc):
    target = Target(libc.build("puppet")).do("sleeper", "leak 5")
    for size in 70, 900:
        attachment = Attachment(target.pid, "--exact", "--leaks")
        target.do(f"leak {size}", "keep 64")
        capture = attachment.finish()
        assert capture.leaked() == size and accused(capture) == {"LeakHere": "lost"}
    assert "FAIL" not in succeed(DOWSE, "doctor", target.pid)
    target.do("wake").finish()


@pytest.mark.parametrize("mode", ["dlopen", "malloc"])
@GLIBCS
def test_attach_cycles(libc, mode):
    process = start(libc.build("stalwart"), mode, libc.build("plugin", "-shared"))
    assert process.stdout.readline() == "ready\n"
    cycle(process.pid, 13)
    assert_unharmed(process)


@pytest.mark.parametrize("mode", ["poll", "epoll", "nanosleep"])
@versions("2.28", "newest")
def test_a_wake_up_ends_no_wait(libc, mode):
    process = start(libc.build("stalwart"), mode, env=PREPARED)
    assert process.stdout.readline() == "ready\n"
    cycle(process.pid, 13, "--no-ptrace")
    assert_unharmed(process)


@pytest.mark.parametrize("threads", ["alone", "timer"])
@versions("newest")
def test_a_wake_up_with_and_without_libcs_own_thread(libc, threads):
    process = start(libc.build("libc_work"), threads, "wait", env=PREPARED)
    assert process.stdout.readline() == "ready\n"
    succeed(DOWSE, "attach", process.pid, "--no-ptrace", "--duration=20ms", "-otest.dowse")
    assert_unharmed(process)


def test_one_that_cannot_be_woken_is_not_told_to_preload():
    target = Target(env={**PREPARED, "DOWSE_DAEMON": "off"})
    said = dowse("attach", target.pid, "--no-ptrace").stderr
    assert "cannot be woken" in said and "LD_PRELOAD" not in said


@GLIBCS
def test_large_blocks_from_before(libc):
    target = Target(libc.build("libc_work"), "hoard")
    assert Snapshot(target.pid).held_by("hoard") == pytest.approx(128 << 20, rel=0.01)
    Attachment(target.pid).finish()
    parts = Capture().report()["processes"][0]["rss"]["end"]
    assert parts["rest"] < 8 << 20


def test_a_child_of_pidfd_spawn():
    libc = Libc("newest")
    capture = record(libc.build("libc_work"), "spawn", libc.build("baseline"))
    assert capture.leaked() == 409600
