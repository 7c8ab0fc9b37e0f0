"""Builds, serialises, parses and indexes records."""

import json
import sys

for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 6):
    rows = [
        {"id": i, "name": f"user{i}", "tags": [str(i % 7), str(i % 13)], "score": i * 0.5}
        for i in range(60000)
    ]
    index: dict[str, list[str]] = {}
    for row in json.loads(json.dumps(rows)):
        index.setdefault(row["tags"][0] + row["tags"][1], []).append(row["name"].upper())
print("ok")
