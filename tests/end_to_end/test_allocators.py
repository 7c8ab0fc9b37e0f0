"""Programs keep their allocator, and a heap that cannot be seen is never shown as empty."""

import os
import shutil
from pathlib import Path

import pytest
from allocator_exports import call_of, exports_of, is_excused
from harness import AGENT, build, dowse, execute, header, record, source_of, succeed

LIBRARIES = {
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc.so.4",
    "mimalloc": "libmimalloc.so.2",
}


@pytest.mark.parametrize("allocator", LIBRARIES)
@pytest.mark.parametrize("how", ["linked", "preloaded"])
def test_its_own_functions_are_counted_once(allocator, how):
    library = LIBRARIES[allocator]
    if how == "linked":
        capture = record(build("allocator_extensions", "-Wl,--no-as-needed", f"-l:{library}"))
    else:
        capture = record(build("allocator_extensions"), env={"LD_PRELOAD": library})
    assert capture.result.stdout == f"{allocator}\n"
    assert capture.leaked() == 4000


@pytest.mark.parametrize("allocator", LIBRARIES)
@pytest.mark.parametrize(
    "target", ["entry_cxx", "fork_threads", "many_threads", "before_main", "shared_addresses"]
)
def test_targets_with(allocator, target):
    status = execute(build(target), env={"LD_PRELOAD": LIBRARIES[allocator]}).returncode
    # mimalloc's new aborts where it should throw, with or without dowse.
    status = 128 - status if status < 0 else status
    capture = record(build(target), env={"LD_PRELOAD": LIBRARIES[allocator]}, status=status)
    assert capture.leaked() == int(header(source_of(target), "expect"))


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc"])
def test_a_new_handler_is_seen(allocator):
    capture = record(build("new_handler"), env={"LD_PRELOAD": LIBRARIES[allocator]})
    assert capture.leaked() == 1200 and "main" not in capture.sites("--metric=live")


def path_of(allocator):
    if allocator != "mimalloc 3":
        name = LIBRARIES.get(allocator, "libc.so.6")
        return succeed("gcc", f"-print-file-name={name}").strip()
    if "DOWSE_TEST_MIMALLOC3" not in os.environ:
        pytest.skip("DOWSE_TEST_MIMALLOC3 does not name mimalloc 3's library")
    return os.environ["DOWSE_TEST_MIMALLOC3"]


@pytest.mark.parametrize(
    "allocator, is_preloaded",
    [(allocator, True) for allocator in [*LIBRARIES, "mimalloc 3"]]
    + [(allocator, False) for allocator in ["glibc", "mimalloc", "mimalloc 3"]],
)
def test_every_export_is_hooked_or_does_not_allocate(allocator, is_preloaded):
    path = path_of(allocator)
    calls = {name: call_of(name) for name in exports_of(path) if not is_excused(name)}
    assert len(calls) > 15 and [name for name, call in calls.items() if call is None] == []
    words = [f"{name}:{letters}" for name, (letters, _) in calls.items()]
    env = {"ENTRY_POINTS": "value", "LD_PRELOAD": path if is_preloaded else ""}
    capture = record(build("entry_points"), path, *words, env=env)
    live = capture.stacks("--metric=live")
    assert not [stack for stack in live if "Doomed" in stack]
    kept = sum(value for stack, value in live.items() if "Kept" in stack)
    assert kept == sum(size for _, size in calls.values())


@pytest.mark.parametrize("interval", ["--exact", "--interval=16"])
@pytest.mark.parametrize("allocator", ["mimalloc", "mimalloc 3"])
def test_a_destroyed_heap_frees_its_blocks(allocator, interval):
    path = path_of(allocator)
    program = build("mimalloc_heaps", path, f"-Wl,-rpath,{Path(path).parent}")
    capture = record(program, options=[interval])
    assert capture.report("--metric=peak")["total"] > 84_000_000
    live = capture.sites("--metric=live")
    assert "Destroyed" not in live and "main" not in live
    assert (live["Survivor"]["value"], live["Foreign"]["value"]) == (700, 900)


@pytest.mark.parametrize("order", ["$LD_PRELOAD:{}", "{}:$LD_PRELOAD"])
def test_another_preloaded_wrapper_still_works(order):
    preload = order.format(build("malloc_wrapper", "-shared", "-fPIC"))
    capture = record("sh", "-c", f"LD_PRELOAD={preload} exec {build('baseline')}")
    assert capture.result.stdout == "ok\nwrapped\n"
    assert capture.leaked() == 409600


@pytest.mark.parametrize("sanitizer", ["address", "thread", "leak"])
def test_a_sanitized_program(sanitizer):
    program = build("fork_child_leaks", f"-fsanitize={sanitizer}")
    capture = record("setarch", "-R", program, env={"LSAN_OPTIONS": "detect_leaks=0"})
    assert capture.result.stdout == "ok\n"
    assert capture.leaked() == 409600


def test_the_agent_needs_little_that_could_be_interposed():
    imports = succeed("nm", "-Duj", "--without-symbol-versions", AGENT).split()
    assert {name for name in imports if not name.startswith("_")} == {
        "environ",
        "pthread_self",
    }


def from_c(*compiler):
    Path("hello.c").write_text('#include <stdio.h>\nint main(void) { puts("ok"); }\n')
    succeed(*compiler, "hello.c", "-o", "hello")
    return "./hello"


def from_go(**environment):
    uses_c = 'import "C"\n' if environment["CGO_ENABLED"] == "1" else ""
    Path("hello.go").write_text(
        f'package main\n{uses_c}import "os"\nfunc main() {{ os.Stdout.WriteString("ok\\n") }}\n'
    )
    succeed("go", "build", "hello.go", env=environment)
    return "./hello"


def setuid():
    if os.geteuid() != 0 or os.statvfs(".").f_flag & os.ST_NOSUID:
        pytest.skip("cannot make a program that is setuid to another user")
    shutil.copy(build("baseline"), "setuid")
    os.chown("setuid", 65534, -1)
    os.chmod("setuid", 0o4755)
    return "./setuid"


HIDDEN = {
    "static": (lambda: build("baseline", "-static"), "statically linked"),
    "static-pie": (lambda: build("baseline", "-static-pie"), "statically linked"),
    "inlined malloc": (lambda: build("own_malloc", "-DINLINED"), "built into"),
    "setuid": (setuid, "setuid"),
    "32-bit": (lambda: from_c("gcc", "-m32"), "32-bit"),
    "go": (lambda: from_go(CGO_ENABLED="0"), "Go program"),
    "cgo": (lambda: from_go(CGO_ENABLED="1"), "Go program"),
}


@pytest.mark.parametrize("kind", HIDDEN)
@pytest.mark.parametrize("way", ["directly", "execv", "posix_spawn"])
def test_a_hidden_heap_is_explained(kind, way):
    make, cause = HIDDEN[kind]
    command = [make()] if way == "directly" else [build("launcher"), way, make()]
    capture = record(*command, options=["--quiet"])
    assert capture.result.stdout == "ok\n"
    (said,) = capture.result.stderr.splitlines()
    assert "cannot be seen" in said and cause in said
    report = capture.report()
    process = report["processes"][-1]
    assert not process["heap_visible"] and process["peak_bytes"] is None
    assert cause in dowse("export", capture.path, "--format=folded", "-o-").stderr
    if way == "directly":
        assert report["total"] is None and not report["exact"] and "0 B" not in capture.text()
