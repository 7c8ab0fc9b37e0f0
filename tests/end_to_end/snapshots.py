"""Programs whose owners are known, and snapshots of them."""

import json
from pathlib import Path

import pytest
from harness import DOWSE, Capture, succeed
from running import start


class Owners:
    """A running tests/programs/owners.cc. `sizes` are what it says that each owner has."""

    def __init__(self, *command, env=None):
        self.process = start(*command, env=env)
        self.pid = self.process.pid
        self.sizes = {}
        while "end" not in self.sizes:
            name, size = self.process.stdout.readline().split()
            self.sizes[name] = int(size)
        self.in_use = self.sizes.pop("end")

    def grow(self):
        print(end="x", file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline().split()[1])


class Snapshot(Capture):
    def __init__(self, *words, output="test.dowse"):
        super().__init__(output)
        self.json = json.loads(succeed(DOWSE, "snapshot", *words, "-o", output, "--json"))
        self.facts = self.json["snapshot"]
        self.holders = {row["name"]: row["bytes"] for row in self.facts["holders"]}

    def held_by(self, word):
        is_shared = word.startswith("[shared")
        rows = self.holders.items()
        return sum(size for name, size in rows if word in name and ("[shared" in name) == is_shared)

    def assert_agrees_with(self, owners):
        assert not self.json["warnings"]
        assert self.facts["in_use_bytes"] == pytest.approx(owners.in_use, rel=0.01)
        assert sum(self.holders.values()) == self.facts["in_use_bytes"]
        found = {name: self.held_by(name) for name in owners.sizes}
        assert found == pytest.approx(owners.sizes, rel=0.05), self.text()

    def types(self):
        return {row["name"]: row["blocks"] for row in self.report("--by=type")["groups"]}


def children_of(pid):
    return "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
