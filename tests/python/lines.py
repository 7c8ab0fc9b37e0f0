"""Keeps objects of many kinds, one kind on each line. With an argument, tracemalloc counts them."""

import json
import os
import sys
import tracemalloc


class Shelf:
    def __init__(self, number):
        self.number = number


def fill(count):
    kept = [None] * 9
    kept[0] = [str(i) * 3 for i in range(count)]
    kept[1] = [bytes(i % 1500) for i in range(count // 4)]
    kept[2] = [(i, i) for i in range(8 * count)]
    kept[3] = [{"number": i} for i in range(count)]
    kept[4] = [Shelf(None) for _ in range(count)]
    kept[5] = {i * 0.5: None for i in range(count)}
    kept[6] = bytearray(3_000_000)
    kept[7] = [list(iter(range(i % 100))) for i in range(count // 4)]
    kept[8] = [lambda: count for _ in range(count)]
    return kept


if len(sys.argv) > 1:
    tracemalloc.start()
everything = fill(12_000)
if len(sys.argv) > 1:
    rows = tracemalloc.take_snapshot().statistics("lineno")
    own = [row for row in rows if row.traceback[0].filename == __file__]
    print(json.dumps({row.traceback[0].lineno: row.size for row in own}), flush=True)
os._exit(0)
