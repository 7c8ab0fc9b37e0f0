"""A capture of every format version still opens, whole."""

from harness import TESTS, Capture


def test_version_1():
    """Of examples/events.c, with --exact --cpu --wall --dump-every=50ms."""
    capture = Capture(TESTS / "captures/version-1.dowse")
    report = capture.report("--metric=allocated", "--events", "--histograms")
    assert report["complete"] and report["exact"]
    [process] = report["processes"]
    expected = {"ending": "exit 0", "allocations": 201, "peak_bytes": 900_000, "live_bytes": 4096}
    expected |= {"cpu_ns": 341_146_051, "wall_ns": 778_792_577}
    assert {key: process[key] for key in expected} == expected
    site = report["sites"][0]
    assert (site["function"], site["line"], site["value"]) == ("Checksum", 12, 60_000_000)
    assert (len(report["events"]), len(report["dumps"]), len(report["mappings"])) == (402, 16, 6)
    assert sum(row["blocks"] for row in report["sizes"]) == 201
    assert capture.report("--metric=allocated", "--label=tenant=acme")["total"] == 45_000_000


def test_version_1_with_a_scan_and_a_split_of_rss():
    """Of tests/verdicts/lost_owner_steadily.cc, with --exact --leaks."""
    capture = Capture(TESTS / "captures/version-1-scanned.dowse")
    lost = {name: site["lost_bytes"] for name, site in capture.verdicts().items()}
    assert (lost["Owner"], lost["Part"]) == (14_400, 599_400)
    rss = capture.report()["processes"][0]["rss"]
    assert (rss["highest"], rss["end"]["live_heap"]) == (3_854_336, 634_880)
