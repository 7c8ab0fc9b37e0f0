"""How quickly a fleet's dumps come back as one capture."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Iterator

import timing
from clickhouse import CREDENTIALS, ClickHouse
from rows import Row
from subjects import CAPTURE, DOWSE

HOSTS, DUMPS, STACKS = 100, 60, 1000


def _fill(server: ClickHouse) -> None:
    """Each host has dumped once a minute, and all its figures move from one dump to the next."""
    command = [DOWSE, "daemon", "--socket=control", "--dir=captures", "--push", server.url]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as daemon:
        while server.query("EXISTS TABLE dowse_dumps") != "1":
            time.sleep(0.02)
        daemon.terminate()
    frames = ",".join(f'["/app","ab",{depth},[["f{depth}","a.cc",1]]]' for depth in range(24))
    server.query(
        f"""INSERT INTO dowse_stacks SELECT now(), intHash64(number),
        concat('[{frames},["/app","ab",99,[["leaf', toString(number), '","a.cc",1]]]]') FROM numbers({STACKS})"""
    )
    start = int(time.time()) - 3590
    second = f"({start} + intDiv(dump, {HOSTS}) * 60 + dump % 30)"
    server.query(
        f"""INSERT INTO dowse_dumps SELECT 'app', toDateTime({second}), {second} * 1000, {start} * 1000, intHash64(dump),
        dump % {HOSTS}, intDiv(dump, {HOSTS}), toString(dump % {HOSTS}), 1, emptyArrayString(), 0, 1, 60000, 65536, 5000000, 0, 0
        FROM (SELECT number AS dump FROM numbers({HOSTS * DUMPS}))"""
    )
    grown = f"(intDiv(dump, {HOSTS}) * 1000 + intHash32(number) % 1000)"
    server.query(
        f"""INSERT INTO dowse_samples SELECT 'app', toDateTime({second}), intHash64(dump), intHash64(number % {STACKS}),
        1000, {grown}, {grown} / 7, {grown} * 999, {grown} * 77, {grown} * 9999, {grown} / 3, {grown} * 5
        FROM (SELECT number, intDiv(number, {STACKS}) AS dump FROM numbers({HOSTS * DUMPS * STACKS}))"""
    )


def pull() -> Iterator[Row]:
    os.environ.update(CREDENTIALS)
    server = ClickHouse()
    try:
        _fill(server)
        command = [DOWSE, "pull", server.url, "--service=app", "-o", CAPTURE]
        seconds = statistics.median(timing.seconds(command) for _ in range(3))
        stored = int(server.query("SELECT sum(bytes_on_disk) FROM system.parts WHERE active"))
    finally:
        server.kill()
    report = json.loads(
        subprocess.check_output([DOWSE, "report", CAPTURE, "--metric=live", "--json"])
    )
    assert report["total"] == HOSTS * STACKS * 1000 and len(report["sites"]) == STACKS
    each = stored / (HOSTS * DUMPS * STACKS)
    yield Row(
        f"`pull` of 100 hosts, 60 dumps, 1,000 stacks (stored in {each:.0f} B a row)",
        seconds,
        5,
        "{:.2f} s",
    )
