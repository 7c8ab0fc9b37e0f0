"""Files that other tools wrote, whole and broken."""

import gzip
import random
import re
from pathlib import Path

import pytest
from harness import DOWSE, Capture, build, dowse, record, succeed
from peers import SYSCAPS, export, imported, needs, per_function, pprof_totals, record_everything

FOLDED = b"main;std::map<int, int>::at 30\nmain;caf\xc3\xa9 au lait 12\nmain 5\n"
STACKS = {("main", "std::map<int, int>::at"): 30, ("main", "café au lait"): 12, ("main",): 5}
GO_PROGRAM = """package main
import ("os"; "runtime"; "runtime/pprof"; "time")
var kept [][]byte
//go:noinline
func keep() { kept = append(kept, make([]byte, 4096)) }
func main() {
    runtime.MemProfileRate = 1
    cpu, _ := os.Create("cpu.pb.gz")
    pprof.StartCPUProfile(cpu)
    for i := 0; i < 100; i++ { keep() }
    for end := time.Now().Add(300 * time.Millisecond); time.Now().Before(end); {}
    pprof.StopCPUProfile()
    runtime.GC()
    heap, _ := os.Create("heap.pb.gz")
    pprof.WriteHeapProfile(heap)
    for _, kind := range pprof.Profiles() {
        for debug, suffix := range []string{".1.txt", ".2.txt"} {
            text, _ := os.Create(kind.Name() + suffix)
            kind.WriteTo(text, debug + 1)
        }
    }
}
"""
C_PROGRAM = """#include <stdlib.h>
#include <time.h>
void* volatile block;
void keep(void) { block = malloc(1 << 20); }
void burn(void) { while (clock() < 150000) for (volatile int i = 0; i < 5000000; ++i); }
int main(void) { for (int i = 0; i < 10; ++i) keep(); burn(); }
"""


def process_of(report, pid):
    (process,) = (process for process in report["processes"] if process["pid"] == pid)
    keys = ["command", "allocations", "allocated_bytes", "live_bytes", "peak_bytes"]
    return [process[key] for key in keys]


def values(capture, metric):
    return {name: site["value"] for name, site in capture.sites("--metric", metric).items()}


def try_import(data):
    Path("foreign").write_bytes(data)
    Path("out.dowse").write_text("old")
    return dowse("import", "foreign", "-o", "out.dowse", errors="replace")


def assert_refused(data, words):
    result = try_import(data)
    assert result.returncode == 2 and words in result.stderr, result.stderr
    assert Path("out.dowse").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["foreign", "out.dowse"]


def converted(path, program):
    """Does what the refusal of that file says."""
    result = dowse("import", path, "-o", "out.dowse")
    command, output = re.search(r"`([^`]* > (out\S+))`", result.stderr).groups()
    succeed("sh", "-c", command.replace("PROGRAM", str(program)).replace("FILE", str(path)))
    return imported(output)


def test_sysprofs_heap():
    capture = imported(SYSCAPS / "heap.syscap")
    assert process_of(capture.report(), 265) == ["./heap", 112, 1065276, 10300, 1058876]
    allocated = {"big": 1048576, "leak_small": 10000, "churn": 6400, "zeroed": 300}
    assert values(capture, "allocated") == allocated
    assert values(capture, "live") == {"leak_small": 10000, "zeroed": 300}
    files = {file["name"]: file["bytes"] for file in capture.report()["files"]}
    assert files == {"/proc/mounts": 97, "/proc/260/mountinfo": 141, "/proc/265/mountinfo": 141}
    assert b"spawn-env=" in (SYSCAPS / "heap.syscap").read_bytes()
    assert "spawn-env=" not in str(capture.report())


def test_sysprofs_samples_and_events():
    capture = imported(SYSCAPS / "cpu-events.syscap")
    report = capture.report()
    assert process_of(report, 272) == ["./mixed", 2, 200, 0, 100]
    stacks = capture.stacks("--metric=cpu")
    assert sum(stacks.values()) == 66e6
    assert [ns for stack, ns in stacks.items() if stack[-3:] == ("main", "outer", "hot")] == [63e6]
    marks = {mark["name"]: (mark["count"], mark["total_ns"]) for mark in report["marks"]}
    assert marks == {"main": (5, 10000), "worker": (5, 10000)}
    counters = {c["name"]: (c["count"], c["min"], c["last"]) for c in report["counters"]}
    assert counters == {"main": (5, 0, 4), "worker": (5, 0, 4)}
    assert [(log["severity"], log["count"]) for log in report["logs"]] == [("info", 2)]


def test_each_of_sysprofs_frames():
    capture = imported(SYSCAPS / "all-frames.syscap")
    report = capture.report()
    assert process_of(report, 100) == ["toy --all", 3, 4396, 4296, 4296]
    assert values(capture, "allocated") == {"make_node": 4196, "jit_leaf": 200}
    assert capture.stacks("--metric=cpu") == {
        ("main", "compute"): 6e6,
        ("main", "jit_caller", "jit_leaf"): 3e6,
        ("main", "compute", "toy_kernel"): 1e6,
    }
    assert [counter["last"] for counter in report["counters"]] == [*range(0, 80, 10), 2.5]
    assert {m["name"]: m["total_ns"] for m in report["marks"]} == {"span": 2e6, "instant": 0}
    assert report["logs"][0]["severity"] == "warning"
    assert report["metadata"] == [{"key": "toy-meta", "value": "k=v"}]
    assert capture.text("--extract=/toy/note.txt") == "hello world\n"


@needs("go")
def test_profiles_of_a_go_program():
    Path("main.go").write_text(GO_PROGRAM)
    succeed("go", "build", "main.go", env={"GOCACHE": str(DOWSE.parents[1] / "go-cache")})
    succeed("./main")
    for name, metric, index in [
        ("heap.pb.gz", "live", "inuse_space"),
        ("heap.pb.gz", "allocations", "alloc_objects"),
        ("cpu.pb.gz", "cpu", "cpu"),
    ]:
        totals = per_function(imported(name).stacks("--metric", metric))
        assert totals == pprof_totals(name, index) and totals["main.main"] > 0
    heap = imported("heap.pb.gz")
    assert heap.report()["metric"] == "live" and heap.sites()["main.keep"]["line"] == 5
    assert heap.report()["processes"][0]["peak_bytes"] is None
    texts = list(Path().glob("*.txt"))
    assert len(texts) >= 12
    for path in texts:
        result = dowse("import", path, "-o", "out.dowse")
        assert result.returncode == 2 and "without `debug=`" in result.stderr, path
    assert converted("heap.1.txt", "main").sites()["main.keep"] == heap.sites()["main.keep"]


@needs("go", "jeprof")
@pytest.mark.parametrize(
    "library, settings, function, value",
    [
        ("libtcmalloc.so.4", {"HEAPPROFILE": "old"}, "keep", 10 << 20),
        ("libprofiler.so.0", {"CPUPROFILE": "old.prof"}, "burn", None),
        (
            "libjemalloc.so.2",
            {"MALLOC_CONF": "prof:true,prof_final:true,lg_prof_sample:0,prof_prefix:old"},
            "keep",
            10 << 20,
        ),
    ],
    ids=["gperftools heap", "gperftools cpu", "jemalloc"],
)
def test_the_command_that_is_named_converts_an_older_profile(library, settings, function, value):
    Path("main.c").write_text(C_PROGRAM)
    succeed("gcc", "-g", "main.c", "-o", "main")
    succeed("./main", env={"LD_PRELOAD": library, **settings})
    (path,) = Path().glob("old.*")
    site = converted(path, "./main").report()["sites"][0]
    assert site["function"].startswith(function) and value in (None, site["value"])


@pytest.mark.parametrize(
    "numbers, factor",
    [
        ((0.45, 0.4, 0.15), 1e3),
        ((4.5e-7, 4e-7, 1.5e-7), 1e9),
        ((2.25, 2, 0.75), 1e3),
        ((450000.25, 400000, 150000), 1),
    ],
)
def test_fractions_keep_their_shares(numbers, factor):
    result = try_import(b"main;a %r\nmain;b %r\nmain;c %r\n" % numbers)
    assert list(Capture("out.dowse").stacks().values()) == [round(n * factor) for n in numbers]
    assert (f"multiplied by {factor:g}" in result.stderr) == (factor != 1)


@pytest.mark.parametrize(
    "stacks",
    [
        {"main": 5, "operator new(unsigned long)": 4, "[no stack]": 3},
        {"<module> (a.py:1)": 5, "void f<int, long>(int) const": 2},
        {"Thread 1;worker 2": 5, "Thread 2;main": 2},
        {"12:00:01;main": 5, "12:00:02;main": 2},
        {"goroutine profile: total;main": 5, "v 10400;main": 2},
    ],
)
def test_odd_names_are_still_stacks(stacks):
    result = try_import("".join(f"{stack} {n}\n" for stack, n in stacks.items()).encode())
    assert result.returncode == 0, result.stderr
    assert {";".join(stack): n for stack, n in Capture("out.dowse").stacks().items()} == stacks


@pytest.mark.parametrize(
    "data",
    [
        FOLDED,
        FOLDED.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + FOLDED.rstrip(),
        b"\n# comment\n" + FOLDED.replace(b"\n", b"  \n\n \t\n"),
        FOLDED.replace(b" 30", b"\t10\nmain;std::map<int, int>::at   20.0"),
        gzip.compress(FOLDED),
    ],
    ids=["clean", "crlf", "bom", "blanks", "repeats", "gzip"],
)
def test_folded_stacks_read_the_same_however_they_were_saved(data):
    assert try_import(data).returncode == 0
    assert Capture("out.dowse").stacks() == STACKS and Capture("out.dowse").report()["complete"]


@pytest.mark.parametrize(
    "data, words",
    [
        (b"", "is empty"),
        (FOLDED + b"main;oops\n" + FOLDED, "line 4 does not end in a number"),
        (b"main -3\n", "has the value -3 on line 1"),
        (b"main;work 0x10\n", "line 1 does not end in a number"),
        (b"main;a 10 20\nmain;b 5 0\n", "two numbers"),
        (b"main; 10; 20\nwork; 5; 0\n", "two numbers"),
        (b"name,bytes\nmain,10\n", "line 1 does not end in a number"),
        (b"main, 10\nwork, 20\n", "a log or a table"),
        (b"main\tapp.cc\t10\n", "a log or a table"),
        (b"MemTotal: 10\nMemFree: 5\n", "a log or a table"),
        (b"listening on port 80\nretrying; attempt 2\n", "a log or a table"),
        (b"2027-01-01T10:00:00Z a=1;b=2 took 5\n", "start with a time"),
        (b"app 7  27.005152: 250000 cpu-clock: \n\t11a9 f+0x8 (/app)\n", "stackcollapse-perf.pl"),
        (b"PERFILE2" + bytes(96), "perf script report stackcollapse"),
        (b"Attaching 1 probe...\n\n@[\n    f+1\n    main+8\n]: 3\n", "stackcollapse-bpftrace.pl"),
        (b"\n\n      app`f+0x1\n      app`main+0x8\n        3\n", "DTrace"),
        (b"desc: (none)\ncmd: ./app\ntime_unit: i\n", "massif"),
        (b"# callgrind format\nversion: 1\ncreator: callgrind\n", "callgrind"),
        (b"v 10400 3\nX ./app\n", "heaptrack_print"),
        (FOLDED.decode().encode("utf-16"), "UTF-16"),
        (b'{"traceEvents": []}', "is JSON"),
        (b"\x7fELF\2\1\1\0", "is a program"),
        (random.Random(1).randbytes(10000), "is not a Perfetto trace"),
        (b"\x5e\x97\xca\xfd\1\1", "cut off"),
        (b"\x1f\x8b\x08" + bytes(7) + b"\xff" * 100, "corrupt compressed data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_profile(data, words):
    assert_refused(data, words)


@pytest.mark.parametrize("packer", ["gzip", "zstd"])
def test_a_compression_bomb(packer):
    bomb = succeed("sh", "-c", f"yes 'a 1' | head -c 100M | {packer}", text=False)
    assert_refused(bomb * 100, "compression bomb")


@pytest.mark.parametrize("name", ["a.pftrace", "a.syscap", "a.pb.gz"])
def test_a_file_that_is_cut_off_never_passes_for_whole(name):
    data = export(record_everything(), name).read_bytes()
    for length in random.Random(1).sample(range(len(data)), 25):
        result = try_import(data[:length])
        if result.returncode == 0:
            report = Capture("out.dowse").report()
            assert not report["complete"] and "warning" in result.stderr, length
        else:
            assert result.returncode == 2 and Path("out.dowse").read_text() == "old", result.stderr


@pytest.mark.parametrize("name", ["a.pftrace", "a.syscap", "a.pb.gz"])
def test_a_corrupt_file_gives_an_error_or_a_capture(name):
    data = export(record(build("names")), name).read_bytes()
    data = gzip.decompress(data) if name.endswith("gz") else data
    chance = random.Random(1)
    for _ in range(40):
        broken = bytearray(data)
        for place in chance.sample(range(len(data)), 5):
            broken[place] = chance.randrange(256)
        status = try_import(broken).returncode
        assert status == 2 or (status == 0 and Capture("out.dowse").is_readable())
