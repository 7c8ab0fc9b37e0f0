"""The guides' commands work as written, in seconds where they say minutes."""

import os
import re

import pytest
from harness import DOWSE, ROOT, build, succeed
from running import Target

GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_guide(guide):
    os.symlink(build("service"), "server")
    target = Target("./server")
    print("serve\n" * 20, file=target.process.stdin, flush=True)
    commands = re.findall(r"^    (\S.*)", guide.read_text(), re.MULTILINE)
    assert commands
    for command in commands:
        command = re.sub(r"\b(\d)m\b", lambda found: f"{int(found[1]) * 200}ms", command)
        said = succeed(
            "sh",
            "-c",
            command.replace("PID", str(target.pid)),
            input="serve\n",
            env={"PATH": f"{DOWSE.parent}:{os.environ['PATH']}"},
        )
        if command.startswith("dowse leaks"):
            assert re.search("growing .* Remember", said)
