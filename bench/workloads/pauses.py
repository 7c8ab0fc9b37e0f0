"""Spins on the clock. For each line of its input it prints the longest gap since the last."""

import asyncio  # noqa: F401  These load a service's share of libraries.
import select
import sqlite3  # noqa: F401
import ssl  # noqa: F401
import sys
import time

print(0, flush=True)
longest, before = 0.0, time.monotonic()
while True:
    for _ in range(1000):
        now = time.monotonic()
        longest, before = max(longest, now - before), now
    if select.select([sys.stdin], [], [], 0)[0]:
        if not sys.stdin.readline():
            break
        print(longest, flush=True)
        longest, before = 0.0, time.monotonic()
