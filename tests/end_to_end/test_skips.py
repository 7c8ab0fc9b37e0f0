"""A skipped test is always named, and in CI it fails the run."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PYTHON, TESTS

SKIPS = {
    "mark": "@pytest.mark.skipif(True, reason='takes a wand')\ndef test_it(): pass",
    "call": "def test_it(): pytest.skip('takes a wand')",
    "module": "pytest.skip('takes a wand', allow_module_level=True)",
}


@pytest.mark.parametrize("is_forbidden", [False, True])
@pytest.mark.parametrize("kind", SKIPS)
def test_a_skip_is_named_or_fails(kind: str, is_forbidden: bool) -> None:
    shutil.copy(TESTS / "end_to_end/skips.py", "conftest.py")
    Path("test_sound.py").write_text("def test_it(): pass\n")
    Path("test_wand.py").write_text(f"import pytest\n{SKIPS[kind]}\n")
    environment = {**os.environ, "DOWSE_TEST_FORBID_SKIPS": "1" if is_forbidden else ""}
    result = subprocess.run(
        [PYTHON, "-m", "pytest", "-q"], env=environment, capture_output=True, text=True
    )
    assert (result.returncode != 0) == is_forbidden
    assert "test_wand.py" in result.stdout and "takes a wand" in result.stdout
