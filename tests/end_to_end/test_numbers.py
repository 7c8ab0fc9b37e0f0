"""The figures are right: exactly where all is recorded, and within their error bars elsewhere."""

import json
import math
import re
import statistics

import pytest
from harness import ROOT, Puppet, build, execute, record

ORDERS = ROOT / "bench/workloads/orders.sql"


def truth(rounds):
    return {
        "allocated": {"Tiny": 16 * rounds, "Huge": (256 << 10) * rounds, "Middling": 1000 * rounds},
        "allocations": {"Tiny": rounds, "Huge": rounds, "Middling": rounds},
        "live": {"Tiny": 4 * rounds, "Middling": 250 * rounds},
    }


def test_20000_allocations_are_exact_with_no_options():
    capture = record(build("known_sites"), 6664, options=[])
    assert capture.report()["exact"]
    for metric, values in truth(6664).items():
        sites = capture.sites("--metric", metric)
        assert {name: (sites[name]["value"], sites[name]["error"]) for name in values} == {
            name: (value, 0) for name, value in values.items()
        }


def deviations(option, rounds, runs):
    """For each metric and site, each run's distance from the truth and its error bar."""
    found = {}
    for seed in range(1, runs + 1):
        capture = record(build("known_sites"), rounds, options=[option, f"--seed={seed}", "-q"])
        for metric, values in truth(rounds).items():
            report = capture.report("--metric", metric)
            assert not report["exact"]
            sites = {site["function"]: site for site in report["sites"]}
            for name, value in values.items():
                site = sites.get(name, {"value": 0, "error": report["error"]})
                found.setdefault((metric, name), []).append((site["value"] - value, site["error"]))
    return found


def assert_unbiased(pairs, deviations_allowed):
    misses = [miss for miss, _ in pairs]
    standard_error = statistics.stdev(misses) / math.sqrt(len(misses))
    assert abs(statistics.mean(misses)) <= deviations_allowed * standard_error + 1


def coverage(found, keys):
    return statistics.mean(abs(miss) <= error for key in keys for miss, error in found[key])


def test_a_fixed_interval_is_unbiased_and_its_error_bars_cover():
    found = deviations("--interval=4K", 100_000, 200)
    for pairs in found.values():
        assert_unbiased(pairs, 3.5)
    assert 0.92 <= coverage(found, [key for key in found if key[1] != "Huge"]) <= 0.985


def test_auto_is_unbiased_while_it_changes_the_interval():
    # The interval follows the clock, so seeds cannot fix these runs. The bounds are wide enough
    # that a correct dowse fails less than once in 10,000 times.
    found = deviations("--interval=auto", 200_000, 40)
    for key in (("allocated", "Huge"), ("allocated", "Middling"), ("live", "Middling")):
        assert_unbiased(found[key], 5)
    assert coverage(found, found) >= 0.85


@pytest.mark.parametrize("interval", ["16K", "64K"])
def test_a_sampled_peak_does_not_overshoot(interval):
    churn = build("churn")
    exact = record(churn, 1_000_000).report()["total"]
    peaks = [
        record(churn, 1_000_000, options=["--interval", interval, f"--seed={seed}"]).report()
        for seed in range(1, 61)
    ]
    totals = [peak["total"] for peak in peaks]
    luck = 4 * statistics.stdev(totals) / math.sqrt(len(totals))
    assert 0.85 * exact - luck < statistics.mean(totals) < exact + luck
    assert sum(abs(peak["total"] - exact) <= peak["error"] for peak in peaks) >= 50


def test_exact_totals_agree_with_dhat():
    command = ["sqlite3", ":memory:", ORDERS.read_text().replace("400000", "40000")]
    said = execute("valgrind", "--tool=dhat", "--dhat-out-file=dhat.json", *command).stderr
    points = json.load(open("dhat.json"))["pps"]
    peak = int(re.search(r"At t-gmax: ([\d,]+)", said)[1].replace(",", ""))
    (process,) = record(*command).report()["processes"]
    assert process["allocated_bytes"] == pytest.approx(sum(p["tb"] for p in points), rel=0.001)
    assert process["allocations"] == pytest.approx(sum(p["tbk"] for p in points), rel=0.001)
    assert process["peak_bytes"] == pytest.approx(peak, rel=0.001)


@pytest.mark.parametrize("options", [["--exact"], ["--interval=8K"]])
@pytest.mark.parametrize("metric", ["peak", "live", "allocated", "allocations", "temporary"])
def test_sites_and_stacks_add_up_to_the_total(metric, options):
    capture = record(build("churn"), 200_000, 2, options=options)
    report = capture.report("--metric", metric)
    stacks = capture.stacks("--metric", metric)
    assert report["total"] > 0
    assert abs(sum(site["value"] for site in report["sites"]) - report["total"]) <= 5
    assert abs(sum(stacks.values()) - report["total"]) <= len(stacks)


def test_peak_temporary_and_histograms():
    with Puppet("--exact") as puppet:
        puppet.do("keep 3000000", "leak 70000").wait_until_booked(70000)
        capture = puppet.do("release", "leak 2000000", "churn 1000").finish()
    assert capture.sites()["Keep"]["value"] == 3_000_000
    assert capture.sites()["LeakHere"]["value"] == 70_000
    assert "Keep" not in capture.sites("--metric=live") | capture.sites("--metric=temporary")
    assert capture.sites("--metric=temporary")["Churn"]["value"] > 900
    churned = capture.report("--histograms", "--focus=^Churn$")
    assert churned["sizes"] == [{"from": 64, "to": 127, "blocks": 1000}]
    assert sum(bucket["blocks"] for bucket in churned["lifetimes_ns"]) == 1000
