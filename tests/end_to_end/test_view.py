"""The browser UI in real Chromium. Its figures must be those of the command line."""

import http.client
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import pytest
from harness import DOWSE, LINK, Capture, Puppet, build, dowse, record, source_of, succeed, wait_for
from harness import PYTHON, namesakes
from pages import ROW, serve
from running import start
from snapshots import Owners, Snapshot


def record_service(*options):
    return record(build("service"), options=options, input="serve\n")


def test_a_snapshot_is_shown_down_to_its_types(page):
    snapshot = Snapshot(Owners(build("owners"), "vector").pid)
    page.export()
    assert page.figures("#card-held") == [snapshot.facts["in_use_bytes"]]
    page("keyboard.press", "2")
    assert re.fullmatch(r"shapes \(global\)\d+% is Circle", page.rows("sites")[0][4])
    assert page.rows("holders")[0][0] == snapshot.facts["holders"][0]["bytes"]


def test_the_first_screen_is_the_answer_and_nothing_is_fetched(page):
    capture = record_service("--leaks")
    page.export()
    report = capture.report()
    assert page.figures("#card-peak") == [report["total"]]
    assert "exit 0" in page("textContent", "header")
    verdicts = capture.verdicts()
    for verdict, size, _, _, words, _ in page.rows("verdicts")[:3]:
        site = verdicts[re.match("Remember|Answer|MakeBuffer", words)[0]]
        assert (verdict, size) == (site["verdict"], site["bytes"]) and site["evidence"] in words
    rss = report["processes"][0]["rss"]
    assert page.rows("rss")[0][1:] == [rss["peak"]["live_heap"], rss["end"]["live_heap"]]
    page("click", "#verdicts tr:has-text('Answer')")
    assert page("textContent", "aside h2") == "Answer"
    assert page.rows("sizes") == [["under 4.00 KiB", 2400, ""]]
    assert page.rows("callers")[0][0] == 2400 * 3000
    assert [urlsplit(address).scheme for address in page.requests] == ["file"]


@pytest.mark.parametrize("sampling", ["--exact", "--interval=8K"])
def test_every_metric_and_filter_agrees_with_the_report(page, sampling):
    script = f"{build('events', *LINK)} everything; {build('events', *LINK)} labels; {build('mappings')} race; echo serve | {build('service')}"
    capture = record("sh", "-c", script, options=[sampling, "--cpu=999", "--wall"])
    page.export()("click", "#view-sites")
    for metric in "peak live allocated allocations temporary mapped cpu wall".split():
        page("selectOption", "#metric", metric)
        page.agrees_with(capture.report(f"--metric={metric}"))

    process = capture.report()["processes"][-1]
    label = next(
        group["name"]
        for group in capture.report("--by=label", "--metric=cpu")["groups"]
        if "=" in group["name"]
    ).split(",")[0]
    thread = next(
        group["name"]
        for group in capture.report("--by=thread")["groups"]
        if group["name"].startswith("service")
    )
    for metric, key, choice, option in [
        ("peak", "process", str(process["pid"]), f"--pid={process['pid']}"),
        ("peak", "thread", thread, f"--thread={thread}"),
        ("cpu", "label", label, f"--label={label}"),
        ("allocated", "heap", "pool", "--heap=pool"),
    ]:
        page("selectOption", "#metric", metric)
        page("selectOption", f"#{key}", choice)
        page.agrees_with(capture.report(f"--metric={metric}", option))
        page("goBack")


def test_locks_agree_with_the_report(page):
    capture = record(build("contender"), "plain", 20_000, 8, options=["--locks", "--wall"])
    page.export()("click", "#view-sites")
    lock = capture.report("--metric=lock-wait", "--by=lock")["groups"][0]
    assert page.rows("locks")[0][:2] == [lock["value"], lock["waits"]]
    for metric in "lock-blame", "lock-wait", "wall":
        page("selectOption", "#metric", metric)
        page.agrees_with(capture.report(f"--metric={metric}"))


def test_the_timeline_chooses_moments_and_ranges_and_the_url_keeps_them(page):
    capture = record_service("--exact", "--wall")
    page.export()("click", "#view-sites")
    page.point_at("#timeline", 0.5, 60)
    assert "Remember" in page("textContent", "#tooltip")
    page("mouse.down"), page("mouse.up")
    page.agrees_with(capture.report(f"--at={page.state('at')}ns"))
    page("mouse.down")
    page.point_at("#timeline", 0.8, 60)
    page("mouse.up")
    first, last = (f"{page.state(key)}ns" for key in ("from", "to"))
    for metric in ("peak", "allocated", "wall"):
        page("selectOption", "#metric", metric)
        page.agrees_with(capture.report(f"--metric={metric}", "--from", first, "--to", last))

    page("selectOption", "#metric", "live")
    page("click", "#compare-range")
    page("reload"), page("waitForSelector", "#sites")
    diff = json.loads(succeed(DOWSE, "diff", f"test.dowse@{first}", f"test.dowse@{last}", "--json"))
    assert [(row[4], row[0]) for row in page.rows("sites")] == [
        (site["function"], site["change"]) for site in diff["sites"]
    ]


def test_the_flame_graph(page):
    capture = record_service("--exact")
    stacks = capture.stacks()
    page.export()
    page("keyboard.press", "/"), page("keyboard.type", "answer|^Remem")
    assert page.figures("#matched") == [
        sum(value for stack, value in stacks.items() if {"Answer", "Remember"} & set(stack))
    ]

    page("click", "#invert")
    page.point_at("#flame", 0.1, 1.5 * ROW)
    assert re.match(
        r"MakeBuffer32.0 MiB +· 66.\d%/.*service.cc:\d+", page("textContent", "#tooltip")
    )
    page("click", "#unfold")
    page.point_at("#flame", 0.1, 1.5 * ROW)
    assert "allocator" in page("textContent", "#tooltip b")
    page("click", "#unfold")

    # The second widest fills the width once it is zoomed to.
    page("focus", "#flame")
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page("keyboard.press", key)
    page("reload"), page("waitForSelector", "#unzoom")
    page.point_at("#flame", 0.1, 1.5 * ROW)
    assert page("textContent", "#tooltip b") == "Remember"
    page("keyboard.press", "Escape")
    assert page.state("zoom") is None


def test_two_captures_are_compared_in_red_and_blue(page):
    os.rename(record(build("versions")).path, "old")
    record(build("versions", "-DLATER"))
    page.export("--baseline=old", "--focus=^(Grown|Added|Removed)$", "--metric=live")
    page("click", "#invert")
    pixel = (
        '[...document.getElementById("flame").getContext("2d").getImageData(300, 30, 1, 1).data]'
    )
    red, _, blue, _ = page("evaluate", pixel)
    assert red > blue + 30
    page("click", "#view-sites")
    assert [(row[4], row[0]) for row in page.rows("sites")] == [
        ("Grown", 500_000),
        ("Added", 3000),
        ("Removed", -2000),
    ]
    page("click", "#sort-function")
    assert [row[4] for row in page.rows("sites")] == ["Added", "Grown", "Removed"]


def test_a_range_applies_to_the_baseline_too(page):
    capture = record_service("--exact")
    middle = capture.report()["duration_ns"] // 2
    page.export("--baseline=test.dowse", "--metric=allocated", f"--from={middle}ns")
    assert page.figures("#total")[0] == 0


def test_a_verdict_leads_to_its_site_even_if_that_is_not_in_the_peak(page):
    script = f"{PYTHON} -c 'bytearray(200_000_000)'; echo serve | {build('service')}"
    record("sh", "-c", script, options=["--exact"])
    page.export()("click", "#verdicts tr:has-text('Remember')")
    assert page("textContent", "aside h2") == "Remember"


def test_the_search_finds_a_site_without_symbols(page):
    site = record(build("versions", "-s")).report("--metric=live")["sites"][0]
    assert "+0x" in site["function"]
    page.export("--metric=live")
    page("keyboard.press", "/"), page("keyboard.type", site["function"])
    assert page.figures("#matched") == [site["value"]]
    page("keyboard.press", "Escape"), page("keyboard.press", "2")
    assert (page.state("search"), page.state("view")) == (None, "sites")


def test_a_site_without_symbols_matches_whether_or_not_time_was_recorded(page):
    os.rename(record(build("versions", "-s"), options=["--exact"]).path, "old")
    record(build("versions", "-s"), options=["--exact", "--cpu"])
    page.export("--baseline=old", "--metric=live")("click", "#view-sites")
    assert "No site has changed" in page("textContent", ".split")


def test_a_comparison_tells_functions_of_one_name_apart(page):
    os.rename(record(namesakes(), 1000, 9000).path, "old")
    record(namesakes(), 6000, 7000)
    selection = ["--focus=^Work", "--metric=live"]
    page.export("--baseline=old", *selection)("click", "#view-sites")
    diff = json.loads(succeed(DOWSE, "diff", "old", "test.dowse", "--json", *selection))
    assert [site["change"] for site in diff["sites"]] == [5000, -2000]
    assert [row[0] for row in page.rows("sites")] == [5000, -2000]


def test_events_themes_and_empty_states(page):
    capture = record(build("events", *LINK), "everything")
    page.export()("keyboard.press", "3")
    marks = {
        f"{mark['group']} / {mark['name']}": [mark["count"], mark["total_ns"]]
        for mark in capture.report()["marks"]
    }
    assert marks and {row[0]: row[1:3] for row in page.rows("marks")} == marks
    background = "getComputedStyle(document.documentElement).backgroundColor"
    light = page("evaluate", background)
    page("emulateMedia", {"colorScheme": "dark"})
    wait_for(lambda: page("evaluate", background) != light)
    page("keyboard.press", "1"), page("selectOption", "#metric", "mapped")
    assert "nothing in this selection" in page("textContent", ".empty")

    record(build("versions", "-static"))
    page("goto", "about:blank"), page.export()
    assert "statically linked" in page("textContent", ".grave")
    assert "could not be recorded" in page("textContent", ".empty")
    Path("page.html").write_text(
        Path("page.html").read_text().replace('id="bundle">H4', 'id="bundle">AA')
    )
    page("reload")
    assert "cannot be shown" in page("textContent", ".grave")


def test_a_captures_text_stays_text(page):
    hostile = "</script><img src=x onerror=alert(1)>"
    Path("stacks").write_text(f"main;{hostile} 5\n__proto__;constructor 3\n")
    succeed(DOWSE, "import", "stacks", "-o", "test.dowse")
    page.export()("click", "#view-sites")
    assert [row[4] for row in page.rows("sites")] == [hostile, "constructor"]
    record("true", hostile)
    page("goto", "about:blank"), page.export()
    assert hostile in page("textContent", "h1")
    assert page("evaluate", "document.images.length") == 0


def test_a_large_export_is_pruned_and_says_so(page):
    capture = record(build("many_stacks"), 170_000)
    assert "pruned" in dowse("export", capture.path, "-o", "page.html").stderr
    page.open(Path("page.html").resolve().as_uri() + "#view=sites")
    assert "pruned" in page("textContent", "#notes")
    page.agrees_with(capture.report())


def test_view_follows_a_growing_capture(page):
    with Puppet("--exact") as puppet:
        puppet.do("leak 1000000").wait_until_booked(1_000_000)
        page.open(serve("test.dowse", "--metric=live", "--focus=LeakHere"))
        assert page.figures("#total")[0] == 1_000_000
        puppet.do("leak 234567").finish()
    page("waitForSelector", "#total data[value='1234567']")
    page("waitForSelector", "header:has-text('exit 0')")


def test_source_is_read_only_below_the_roots(page):
    record(build("versions"))
    source = source_of("versions")

    def open_source(*options):
        page.open(serve("test.dowse", *options) + "#view=sites")
        page("click", "#sites tr:has-text('Grown')")
        page("waitForSelector", ".source *")
        return page("textContent", ".source")

    assert "--source-root" in open_source()
    os.symlink(source, source.name)
    assert "--source-root" in open_source()
    assert "KEEP void Grown" in open_source("--source-root", source.parent)
    os.remove(source.name), shutil.copy(source, ".")
    open_source()
    assert [row[:2] for row in page.rows("source") if "Grown()" in row[3]] == [
        [1_000_000] * 2,
        ["", 1_000_000],
    ]


def test_the_server_needs_its_token_and_its_own_name():
    record("true")
    Path("secret").write_text("hidden")
    address = urlsplit(serve("test.dowse"))
    assert address.hostname == "127.0.0.1"

    def get(path, host=address.netloc):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request("GET", path, headers={"Host": host})
        response = connection.getresponse()
        return response.status, response.read()

    assert get(address.path + "bundle")[0] == get(address.path, "localhost:9")[0] == 200
    assert get("/")[0] == get("/bundle")[0] == get(address.path[:-2] + "x/bundle")[0] == 403
    assert get(address.path + "bundle", "127.0.0.1.example")[0] == 403
    assert b"hidden" not in get(f"{address.path}source?file={quote(os.path.abspath('secret'))}")[1]
    assert "Address already in use" in dowse("view", "test.dowse", f"--port={address.port}").stderr


def view_with_opener(**variables):
    """Returns the process, its address, and what the browser was given."""
    record("true")
    Path("opener").write_text('#!/bin/sh\necho "$@" > partly; mv partly opened')
    os.chmod("opener", 0o755)
    variables["BROWSER"] = "./opener"
    view = start(DOWSE, "view", Capture().path, env=variables, stderr=subprocess.DEVNULL)
    wait_for(Path("opened").exists)
    return view, view.stdout.readline().strip(), Path("opened").read_text().strip()


def test_the_browser_gets_the_token_from_a_private_file(page):
    os.mkdir("odd #folder")
    view, address, given = view_with_opener(XDG_RUNTIME_DIR=os.path.abspath("odd #folder"))
    file = Path(unquote(urlsplit(given).path))
    assert urlsplit(address).path.strip("/") not in given
    assert file.stat().st_mode & 0o777 == 0o600
    assert page.open(given)("evaluate", "location.href").startswith(address)
    assert not file.exists() and view.poll() is None


def test_a_snap_can_read_the_file_and_view_ends_cleanly():
    os.makedirs("home/snap")
    view, _, given = view_with_opener(HOME=os.path.abspath("home"))
    (file,) = Path("home").resolve().glob("dowse-*.html")
    assert given == file.as_uri()
    view.terminate()
    assert view.wait() == 0 and not file.exists()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_one_process_keeps_the_doubt_about_its_peak(page, seed):
    """A large block is measured well. Later rounds of small ones, as large in all, are not."""
    script = f"{build('close_peaks')}; true"
    capture = record("sh", "-c", script, options=["--interval=8K", f"--seed={seed}"])
    process = capture.report()["processes"][-1]
    report = capture.report(f"--pid={process['pid']}")
    assert report["error"] > 3 * max(site["error"] for site in report["sites"])
    page.export()("click", "#view-sites")
    page("selectOption", "#process", str(process["pid"]))
    page.agrees_with(report)
    bar = re.search(r"± \S+%", capture.text(f"--pid={process['pid']}"))[0]
    assert re.search(rf"{re.escape(bar)} +pid {process['pid']}\b", capture.text())
