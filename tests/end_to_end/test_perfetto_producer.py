"""`daemon --perfetto`, driven by the real traced and perfetto on private sockets."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from debuginfod import Server, build_id, strip
from harness import LINK, PATIENCE, build, execute, source_of, succeed, wait_for
from peers import Trace, export, imported, needs, per_function, pprof_totals
from running import (
    NOBODY,
    Daemon,
    Namespace,
    Target,
    as_user,
    ctl,
    is_recorded,
    needs_root,
    start,
)

pytestmark = [needs("traced", "perfetto", "trace-query"), needs_root]
EXACT = "sampling_interval_bytes: 1 block_client: true "
PATIENT = "data_source_stop_timeout_ms: 100000 flush_timeout_ms: 100000 "
CONFIG = """buffers { size_kb: 65536 }
data_sources { config { name: "android.heapprofd" heapprofd_config { %s } } } %s"""


@pytest.fixture(autouse=True)
def private_sockets(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        os.chmod(folder, 0o777)
        monkeypatch.setenv("PERFETTO_PRODUCER_SOCK_NAME", f"{folder}/producer")
        monkeypatch.setenv("PERFETTO_CONSUMER_SOCK_NAME", f"{folder}/consumer")
        yield


def has_source():
    return "android.heapprofd" in execute("perfetto", "--query").stdout


def await_later_tick():
    """Perfetto keeps dumps in order only if they are a tick of the coarse clock apart."""
    coarse = 6
    later = time.monotonic() + time.clock_getres(coarse)
    wait_for(lambda: time.clock_gettime(coarse) > later)


def serve(wrapper=()):
    traced = start("traced", stderr=subprocess.DEVNULL)
    daemon = Daemon("--perfetto", wrapper=wrapper)
    wait_for(has_source)
    return traced, daemon


class Tracing:
    """It is ready once the daemon has acknowledged the start."""

    def __init__(self, fields, outside="", name="out.pftrace", timeouts=PATIENT):
        self.name = name
        Path("heap.cfg").write_text(CONFIG % (fields, f"{timeouts} {outside}"))
        ready, notify = os.pipe()
        command = ["perfetto", "--txt", "-c", "heap.cfg", "-o", name, "--notify-fd", notify]
        self.process = start(*command, pass_fds=[notify], stderr=subprocess.PIPE)
        os.close(notify)
        with open(ready, "rb") as pipe:
            assert pipe.read(1) == b"\0", self.process.stderr.read()

    def finish(self):
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(PATIENCE) == 0, self.process.stderr.read()
        return Trace(self.name)


def test_a_heap_profile_of_an_unprepared_process():
    _, daemon = serve()
    target = Target().do("leak 999")
    tracing = Tracing(EXACT + f"pid: {target.pid}")
    target.do("leak 4000", "thread worker", "churn 1000")
    assert [recording["pids"] for recording in ctl("list")] == [[target.pid]]
    trace = tracing.finish()
    assert trace.errors() == {} and not is_recorded(target.pid)
    assert trace.leaked(target.pid) == 9000
    assert per_function(trace.heap("size > 0"))["Churn"] == 100_000
    assert "puppet" in trace.value(f"select name from process where pid = {target.pid}")
    source = "select distinct source_file from stack_profile_symbol where name = 'LeakHere'"
    assert trace.value(source).endswith("program.h")

    capture = imported(trace.path)
    assert capture.leaked() == 9000 and "before" in capture.warnings()
    assert capture.sites("--metric=live")["LeakHere"]["file"].endswith("program.h")
    assert pprof_totals(export(capture, "heap.pb.gz"), "inuse_space")["LeakHere"] == 9000
    daemon.finish()
    target.do("hooked no").finish()


def test_a_trace_that_ends_by_its_duration():
    serve()
    target = Target()
    Path("heap.cfg").write_text(
        CONFIG % (EXACT + f"pid: {target.pid}", PATIENT + "duration_ms: 300")
    )
    succeed("perfetto", "--txt", "-c", "heap.cfg", "-o", "out.pftrace")
    assert Trace("out.pftrace").errors() == {} and not is_recorded(target.pid)
    assert imported("out.pftrace").report()["processes"][0]["pid"] == target.pid


def test_by_name_now_and_later():
    namespace = Namespace()
    serve(namespace.enter)
    shutil.copy(build("puppet"), "wanted")
    first, other = Target("./wanted", wrapper=namespace.enter), Target(wrapper=namespace.enter)
    tracing = Tracing(EXACT + 'process_cmdline: "wanted"')
    later = Target("./wanted", wrapper=namespace.enter)
    wait_for(lambda: later.pid in ctl("list")[0]["pids"])
    first.do("leak 100").finish()
    later.do("leak 200")
    other.do("leak 400")
    trace = tracing.finish()
    assert trace.errors() == {}
    assert [trace.leaked(target.pid) for target in (first, later, other)] == [100, 200, 0]


def test_continuous_dumps():
    serve()
    target = Target()
    tracing = Tracing(
        EXACT + f"pid: {target.pid} continuous_dump_config {{ dump_interval_ms: 50 }}",
        "write_into_file: true file_write_period_ms: 100",
    )
    for step, total in [("leak 1000", 1000), ("leak 200", 1200)]:
        target.do(step)
        wait_for(
            lambda: Path(tracing.name).stat().st_size
            and Trace(shutil.copy(tracing.name, "so-far.pftrace")).leaked(target.pid) == total
        )
    target.do("leak 30")
    trace = tracing.finish()
    steps = "select sum(size) from heap_profile_allocation group by ts order by ts"
    assert trace.errors() == {} and trace.rows(steps) == [(1000,), (200,), (30,)]
    capture = imported(trace.path)
    leaked = [capture.leaked("--at", dump["name"]) for dump in capture.report()["dumps"]]
    assert sorted(leaked) == leaked and set(leaked) - {0} == {1000, 1200, 1230}


def test_a_snapshot_and_a_dump_on_demand():
    serve()
    target = Target()
    tracing = Tracing(EXACT + f"pid: {target.pid}", 'unique_session_name: "heap"')
    target.do("leak 1000")
    succeed("perfetto", "--clone-by-name", "heap", "-o", "snapshot.pftrace")
    assert Trace("snapshot.pftrace").leaked(target.pid) == 1000
    target.do("leak 200")
    ctl("dump")
    await_later_tick()
    target.do("leak 30")
    steps = "select sum(size) from heap_profile_allocation group by ts order by ts"
    assert tracing.finish().rows(steps) == [(1000,), (200,), (30,)]


def test_the_peak_and_the_programs_own_heaps():
    serve()
    target, pooled = Target(), Target(build("slow_events", *LINK))
    peak = Tracing(EXACT + f"pid: {target.pid} dump_at_max: true", name="peak.pftrace")
    heaps = Tracing(EXACT + f"pid: {pooled.pid} all_heaps: true", name="heaps.pftrace")
    target.do("keep 50000", "release", "leak 100")
    pooled.do("work")
    trace = peak.finish()
    assert trace.errors() == {} and per_function(trace.heap())["Keep"] == 50000
    assert imported(trace.path).report()["total"] == 50000
    trace = heaps.finish()
    assert trace.errors() == {}
    assert trace.value("select count(distinct heap_name) from heap_profile_allocation") > 1


def test_a_dump_larger_than_the_shared_buffer():
    serve()
    target = Target(build("puppet"))
    tracing = Tracing(EXACT + f"pid: {target.pid}")
    target.do("stacks 30000")
    trace = tracing.finish()
    assert Path(trace.path).stat().st_size > 4 * (256 << 10) and trace.errors() == {}
    assert trace.leaked(target.pid) == 30000 * 8
    assert trace.value("select count(distinct callsite_id) from heap_profile_allocation") == 30000


def test_an_overrun_is_flagged():
    _, daemon = serve()
    target = Target()
    tracing = Tracing(f"sampling_interval_bytes: 1 shmem_size_bytes: 8192 pid: {target.pid}")
    os.kill(daemon.pid, signal.SIGSTOP)
    target.do("churn 100000")
    os.kill(daemon.pid, signal.SIGCONT)
    trace = tracing.finish()
    assert "buffer_overran" in trace.flags(target.pid)
    assert imported(trace.path).report()["processes"][0]["buffer_overran"]


def test_concurrent_traces():
    serve()
    one, two = Target(), Target()
    first = Tracing(EXACT + f"pid: {one.pid}", name="first.pftrace")
    second = Tracing(EXACT + f"pid: {one.pid} pid: {two.pid}", name="second.pftrace")
    one.do("leak 100")
    two.do("leak 200")
    trace = second.finish()
    assert trace.leaked(two.pid) == 200 and "rejected_concurrent" in trace.flags(one.pid)
    one.do("leak 1")
    assert first.finish().leaked(one.pid) == 101


@pytest.mark.parametrize(
    "fields, words",
    [
        ("pid: 1", "sampling_interval_bytes must be"),
        (EXACT, "names no process"),
        (EXACT + "pid: 2000000000", "cannot attach to pid 2000000000"),
    ],
)
def test_a_config_that_cannot_be_served_says_why_in_the_trace(fields, words):
    _, daemon = serve()
    trace = Tracing(fields).finish()
    assert words in trace.warnings() and trace.errors() == {}
    daemon.await_words(words)


def test_traced_comes_late_dies_and_comes_back():
    daemon = Daemon("--perfetto")
    daemon.await_words("no traced answers")
    target = Target()
    for _ in range(2):
        traced = start("traced", stderr=subprocess.DEVNULL)
        wait_for(has_source)
        tracing = Tracing(EXACT + f"pid: {target.pid}")
        target.do("leak 100")
        assert tracing.finish().leaked(target.pid) == 100
        Tracing(EXACT + f"pid: {target.pid}")
        assert is_recorded(target.pid)
        traced.kill()
        traced.wait()
        wait_for(lambda: ctl("list") == [])
        assert not is_recorded(target.pid)
    daemon.finish()
    target.do("hooked no").finish()


def test_a_daemon_that_ends_leaves_its_last_dump():
    _, daemon = serve()
    target = Target()
    tracing = Tracing(EXACT + f"pid: {target.pid}")
    target.do("leak 100")
    daemon.finish()
    assert tracing.finish().leaked(target.pid) == 100


def test_another_users_traced_is_refused():
    # The kernel tells who called listen.
    listen = (
        "import os, socket, sys; s = socket.socket(socket.AF_UNIX);"
        "s.bind(os.environ['PERFETTO_PRODUCER_SOCK_NAME']); s.listen(); print(flush=True);"
        "print(len(s.accept()[0].recv(100)), flush=True)"
    )
    impostor = start(*as_user(NOBODY), "/usr/bin/python3", "-c", listen, cwd="/")
    impostor.stdout.readline()
    Daemon("--perfetto").await_words(f"runs as user {NOBODY}")
    assert impostor.stdout.readline() == "0\n"


def test_something_else_on_the_socket():
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(os.environ["PERFETTO_PRODUCER_SOCK_NAME"])
        server.listen()
        daemon = Daemon("--perfetto")
        with server.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            daemon.await_words("does not speak its protocol")
    daemon.finish()


def test_a_download_does_not_hold_up_a_trace():
    files = strip(build("puppet"), "puppet")
    with Server(files, slow=files) as server:
        serve(server.wrapper)
        target = Target("./puppet")
        tracing = Tracing(EXACT + f"pid: {target.pid}")
        target.do("leak 4000")
        wait_for(lambda: build_id("puppet") in server.asked)
        trace = tracing.finish()
        assert trace.value("select max(size) from heap_profile_allocation") == 4000


@pytest.mark.parametrize("timeout", ["", "data_source_stop_timeout_ms: 2000"])
def test_slow_naming_loses_no_heap_profile(timeout):
    """Naming waits for as long as nobody opens the pipe that stands for the program's DWARF."""
    source = source_of("puppet")
    succeed("g++", "-g", "-gsplit-dwarf", f"-I{source.parent.parent}", "-c", source)
    succeed("g++", "puppet.o", "-o", "puppet")
    os.remove("puppet.dwo")
    os.mkfifo("puppet.dwo")
    _, daemon = serve()
    target = Target("./puppet")
    tracing = Tracing(EXACT + f"pid: {target.pid}", 'unique_session_name: "heap"', timeouts=timeout)
    target.do("leak 4000")
    succeed("perfetto", "--clone-by-name", "heap", "-o", "snapshot.pftrace")
    blocks = "select sum(size) from heap_profile_allocation where size in (4000, 300)"
    assert Trace("snapshot.pftrace").value(blocks) == 4000
    target.do("leak 300")
    trace = tracing.finish()
    assert trace.errors() == {} and trace.value(blocks) == 4300
    assert "data_source_stop_timeout_ms" in imported(trace.path).warnings()
    assert not is_recorded(target.pid)
    with open(os.open("puppet.dwo", os.O_RDWR), "wb"):
        os.remove("puppet.dwo")
    daemon.finish()
