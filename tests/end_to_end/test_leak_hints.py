"""What a program tells LeakSanitizer, it tells dowse."""

import re

import pytest
from harness import build, execute, record

LOST = {"Fresh": 300, "OtherThread": 20, "Successor": 600}


def lost_in(capture):
    sites = capture.verdicts()
    return {name: site["lost_bytes"] for name, site in sites.items() if site["verdict"] == "lost"}


@pytest.mark.parametrize(
    "flags",
    [[], ["-O0", "-DIN_VARIABLE", "-fcf-protection"], ["-rdynamic", "-s", "-Wl,-z,now"]],
    ids=["hidden", "unoptimised", "stripped"],
)
def test_hints_are_honoured(flags):
    capture = record(build("leak_hints", *flags), options=["--leaks"])
    assert capture.result.stdout == "found\n"
    assert lost_in(capture) == LOST


def test_without_a_scan_the_program_finds_nothing():
    assert record(build("leak_hints"), options=[]).result.stdout == "not found\n"


def test_a_real_sanitizer_agrees_and_is_not_disturbed():
    command = ["setarch", "-R", build("leak_hints", "-fsanitize=leak", "-rdynamic")]
    alone = execute(*command)
    summary = re.search(r"SUMMARY: .*", alone.stderr)[0]
    assert f" {sum(LOST.values())} byte(s) leaked" in summary
    assert summary in record(*command, options=["--leaks"], status=alone.returncode).result.stderr


def test_suppressions_hold_only_for_the_process_that_has_them():
    plain = build("leak_hints", "-D__lsan_default_suppressions=Unused")
    capture = record("sh", "-c", f"{build('leak_hints')}; {plain}", options=["--leaks"])
    assert lost_in(capture)["Known"] == 5000
