"""Runs each line of its input, and answers as tests/programs/puppet.cc does."""

import ctypes
import os
import sys
import threading
import tracemalloc  # noqa: F401

cache = {}
hello = 0


def remember(count):
    for _ in range(count):
        cache[len(cache)] = bytes(100)


def replace(count):
    for key in range(count):
        cache[key] = bytes(100)


def tables():
    """A number that changes with the allocators, and with the destructor of code."""
    words = (ctypes.c_size_t * 15)()
    for domain in range(3):
        ctypes.pythonapi.PyMem_GetAllocator(domain, ctypes.byref(words, 40 * domain))
    code_type = (ctypes.c_size_t * 9).from_address(id(type(tables.__code__)))
    return hash((*words, *code_type[5:])) % 2**31


def churn():
    while True:
        assert eval("[str(i) for i in range(600)]")[-1] == "599"


def begin_churning():
    for _ in range(2):
        threading.Thread(target=churn, daemon=True).start()


for line in sys.stdin:
    print(os.getpid(), int(eval(line) or 0), flush=True)
