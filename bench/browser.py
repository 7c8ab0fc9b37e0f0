"""One page in Chromium or Firefox, for the benchmarks and the tests alike."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

DRIVER = Path(__file__).resolve().parent.parent / "web/driver.js"


class Browser:
    def __init__(self, program: str = "chromium") -> None:
        self.requests: list[str] = []
        self.errors: list[str] = []
        self._driver = subprocess.Popen(
            ["node", str(DRIVER), shutil.which(program) or program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __call__(self, method: str, *arguments: object) -> Any:
        """Calls a method of Playwright's Page, such as "click" or "mouse.move"."""
        assert self._driver.stdout
        print(json.dumps([method, *arguments]), file=self._driver.stdin, flush=True)
        reply = json.loads(self._driver.stdout.readline())
        self.requests, self.errors = reply["requests"], reply["errors"]
        if "failure" in reply:
            raise RuntimeError(reply["failure"], self.errors)
        return reply.get("result")

    def close(self) -> None:
        self._driver.communicate()
