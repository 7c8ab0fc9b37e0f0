"""The page's figures where they are easy to get wrong. The command line is the judge."""

import json
import os
from pathlib import Path

import pytest
from harness import DOWSE, LINK, build, record, source_of, succeed
from pages import ROW, serve

MIB = 1 << 20


def scene(*words, options=("--exact",)):
    return record(build("scenes", *LINK), *words, options=options)


def place_of(comment):
    lines = source_of("scenes").read_text().splitlines()
    return "scenes.cc:%d" % next(i for i, line in enumerate(lines, 1) if comment in line)


def test_one_stripped_command_is_all_grey_against_itself(page):
    command = ["sqlite3", ":memory:", "select length(zeroblob(3000000) || 'x')"]
    os.rename(record(*command, options=["--exact"]).path, "old")
    record(*command, options=["--exact", "--cpu"])
    page.export("--baseline=old", "--metric=allocated")
    coloured = """(canvas => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((red, i) => i % 4 == 0 && data[i + 3] == 255 && red > 60 &&
            data[i + 1] > 60 && Math.abs(red - data[i + 2]) > 40 && data[i + 4] == red &&
            data[i + 8] == red && data[i + 12] == red && data[i + 16] == red).length;
    })(document.getElementById("flame"))"""
    assert page("evaluate", coloured) == 0
    page("click", "#compare-baseline")
    assert page("evaluate", coloured) > 1000


def test_a_comparison_names_the_line_that_grew_and_both_sides_callers(any_page):
    page = any_page
    os.rename(scene("lines").path, "old")
    scene("lines", "more")
    page.export("--baseline=old", "--metric=live", "--focus=TwoLines")("click", "#view-sites")
    (site,) = page.rows("sites")
    assert (site[0], site[5]) == (2 * MIB, place_of("The line that grows"))
    page("click", "#sites tbody tr")
    assert {row[3]: row[0] for row in page.rows("callers")} == {
        "NewCaller": 12 * MIB,
        "OldCaller": -10 * MIB,
    }


def test_a_baseline_has_its_name_and_its_warnings(page):
    whole = scene("lines").path.read_bytes()
    Path("cut").write_bytes(whole[:-20])
    page.export("--baseline=cut")
    assert "against cut" in page("textContent", "header")
    warnings = json.loads(succeed(DOWSE, "diff", "cut", "test.dowse", "--json"))["warnings"]
    assert warnings and all(text in page("textContent", ".overview") for text in warnings)

    os.rename(record(build("versions", "-static")).path, "unseen")
    scene("lines")
    page("goto", "about:blank"), page.export("--baseline=unseen")
    assert "unseen has no figure" in page("textContent", ".overview")
    assert "statically linked" in page("textContent", ".overview")
    assert "from" not in page("textContent", "#total")


def test_each_call_of_a_caller_has_its_own_line(page):
    scene("calls")
    page.export("--metric=allocated")("click", "#view-sites")
    page("click", "#sites tr:has-text('Make')")
    callers = page.rows("callers")
    assert [(row[0], row[2]) for row in callers] == [(50 * MIB, "TwoCalls"), (16, "TwoCalls")]
    assert callers[0][3] == place_of("The large call")


def test_a_name_with_brackets_is_searched_for_as_it_is(page):
    scene("operators")
    page.export("--metric=live")
    for text, size in ("Table::operator()", 1000), ("operator[]", 30_000), ("Tab.e::", 31_000):
        page("fill", "#search", text)
        assert page.figures("#matched") == [size]


def test_spikes_are_drawn_and_flags_lead_to_their_moments(any_page):
    page = any_page
    capture = scene("spikes", options=["--exact", "--dump-after=650ms", "--dump-every=1h"])
    report = capture.report()
    assert 384 * MIB < report["total"] < 385 * MIB
    page.export("--metric=live")

    def share_of(time):
        width = page("evaluate", "document.getElementById('timeline').clientWidth")
        return (210 + (width - 210) * time / report["duration_ns"]) / width

    page.point_at("#timeline", share_of(report["at_ns"]), 60)
    assert "peak: 384 MiB" in page("textContent", "#tooltip")
    page.click_at("#timeline", share_of(report["at_ns"]), 60)
    assert page.figures("#total")[0] == report["total"]
    page.click_at("#timeline", share_of(report["dumps"][0]["time_ns"]) + 0.005, 8)
    assert page.figures("#total")[0] == capture.report("--at=dump-1")["total"]

    until = report["at_ns"] - 100_000_000
    lesser = capture.report("--from=100ms", f"--to={until}ns")
    assert 192 * MIB < lesser["total"] < 193 * MIB
    page("goto", "about:blank"), page.export("--from=100ms", f"--to={until}ns")
    assert page.figures("#total")[0] == lesser["total"]
    page("click", "#view-events")
    assert page.rows("counters")[0][2:4] == ["1", "64"]


def test_events_are_those_of_the_span_or_the_moment(page):
    capture = scene("events")
    end = capture.report()["duration_ns"]
    address = serve("test.dowse") + "#view=events"

    def marks(fragment):
        page("goto", "about:blank"), page.open(address + fragment)
        return {row[0]: row[1] for row in page.rows("marks")}

    whole = capture.report()["marks"]
    assert marks("") == {f"job / {mark['name']}": mark["count"] for mark in whole}
    logs = succeed(DOWSE, "sql", "test.dowse", "select time_ns from logs", "--json")
    times = sorted(row["time_ns"] for row in json.loads(logs))
    first, last = times[3] + 10_000_000, times[5] + 10_000_000
    assert last < end
    expected = {"job / whole": 1, "job / step": 3}
    assert marks(f"&from={first}&to={last}") == expected
    assert marks(f"&from={first}&to={last}&compare=range&metric=live") == expected
    in_report = capture.report(f"--from={first}ns", f"--to={last}ns")["marks"]
    assert {f"job / {mark['name']}": mark["count"] for mark in in_report} == expected
    assert marks(f"&at={first}&metric=live") == {"job / whole": 1, "job / step": 1}


def test_many_marks_keep_their_count_total_and_longest(page):
    (mark,) = scene("marks").report()["marks"]
    assert mark["count"] > 400_000
    page.export()("click", "#view-events")
    (row,) = page.rows("marks")
    assert row[1:3] == [mark["count"], mark["total_ns"]]
    assert page.figures("#longest-0") == [5_000_000]


def test_counters_keep_their_fractions_and_their_processes(page):
    pids = [process["pid"] for process in scene("events").report()["processes"]]
    page.export()("click", "#view-events")
    values = {row[0]: row[4] for row in page.rows("counters")}
    for pid, value in zip(pids, ["5", "0.0004"]):
        assert [shown for name, shown in values.items() if str(pid) in name] == [value]


@pytest.mark.parametrize("metric", ["peak", "allocated"])
def test_the_flame_graph_and_the_sites_pass_over_the_same_wrappers(page, metric):
    capture = scene("wrapper")
    page.export(f"--metric={metric}")("click", "#invert")
    page.point_at("#flame", 0.1, 1.5 * ROW)
    assert page("textContent", "#tooltip b") == "Client<9>"
    page("click", "#view-sites")
    page.agrees_with(capture.report(f"--metric={metric}"))
