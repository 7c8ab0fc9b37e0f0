"""Allocators that are linked into a program or a library are hooked by patching their code."""

import itertools
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from harness import DOWSE, PREPARED, Capture, build, dowse, header, record, source_of
from harness import succeed, wait_for
from running import Attachment, Daemon, Target, captures, start
from test_attach_cycles import assert_unharmed, cycle
from test_targets import TARGETS, check_exact

JEMALLOC = "-l:libjemalloc_pic.a"
ARCHIVES = {"jemalloc": JEMALLOC, "gperftools": "-l:libtcmalloc_minimal.a"}


def inside(name, archive=JEMALLOC):
    return build(name, "-Wl,-u,malloc", archive)


def hooked(capture):
    allocators = capture.report()["processes"][0]["allocators"]
    return [allocator["name"] for allocator in allocators if allocator["hooked"]]


def code_of(pid):
    """The executable's, as it is in memory."""
    program = os.readlink(f"/proc/{pid}/exe")
    ranges = re.findall(rf"(\w+)-(\w+) r-xp .* {program}\n", Path(f"/proc/{pid}/maps").read_text())
    with open(f"/proc/{pid}/mem", "rb") as memory:
        spans = [(int(first, 16), int(end, 16)) for first, end in ranges]
        return b"".join(os.pread(memory.fileno(), end - first, first) for first, end in spans)


@pytest.mark.parametrize(
    "name, allocator",
    # Linking takes long, so each target has one of the two, and the other in the soak.
    [
        pytest.param(name, allocator, marks=[pytest.mark.soak] if (index + turn) % 2 else [])
        for index, name in enumerate(TARGETS)
        for turn, allocator in enumerate(ARCHIVES)
        if (name, allocator) != ("own_new", "gperftools")  # Both define operator new.
        and name != "signal_inside_hook"  # Only glibc's allocator survives that, even natively.
    ],
)
def test_targets_are_exact(name, allocator):
    before = ["-lstdc++"] if name == "own_new" else []
    check_exact(name, flags=[*before, "-Wl,-u,malloc", ARCHIVES[allocator]])
    assert hooked(Capture()) == [allocator]


@pytest.mark.parametrize("allocator", ARCHIVES)
def test_sampling_counts_each_call_once(allocator):
    program = inside("puppet", ARCHIVES[allocator])
    capture = record(program, input="churn 1000000", options=["--interval=4K", "--seed=1"])
    assert capture.sites("--metric=allocated")["Churn"]["value"] == pytest.approx(1e8, rel=0.03)
    assert "Churn" not in capture.sites("--metric=live")
    assert capture.report("--metric=mapped")["total"] == 0


@pytest.mark.parametrize("allocator", ARCHIVES)
def test_a_new_handler_is_seen(allocator):
    capture = record(inside("new_handler", ARCHIVES[allocator]))
    assert capture.leaked() == 1200 and "main" not in capture.sites("--metric=live")


def test_leaks_are_found():
    capture = record(inside("puppet"), input="keep 7000\nleak 3000\nchurn 9", options=["--leaks"])
    verdicts = capture.verdicts()
    assert verdicts["LeakHere"]["verdict"] == "lost" != verdicts["Keep"]["verdict"]


def prefixed(prefix, *flags):
    """Debian's archive, with a prefix for each of its public names."""
    archive = succeed("gcc", "-print-file-name=libjemalloc_pic.a").strip()
    names = re.findall(r" T (?!je_|_Z)(\w+)", succeed("nm", archive))
    Path("names").write_text("".join(f"{name} {prefix}{name}\n" for name in names))
    succeed("objcopy", "--redefine-syms=names", archive, "prefixed.a")
    succeed("ar", "d", "prefixed.a", "jemalloc_cpp.pic.o")
    output = Path(prefix + ("library" if "-shared" in flags else "program")).resolve()
    unit = build("prefixed", "-c", "-fPIC", f"-DPREFIX={prefix}", *flags)
    exports = ["-Wl,--exclude-libs=ALL", "-rdynamic"]
    succeed("g++", unit, "prefixed.a", *exports, *flags, "-o", output)
    return output


@pytest.fixture
def library(monkeypatch):
    # Debian's jemalloc is not built to be loaded late.
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=16384")
    return lambda prefix: prefixed(prefix, "-shared", "-DLIBRARY")


def assert_both_heaps(capture, times=1):
    live = capture.stacks("--metric=live")
    assert sum(value for stack, value in live.items() if "Inside" in stack) == 31_000 * times
    assert not [stack for stack in live if "Passing" in stack]
    calls = capture.stacks("--metric=allocations")
    assert sum(value for stack, value in calls.items() if "Inside" in stack) == 7 * times
    assert capture.leaked() == 500 * times
    assert capture.report("--metric=mapped")["total"] == 0
    assert "seen" not in capture.warnings()


@pytest.mark.parametrize("prefix", ["je_", "_rjem_", "anything_"])
def test_a_prefixed_heap_beside_libcs(prefix):
    assert_both_heaps(record(prefixed(prefix), input="work"))


def test_two_heaps_beside_libcs(library):
    capture = record(prefixed("je_"), library("duckdb_je_"), input="work load work")
    assert_both_heaps(capture, times=2)
    assert hooked(capture) == ["jemalloc", "jemalloc"]


def test_a_library_that_comes_and_goes(library):
    capture = record(build("prefixed"), library("je_"), input="load work unload " * 3)
    assert capture.report("--metric=allocated", "--focus=Inside")["total"] == 3 * 31_020


def test_a_forked_child():
    capture = record(prefixed("je_"), input="fork")
    child = capture.report()["processes"][1]
    assert child["live_bytes"] == 31_000 and child["allocators"][0]["hooked"]


def test_an_attach_sees_both_and_restores_the_code(library):
    target = Target(prefixed("je_"), library("_rjem_"))
    code = code_of(target.pid)
    for before, after in (["work"], []), ([], ["load"]), (["work"], []):
        attachment = Attachment(target.do(*before).pid, "--exact")
        assert code_of(target.pid) != code
        target.do(*after, "work")
        assert_both_heaps(attachment.finish())
        assert code_of(target.pid) == code
    target.finish()


def test_replacing_old_blocks_is_not_growth():
    target = Target(prefixed("je_")).do("replace")
    attachment = Attachment(target.pid)
    target.do("replace")
    capture = attachment.capture
    wait_for(lambda: capture.is_readable() and "Replace" in capture.sites())
    replaced = attachment.finish().verdicts()["Replace"]["replaced_bytes"]
    assert replaced == pytest.approx(20e6, rel=0.15)


def test_the_code_is_restored_after_dowse_was_killed():
    target = Target(inside("puppet"))
    code = code_of(target.pid)
    attachment = Attachment(target.pid)
    attachment.process.kill()
    wait_for(lambda: code_of(target.do("churn 100000").pid) == code)
    target.finish()


def test_a_daemon_records_from_the_start(monkeypatch):
    monkeypatch.setenv("DOWSE_DAEMON", str(Path.cwd()))
    program = Path(shutil.copy(inside("baseline"), "service")).resolve()
    daemon = Daemon("--exe", program, "--exact")
    assert succeed(program, env=PREPARED) == "ok\n"
    daemon.finish()
    assert captures()[0].leaked() == int(header(source_of("baseline"), "expect"))


def test_without_ptrace_the_heap_is_said_to_be_unseen():
    target = Target(inside("puppet"), env=PREPARED)
    capture = Attachment(target.pid, "--no-ptrace").finish()
    assert "cannot be seen" in capture.warnings() and "takes ptrace" in capture.warnings()


def test_a_stripped_program_needs_its_debug_file():
    program = prefixed("_rjem_")
    succeed("objcopy", "--only-keep-debug", program, "symbols")
    succeed("objcopy", "--strip-all", "--add-gnu-debuglink=symbols", program)
    assert_both_heaps(record(program, input="work"))
    os.remove("symbols")
    said = record(program, input="work").result.stderr
    identity = re.search(r"Build ID: ..(\w+)", succeed("readelf", "-n", program))[1]
    assert f"{identity}.debug" in said.partition("Peak by")[0] and "cannot be seen" in said
    target = Target(program)
    assert f"{identity}.debug" in dowse("doctor", target.pid).stdout


def test_a_stripped_program_that_exports_malloc():
    succeed("strip", inside("baseline"), "-o", "stripped")
    capture = record("./stripped")
    assert capture.report("--metric=live")["total"] >= 409600
    assert "such as sdallocx, are not seen" in capture.result.stderr.partition("Peak by")[0]


@pytest.mark.parametrize("flags", [[], ["-DWRAPS"]], ids=["own", "wrapper"])
def test_an_unknown_malloc(flags):
    capture = record(build("own_malloc", *flags))
    assert (capture.leaked(), hooked(capture)) == (4096, ["malloc"])


def test_an_inlined_malloc_is_refused():
    capture = record(build("own_malloc", "-DINLINED"))
    assert "LeakHere goes round its entry points" in capture.warnings()
    assert capture.report()["total"] is None


def test_an_inlined_fast_path_is_refused():
    Path("fast.c").write_text(
        "void* je_malloc_default(long);\nvoid* Fast(long bytes) { return je_malloc_default(bytes); }"
    )
    succeed("gcc", "-c", "fast.c")
    succeed("g++", build("baseline", "-c"), "fast.o", JEMALLOC, "-o", "program")
    assert "Fast goes round its entry points" in record("./program").warnings()


def test_every_entry_point_of_mimalloc_can_be_patched():
    shared = Path(succeed("gcc", "-print-file-name=libmimalloc.so.2").strip())
    Path("libembedded.so.2").write_bytes(
        shared.read_bytes().replace(b"libmimalloc.so.2", b"libembedded.so.2")
    )
    unit = build("mimalloc_heaps", "-c")
    succeed("g++", unit, "libembedded.so.2", f"-Wl,-rpath,{Path.cwd()}", "-o", "program")
    capture = record("./program")
    live = capture.sites("--metric=live")
    assert hooked(capture) == ["mimalloc"] and "Destroyed" not in live
    assert (live["Survivor"]["value"], live["Foreign"]["value"]) == (700, 900)


def start_busy():
    process = start(inside("stalwart"), "malloc")
    assert process.stdout.readline() == "ready\n"
    return process


@pytest.mark.parametrize("count", [13, *[pytest.param(2500, marks=pytest.mark.soak)] * 4])
def test_attach_cycles(count):
    process = start_busy()
    code = code_of(process.pid)
    cycle(process.pid, count)
    assert hooked(Capture()) == ["jemalloc"] and code_of(process.pid) == code
    assert_unharmed(process)


@pytest.mark.parametrize("stride", [29, pytest.param(1, marks=pytest.mark.soak)])
@pytest.mark.parametrize("whom", ["tracer", "both"])
def test_a_kill_at_each_step(whom, stride):
    process = start_busy()
    succeed(DOWSE, "attach", process.pid, "--duration=1ms", "-otest.dowse")
    for step in itertools.count(len(whom), stride):
        env = {"LD_PRELOAD": str(build("strike")), "STRIKE": f"{step} {signal.SIGKILL:d} {whom}"}
        result = dowse("attach", process.pid, "--duration=1ms", "-otest.dowse", env=env)
        assert process.poll() is None, step
        if not result.stdout:
            break
    assert step > 100
    assert_unharmed(process)


def test_a_blocked_write_is_not_cut_short():
    target = Target(inside("blocked_writer")).do("block")
    tasks = Path(f"/proc/{target.pid}/task")
    wait_for(lambda: any(call.read_text().startswith("1 ") for call in tasks.glob("*/syscall")))
    capture = Attachment(target.pid).finish()
    assert "blocked write" in capture.warnings() and hooked(capture) == []
    assert target.do("drain").said == 1 << 20
