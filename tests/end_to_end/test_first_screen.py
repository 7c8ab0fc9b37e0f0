"""What a report says first, in a terminal."""

import os
import pty
import re
import shlex
import termios
from pathlib import Path

import pytest
from harness import DOWSE, LINK, Capture, build, execute, record, succeed, wait_for
from running import Redis, start


def scene(*words, options=("--exact",)):
    return record(build("scenes", *LINK), *words, options=options)


def on_a_terminal(width, *words):
    ours, its = pty.openpty()
    termios.tcsetwinsize(its, (50, width))
    execute(DOWSE, *words, capture_output=False, stdout=its, env={"NO_COLOR": "1"})
    return os.read(ours, 1 << 16).decode().splitlines()


def test_the_header_has_rss_beside_the_heap():
    text = scene("untouched").text()
    assert re.search(r"peak +128 MiB.*\n +rss +\d\.\d\d MiB .*untouched", text)
    assert re.search(r"in \d+ calls, \d+% of them temporary", text)
    assert "[libstdc++'s start-up pool]" in text


def test_a_wrapper_is_known_by_its_behaviour():
    capture = scene("wrapper")
    assert capture.report()["sites"][0]["function"] == "Client<9>"
    assert re.search("Passed over .*: Make\\b", capture.text())
    assert capture.report("--keep=^Make$")["sites"][0]["function"] == "Make"
    # With two calls from one place, it is a site like any other.
    assert scene("calls").report()["sites"][0]["function"] == "Make"


def test_redis_is_not_answered_with_its_string_library():
    with Redis([]) as redis:
        succeed(*redis.load, "-t", "set", "-n", 20_000, "-r", 1_000_000, "-d", 500, "-P", 50)
    assert not re.search("sds|alloc|StringObject", Capture().report()["sites"][0]["function"])


@pytest.mark.parametrize("width", [60, 80, 160])
def test_a_long_name_keeps_its_method_and_fits(width):
    capture = scene("template")
    assert "std::__cxx11::basic_string<char" in capture.report()["sites"][0]["function"]
    lines = on_a_terminal(width, "report", capture.path)
    (row,) = [line for line in lines if "app::" in line]
    assert "::Put" in row and len(row) <= width
    assert ("<std::string, std::map<std::string, std::vector<std::string>>>" in row) == (width > 99)


def test_noise_is_folded():
    capture = record(build("service"), options=["--interval=512K"], input="serve\n")
    rows = capture.text().partition("Peak by site")[2].partition("\n\n")[0].splitlines()
    assert re.search(r"\(\d+ others?\)", rows[-1])
    assert not [row for row in rows[:-1] if re.search(r"^ +\d+ B +± [\d.]+ [KM]iB", row)]


def test_a_process_has_its_title_and_no_stub():
    script = f"{build('versions')}; {build('scenes', *LINK)} title; true"
    run = start(DOWSE, "run", "-o", "test.dowse", "--", "sh", "-c", script)
    capture = Capture()
    wait_for(lambda: capture.is_readable() and "shop: cashier" in capture.text())
    run.communicate("\n")
    rows = [line for line in capture.text().splitlines() if re.search(r" pid \d+ ", line)]
    assert len(rows) == 3 and rows[0].endswith("shop: cashier")


def test_next_keeps_the_selection():
    capture = record(build("service"), input="serve\n")
    selection = ["--metric=allocated", "--focus=Answer|Remember", "--from=1ms"]
    words = shlex.split(capture.text(*selection).rpartition("Next: dowse ")[2])
    assert succeed(DOWSE, *words) == capture.text(*selection, "--tree")


def test_missing_symbols_are_said_with_the_way_to_get_them():
    rows = "create table t as select randomblob(100) from generate_series(1, 50000)"
    capture = record("sqlite3", ":memory:", rows)
    library = Path(capture.report()["sites"][0]["library"])
    build_id = re.search(r"Build ID: (\w+)", succeed("readelf", "-n", library))[1]
    assert f"{library} (build id {build_id})" in capture.text()
    assert "DEBUGINFOD_URLS=https://debuginfod.debian.net" in capture.text()
