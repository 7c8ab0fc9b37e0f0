"""Selections, the text report and the exports."""

import os
import re
import shlex
import shutil

from harness import DOWSE, Puppet, build, execute, record, succeed


def test_the_summary_names_the_users_line_and_a_command_that_works():
    summary = record(build("baseline"), options=[]).result.stderr
    assert re.search(r"400 KiB +100.0% +LeakHere +program.h:\d+", summary)
    assert "exit 0" in summary and "█" in summary and "±" not in summary
    for _ in range(4):
        assert len(summary.splitlines()) <= 24
        words = shlex.split(summary.split("Next: dowse")[1])
        if words[0] == "view":
            break
        summary = succeed(DOWSE, *words)
    assert words[:2] == ["view", "test.dowse"]


def test_sampled_figures_have_error_bars():
    assert re.search(
        r"± \d+% .*ReplaceBlocks", record(build("churn"), 100000, options=["--interval=4K"]).text()
    )


def test_json_has_the_promised_keys():
    report = record(build("baseline")).report()
    expected = {
        "complete": True,
        "exact": True,
        "warnings": [],
        "metric": "peak",
        "unit": "bytes",
        "total": 409600,
    }
    assert expected.items() <= report.items()
    expected = {
        "id": 1,
        "parent": None,
        "command": str(build("baseline")),
        "ending": "exit 0",
        "heap_visible": True,
        "allocated_bytes": 509600,
        "allocations": 200,
        "peak_bytes": 409600,
        "live_bytes": 409600,
        "dropped_records": 0,
        "buffer_overran": False,
    }
    assert expected.items() <= report["processes"][0].items()
    assert {"function", "file", "line", "value", "error"} <= report["sites"][0].keys()


def test_selecting_by_time():
    with Puppet("--exact") as puppet:
        puppet.do("keep 900000", "leak 1000").wait_until_booked(1000)
        moment = f"{puppet.capture.report()['duration_ns']}ns"
        puppet.do("release", "leak 20").wait_until_booked(1020)
        capture = puppet.finish()
    assert capture.leaked("--at", moment) == 1000
    assert capture.sites("--at", moment)["Keep"]["value"] == 900000
    assert capture.sites("--metric=allocated", "--to", moment)["LeakHere"]["value"] == 1000
    assert capture.sites("--metric=allocated", "--from", moment)["LeakHere"]["value"] == 20
    assert "highest tick" in capture.text("--from", moment)
    assert capture.report("--to", moment)["total"] == capture.report()["total"]


def test_selecting_by_thread_and_function():
    with Puppet("--exact") as puppet:
        capture = puppet.do("leak 1", "thread first", "thread second", "thread second").finish()
    assert capture.leaked("--thread=first") == 5000
    assert capture.leaked("--thread=second") == 10000
    assert capture.leaked("--thread", puppet.pid) == 1
    assert capture.leaked("--focus=^Worker$", "--heap=malloc") == 15000
    assert capture.sites("--metric=live", "--skip=Leak")["Worker"]["value"] == 15000
    libraries = capture.report("--by=library", "--metric=live", "--focus=LeakHere")["groups"]
    assert [(row["name"], row["value"]) for row in libraries] == [(str(build("puppet")), 15001)]


def test_a_capture_needs_no_binaries_and_holds_no_secrets():
    capture = record(shutil.copy(build("baseline"), "./gone"), env={"PASSWORD": "swordfish"})
    os.remove("gone")
    assert capture.leaked() == 409600
    payload = capture.path.read_bytes()
    frames = [b"\x28\xb5\x2f\xfd" + part for part in payload.split(b"\x28\xb5\x2f\xfd")[1:]]
    unpacked = b"".join(execute("zstd", "-dcf", input=frame, text=False).stdout for frame in frames)
    assert b"LeakHere" in unpacked and b"swordfish" not in unpacked


def test_text_from_the_program_stays_text():
    name = os.fsdecode(b"./a\x1b[2J\n;\xff b")
    shutil.copy(build("puppet"), name)
    succeed("strip", name)
    with Puppet("--exact", program=name) as puppet:
        capture = puppet.do("thread \x1b]0;x\x07", "leak 900000").finish()
    for text in (
        puppet.said,
        capture.text("--by=thread"),
        capture.text("--by=library"),
        capture.text("--by=process"),
    ):
        assert not re.search("[\x00-\x09\x0b-\x1f]", text) and "\\x1b" in text
    assert sum(capture.stacks().values()) == capture.report()["total"]
