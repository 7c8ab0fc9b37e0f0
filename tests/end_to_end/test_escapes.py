"""Calls that do not go to malloc by its name are recorded, or else the report says so."""

import ctypes

import pytest
from harness import DOWSE, PREPARED, PYTHON, Capture, build, record, succeed
from running import Attachment, Target

WAYS = ["libc_names", "copy", "dlsym", "deepbind", "dlmopen"]
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}
needs_mseal = pytest.mark.skipif(
    ctypes.CDLL(None).syscall(462, 0, 0, 0) != 0, reason="takes mseal, from Linux 6.10"
)


def side_doors(*flags, library_flags=()):
    library = build("side_doors", "-DLIBRARY", "-shared", "-fPIC", *library_flags)
    return [build("side_doors", *flags), library]


def run(*lines, command=None, **how):
    return record(*(command or side_doors()), input="\n".join(lines), **how)


def at_work(capture, metric="live"):
    return sum(
        value for stack, value in capture.stacks(f"--metric={metric}").items() if "Work" in stack
    )


def assert_all_seen(capture, times=1):
    assert (at_work(capture), at_work(capture, "allocations")) == (1000 * times, 2 * times)
    assert not escapes(capture)


def escapes(capture):
    return "not be hooked" in capture.warnings()


@pytest.mark.parametrize("env", [None, JEMALLOC], ids=["glibc", "jemalloc"])
@pytest.mark.parametrize("way", WAYS)
def test_under_run(way, env):
    assert_all_seen(run(way, "work", env=env))


@pytest.mark.parametrize("env", [None, JEMALLOC], ids=["glibc", "jemalloc"])
@pytest.mark.parametrize("way", WAYS)
def test_before_and_after_an_attach(way, env):
    for early, late in ([way], []), ([], [way]):
        target = Target(*side_doors(), env=env).do(*early)
        attachment = Attachment(target.pid, "--exact")
        target.do(*late, "work")
        assert_all_seen(attachment.finish())
        assert target.do("work", "hooked").said == 0
        target.finish()


def test_a_program_with_a_fixed_address():
    assert_all_seen(run("dlmopen", "work", command=side_doors("-no-pie", "-fno-pie")))


def test_a_library_that_brings_its_own_allocator():
    command = side_doors(library_flags=["-Wl,--no-as-needed", "-lmimalloc"])
    assert_all_seen(run("deepbind", "work", command=command))


def test_mappings_of_a_deeply_bound_library():
    assert run("deepbind", "map").sites("--metric=mapped")["Map"]["value"] == 8192


def test_namespaces_that_come_and_go():
    assert_all_seen(run(*["dlmopen", "work", "unload"] * 40), times=40)
    target = Target(*side_doors()).do("dlmopen")
    for _ in range(2):
        attachment = Attachment(target.pid, "--exact")
        target.do("work", "unload", "dlmopen", "work", "unload")
        assert_all_seen(attachment.finish(), times=2)
        target.do("dlmopen")
    target.finish()


def test_python_calls_libc_by_its_handle():
    script = "import ctypes; ctypes.CDLL('libc.so.6').malloc(77_000_000)"
    assert record(PYTHON, "-c", script).report("--metric=live")["total"] > 77_000_000


def is_patched(capture):
    return {row["hooked"] for row in capture.report()["processes"][0]["allocators"]} == {True}


@pytest.mark.parametrize("env", [None, JEMALLOC], ids=["glibc", "jemalloc"])
@pytest.mark.parametrize("place", ["on_heap", "on_stack", "in_array"])
def test_a_copy_that_cannot_be_changed_leads_to_a_patch(place, env):
    target = Target(*side_doors(), env=env).do(place, "copy")
    for _ in range(2):
        attachment = Attachment(target.pid, "--exact")
        assert target.do("work", "give", "hooked").said == 0
        capture = attachment.finish()
        assert_all_seen(capture)
        assert is_patched(capture) and "GiveOwn" not in capture.sites("--metric=live")
        assert capture.sites("--metric=allocations")["GiveOwn"]["value"] == 1
    target.do("work").finish()


def test_a_program_without_such_copies_is_not_patched():
    target = Target()
    for _ in range(2):
        assert Attachment(target.pid).finish().report()["processes"][0]["allocators"] == []


@needs_mseal
def test_sealed_slots_are_seen_in_children_too():
    target = Target(*side_doors()).do("libc_names", "seal_program")
    attachment = Attachment(target.pid, "--exact")
    target.do("work", "fork")
    assert_all_seen(attachment.finish(), times=2)
    target.finish()


@needs_mseal
def test_a_sealed_loader_is_flagged_only_if_calls_escape():
    assert_all_seen(run("seal_loader", "deepbind", "work"))
    assert escapes(run("seal_loader", "dlmopen", "work"))


def test_a_false_end_of_a_socket_loses_nothing():
    lying = {"LD_PRELOAD": str(build("false_end", "-shared", "-fPIC"))}
    program = build("baseline")
    capture = record("sh", "-c", f"{program}; {program}", env=lying)
    assert capture.leaked() == 2 * 409600
    for how in [], ["--no-ptrace"]:
        target = Target(env=PREPARED)
        succeed(DOWSE, "attach", target.pid, "--duration=1ms", "-otest.dowse", *how, env=lying)
        assert Capture().report()["processes"][0]["ending"] == "detached"
