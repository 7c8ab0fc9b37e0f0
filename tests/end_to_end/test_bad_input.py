"""Each mistake gets one clear line and the documented status, and costs nothing that was there."""

import os
import random
import shutil
from pathlib import Path

import pytest
from harness import DOWSE, Capture, Puppet, build, dowse, execute, record


def assert_refused(result, status, cause):
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (status, "")
    assert line.startswith("dowse: ") and cause in line


@pytest.mark.parametrize(
    "words, status, cause",
    [
        ("-- no-such-command", 127, "not found"),
        ("-- ./missing", 127, "No such file"),
        ("-- ./notes.txt", 126, "Permission denied"),
        ("-- /", 126, "Permission denied"),
        ("-- ./windows.sh", 127, "line endings"),
        ("", 125, "no command"),
        ("-o missing/x.dowse -- touch ran", 125, "missing/x.dowse"),
        ("-o . -- touch ran", 125, "directory"),
        ("--interval 12Q -- touch ran", 125, "12Q"),
        ("--interval 0 -- touch ran", 125, "between"),
        ("--interval=-4K -- touch ran", 125, "-4K"),
        ("--buffer 1T -- touch ran", 125, "between"),
        ("--duration soon -- touch ran", 125, "soon"),
        ("--when-full panic -- touch ran", 125, "panic"),
        ("--exact --interval 4K -- touch ran", 125, "--exact"),
        ("--frobnicate -- touch ran", 125, "--frobnicate"),
        ("-o notes.txt -- no-such-command", 127, "not found"),
    ],
)
def test_run(words, status, cause):
    Path("notes.txt").write_text("precious")
    Path("windows.sh").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    os.chmod("windows.sh", 0o755)
    assert_refused(dowse("run", *words.split()), status, cause)
    assert sorted(os.listdir()) == ["notes.txt", "windows.sh"]
    assert Path("notes.txt").read_text() == "precious"


@pytest.mark.parametrize("size", ["64K", "64k", "64 KiB", "64kb", "65536", "0.0625M"])
def test_sizes_as_people_type_them(size):
    report = record(build("baseline"), options=["--interval", size]).report()
    assert report["processes"][0]["mean_interval"] == 65536


def test_the_default_name_never_overwrites():
    # The command's pid will be one of the next few.
    script = f"for i in $(seq $$ $(($$ + 2000))); do echo old >true.$i.dowse; done; exec {DOWSE} run true"
    assert execute("bash", "-c", script).returncode == 0
    (new,) = (path for path in Path().iterdir() if path.read_bytes() != b"old\n")
    assert len(os.listdir()) == 2002 and Capture(new).report()["complete"]


def test_a_capture_in_progress_is_protected():
    with Puppet() as puppet:
        assert_refused(dowse("run", "-o", "test.dowse", "--", "true"), 125, "another dowse")
        assert_refused(dowse("symbolize", "test.dowse"), 2, "still being written")
        assert puppet.finish().report()["complete"]


def test_dowse_works_from_an_awkward_path():
    for part in ("bin/dowse", "lib/libdowse-preload.so"):
        Path("my tools: 1", part).parent.mkdir(parents=True)
        shutil.copy(DOWSE.parent.parent / part, Path("my tools: 1", part))
    execute("my tools: 1/bin/dowse", "run", "-o", "test.dowse", "--", build("baseline"))
    assert Capture().leaked() == 409600


READERS = [["report"], ["report", "--json"], ["export", "--format=folded", "-o-"], ["symbolize"]]


@pytest.mark.parametrize("reader", READERS, ids=" ".join)
@pytest.mark.parametrize(
    "spoil, cause",
    [
        (lambda good: b"", "empty"),
        (lambda good: b"hello, world\n" * 5, "not a dowse capture"),
        (lambda good: good[:30], "cut off"),
        (lambda good: good.replace(b"\r\n", b"\n"), "as text"),
        (lambda good: good[:12] + b"\x63" + good[13:], "newer dowse"),
    ],
)
def test_not_a_capture(reader, spoil, cause):
    capture = record("true")
    capture.path.write_bytes(spoil(capture.path.read_bytes()))
    assert_refused(dowse(*reader, capture.path), 2, cause)


@pytest.mark.parametrize(
    "words, cause",
    [
        ("report missing.dowse", "No such file"),
        ("report .", "directory"),
        ("report test.dowse --pid 1", "no process 1"),
        ("report test.dowse --thread nobody", "no thread"),
        ("report test.dowse --heap arena", "no heap"),
        ("report test.dowse --focus (", "regular expression"),
        ("report test.dowse --at 1h", "past the end"),
        ("report test.dowse --from 2s --to 1s", "later"),
        ("report test.dowse --metric bytes", "bytes"),
        ("export test.dowse --format folded -o test.dowse", "overwrite"),
        ("export test.dowse --format folded -o /dev/full", "No space"),
        ("symbolize test.dowse --debug-dir missing", "not a directory"),
        ("./program", "dowse run -- ./program"),
    ],
)
def test_other_commands(words, cause):
    capture = record(build("baseline"))
    assert_refused(dowse(*words.split()), 2, cause)
    assert capture.leaked() == 409600


def test_a_cut_or_damaged_capture_says_so():
    with Puppet("--exact") as puppet:
        puppet.do("leak 777").wait_until_booked(777)
        sound_bytes = puppet.capture.path.stat().st_size
        capture = puppet.do("churn 1000").finish()
    whole, chance = capture.path.read_bytes(), random.Random(1)
    for _ in range(20):
        at = chance.randrange(sound_bytes, len(whole))
        for spoiled in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x40]) + whole[at + 1 :]):
            capture.path.write_bytes(spoiled)
            assert not capture.report()["complete"] and "incomplete" in capture.text()
            assert capture.leaked() == 777
