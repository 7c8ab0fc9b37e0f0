"""The interpreters to test with: Debian's, and those in DOWSE_TEST_PYTHONS."""

import os
from pathlib import Path

import pytest
from harness import PYTHON, TESTS

SCRIPTS = TESTS / "python"
VERSIONS = ["3.9", "3.10", "debian", "3.12", "3.13", "3.14", "3.14t"]
each_version = pytest.mark.parametrize("version", VERSIONS)


def python(version):
    if version == "debian":
        return PYTHON
    path = Path(os.environ.get("DOWSE_TEST_PYTHONS", "/nonexistent"), version, "bin/python")
    if not path.exists():
        pytest.skip(f"DOWSE_TEST_PYTHONS has no Python {version}; .ci/run shows how to get it")
    return path


def line_of(script, words):
    lines = (SCRIPTS / script).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if words in line)


def bytes_by_line(capture, script, *selection):
    lines = {}
    for site in capture.report("--metric=live", *selection)["sites"]:
        if site["file"] == str(SCRIPTS / script):
            lines[site["line"]] = lines.get(site["line"], 0) + site["value"]
    return lines
