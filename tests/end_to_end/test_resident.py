"""Mappings, where the RSS went, and what a killed process held."""

from pathlib import Path

import pytest
from harness import Capture, build, dowse, record
from running import Attachment, Redis, Target

PAGE = 4096
MB = 1 << 20
PARTS = "live_heap allocator_slack unrecorded_heap mappings shared".split()
PARTS += "stacks files static_data dowse rest".split()


def mapped(capture):
    return {
        name: site["value"]
        for name, site in capture.sites("--metric=mapped", "--skip=^Map").items()
    }


def rss_of(capture, command=""):
    return next(
        p["rss"] for p in capture.report()["processes"] if command in p["command"].split()[0]
    )


@pytest.mark.parametrize("options", [[], ["--interval=1G"]], ids=str)
def test_mappings_are_exact_and_no_part_of_the_heap(options):
    capture = record(build("mappings"), "halves", options=options)
    assert mapped(capture) == {"Halves": 100 * 16 * PAGE}
    assert capture.report("--metric=mapped")["error"] == 0
    assert sum(capture.stacks("--metric=mapped").values()) == 100 * 16 * PAGE
    assert "Halves" not in capture.sites("--metric=allocated")
    assert "heap explains only" in capture.result.stderr


def test_partial_failed_fixed_moved_and_raw_calls():
    pages = {"Original": 7, "Overlay": 2, "Remap": 7, "Raw": 2}
    found = mapped(record(build("mappings"), "edit"))
    assert found == {name: count * PAGE for name, count in pages.items()}


def test_threads_that_reuse_each_others_addresses():
    assert sum(mapped(record(build("mappings"), "race")).values()) == 4 * 500 * PAGE


@pytest.mark.parametrize("allocator", ["libc.so.6", "libjemalloc.so.2", "libmimalloc.so.2"])
def test_each_part_of_rss(allocator):
    capture = record(build("mappings", "-Wl,--no-as-needed", f"-l:{allocator}"), "parts")
    assert sum(mapped(capture).values()) == 100 * MB
    end = rss_of(capture)["end"]
    assert sum(end[part] for part in PARTS) == end["total"]
    # Huge pages can round each of them up.
    for part, least in {
        "live_heap": 24,
        "allocator_slack": 15,
        "mappings": 20,
        "stacks": 3,
        "static_data": 5,
    }.items():
        assert least <= end[part] / MB <= least + 9, (part, end)
    assert end["rest"] < MB and end["dowse"] > 0 and end["files"] > 0


def explained(split):
    return 1 - split["rest"] / split["total"]


def test_a_compiler_is_explained():
    Path("a.cc").write_text('#include <regex>\nstd::regex r("a");')
    # By default a child's exit waits only 8 ms for its last survey, which a busy machine can miss.
    capture = record("g++", "-fsyntax-only", "a.cc", options=["--when-full=wait"])
    rss = rss_of(capture, "cc1plus")
    assert explained(rss["peak"]) > 0.9 and rss["peak"]["total"] > 0.9 * rss["highest"]
    assert rss["peak"]["mappings"] > 2 * rss["peak"]["live_heap"]


def test_redis_is_explained_after_losing_every_other_key():
    with Redis(["--interval=16K"]) as redis:
        redis.ask("eval", "for i=1,2e5 do redis.call('set',i,string.rep('x',300)) end", 0)
        redis.ask("eval", "for i=1,2e5,2 do redis.call('del',i) end", 0)
    end = rss_of(Capture())["end"]
    assert explained(end) > 0.9 and end["mappings"] < MB
    assert end["allocator_slack"] > 0.7 * end["live_heap"] > 20 * MB


def test_the_heap_from_before_an_attach_is_not_called_slack():
    target = Target(build("service")).do("serve")
    end = rss_of(Attachment(target.pid).finish())["end"]
    assert end["allocator_slack"] == 0 and end["unrecorded_heap"] > 45 * MB
    assert explained(end) > 0.9


def test_a_kill_leads_the_report_and_is_no_oom_kill():
    capture = record(build("service"), options=[], input="serve\nkill\n", status=137)
    report = capture.report()
    assert not report["processes"][0]["oom_killed"]
    live = report["kills"][0]["live"]
    assert live["sites"][0]["function"] == "MakeBuffer"
    assert [site["function"] for site in live["growing"][:2]] == ["Remember", "Answer"]
    text = capture.result.stderr
    assert text.index("killed by SIGKILL") < text.index("Remember") < text.index("Peak by site")
    assert "OOM" not in text


@pytest.mark.parametrize("mode", ["hog", "hog-without-main"])
def test_an_oom_kill_is_named(small_cgroup, mode):
    script = f"echo $$ > {small_cgroup}/cgroup.procs; exec {build('mappings')} {mode}"
    capture = record("sh", "-c", script, options=[], status=137)
    report = capture.report()
    assert report["processes"][-1]["oom_killed"]
    assert report["kills"][0]["memory_limit"] == 200 * MB
    assert report["kills"][0]["live"]["growing"][0]["function"] == "Hog"
    assert "killed by the OOM killer" in capture.result.stderr

    # The earlier count is not held against the next process there.
    script = f"echo $$ > {small_cgroup}/cgroup.procs; exec {build('service')}"
    capture = record("sh", "-c", script, input="serve\nkill\n", status=137)
    assert capture.report()["processes"][-1]["oom_killed"] is False


def test_timeline_formats_refuse_mappings():
    record(build("mappings"), "halves")
    result = dowse("export", "test.dowse", "--metric=mapped", "-o", "out.pftrace")
    assert result.returncode == 2 and "folded or pprof" in result.stderr


def test_an_arena_that_grows_during_a_survey_counts_once():
    rss = rss_of(record(build("growing_arena")))
    assert rss["end"]["total"] <= rss["highest"] < 1.1 * rss["end"]["total"]
