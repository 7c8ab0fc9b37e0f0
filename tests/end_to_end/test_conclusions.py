"""Sentences that people act on: verdicts, peaks, the parts of RSS and the gate."""

import json
import re
import shutil

import pytest
from harness import DOWSE, PREPARED, PYTHON, build, dowse, record, source_of, succeed
from running import Attachment, Target

MB = 1 << 20


def run(*words, options=()):
    return record(build("conclusions"), *words, options=options)


def rss_of(capture):
    return capture.report()["processes"][0]["rss"]


def check(*words):
    result = dowse("check", "test.dowse", "--json", *words)
    assert result.returncode < 2, result.stderr
    return json.loads(result.stdout)


def test_a_leak_with_few_samples_is_unsure_and_the_advice_settles_it():
    capture = run("slow-leak", options=["--interval=32K", "--seed=1"])
    verdicts = capture.verdicts()
    assert verdicts["Churn"]["verdict"] == "stable"
    assert verdicts["SlowLeak"]["verdict"] == "unsure"
    interval = re.search(r"--interval (\w+)", verdicts["SlowLeak"]["evidence"])[1]
    assert "1 unsure" in succeed(DOWSE, "leaks", capture.path, "--focus=SlowLeak")
    again = run("slow-leak", options=[f"--interval={interval}", "--seed=1", "--when-full=wait"])
    assert again.verdicts()["SlowLeak"]["verdict"] == "growing"


def test_mappings_grow_by_what_is_resident():
    verdicts = run("reserve").verdicts()
    assert "Untouched" not in verdicts
    pool = verdicts["Pool"]
    assert pool["verdict"] == "growing" and pool["bytes"] == pytest.approx(600 * 65536, rel=0.1)
    assert "Expand" in [frame["function"] for frame in pool["stack"]]


def test_a_row_does_not_add_up_processes_that_came_one_by_one():
    assert run("one-by-one").verdicts()["Hold"]["bytes"] == 10 * MB


def test_empty_blocks_are_lost_too():
    capture = run("empty-blocks", options=["--leaks"])
    assert re.match(r"(999|1,000) blocks lost", succeed(DOWSE, "leaks", capture.path))
    assert not check("--max-lost=0")["passed"]


@pytest.mark.parametrize("spike", [MB, 5 * MB])
def test_one_brief_block_makes_the_peak(spike):
    found = 0
    for seed in range(1, 9):
        capture = run("spike", spike, options=["--interval=64K", f"--seed={seed}"])
        site = capture.sites().get("Spike")
        found += site is not None and site["value"] == spike
    assert found >= 7


def test_the_headers_peak_does_not_depend_on_the_moment():
    capture = run("spike", 5 * MB, options=["--interval=64K"])
    peaks = {re.search(r"  peak .*", capture.text(*at))[0] for at in ([], ["--at=1ms"])}
    assert len({" ".join(line.split()) for line in peaks}) == 1


def test_a_heap_that_is_freed_before_exit_explains_the_peak():
    capture = run("free-at-exit")
    rss = rss_of(capture)
    assert rss["heap_share"] > 0.75 and rss["peak"]["total"] > 0.95 * rss["highest"]
    assert rss["end"]["allocator_slack"] > 70 * MB
    assert "explains only" not in capture.result.stderr


def test_slack_that_lasts_is_told_apart_from_the_peak():
    capture = run("free-and-stay")
    rss = rss_of(capture)
    assert rss["heap_share"] > 0.75 and rss["later"]["allocator_slack"] > 70 * MB
    assert re.search("after its peak, .* explains only .* allocator slack", capture.result.stderr)


def test_shared_memory_is_a_part_of_its_own_and_counts_once():
    capture = run("share", options=["--when-full=wait"])
    report = capture.report()
    for child in report["processes"][1:]:
        peak = child["rss"]["peak"]
        assert peak["shared"] == 64 * MB and peak["files"] < 8 * MB
    assert report["footprint_bytes"] == pytest.approx((64 + 3 * 10) * MB, rel=0.15)
    assert check("--max-rss=120M")["passed"] and not check("--max-rss=80M")["passed"]
    assert capture.verdicts()["Hold"]["bytes"] == 30 * MB


def test_what_children_inherit_counts_once():
    assert run("fork-briefly").report()["footprint_bytes"] == pytest.approx(63 * MB, rel=0.15)


@pytest.mark.parametrize("mode", ["aligned", "fill-in-child"])
def test_slack_and_inherited_blocks_are_not_taken_for_escapes(mode):
    assert "escape" not in run(mode, options=["--when-full=wait"]).result.stderr
    assert check("--max-peak=100M")["passed"]


@pytest.mark.parametrize("mode", ["variables", "small-pools"])
def test_other_memory_keeps_a_heap_budget_from_passing(mode):
    run(mode)
    assert "--max-rss" in check("--max-peak=20M")["objections"][0]
    blamed = check("--max-rss=20M")["budgets"][0]["sites"][0]["function"]
    assert blamed == {"variables": "[static data]", "small-pools": "Pool"}[mode]


def test_memory_that_is_gone_by_the_exit_still_counts():
    capture = run("brief-pool")
    assert "every allocation recorded" not in capture.result.stderr
    text = capture.text("--metric=mapped")
    assert re.search(r"mapped +0 B +at the end", text) and re.search(r"most mapped +80.0 MiB", text)
    assert re.search(r"80.0 MiB .* Pool", text)
    audit = check("--max-peak=1G")
    assert not audit["passed"] and "--max-rss" in audit["objections"][0]
    assert check("--max-peak=1G", "--max-rss=100M")["passed"]
    assert not check("--max-rss=70M")["passed"]


def test_the_gate_sees_pythons_pools():
    script = "import sys; kept = [(n, str(n)) for n in range(int(sys.argv[1]))]"
    shutil.copy(record(PYTHON, "-c", script, 10, options=[]).path, "old.dowse")
    assert check("--baseline=old.dowse", "--max-peak=10M")["passed"]
    record(PYTHON, "-c", script, 500_000, options=[])
    assert not check("--max-peak=20M")["passed"]
    audit = check("--baseline=old.dowse", "--max-rss=1G")
    assert [row["passed"] for row in audit["budgets"] if row["name"] == "rss"] == [True, False]


def test_the_gate_counts_what_was_held_before_an_attach():
    target = Target(build("service")).do("serve")
    Attachment(target.pid).finish()
    assert "before the attach" in check("--max-peak=20M")["objections"][0]
    assert not check("--max-rss=20M")["passed"] and check("--max-rss=100M")["passed"]


def test_a_baseline_allows_for_chance_and_says_so():
    def sampled(seed, spike):
        return run("spike", spike, options=["--interval=256K", f"--seed={seed}"])

    shutil.copy(sampled(1, 0).path, "old.dowse")
    for seed in range(2, 12):
        sampled(seed, 0)
        audit = check("--baseline=old.dowse")
        assert audit["passed"] and "too wide to judge" in audit["warnings"][0]
    sampled(2, 30 * MB)
    assert not check("--baseline=old.dowse")["passed"]


def test_calls_that_escape_withdraw_the_claim_and_lead():
    target = Target(build("turnover"), "in-order", "same", 0, env=PREPARED)
    attachment = Attachment(target.pid, "--no-ptrace")
    target.do("escape")
    capture = attachment.finish()
    text = attachment.said
    assert "every allocation recorded" not in text and not capture.report()["exact"]
    assert text.index("escape the hooks") < text.index("  peak ")
    assert "escape the hooks" in check("--max-allocations=1M", "--max-rss=1G")["objections"][0]


def test_diff_names_the_line_that_changed():
    lines = source_of("conclusions").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if text.endswith("// changes"))
    shutil.copy(run("two-lines", 1000).path, "old.dowse")
    # In another build, too, where all lines have moved.
    with open("moved.cc", "w") as moved:
        print("\n" * 6 + "\n".join(lines), file=moved)
    succeed(
        "g++",
        "-O1",
        "-g",
        "-pthread",
        f"-I{source_of('conclusions').parents[1]}",
        "moved.cc",
        "-o",
        build("conclusions").name,
    )
    for program, shift in ((build("conclusions"), 0), (f"./{build('conclusions').name}", 6)):
        record(program, "two-lines", 50_000)
        site = json.loads(succeed(DOWSE, "diff", "old.dowse", "test.dowse", "--json"))["sites"][0]
        assert (site["function"], site["line"], site["change"]) == (
            "TwoLines",
            line + shift,
            49_000,
        )


def test_a_caller_is_named_with_its_share():
    capture = run("callers")
    sites = capture.report("--metric=live")["sites"]
    caller = next(site["caller"] for site in sites if "fopen" in site["function"])
    assert caller["function"] == "OpenNull" and caller["share"] == pytest.approx(0.7)
    assert "70% via OpenNull" in capture.text("--metric=live")
