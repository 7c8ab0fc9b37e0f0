"""The guides' commands work as written, in a fifth of the time that they say."""

import os
import re

import pytest
from harness import DOWSE, ROOT, build, execute
from running import Target

GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))

# A command is indented, or follows a prompt. `dowse check` may be shown to fail.
COMMAND = re.compile(r"^(?:    (?=dowse )|\$ )(.*)\n(FAIL)?", re.MULTILINE)


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_guide(guide):
    os.symlink(build("service"), "server")
    os.symlink(ROOT / "examples", "examples")
    target = Target("./server")
    print("serve\n" * 20, file=target.process.stdin, flush=True)
    commands = COMMAND.findall(guide.read_text())
    assert commands
    for command, fails in commands:
        command = re.sub(r"\b(\d)s\b", lambda found: f"{int(found[1]) * 200}ms", command)
        result = execute(
            "sh",
            "-c",
            command.replace("4242", str(target.pid)),
            input="serve\n",
            env={"PATH": f"{DOWSE.parent}:{os.environ['PATH']}"},
        )
        assert result.returncode == (1 if fails else 0), f"{command}\n{result.stderr}"
        if command.startswith("dowse leaks"):
            assert re.search("growing .* Remember", result.stdout)
