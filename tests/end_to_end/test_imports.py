"""Files that other tools wrote, whole and broken."""

import gzip
import random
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
}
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
    succeed("go", "run", "main.go", env={"GOCACHE": str(DOWSE.parents[1] / "go-cache")})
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
