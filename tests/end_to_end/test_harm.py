"""Programs that an attach or a wake-up could crash, hang or interrupt."""

import ctypes
import re
import struct
import subprocess
from pathlib import Path

import pytest
from harness import AGENT, DOWSE, LIBRARIES, LINK, PATIENCE, PREPARED, PYTHON, ROOT, build, dowse
from harness import execute, record, succeed, wait_for
from libcs import GLIBCS
from running import Attachment, Target, is_recorded, needs_root, start


def linked_to(version, name):
    """A C program, built for that glibc and run by its loader."""
    if not (GLIBCS / version).exists():
        pytest.skip("takes DOWSE_TEST_GLIBCS")
    libraries = (GLIBCS / version / "lib64").resolve()
    flags = [f"--sysroot={libraries.parent}", f"-B{libraries.parent}/usr/lib64", f"-L{libraries}"]
    flags += [f"-Wl,--dynamic-linker={libraries}/ld-linux-x86-64.so.2,-rpath={libraries}"]
    source = ROOT / "tests/programs" / f"{name}.c"
    succeed("gcc", "-O1", *flags, source, "-o", name, "-pthread", "-ldl", "-Wl,--disable-new-dtags")
    return Path(name).resolve()


def protections(pid):
    """Of each page of the program's file and of libc."""
    pages = {}
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        if re.search(r"protected_pages|libc\.so|ld-linux", line):
            start, end = (int(number, 16) for number in line.split()[0].split("-"))
            pages.update(dict.fromkeys(range(start, end, 4096), line.split()[1]))
    return pages


@pytest.mark.parametrize("how", [[], ["--no-ptrace"]], ids=["ptrace", "signal"])
@pytest.mark.parametrize("mode", ["frozen_table", "hidden_table", "writable_got", "executable_got"])
def test_every_page_keeps_its_protection(mode, how):
    target = Target(build("protected_pages"), mode, env=PREPARED if how else None)
    before = protections(target.pid)
    attachment = Attachment(target.pid, "--exact", *how)
    assert protections(target.do("work").pid) == before
    capture = attachment.finish()
    assert protections(target.do("work").pid) == before
    target.finish()
    assert capture.leaked() == 100
    is_flagged = "2 function pointers could not be hooked" in capture.warnings()
    assert is_flagged == ("_table" in mode and how != [])  # With ptrace, libc is patched instead.


def test_a_table_whose_protection_keeps_changing():
    target = Target(build("protected_pages"), "changing_table")
    for _ in range(20):
        succeed(DOWSE, "attach", target.pid, "--duration=1ms", "-otest.dowse")
        target.do("work")
    target.finish()


def test_unhooking_inside_malloc_does_not_wait_for_the_loader():
    target = Target(build("loader_holder"))
    attachment = Attachment(target.pid)
    target.do("hold")
    attachment.process.kill()
    attachment.process.wait()
    wait_for(lambda: not is_recorded(target.do("work").pid))
    target.finish()


@pytest.mark.parametrize("mode", ["main_forks", "both_fork"])
def test_children_that_end_during_an_attach_interrupt_nothing(mode):
    program = start(build("ignored_signals"), mode)
    assert program.stdout.readline() == "ready\n"
    for _ in range(10):
        succeed(DOWSE, "attach", program.pid, "--no-children", "--duration=5ms", "-otest.dowse")
    assert program.communicate("\n", PATIENCE)[0] == "ok\n"


def test_two_attaches_at_once_load_one_agent():
    for _ in range(5):
        target = Target().do("sleeper")
        words = [DOWSE, "attach", target.pid, "--duration=5ms", "-q"]
        attaches = [start(*words, "-o", name, stderr=subprocess.DEVNULL) for name in "abc"]
        assert 0 in [attach.wait() for attach in attaches]
        maps = Path(f"/proc/{target.pid}/maps").read_text()
        assert len(re.findall(r"rw-p.*memfd:libdowse", maps)) == 1
        target.do("hooked no", "wake").finish()


def send_wake_signal(pid):
    queue_signal, agent_signal, from_timer = 129, 33, -2
    information = struct.pack("iiiiiiQ", agent_signal, 0, from_timer, 0, 0, 0, 1).ljust(128, b"\0")
    assert ctypes.CDLL(None).syscall(queue_signal, pid, agent_signal, information) == 0


@pytest.mark.parametrize(
    "call",
    ["os.execve(path, [path], {})", "libc.syscall(59, path, argv, None)"],
    ids=["libc", "raw"],
)
@pytest.mark.parametrize("library", [PREPARED["LD_PRELOAD"], AGENT], ids=["library", "agent"])
def test_a_wake_up_that_comes_after_an_exec_is_harmless(library, call):
    script = f"""if True:
        import ctypes, os
        libc, path = ctypes.CDLL(None), {bytes(build("puppet"))}
        argv = (ctypes.c_char_p * 2)(path, None)
        {call}"""
    target = Target(PYTHON, "-c", script, env={"LD_PRELOAD": str(library)})
    assert "libdowse" not in Path(f"/proc/{target.pid}/maps").read_text()
    send_wake_signal(target.pid)
    target.do("thread late", "hello").finish()


def test_a_failed_exec_leaves_it_prepared():
    target = Target(build("puppet", "-Wl,--no-as-needed", *LINK)).do("exec /nonexistent")
    attachment = Attachment(target.pid, "--exact", "--no-ptrace")
    target.do("leak 5")
    assert attachment.finish().leaked() == 5


def python_forbidding(call, env=None):
    """Installs the filter once it is running, and would then die of that call."""
    number = {"fstat": 5, "brk": 12, "socket": 41, "restart_syscall": 219, "getrandom": 318}[call]
    script = f"""if True:
        import ctypes, os, struct
        rules = [(0x20, 0, 0, 0), (0x15, 0, 1, {number}), (6, 0, 0, 1 << 31), (6, 0, 0, 0x7FFF0000)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
        libc = ctypes.CDLL(None)
        assert libc.prctl(38, 1, 0, 0, 0) == 0
        assert libc.prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code)), 0, 0) == 0
        while os.read(0, 100):
            os.write(1, b"%d 0\\n" % os.getpid())"""
    return Target(PYTHON, "-c", script, env=env)


def test_a_prepared_process_that_has_entered_a_sandbox_is_not_woken():
    target = python_forbidding("socket", PREPARED)
    for how in ([], ["--no-ptrace"]):
        assert dowse("attach", target.pid, *how).returncode == 2
    target.do("hello").finish()


@needs_root
@pytest.mark.parametrize("call", ["fstat", "brk", "getrandom", "restart_syscall"])
def test_a_filter_against_what_the_loader_calls_is_respected(call):
    target = python_forbidding(call)
    result = dowse("attach", target.pid)
    assert result.returncode == 2 and "seccomp filter forbids" in result.stderr
    target.do("hello")


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2", "libtcmalloc.so.4", "2.17", "2.39"])
def test_the_seccomp_check_covers_a_trace_of_an_attach(allocator):
    """Two tracers cannot share a thread, so the program loads the agent as dowse would have it."""
    if allocator[:1].isdigit():
        program, env = linked_to(allocator, "plain"), {}
    else:
        succeed("gcc", ROOT / "tests/programs/plain.c", "-o", "plain")
        program, env = "./plain", {"LD_PRELOAD": allocator}
    library = LIBRARIES / "libdowse.so.1"
    target = Target(program, library, wrapper=["strace", "-ffqq", "-otrace"], env=env)
    attachment = Attachment(target.pid, "--no-ptrace", "--cpu")
    target.do("work")
    attachment.finish()
    target.finish()
    called = set()
    for trace in Path().glob("trace.*"):
        for part in re.findall(
            r'"load".*?"loaded"|--- SIGRT_1.*?rt_sigreturn', trace.read_text(), re.S
        ):
            called.update(re.findall(r"^(\w+)\(", part, re.M))
    listed = set(re.findall(r"SYS_(\w+)", (ROOT / "src/wire/seccomp.h").read_text())) | {"open"}
    assert {"openat", "mprotect", "memfd_create"} <= called and called - listed == {"access"}


@pytest.mark.parametrize("library", [AGENT, LIBRARIES / "libdowse.so.1"], ids=["agent", "library"])
def test_the_agent_needs_nothing_newer_than_glibc_2_17(library):
    versions = re.findall(r"GLIBC_2\.(\d+)", succeed("objdump", "-p", library))
    assert versions and max(map(int, versions)) <= 17


@pytest.mark.parametrize("version", ["2.17", "2.28", "2.34"])
def test_a_child_with_an_older_glibc_is_recorded(version):
    script = f"echo {build('baseline')} | {linked_to(version, 'plain')}"
    assert execute("sh", "-c", script, env=PREPARED).stdout == "ok\n"
    capture = record("sh", "-c", script, options=["--exact", "--cpu"])
    assert capture.result.stdout == "ok\n" and capture.leaked() == 409600
    assert all(process["heap_visible"] for process in capture.report()["processes"])
