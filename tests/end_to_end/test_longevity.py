"""A daemon that runs for months: what it forgets, and how it outlives its disk and its limits."""

import json
import os
import re
import resource
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import DOWSE, LINK, Capture, Puppet, build, plugin, succeed, wait_for
from running import Daemon, Target, captures, ctl, needs_root, try_ctl


def grower():
    return Target(build("grower", *LINK))


def dumped(*words):
    return Capture(ctl("dump", *words)[0]["file"])


def later_part():
    """One that began after all that has happened so far."""
    present = dumped().path
    wait_for(lambda: ctl("list")[0]["file"] != str(present))
    return dumped()


def count(capture, rows):
    query = f"select count(*) as n from {rows}"
    return json.loads(succeed(DOWSE, "sql", capture.path, query, "--json"))[0]["n"]


def anonymous_bytes(pid):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


@pytest.mark.parametrize(
    "growth, rows, most",
    [
        # A thread's 512 most recent stacks stay, since its agent may refer to them.
        ("stacks 20000", "stacks", 512 * 32),
        ("threads 2000", "threads", 5),
        ("children 200", "stacks", 100),
        ("code 20000", "frames", 600),
    ],
)
def test_a_later_file_leaves_out_what_is_dead(growth, rows, most):
    daemon, target = Daemon("--rotate-after=200ms"), grower()
    ctl("start", target.pid, "--exact")
    target.do(growth)
    assert count(later_part(), rows) <= most
    daemon.finish()
    assert sum(count(capture, rows) for capture in captures()) > 2 * most


def test_labels_never_run_out():
    daemon, target = Daemon(), grower()
    ctl("start", target.pid, "--exact")
    for files in (2, 3):
        target.do("labels 40000")
        wait_for(lambda: len(captures()) >= files)
    target.do("leak last")
    last = dumped()
    assert last.leaked("--label=owner=last") == 1000 and "event API" not in last.warnings()
    assert last.path.stat().st_size < captures()[0].path.stat().st_size / 10
    daemon.finish()


def test_a_live_block_keeps_its_thread_labels_code_and_library():
    daemon, target = Daemon("--rotate-after=100ms"), grower()
    ctl("start", target.pid, "--exact", "--cpu", "--wall")
    # All that made the blocks is gone: the thread, the code at that address, and the library.
    target.do("leak early", f"plugin {plugin()}", "code 3000", "threads 20", "stacks 1000")
    before = dumped().leaks()
    later_part()
    last = later_part()
    assert last.leaks() == before and sorted(before.values()) == [1000, 4096]
    assert any("early" in stack for stack in before) and any("Entry" in stack for stack in before)
    assert last.leaked("--label=owner=early") == last.leaked("--thread=early") == 1000

    # The agent's rules and memo are older than this file.
    target.do(f"plugin {plugin('-DOTHER')}", f"plugin {plugin()}", "churn 5")
    last = later_part()
    assert last.leaked() == 1000 + 2 * 4096
    assert last.sites("--metric=live")["NotThere"]["value"] == 8192
    daemon.finish()
    calls = (
        capture.sites("--metric=allocations", "--keep=Brief").get("Brief") for capture in captures()
    )
    assert sum(site["value"] for site in calls if site) == 3000 + 20 + 1000 + 5


def test_an_unloaded_library_is_forgotten():
    daemon, target = Daemon("--rotate-after=100ms"), grower()
    ctl("start", target.pid, "--exact")
    source = Path("brief.c")
    source.write_text("void* malloc(long); void free(void*); void Entry() { free(malloc(N)); }")
    for number in range(1, 9):
        name = f"./brief{number}.so"
        succeed(
            "gcc", "-w", "-shared", "-fPIC", "-fno-builtin", f"-DN={number}", source, "-o", name
        )
        target.do(f"plugin {name}")
    libraries = "(select distinct library from frames where library like '%brief%')"
    # They took turns at one address, and the thread's recent stacks may hold the last.
    assert count(later_part(), libraries) <= 2
    daemon.finish()
    assert sum(count(capture, libraries) for capture in captures()) >= 8


def test_each_file_repeats_the_metadata():
    daemon, target = Daemon("--rotate-after=100ms"), grower()
    ctl("start", target.pid, "--exact")
    target.do("describe 1.0", "count 1", "describe 2.0")
    later_part()
    last = later_part()
    assert last.report()["metadata"] == [{"key": "version", "value": "2.0"}]
    assert [file["name"] for file in last.report()["files"]] == ["settings"]
    assert succeed(DOWSE, "report", last.path, "--extract=settings") == "2" * 10_000
    target.do("count 77")
    daemon.finish()
    assert sum(count(c, "counters where name = 'depth' and value = 77") for c in captures()) == 1


def assert_resumed(daemon, target, cause):
    """For a recording that had one block before a gap, and got another in it."""
    daemon.await_words("after a gap")
    target.do("leak after")
    last = dumped()
    assert last.leaked() == 3000 and re.search(f"gap of .*{cause}", last.warnings())
    assert last.report()["metadata"] == [{"key": "version", "value": "1.0"}]
    daemon.finish()
    assert last.report()["complete"] and all(capture.is_readable() for capture in captures())


def start_described():
    target = grower()
    ctl("start", target.pid, "--exact")
    target.do("describe 1.0", "leak before")
    dumped()
    return target


def test_a_recording_outlives_failed_writes():
    daemon = Daemon()
    target = start_described()
    unlimited = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (10, unlimited[1]))
    daemon.await_words("cannot write the capture")
    target.do("leak during")
    for _ in range(3):
        assert "cannot write its file" in try_ctl("dump").stderr
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, unlimited)
    assert_resumed(daemon, target, "File too large")
    assert [capture.report()["part"] for capture in captures()] == [1, 2]


def test_a_recording_that_ends_in_a_gap_leaves_no_empty_file():
    daemon = Daemon()
    start_described()
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (10, 10))
    daemon.await_words("cannot write the capture")
    wait_for(lambda: len(captures()) == 2)
    daemon.finish()
    assert [capture.leaked() for capture in captures()] == [1000]


def test_a_recording_outlives_its_folder():
    daemon = Daemon()
    target = start_described()
    os.rename("captures", "elsewhere")
    shutil.rmtree("elsewhere")
    target.do("leak during")
    assert_resumed(daemon, target, "deleted")


def test_a_recording_outlives_its_file():
    daemon = Daemon()
    target = start_described()
    captures()[0].path.unlink()
    target.do("leak during")
    assert_resumed(daemon, target, "deleted")


@needs_root
def test_a_recording_outlives_a_full_disk():
    Path("captures").mkdir()
    mount = 'mount -t tmpfs -o size=1m none captures && exec "$@"'
    daemon = Daemon(wrapper=["unshare", "--mount", "sh", "-c", mount, "sh"])
    disk = Path(f"/proc/{daemon.pid}/cwd/captures")
    target = start_described()
    with pytest.raises(OSError):
        (disk / "filler").write_bytes(bytes(2 << 20))
    target.do("stacks 5000", "leak during")
    daemon.await_words("No space left")
    (disk / "filler").unlink()
    daemon.await_words("after a gap")
    last = Capture(disk / dumped().path.name)
    assert last.leaked() == 2000 and re.search("gap of .*No space left", last.warnings())
    daemon.finish()


def states():
    return {row["name"]: row["state"] for row in ctl("list")}


def feed_until(target, command, daemon, words):
    """Repeats the command until the daemon has said the words."""
    with ThreadPoolExecutor() as pool:
        said = pool.submit(daemon.await_words, words)
        try:
            wait_for(lambda: target.do(command) and said.done())
        finally:
            if not said.done():
                daemon.process.kill()
        said.result()


def start_two(*limits):
    """An innocent recording that has made most work, and another with those limits."""
    innocent, hog = grower(), grower()
    ctl("start", innocent.pid, "--exact", "--as=innocent")
    innocent.do("leak kept", "churn 2000000")
    ctl("start", hog.pid, "--exact", "--as=hog", *limits)
    return hog


def assert_innocent_is_untouched(daemon):
    assert states() == {"innocent": "recording", "hog": "recording"}
    capture = dumped("innocent")
    assert capture.report()["exact"] and capture.leaked() == 1000
    daemon.finish()
    assert "has stopped" not in daemon.said


def test_the_memory_guardrail_has_the_responsible_recording_forget():
    daemon = Daemon("--max-memory=64M")
    hog = start_two()
    # It must grow by well under the limit between two looks, or forgetting could not keep to it.
    feed_until(hog, "stacks 200", daemon, r"\(hog\): .* of memory.* to forget")
    assert dumped("hog").report()["exact"]
    wait_for(lambda: anonymous_bytes(daemon.pid) < 64 << 20)
    assert_innocent_is_untouched(daemon)


@pytest.mark.parametrize("daemons, own", [(["--max-memory=64M"], []), ([], ["--max-memory=48M"])])
def test_the_memory_guardrail_thins_a_large_heap(daemons, own):
    blocks = 2_500_000
    daemon = Daemon(*daemons)
    hog = start_two(*own)
    # A recording's own limit leaves out the rest of the daemon.
    most = (64 << 20) + (anonymous_bytes(daemon.pid) if own else 0)
    hog.do(f"hoard {blocks}")
    daemon.await_words(r"\(hog\): .* of memory.* an interval of at least")
    capture = dumped("hog")
    live = capture.sites("--metric=live")["Hoard"]
    assert 0 < live["error"] and abs(live["value"] - 100 * blocks) < 3 * live["error"]
    assert not capture.report()["exact"] and "A guardrail widened" in capture.warnings()
    assert "Despite --exact" not in capture.warnings()
    wait_for(lambda: anonymous_bytes(daemon.pid) < most)
    hog.do("release")
    assert dumped("hog").sites("--metric=live").get("Hoard", {"value": 0})["value"] == 0
    assert_innocent_is_untouched(daemon)


def test_the_memory_guardrail_knows_whose_names_of_generated_code_they_are():
    daemon = Daemon("--max-memory=100M")
    hog = start_two()
    names = Path(f"/tmp/perf-{hog.pid}.map")
    try:
        names.write_text("".join(f"{16 * n:x} 10 {'x' * 150}\n" for n in range(450_000)))
        hog.do("code 1")
        daemon.await_words(r"\(hog\): .* has stopped")
    finally:
        names.unlink()
    assert states()["innocent"] == "recording" and dumped("innocent").leaked() == 1000
    daemon.finish()


def test_run_thins_a_large_heap_in_its_one_file():
    blocks = 2_500_000
    with Puppet("--exact", "--max-memory=64M", program=build("grower", *LINK)) as puppet:
        puppet.do(f"hoard {blocks}")
        wait_for(lambda: puppet.capture.is_readable() and "widened" in puppet.capture.warnings())
        live = puppet.do("hello").capture.sites("--metric=live")["Hoard"]
        report = puppet.finish().report()
    assert report["guardrail"] is None and report["complete"] and not report["exact"]
    assert 0 < live["error"] and abs(live["value"] - 100 * blocks) < 3 * live["error"]


def test_a_share_of_cpu_has_the_responsible_recording_sample_less():
    daemon = Daemon("--max-cpu=2%")
    hog = start_two()
    feed_until(hog, "churn 200000", daemon, r"\(hog\): .* of a core.* an interval of at least")
    ctl("dump", "hog", "--as=coarse")
    hog.do("churn 200000")
    calls = dumped("hog").sites("--metric=allocations", "--from=coarse")["Brief"]
    assert 0 < calls["error"] and abs(calls["value"] - 200_000) < 3 * calls["error"]
    assert_innocent_is_untouched(daemon)


def test_a_recordings_own_limits_ignore_the_others():
    daemon, modest, hog = Daemon(), grower(), grower()
    ctl("start", modest.pid, "--as=modest", "--max-memory=40M", "--max-cpu=1s")
    ctl("start", hog.pid, "--exact", "--as=hog", "--max-cpu=1500ms")
    hog.do("hoard 2000000")
    wait_for(lambda: hog.do("churn 500000") and "hog" not in states())
    assert states() == {"modest": "recording"}
    daemon.finish()
    assert "(modest): the recording used" not in daemon.said


@pytest.mark.soak
def test_a_daemon_that_is_fed_new_stacks_stays_level():
    """Takes an hour, or DOWSE_SOAK_SECONDS. Run it with -s to see the figures."""
    seconds = int(os.environ.get("DOWSE_SOAK_SECONDS", 3600))
    daemon, target = Daemon("--rotate-after=5s", "--max-disk=256M", "--listen=0"), grower()
    # The log has a line for each file that the cap deletes, and must not fill its pipe.
    log = ThreadPoolExecutor().submit(daemon.process.stderr.read)
    ctl("start", target.pid, "--exact", "--cpu")
    memory, sizes = [], {}
    for _ in range(seconds):
        end = time.monotonic() + 1
        target.do("stacks 5000", "labels 500", "code 500", "threads 50", "children 5")
        time.sleep(max(0, end - time.monotonic()))  # Sets the rate, and waits for nothing.
        memory.append(anonymous_bytes(daemon.pid))
        for capture in captures()[-3:-1]:
            sizes[capture.path] = capture.path.stat().st_size
    assert len(ctl("list")) == 1
    daemon.process.terminate()
    assert "warning" not in log.result()

    # Memory rises and falls within each file, and the first fifth is for warming up.
    series = ("memory", memory, max), ("file", list(sizes.values()), statistics.median)
    for name, values, level in series:
        fifth = len(values) // 5
        levels = [level(values[start : start + fifth]) for start in range(0, 5 * fifth, fifth)]
        print(name, "in KiB, by fifths:", [round(value / 1024) for value in levels])
        assert levels[-1] < 1.2 * levels[1]
