"""--perfetto-config, with the files that heapprofd's users have."""

import shutil
from pathlib import Path

import pytest
from harness import LINK, Puppet, build, dowse, record, wait_for
from running import Attachment, Daemon, Namespace, Target, captures, ctl, needs_root

TEMPLATE = """\
# As heap_profile writes it.
buffers { size_kb: 63488 }
data_sources { config { name: "android.packages_list" } }
data_sources {
  config {
    name: "android.heapprofd"
    heapprofd_config {
      %s
    }
  }
}
write_into_file: true
flush_timeout_ms: 30000
"""
EVERYTHING = "sampling_interval_bytes: 1 block_client: true "


def config(fields, outside=""):
    Path("heap.cfg").write_text(TEMPLATE % fields + outside)
    return "--perfetto-config=heap.cfg"


def record_heaps(fields):
    program = build("slow_events", *LINK)
    return record(program, options=[config(fields)], input="work\n" * 20)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.rstrip() + b" # caf\xe9",
        lambda text: text.replace(b"config {", b"config: {\t"),
    ],
    ids=["clean", "crlf", "bom", "no_last_newline", "colons"],
)
def test_it_reads_the_same_however_it_was_saved(change):
    option = config(EVERYTHING + "\ntarget_installed_by: '@system' stream_allocations: true")
    Path("heap.cfg").write_bytes(change(Path("heap.cfg").read_bytes()))
    capture = record(build("baseline"), options=[option, "-q"])
    assert capture.leaked() == 409600 and capture.report()["exact"]
    warnings = capture.result.stderr.splitlines()
    assert len(warnings) == 4
    assert "heap.cfg:9: target_installed_by" in warnings[0] and "stream_allocations" in warnings[1]
    assert "heap.cfg:3: the data source 'android.packages_list'" in warnings[2]
    assert "buffers, flush_timeout_ms, write_into_file" in warnings[3]


@pytest.mark.parametrize(
    "fields, words",
    [
        ("sampling_interval_bytes: many", "heap.cfg:8:32: Expected integer"),
        ("\n\nsampling_interval_bytes: 0", "heap.cfg:10: sampling_interval_bytes must"),
        ("all: true", "heap.cfg:4: sampling_interval_bytes must"),
        (EVERYTHING + "\nshmem_size_bytes: 10000", "heap.cfg:9: shmem_size_bytes must"),
        (EVERYTHING + "no_running: true no_startup: true", "heap.cfg:8: no_running and"),
        ("heaps: 'a' heaps: 'b' heap_sampling_intervals: 1", "heap.cfg:8: heap_sampling_intervals"),
        (EVERYTHING + "{", "heap.cfg:8:"),
        ("a {" * 100_000, "heap.cfg:8:"),
        ("#" * (1 << 20), "larger than 1 MiB"),
        ("\0", "UTF-8"),
    ],
    ids=range(10),
)
def test_errors_give_the_line(fields, words):
    result = dowse("run", config(fields), "--", "touch", "ran")
    assert result.returncode == 125 and result.stderr.count("\n") == 1 and words in result.stderr
    assert not Path("ran").exists()


def test_options_override_it():
    options = [config("sampling_interval_bytes: 1000000 block_client: true"), "--exact"]
    assert record(build("baseline"), options=options).report()["exact"]
    assert not record(build("baseline"), options=options[:1]).report()["exact"]


@pytest.mark.parametrize(
    "fields, heaps, has_malloc",
    [
        ("", [], True),
        ("all_heaps: true", ["pool", "arena"], True),
        ("all_heaps: true exclude_heaps: 'pool'", ["arena"], True),
        ("all_heaps: true exclude_heaps: 'libc.malloc'", ["pool", "arena"], False),
        ("heaps: 'pool'", ["pool"], False),
    ],
)
def test_the_choice_of_heaps(fields, heaps, has_malloc):
    capture = record_heaps(EVERYTHING + fields)
    assert capture.report()["heaps"] == ["malloc", *heaps]
    assert (capture.report()["total"] is not None) == has_malloc
    assert capture.leaked() == (61111 if has_malloc else 0)
    for heap in heaps:
        size = {"pool": 2_000_000, "arena": 20_000_000}[heap]
        assert capture.report("--heap", heap, "--metric=live")["total"] == size


def test_an_interval_for_each_heap():
    heaps = "heaps: ['libc.malloc', 'pool', 'arena'] heap_sampling_intervals: [1, 1, 16384]"
    capture = record_heaps(heaps + " block_client: true")
    pool, arena = (capture.report("--heap", name, "--metric=live") for name in ("pool", "arena"))
    assert capture.leaked() == 61111 and pool["total"] == 2_000_000
    assert 0 < arena["error"] < 2e6 and abs(arena["total"] - 20e6) < 3 * arena["error"]


def test_skip_symbol_prefix():
    option = config(EVERYTHING + f"skip_symbol_prefix: '{build('baseline').parent}'")
    stack = max((stacks := record(build("baseline"), options=[option]).stacks()), key=stacks.get)
    assert "LeakHere" not in stack and any("__libc_start_main" in frame for frame in stack)


@pytest.mark.parametrize(
    "fields, outcome",
    [
        ("", "ended_early"),
        ("block_client: true block_client_timeout_us: 1", "dropped_records"),
        ("block_client: true adaptive_sampling_shmem_threshold: 30000", "mean_interval"),
    ],
)
def test_what_happens_when_the_buffer_fills(fields, outcome):
    with Puppet(config("sampling_interval_bytes: 1 shmem_size_bytes: 8192 " + fields)) as puppet:
        [process] = puppet.do("churn 1000000").finish().report()["processes"]
    assert process[outcome] and process["ended_early"] == (outcome == "ended_early")


def test_attach_with_dumps_and_a_duration():
    target = Target()
    dumps = "continuous_dump_config { dump_phase_ms: 0 dump_interval_ms: 100 }"
    attachment = Attachment(config(f"{EVERYTHING} pid: {target.pid} {dumps}", "duration_ms: 300"))
    attachment.wait()
    report = attachment.capture.report()
    assert report["duration_ns"] >= 300e6 and report["dumps"][0]["name"] == "dump-1"


def test_limits_on_memory():
    target = Target()
    result = dowse(
        "attach", config(f"{EVERYTHING} pid: {target.pid} min_anonymous_memory_kb: 9999")
    )
    assert result.returncode == 2 and "min_anonymous_memory_kb" in result.stderr
    attachment = Attachment(config(f"{EVERYTHING} pid: {target.pid} max_heapprofd_memory_kb: 1"))
    attachment.wait()
    assert "memory" in attachment.capture.report()["guardrail"]


@needs_root
@pytest.mark.parametrize(
    "fields, leaked",
    [
        ("process_cmdline: '/system/bin/service@2.0'", 11),
        ("native_binary_name: 'service' no_running: true", 10),
        ("process_cmdline: 'serv*' no_startup: true", 1),
    ],
)
def test_targets_in_the_daemon(fields, leaked):
    inside = Namespace().enter
    shutil.copy(build("puppet"), "service")
    running = Target("./service", wrapper=inside)
    daemon = Daemon(config(EVERYTHING + fields), wrapper=inside)
    daemon.await_words("is being written")
    later = Target("./service", wrapper=inside)
    wanted = {11: [running.pid, later.pid], 10: [later.pid], 1: [running.pid]}[leaked]
    wait_for(lambda: ctl("list")[0]["pids"] == wanted)
    running.do("leak 1")
    later.do("leak 10")
    daemon.finish()
    assert captures()[0].leaked() == leaked
