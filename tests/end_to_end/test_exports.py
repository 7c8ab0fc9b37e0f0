"""Each export, read by the real tool and by `dowse import`."""

import re
from pathlib import Path

import pytest
from harness import DOWSE, LINK, build, dowse, execute, record, succeed
from peers import (
    Syscap,
    Trace,
    bits_of,
    export,
    imported,
    needs,
    needs_libsysprof,
    per_function,
    pprof,
    pprof_totals,
    record_everything,
)

HEAP_METRICS = ["peak", "live", "allocated", "allocations", "temporary"]
SAMPLING = [["--exact"], ["--interval=4K"]]


def totals(capture, metric, *selection):
    return per_function(capture.stacks(f"--metric={metric}", *selection))


def assert_close(found, expected, slack):
    for function in {*found, *expected}:
        assert abs(found[function] - expected[function]) <= slack, function


def assert_same_time(counts, capture, period):
    """Samples are whole, so each stack's time is rounded to the period."""
    stacks = capture.stacks("--metric=cpu")
    times = per_function({stack: count * period for stack, count in counts.items()})
    assert times["Spin"] > 50e6
    assert_close(times, per_function(stacks), period * len(stacks) / 2)


@needs("trace-query")
def test_trace_processor_agrees_with_the_report():
    capture = record_everything()
    trace = Trace(export(capture, "out.pftrace"))
    assert trace.errors() == {}
    assert trace.heap() == capture.stacks("--metric=live")
    assert trace.heap("size > 0") == capture.stacks("--metric=allocated")
    assert trace.heap("count > 0", column="count") == capture.stacks("--metric=allocations")
    assert trace.heap(heap="pool") == capture.stacks("--metric=live", "--heap=pool")
    first = "(select min(ts) from heap_profile_allocation where heap_name = 'libc.malloc')"
    assert trace.heap(f"ts = {first}") == capture.stacks("--metric=peak")
    counts = trace.stacks("select callsite_id, count(*) from perf_sample group by 1")
    assert_same_time(counts, capture, capture.report("--metric=cpu")["total"] / counts.total())


@needs("trace-query")
def test_trace_processor_has_the_events_and_names():
    capture = record_everything()
    trace = Trace(export(capture, "out.pftrace"))
    (process,) = capture.report()["processes"]
    queries = "select count(*), sum(dur), min(category) from slice where name = 'query'"
    assert trace.rows(queries) == [(100, 5_050_000, "db")]
    depth = "select cast(value as int) from counter join counter_track t on t.id = track_id"
    assert trace.rows(f"{depth} where name like '%depth' order by ts") == [(3,), (9,), (4,)]
    assert trace.rows("select prio, msg from android_logs") == [(5, "nearly full")]
    assert (
        trace.value(f"select cmdline from process where pid = {process['pid']}")
        == process["command"]
    )
    assert trace.value("select count(*) from thread where name = 'spinner'") == 1
    site = capture.sites()["LeakHere"]
    lines = (
        "select distinct source_file, line_number from stack_profile_symbol where name = 'LeakHere'"
    )
    assert trace.rows(lines) == [(site["file"], site["line"])]


@needs("trace-query")
def test_trace_processor_has_each_process_of_a_tree():
    capture = record("sh", "-c", f"{build('events', *LINK)} fork; exec {build('baseline')}")
    trace = Trace(export(capture, "out.pftrace"))
    assert trace.errors() == {}
    for process in capture.report()["processes"]:
        assert trace.leaked(process["pid"]) == capture.leaked("--pid", process["pid"])
    assert sum(trace.heap().values()) == capture.report("--metric=live")["total"]


@needs("trace-query")
@pytest.mark.parametrize(
    "options, script, flag",
    [
        (["--buffer=32K", "--when-full=stop"], "churn 2000000", "buffer_overran"),
        (["--max-cpu=1ms"], "churn 20000000", "hit_guardrail"),
    ],
)
def test_flags_and_warnings_reach_the_trace_and_come_back(options, script, flag):
    capture = record(build("puppet"), options=["--exact", *options], input=script + "\n")
    trace = Trace(export(capture, "out.pftrace"))
    assert flag in trace.flags(capture.report()["processes"][0]["pid"])
    assert capture.warnings() == trace.warnings() != ""
    assert imported(trace.path).report()["warnings"] == capture.report()["warnings"]


@needs("go")
def test_pprof_names_the_program_of_an_imported_trace():
    # Its first allocation is libstdc++'s, before any of the program's code runs.
    program = build("versions", "-Wl,--no-as-needed")
    export(imported(export(record(program), "out.pftrace")), "out.pb.gz")
    assert f"File: {program.name}" in pprof("out.pb.gz", "-top")


@needs("go")
def test_go_pprof_agrees_with_the_report():
    capture = record_everything()
    export(capture, "out.pb.gz")
    for metric, index in [
        ("peak", "peak_space"),
        ("live", "inuse_space"),
        ("allocated", "alloc_space"),
        ("allocations", "alloc_objects"),
        ("cpu", "cpu"),
    ]:
        assert pprof_totals("out.pb.gz", index) == totals(capture, metric)


@needs("go")
def test_pprof_follows_the_conventions_of_go():
    capture = record_everything()
    heap = pprof(export(capture, "heap.pb.gz", "--metric=live"), "-raw")
    assert (
        "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes[dflt]\n"
        in heap
    )
    assert "PeriodType: space bytes" in heap and "tenant:[acme]" in heap
    build_id = re.search(r"Build ID: (\w+)", succeed("readelf", "-n", build("events", *LINK)))[1]
    assert re.search(rf"^1: .*events-\w+ {build_id}", heap, re.M)
    cpu = pprof(export(capture, "cpu.pb.gz", "--metric=cpu"), "-raw")
    assert "samples/count cpu/nanoseconds[dflt]\n" in cpu and "PeriodType: cpu nanoseconds" in cpu


@needs("go")
@pytest.mark.parametrize(
    "metric, index", [("peak", "peak_space"), ("live", "inuse_space"), ("allocated", "alloc_space")]
)
def test_go_pprof_shows_inlined_calls(metric, index):
    capture = record(build("names"))
    top = pprof(export(capture, "out.pb.gz", "--metric", metric), "-top", "-lines", "-unit=B")
    assert f"Type: {index}" in top
    assert f"of {capture.report('--metric', metric)['total']}B total" in top
    assert re.search(r"400000B .* shop::Basket<int>::Reserve .*names.cc:\d+ \(inline\)", top)


@needs("go")
def test_go_pprof_shows_warnings():
    assert "cut short" in pprof(export(record(build("odd_frames")), "out.pb.gz"), "-comments")


@needs_libsysprof
def test_libsysprof_agrees_with_the_report():
    capture = record_everything()
    syscap = Syscap(export(capture, "out.syscap"))
    for metric, stacks in syscap.heap().items():
        assert stacks == capture.stacks(f"--metric={metric}"), metric
    counts = syscap.samples()
    assert_same_time(counts, capture, capture.report("--metric=cpu")["total"] / counts.total())
    assert ("root.py", "leaf.py") in counts


@needs_libsysprof
def test_libsysprof_has_the_events():
    capture = record_everything()
    (process,) = capture.report()["processes"]
    pid, syscap = process["pid"], Syscap(export(capture, "out.syscap"))
    assert syscap.frames["process"] == [(pid, process["command"])]
    queries = [mark for mark in syscap.frames["mark"] if mark[2] == "query"]
    assert queries == [(pid, "db", "query", str(1000 * i), "größe") for i in range(1, 101)]
    assert (pid, "16", "cache", "nearly full") in syscap.frames["log"]
    assert (pid, "build", "1.2.3") in syscap.frames["metadata"]
    counters = syscap.counters()
    assert counters[pid, "depth"] == [3, 9, 4] and counters[pid, "load"] == [bits_of(0.25)]
    assert syscap.file("note") == b"hello"


@pytest.mark.parametrize("sampling", SAMPLING)
@pytest.mark.parametrize("name", ["out.pftrace", "out.syscap", "out.pb.gz"])
def test_export_and_import_keep_every_total(name, sampling):
    capture = record_everything(*sampling)
    copy = imported(export(capture, name))
    for metric in [*HEAP_METRICS, "cpu"]:
        before = capture.stacks(f"--metric={metric}")
        slack = 0 if sampling == ["--exact"] else len(before)
        assert_close(totals(copy, metric), per_function(before), slack)
    if name != "out.pb.gz":
        before, after = capture.report(), copy.report()
        for key in ["marks", "counters", "logs", "metadata", "files", "exact"]:
            assert after[key] == before[key], key
        assert after["error"] == pytest.approx(before["error"], abs=1)


@pytest.mark.parametrize("name", ["out.pftrace", "out.syscap"])
def test_export_and_import_keep_a_process_tree(name):
    capture = record("sh", "-c", f"{build('events', *LINK)} fork; exec {build('baseline')}")
    before, after = capture.report(), imported(export(capture, name)).report()
    keys = ["pid", "parent", "command", "ending", "allocated_bytes", "peak_bytes", "live_bytes"]
    assert [[p[key] for key in keys] for p in after["processes"]] == [
        [p[key] for key in keys] for p in before["processes"]
    ]
    assert after["total"] == before["total"]


@pytest.mark.parametrize("metric", ["peak", "allocations", "cpu"])
def test_folded_stacks_come_back(metric):
    capture = record_everything()
    copy = imported(export(capture, "out.folded", "--metric", metric))
    assert copy.stacks("--metric", metric) == capture.stacks("--metric", metric)


def test_the_extension_chooses_the_format_and_the_contents_tell_it_again():
    capture = record(build("baseline"))
    for name, words in [
        ("a.folded", "folded stacks"),
        ("a.PB.GZ", "pprof"),
        ("a.perfetto-trace", "Perfetto"),
        ("a.syscap", "Sysprof"),
    ]:
        export(capture, name).rename("nameless")
        assert words in imported("nameless").report()["imported_from"]
    result = dowse("export", capture.path, "-o", "a.svg")
    assert result.returncode == 2 and "--format" in result.stderr and not Path("a.svg").exists()


@pytest.mark.parametrize("name", ["old.pftrace", "old.syscap", "old.pb.gz", "old.folded"])
def test_a_failed_export_keeps_the_old_file(name):
    capture = record(build("many_stacks"), 5000)
    Path(name).write_text("old")
    limit = ["prlimit", "--fsize=4096", DOWSE]
    result = execute(*limit, "export", capture.path, "-o", name)
    assert result.returncode == 2 and "File too large" in result.stderr
    assert Path(name).read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == [name, "test.dowse"]
