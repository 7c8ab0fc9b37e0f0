"""dowse attach, on processes that are running already."""

import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import AGENT, DOWSE, LINK, PREPARED, PYTHON, Capture, Puppet, build, dowse, execute
from harness import forbidding, plugin, state_of, succeed, wait_for
from running import NOBODY, Attachment, Namespace, Target, as_user, is_recorded, needs_root
from running import Redis, only_child, publish, start


def without_ptrace():
    """LeakSanitizer needs ptrace itself."""
    return ["env", "ASAN_OPTIONS=detect_leaks=0", *forbidding("ptrace", "fail")]


def dowse_mappings(pid):
    """By the file's own name, since the checkout's folder is usually called dowse too."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return [line for line in lines if "dowse" in os.path.basename(line)]


def assert_refused(pid, *words, wrapper=(), program=DOWSE):
    result = execute(*wrapper, program, "attach", "-o", "refused.dowse", pid)
    assert result.returncode == 2 and result.stderr.count("\n") == 1, result.stderr
    assert all(word in result.stderr for word in words), result.stderr
    assert not Path("refused.dowse").exists()


@pytest.mark.parametrize(
    "flags", [[], ["-fno-plt", "-Wl,-z,now,-z,relro"], ["-Wl,-z,lazy"], ["-no-pie", "-fno-pie"]]
)
def test_only_what_leaks_after_the_attach_is_reported(flags):
    target = Target(build("puppet", *flags)).do("leak 1000", "keep 50000000")
    attachment = Attachment(target.pid, "--exact")
    target.do("leak 4000", "release", "churn 10000", "leak 300")
    capture = attachment.finish()
    target.do("leak 5").finish()
    assert capture.leaked() == 4300
    assert all(stack[0] == "_start" and "main" in stack for stack in capture.leaks())
    assert capture.sites("--metric=allocations")["Churn"]["value"] == 10000
    [process] = capture.report()["processes"]
    assert process["ending"] == "detached" and process["held_before_attach_bytes"] > 100_000
    assert "before the attach" in attachment.said and "LeakHere" in attachment.said


def test_old_threads_new_threads_children_and_new_libraries():
    target = Target().do("sleeper")
    attachment = Attachment(target.pid, "--exact", "--cpu=1000", "--wall")
    target.do("wake", "thread worker", "fork 600", f"load {plugin()}", "call")
    capture = attachment.finish()
    assert sorted(capture.leaks().values()) == [600, 4096, 5000, 7000]
    assert [process["ending"] for process in capture.report()["processes"]] == [
        "detached",
        "exit 0",
    ]
    assert sum(ns for stack, ns in capture.stacks("--metric=cpu").items() if "Sleeper" in stack) > 0
    assert any("read" in stack[-1] for stack in capture.stacks("--metric=wall"))
    target.finish()


def test_no_children():
    target = Target()
    attachment = Attachment(target.pid, "--exact", "--no-children")
    target.do("fork 600", "leak 10")
    assert attachment.finish().leaked() == 10


@pytest.mark.parametrize(
    "library",
    ["libjemalloc.so.2", "libtcmalloc.so.4", "libmimalloc.so.2", "libc_malloc_debug.so.0"],
)
def test_hooks_forward_to_the_programs_own_allocator(library):
    target = Target(env={"LD_PRELOAD": library}).do("keep 999")
    attachment = Attachment(target.pid, "--exact")
    target.do("release", "keep 70000", "leak 4000", "thread worker")
    assert attachment.finish().leaked() == 9000
    target.do("release").finish()


def test_detach_restores_the_slots_and_attach_works_again():
    target = Target()
    for size in (100, 200, 300):
        attachment = Attachment(target.pid, "--exact")
        target.do("hooked yes", f"leak {size}")
        assert is_recorded(target.pid)
        assert attachment.finish().leaked() == size
        assert not is_recorded(target.pid)
        target.do("hooked no", "churn 3")
    target.finish()


@pytest.mark.parametrize("options", [["--exact"], ["--interval=1M"], ["--no-heap", "--cpu"]])
def test_the_collectors_death_detaches_too(options):
    target = Target()
    attachment = Attachment(target.pid, *options)
    target.do("churn 1000")
    attachment.process.kill()
    attachment.process.wait()
    wait_for(lambda: not is_recorded(target.do("churn 10000").pid))
    target.do("hooked no")
    assert Path(f"/proc/{target.pid}/timers").read_text() == ""
    target.finish()


def test_an_idle_process_can_be_attached_again_after_a_kill():
    target = Target()
    first = Attachment(target.pid)
    first.process.kill()
    first.process.wait()
    second = Attachment(target.pid, "--exact")
    target.do("leak 77")
    assert second.finish().leaked() == 77


def test_it_ends_with_its_process_or_after_the_duration():
    target = Target()
    assert dowse("attach", target.pid, "--duration=50ms").returncode == 0
    [default_name] = Path().glob("*.dowse")
    assert re.fullmatch(rf"puppet-\w+\.{target.pid}\.dowse", default_name.name)
    attachment = Attachment(target.pid, "--exact")
    target.do("leak 10").process.terminate()
    attachment.wait()
    assert attachment.capture.report()["processes"][0]["ending"] == "signal 15"


def test_an_exec_leaves_no_trace_in_the_new_program():
    target = Target()
    attachment = Attachment(target.pid)
    assert dowse_mappings(target.pid)
    print("exec", build("puppet", "-O1"), file=target.process.stdin, flush=True)
    attachment.wait()
    assert not dowse_mappings(target.pid)
    assert "not the programs that they start" in attachment.capture.warnings()
    target.do("hooked no").finish()


def test_a_process_that_is_being_recorded_is_skipped_and_flagged():
    taken, free = Target(), Target()
    first = Attachment(taken.pid, "--exact", output="first.dowse")
    assert_refused(taken.pid, "another dowse is recording it")
    second = Attachment(taken.pid, free.pid, "--exact")
    taken.do("leak 1")
    free.do("leak 20")
    capture = second.finish()
    flags = {row["pid"]: row["already_recorded"] for row in capture.report()["processes"]}
    assert (capture.leaked(), flags) == (20, {taken.pid: True, free.pid: False})
    assert "another dowse" in capture.warnings()
    taken.do("leak 2")
    assert first.finish().leaked() == 3


def test_a_process_under_dowse_run_is_left_to_that():
    with Puppet("--exact") as puppet:
        assert_refused(puppet.pid, "another dowse is recording it")
        capture = puppet.do("leak 9").finish()
    assert capture.leaked() == 9
    assert not any("dl" in site for site in capture.sites("--metric=allocations"))


def test_a_free_through_an_old_pointer_is_mended_when_the_address_comes_back():
    target = Target(build("side_doors"), env=PREPARED).do("on_heap", "copy")
    attachment = Attachment(target.pid, "--exact", "--no-ptrace")
    target.do("give", "give")
    capture = attachment.finish()
    assert capture.sites("--metric=live")["GiveOwn"]["value"] == 3000
    assert "reused without a free" in capture.warnings()
    assert "pointer to free" in capture.warnings()


def test_dumps_on_a_signal():
    target = Target()
    attachment = Attachment(target.pid, "--exact")
    target.do("leak 100")
    os.kill(attachment.pid, signal.SIGUSR1)
    wait_for(lambda: attachment.capture.is_readable() and attachment.capture.report()["dumps"])
    target.do("leak 50")
    capture = attachment.finish()
    assert (capture.leaked("--at=dump-1"), capture.leaked()) == (100, 150)
    assert "dump-1 at" in capture.text()
    assert "not one of the dumps" in dowse("report", capture.path, "--at=dump-2").stderr


def test_progress_is_shown_on_a_terminal():
    target = Target()
    terminal, its_end = pty.openpty()
    attach = start(DOWSE, "attach", target.pid, "--exact", stderr=its_end)
    shown = b""
    while b"recording to" not in shown:
        shown += os.read(terminal, 1000)
    target.do("leak 3145728")
    while b"1 process, 3.00 MiB live" not in shown:
        shown += os.read(terminal, 1000)
    attach.terminate()
    assert attach.wait() == 0


@pytest.mark.parametrize("library", [PREPARED["LD_PRELOAD"], AGENT], ids=["library", "agent"])
def test_a_prepared_process_is_woken_without_ptrace(library):
    target = Target(env={"LD_PRELOAD": str(library)})
    assert len(os.listdir(f"/proc/{target.pid}/task")) == 1
    target.do("leak 1", "sleeper")
    for commands, leaked in ((["leak 40"], 40), (["wake", "fork 5"], 7005)):
        attachment = Attachment(target.pid, "--exact", wrapper=without_ptrace())
        target.do(*commands)
        assert attachment.finish().leaked() == leaked
        assert not is_recorded(target.pid) and "warning" not in attachment.said
    target.finish()


@pytest.mark.parametrize("options", [[], ["--no-ptrace"]], ids=["ptrace", "signal"])
def test_events_of_a_linked_program(options):
    target = Target(build("slow_events", *LINK)).do("work")
    assert not target.said
    for _ in range(2):
        attachment = Attachment(target.pid, "--exact", *options)
        assert target.do("work", "work").said
        capture = attachment.finish()
        assert not target.do("work").said
        assert capture.report()["marks"][0]["count"] == 2
        assert capture.report("--heap=pool", "--metric=live")["total"] == 200_000
        assert capture.leaked() == 6000


def test_a_process_that_is_not_prepared_is_never_signalled():
    target = Target().do("thread first")  # glibc now handles the signal, though the agent does not.
    assert_refused(target.pid, "ptrace", wrapper=without_ptrace())
    result = dowse("attach", target.pid, "--no-ptrace")
    assert result.returncode == 2 and "LD_PRELOAD" in result.stderr
    target.do("hooked no").finish()


def test_redis_under_load():
    redis = Redis()
    benchmark = start(*redis.load, "-t", "set,get", "-l", "-q", "-c", 5, stdout=subprocess.DEVNULL)
    wait_for(lambda: redis.ask("dbsize") == "1\n")
    attachment = Attachment(redis.process.pid, "--exact")
    for key in "abc":
        redis.ask("setrange", key, 4_999_999, "x")
    capture = attachment.finish()
    assert benchmark.poll() is None and redis.ask("strlen", "c") == "5000000\n"
    # Each string has a header of 9 bytes and a NUL, and may have room to grow.
    live = capture.stacks("--metric=live")
    assert max(value for stack, value in live.items() if "setrangeCommand" in stack) == 15_000_030
    assert capture.report()["exact"]
    assert {stack[0] for stack in live} <= {"_start", "clone3", "__clone3"}


def test_python():
    script = """if True:
        import ctypes, os, sys
        for line in sys.stdin:
            if line == "leak\\n":
                for _ in range(10):
                    ctypes.CDLL(None).malloc(123457)
                kept = bytearray(2_000_000)
            print(os.getpid(), 0, flush=True)"""
    target = Target(PYTHON, "-c", script)
    attachment = Attachment(target.pid, "--exact")
    target.do("leak")
    capture = attachment.finish()
    target.do("leak").finish()
    live = capture.stacks("--metric=live")
    assert [value for stack, value in live.items() if "ffi_call" in stack] == [1234570]
    assert 2_000_001 in capture.stacks("--metric=live", "--interpreter-frames").values()


def test_a_program_whose_files_were_replaced():
    libc = succeed("g++", "-print-file-name=libc.so.6").strip()
    copies = [shutil.copy(file, ".") for file in (build("puppet"), libc)]
    target = Target(Path(copies[0]).resolve(), env={"LD_LIBRARY_PATH": "."})
    for copy in copies:
        os.unlink(copy)
    attachment = Attachment(target.pid, "--exact")
    target.do("leak 10")
    assert [stack[0] for stack in attachment.finish().leaks()] == ["_start"]


@needs_root
@pytest.mark.parametrize("user", [[], ["--map-root-user"]], ids=["plain", "user_namespace"])
def test_into_a_container(user):
    root = Path("root")
    (root / "proc").mkdir(parents=True)
    for library in re.findall(r"/\S+", succeed("ldd", build("puppet"))):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    shutil.copy(build("puppet"), root / "app")
    publish()
    unshare = ["unshare", *user, "--pid", "--net", "--ipc", "--kill-child", "--mount-proc"]
    wrapper = [*(as_user(NOBODY) if user else []), *unshare, "--root=root"]
    target = Target("/app", wrapper=wrapper)
    pid = only_child(target.process.pid)
    assert target.pid == 1
    attachment = Attachment(pid, "--exact", "--cpu", "--wall")
    target.do("leak 4000", "fork 30", "thread worker", "burn 50")
    capture = attachment.finish()
    assert capture.leaked() == 9030 and not is_recorded(pid)
    assert all(not stack[0].startswith("[") for stack in capture.leaks())
    assert any("BurnCpu" in stack for stack in capture.stacks("--metric=cpu"))
    target.finish()


@needs_root
def test_between_users():
    program, puppet = publish(build("puppet"))
    theirs, roots = Target(puppet, wrapper=as_user(NOBODY)), Target()
    for output, wrapper in (("root.dowse", ()), ("own.dowse", as_user(NOBODY))):
        attachment = Attachment(
            theirs.pid, "--exact", output=output, wrapper=wrapper, program=program
        )
        theirs.do("leak 12")
        assert attachment.finish().leaked() == 12
    assert_refused(roots.pid, "another user", "as root", wrapper=as_user(NOBODY), program=program)
    result = execute(*as_user(NOBODY), program, "doctor", roots.pid)
    assert result.returncode == 1 and "another user" in result.stdout


@needs_root
def test_a_seccomp_filter_is_read_first():
    harmless = Target(wrapper=forbidding("perf_event_open"))
    attachment = Attachment(harmless.pid, "--exact")
    harmless.do("leak 3")
    assert attachment.finish().leaked() == 3
    fatal = Target(wrapper=forbidding("memfd_create"))
    assert_refused(fatal.pid, "seccomp filter forbids")
    fatal.do("hooked no").finish()


@needs_root
@pytest.mark.parametrize(
    "words, leaked",
    [
        (["--name=alpha"], 101),
        (["--name=al*", "--name=beta"], 111),
        (["--exe=./beta"], 10),
        (["--all"], 111),
    ],
)
def test_choosing_processes(words, leaked):
    inside = Namespace().enter
    for name in ("alpha", "beta"):
        shutil.copy(build("puppet"), name)
    targets = [Target(name, wrapper=inside) for name in ("./alpha", "./beta", "./alpha")]
    attachment = Attachment(*words, "--exact", wrapper=inside)
    for target, size in zip(targets, (1, 10, 100)):
        target.do(f"leak {size}")
    assert attachment.finish().leaked() == leaked


@needs_root
def test_waiting_for_a_process():
    inside = Namespace().enter
    result = execute(*inside, DOWSE, "attach", "--name=puppet*")
    assert result.returncode == 2 and "no running process matches" in result.stderr
    attachment = Attachment("--name=puppet*", "--later", "--exact", wrapper=inside)
    target = Target(wrapper=inside)
    wait_for(lambda: attachment.capture.is_readable())
    target.do("leak 8")
    assert attachment.finish().leaked() == 8


def test_bad_targets():
    gone = start("true")
    gone.wait()
    assert_refused(gone.pid, "no such process")
    static = Target(build("puppet", "-static"))
    assert_refused(static.pid, "statically linked", "Link it dynamically")
    threaded = Target().do("sleeper")
    thread = max(set(map(int, os.listdir(f"/proc/{threaded.pid}/task"))) - {threaded.pid})
    assert_refused(thread, "is a thread", str(threaded.pid))
    Path("wait.c").write_text('#include <unistd.h>\nint main() { write(1, "\\n", 1); pause(); }')
    succeed("musl-gcc", "wait.c", "-o", "musl")
    musl = start("./musl")
    musl.stdout.readline()
    assert_refused(musl.pid, "musl", "dowse run")
    assert state_of(musl.pid) in "SR"
    static.do("hello").finish()
    assert "no process is named" in dowse("attach").stderr


def test_one_bad_target_does_not_stop_the_others():
    static, good = Target(build("puppet", "-static")), Target()
    attachment = Attachment(static.pid, good.pid, "--exact")
    assert "statically linked" in attachment.said
    good.do("leak 6")
    assert attachment.finish().leaked() == 6
    assert "Skipped" in Capture().warnings()


def test_a_failed_attach_keeps_the_old_capture():
    Path("old.dowse").write_text("precious")
    assert dowse("attach", "-o", "old.dowse", 2**22 + 1).returncode == 2
    assert Path("old.dowse").read_text() == "precious"


def test_doctor():
    assert re.search(r"^ok +agent", succeed(DOWSE, "doctor"), re.MULTILINE)
    plain = Target(build("puppet", "-s"))
    said = succeed(DOWSE, "doctor", plain.pid)
    assert re.search(r"ok +attach +by ptrace\n", said)
    assert re.search(r"no debug information for .*puppet", said)
    assert not dowse_mappings(plain.pid)
    assert "by a signal" in succeed(DOWSE, "doctor", Target(env=PREPARED).pid)
    static = dowse("doctor", Target(build("puppet", "-static")).pid)
    assert static.returncode == 1 and re.search(r"FAIL +program .*statically", static.stdout)
    cramped = dowse("doctor", Target(wrapper=["prlimit", "--nofile=5"]).pid)
    assert cramped.returncode == 1 and "descriptors" in cramped.stdout
    assert dowse("doctor", 2**22 + 1).returncode == 2
