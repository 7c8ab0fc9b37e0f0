"""Answers requests, and never forgets one."""

import json

seen = {}


def handle(request: str) -> int:
    order = json.loads(request)
    seen[order["id"]] = request.upper()
    return len(order["items"])


for number in range(300_000):
    handle(f'{{"id": {number}, "items": {list(range(40))}}}')
