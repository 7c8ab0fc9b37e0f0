"""The event API, through the scenes of programs/events.cc."""

import re
import subprocess

import pytest
from harness import DOWSE, LIBRARIES, LINK, ROOT, build, dowse, record, succeed

SCENES = ["values", "files", "threads", "fork", "heaps", "code", "samples", "labels", "misuse"]


def play(scene, *options):
    return record(build("events", *LINK), scene, options=options or ["--exact"])


def by(rows, key):
    return {row[key]: row for row in rows}


def groups(capture, *selection):
    return {g["name"]: g["value"] for g in capture.report("--by=label", *selection)["groups"]}


@pytest.mark.parametrize("scene", SCENES)
def test_with_no_collector(scene):
    assert succeed(build("events", *LINK), scene).startswith("0 " if scene == "values" else "")


@pytest.mark.parametrize("options", [["--exact"], ["--no-heap"], ["--cpu", "--wall"]])
def test_recorded_values(options):
    capture = play("values", *options)
    is_recording, cpu, start, end = map(int, capture.result.stdout.split())
    report = capture.report("--events")
    (process,) = report["processes"]
    start, end = start - report["monotonic_start_ns"], end - report["monotonic_start_ns"]
    assert is_recording and process["flawed_events"] == 0
    assert {(e["pid"], e["tid"], e["cpu"]) for e in report["events"]} == {
        (process["pid"], process["pid"], cpu)
    }
    assert by(report["marks"], "name")["query"] == {
        "group": "db",
        "name": "query",
        "count": 100,
        "total_ns": 5_050_000,
        "median_ns": 50_000,
        "p99_ns": 99_000,
        "max_ns": 100_000,
    }
    queries = [e for e in report["events"] if e.get("name") == "query"]
    assert [(e["time_ns"] - start, e["duration_ns"], e["message"]) for e in queries] == [
        (i, 1000 * i, "größe") for i in range(1, 101)
    ]
    (span,) = (e for e in report["events"] if e.get("name") == "request")
    slack = 100_000  # Spans are timed by another clock.
    assert start - slack < span["time_ns"] and span["time_ns"] + span["duration_ns"] < end + slack
    assert span["duration_ns"] > 19e6 and (span["group"], span["message"]) == ("net", "GET /")
    assert report["logs"] == [
        {"severity": "warning", "domain": "cache", "count": 1, "last_message": "nearly full"}
    ]
    assert report["metadata"] == [{"key": "build", "value": "1.2.3"}]
    counters = {
        c["name"]: (c["description"], c["min"], c["max"], c["last"]) for c in report["counters"]
    }
    assert counters == {
        "depth": ("Waiting jobs", 3, 9, 4),
        "bytes": ("", -(2**63), -(2**63), -(2**63)),
        "load": ("Share of time", 0.25, 0.25, 0.25),
    }
    assert re.search(r"100 .*5.05 ms +50.0 µs +99.0 µs .*query", capture.text())


def test_embedded_files():
    capture = play("files", "--buffer=64K", "--when-full=wait")
    expected = {
        "memory": (bytes(range(251)) * 12000)[:3_000_001],
        "empty": b"",
        "file": build("events", *LINK).read_bytes(),
        "pipe": b"piped",
    }
    for name, content in expected.items():
        assert succeed(DOWSE, "report", capture.path, "--extract", name, text=False) == content
    assert all(file["complete"] for file in capture.report()["files"])
    missing = dowse("report", capture.path, "--extract=nothing")
    assert missing.returncode == 2 and "nothing" in missing.stderr


def test_threads_that_exit_lose_nothing():
    capture = play("threads")
    report = capture.report()
    assert report["marks"][0]["count"] == 64 * 5000 and report["logs"][0]["count"] == 64
    counters = {c["name"]: c["last"] for c in report["counters"] if c["group"] == "thread"}
    assert counters == {str(index): index for index in range(64)}
    assert groups(capture, "--heap=shared", "--metric=live") == {
        "parity=odd": 3200,
        "parity=even": 3200,
    }


def test_across_fork():
    capture = play("fork")
    report = capture.report()
    parent, child = (process["pid"] for process in report["processes"])
    last = {(c["name"], c["pid"]): c["last"] for c in report["counters"]}
    assert (last["depth", parent], last["depth", child]) == (1, 2)
    assert last["id", parent] != last["id", child]
    assert report["marks"][0]["count"] == 2
    assert capture.report("--heap=pool", "--metric=live", "--pid", child)["total"] == 20
    assert capture.leaked("--label=tenant=acme", "--pid", child) == 2000


def test_custom_heaps():
    capture = play("heaps")
    report = capture.report("--heap=pool", "--metric=live")
    assert report["heaps"] == ["malloc", "pool", "gpu"]
    assert [(s["function"], s["value"]) for s in report["sites"]] == [("FromPool", 5_000_000)]
    assert capture.report("--heap=pool")["total"] == 10_000_000
    assert report["processes"][0]["unmatched_frees"] == 1
    assert capture.stacks("--heap=gpu") == {("outer.lua", "inner.lua"): 1 << 20}
    assert "FromPool" not in capture.sites("--metric=allocated")
    unknown = dowse("report", capture.path, "--heap=arena")
    assert unknown.returncode == 2 and "pool" in unknown.stderr


def test_custom_heaps_are_sampled():
    report = play("heaps", "--interval=4K", "--seed=1").report("--heap=pool", "--metric=live")
    assert 0 < report["error"] < 500_000 and abs(report["total"] - 5_000_000) < 2 * report["error"]


def test_code_that_is_replaced_keeps_both_names():
    sites = play("code", "--cpu").report("--metric=cpu")["sites"]
    assert {site["function"] for site in sites[:2]} == {"first_loop", "second_loop"}


def test_supplied_samples():
    assert play("samples").stacks("--metric=cpu") == {
        ("root.py", "leaf.py"): 7_000_000,
        ("root.py",): 5_000_000,
    }


def test_labels_tag_heap_and_cpu_samples():
    capture = play("labels", "--exact", "--cpu")
    assert groups(capture, "--metric=live", "--focus=LeakHere") == {
        "tenant=acme": 1000,
        "route=/pay,tenant=acme": 200,
        "[no label]": 34,
    }
    assert groups(capture, "--metric=cpu")["tenant=acme"] == pytest.approx(200e6, rel=0.15)
    assert capture.leaked("--label=tenant=acme") == 1200


def test_misuse_is_counted_and_harmless():
    capture = play("misuse")
    report = capture.report()
    assert report["complete"] and report["processes"][0]["flawed_events"] == 16
    assert {mark["name"] for mark in report["marks"]} == {"", "latin", "x" * 128, "\x1b[31mred"}
    assert "16 calls" in capture.warnings()
    for text in (capture.result.stderr, capture.text(), capture.text("--events")):
        assert "red" in text and not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)


def test_the_example_is_c99():
    succeed("gcc", "-std=c99", "-pedantic", "-Wall", "-Werror", ROOT / "examples/events.c", *LINK)
    capture = record("./a.out", options=["--cpu"])
    assert capture.report()["marks"][0]["count"] == 200
    assert groups(capture, "--metric=allocated", "--focus=Checksum") == {
        "tenant=acme": 45_000_000,
        "tenant=zeta": 15_000_000,
    }


def test_the_wrappers_are_cxx11():
    header = ROOT / "include/dowse/dowse.hpp"
    subprocess.run(
        [
            "g++",
            "-std=c++11",
            "-pedantic-errors",
            "-fsyntax-only",
            LINK[0],
            "-include",
            header,
            "-xc++",
            "/dev/null",
        ],
        check=True,
    )


def test_the_library_needs_only_libc():
    needed = re.findall(r"NEEDED +(\S+)", succeed("objdump", "-p", LIBRARIES / "libdowse.so"))
    assert needed == ["libc.so.6"]
