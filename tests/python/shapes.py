"""Keeps a block of a known size at the end of each shape of stack."""

import asyncio
import ctypes
import multiprocessing
import os
import sys
import threading

kept = []


def keep(megabytes):
    kept.append(bytearray(megabytes * 1_000_000))


def produce():
    yield keep(1)


async def serve():
    await asyncio.sleep(0)
    keep(2)


async def gather():
    await serve()


def in_thread():
    keep(3)


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(left, right):
    keep(4)
    return 0


def search():
    ctypes.CDLL(None).bsearch(b"a", b"a", ctypes.c_size_t(1), ctypes.c_size_t(1), compare)


def descend(depth):
    return descend(depth - 1) if depth else keep(5)


def größe_大():
    keep(6)


def in_child(megabytes):
    keep(megabytes)
    os._exit(0)


if __name__ == "__main__":
    for method, megabytes in (("fork", 7), ("spawn", 8)):
        child = multiprocessing.get_context(method).Process(target=in_child, args=[megabytes])
        child.start()
        child.join()
    list(produce())
    asyncio.run(gather())
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()
    search()
    sys.setrecursionlimit(5000)
    descend(2000)
    größe_大()
    os._exit(0)
