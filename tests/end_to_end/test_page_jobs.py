"""What people do in the page: choose, follow, search, go back, and use the keyboard."""

import pytest
from harness import LINK, Puppet, build, record, wait_for
from pages import serve
from running import Daemon, Target, captures, ctl

MIB = 1 << 20
ROWS = "create table t as select randomblob(100) from generate_series(1, 50000)"


def scene(*words, options=("--exact",)):
    return record(build("scenes", *LINK), *words, options=options)


def choices(page, menu):
    return page("evaluate", f"[...document.getElementById('{menu}').options].map(it => it.value)")


def test_one_of_several_threads_of_one_name_is_chosen(any_page):
    page = any_page
    script = f"{build('scenes', *LINK)} twins; {build('versions')}"
    capture = record("sh", "-c", script, options=["--exact", "--cpu"])
    page.export("--metric=live")("click", "#view-sites")
    threads = choices(page, "thread")
    tids = threads[threads.index("worker") + 1 :][:3]
    for tid in tids:
        page("selectOption", "#thread", tid)
        page.agrees_with(capture.report("--metric=live", f"--thread={tid}"))
    page("selectOption", "#thread", "")
    # Below the ruler, the heap and RSS is the busiest thread.
    page.click_at("#timeline", 0.05, 22 + 108 + 44 + 9)
    assert page.state("thread") in tids and page.figures("#total")[0] >= 3 * MIB

    page("selectOption", "#process", str(capture.report()["processes"][-1]["pid"]))
    assert page.state("thread") is None and page.figures("#total")[0] > 2_000_000


@pytest.mark.parametrize("given", ["a part", "the folder"])
def test_a_daemon_is_followed_across_its_files(page, given):
    daemon, target = Daemon("--rotate-after=500ms"), Target()
    ctl("start", target.pid, "--exact")
    target.do("leak 1000")
    wait_for(lambda: len(captures()) >= 2)
    path = captures()[-1].path if given == "a part" else "captures"
    page.open(serve(path, "--metric=live", "--focus=LeakHere"))
    count = len(captures())
    wait_for(lambda: len(captures()) >= count + 2)
    target.do("leak 234")
    page("waitForSelector", "#total data[value='1234']")
    target.finish()
    page("waitForSelector", "header:has-text('exit')")
    daemon.finish()


def test_an_update_disturbs_nothing(any_page):
    page = any_page
    page("setViewportSize", {"width": 1280, "height": 500})
    with Puppet("--exact") as puppet:
        puppet.do("leak 1000000").wait_until_booked(1_000_000)
        page.open(serve("test.dowse", "--metric=live", "--focus=LeakHere") + "#view=sites")
        page("click", "#sites tr:has-text('LeakHere')")
        page(
            "evaluate",
            """window.kept = [...document.querySelectorAll("#metric, #sites tr, #theme, aside h2")];
            document.getElementById("metric").focus();
            getSelection().selectAllChildren(document.querySelector("aside h2"));
            scrollTo(0, 200)""",
        )
        puppet.do("leak 1")
        page("waitForSelector", "#total data[value='1000001']", {"state": "attached"})
        assert page(
            "evaluate",
            "[kept.every(it => it.isConnected), document.activeElement.id, `${getSelection()}`, scrollY]",
        ) == [True, "metric", "LeakHere", 200]

        page.point_at("#timeline", 0.4, 60)
        page("mouse.down")
        page.point_at("#timeline", 0.6, 60)
        fetched = sum(address.endswith("/bundle") for address in page.requests)
        puppet.do("leak 1")
        wait_for(
            lambda: page("evaluate", "0") == 0
            and sum(address.endswith("/bundle") for address in page.requests) > fetched
        )
        page("mouse.up")
        assert int(page.state("from")) < int(page.state("to"))
        puppet.finish()


def test_marks_and_logs(page):
    (whole, step) = scene("events").report()["marks"]
    page.export()("click", "#view-events")
    page.point_at("#timeline", 0.6, 22 + 108 + 44 + 9)
    assert "whole" in page("textContent", "#tooltip")

    page("selectOption", "#severity", "warning")
    assert [row[1:] for row in page.rows("logs")] == [["error", "job", "step 7"]]
    colour = "getComputedStyle(document.querySelector('#logs tbody .badge')).color"
    of_an_error = page("evaluate", colour)
    page("selectOption", "#severity", "")
    assert page("evaluate", colour) != of_an_error
    page("fill", "#search", "step 3")
    assert [row[3] for row in page.rows("logs")] == ["step 3"]

    page("fill", "#search", ""), page("click", "#longest-1")
    assert int(page.state("to")) - int(page.state("from")) == step["max_ns"]


def test_back_undoes_a_search_and_not_the_theme(any_page):
    page = any_page
    scene("operators")
    page.export()("click", "#view-sites")
    page("keyboard.press", "/"), page("keyboard.type", "operator[]")
    assert page.names("sites") == ["Table::operator[]"]
    page("click", "#theme")
    page("evaluate", "history.back()")
    wait_for(lambda: page.state("search") is None)
    assert (page.state("view"), page.state("theme")) == ("sites", "dark")
    assert len(page.names("sites")) > 1


def test_callers_can_be_climbed(page):
    site = scene("lines").report("--metric=live")["sites"][0]
    page.export("--metric=live")("click", "#view-sites")
    page("click", "#sites tbody tr")
    assert page("textContent", "aside h2") == site["function"]
    page("click", "#callers tr:has-text('OldCaller')")
    assert (page.names("chosen-callers"), page.names("callers")) == (["OldCaller"], ["main"])
    page("keyboard.press", "Escape")
    assert page.names("callers") == ["OldCaller"]


def test_a_site_without_symbols_has_the_reports_via(page):
    site = record("sqlite3", ":memory:", ROWS).report()
    page.export()("click", "#view-sites")
    assert f"via {site['sites'][0]['caller']['function']}" in page.rows("sites")[0][4]


@pytest.mark.parametrize("width", [640, 900, 1280])
def test_narrow_windows(page, width):
    script = "; ".join(f"{build('scenes', *LINK)} {name}" for name in ("template", "events"))
    record("sh", "-c", script, options=["--exact", "--cpu", "--leaks"])
    page("setViewportSize", {"width": width, "height": 700})
    page.export()
    for view in "flame", "events", "sites":
        page("click", f"#view-{view}")
        assert page("evaluate", "document.documentElement.scrollWidth") <= width
    page("click", "#sites tr:has-text('::Put')")
    box = "document.querySelector('%s').getBoundingClientRect().toJSON()"
    assert 0 <= page("evaluate", box % "aside h2")["top"] < 700
    method = page("evaluate", box % "#sites tbody td.name [title] > :last-child")
    cell = page("evaluate", box % "#sites tbody td.name")
    assert method["width"] > 20 and method["right"] <= cell["right"]


def test_the_keyboard(page):
    record(build("service"), options=["--exact", "--leaks"], input="serve\n")
    page("setViewportSize", {"width": 1280, "height": 400})
    page.export()
    page("focus", "#verdicts tr:has-text('Answer')"), page("keyboard.press", "Enter")
    assert "Answer" in page("evaluate", "document.activeElement.closest('#sites tr').textContent")

    page("focus", "#timeline")
    for key in ["ArrowRight"] * 10 + ["Shift+ArrowRight"]:
        page("keyboard.press", key)
    first, last = page.state("from"), page.state("to")
    page("keyboard.press", "Shift+ArrowLeft")
    assert int(page.state("from")) < int(first) and page.state("to") == last


def test_the_graph_scrolls_to_its_cursor(page):
    record(build("deep_recursion"))
    page("setViewportSize", {"width": 1280, "height": 400})
    page.export("--metric=live", "--focus=LeakHere")("focus", "#flame")
    for _ in range(40):
        page("keyboard.press", "ArrowDown")
    top = page("evaluate", "document.getElementById('flame').getBoundingClientRect().top")
    assert 0 <= top + 40 * 20 < 400


def test_a_late_moment_keeps_its_fraction(page):
    scene("lines")
    page.export()
    page.open(page("evaluate", "location.href.split('#')[0]") + "#metric=live&at=754321000000")
    assert "12 min 34.321 s" in page("textContent", "#clear-time")
