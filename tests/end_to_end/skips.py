"""A pytest plugin. A skip means a missing tool or right, so it is never silent.

With DOWSE_TEST_FORBID_SKIPS set, each one is a failure. Otherwise the summary names them.
"""

import os
from collections.abc import Generator
from typing import Any

import pytest


def reason_for(report: Any) -> str:
    return str(report.longrepr[2]).removeprefix("Skipped: ")


def fail_if_skipped(report: Any) -> None:
    if report.skipped and os.environ.get("DOWSE_TEST_FORBID_SKIPS"):
        report.longrepr = f"DOWSE_TEST_FORBID_SKIPS forbids this skip: {reason_for(report)}"
        report.outcome = "failed"


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    outcome = yield
    fail_if_skipped(outcome.get_result())


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_make_collect_report() -> Generator[None, Any, None]:
    outcome = yield
    fail_if_skipped(outcome.get_result())


def pytest_terminal_summary(terminalreporter: Any) -> None:
    for report in terminalreporter.stats.get("skipped", []):
        terminalreporter.line(f"SKIPPED {report.nodeid}: {reason_for(report)}")
