"""What Alloy and Pyroscope make of the daemon's profiles."""

import gzip
import re
import time
import urllib.request
from collections import Counter, defaultdict
from pathlib import Path

from harness import build, succeed
from peers import imported
from running import Daemon, ctl, start

REMAINDER = "[cut: too many distinct stacks]"
ALLOC_OBJECTS, ALLOC_SPACE, INUSE_SPACE = 0, 1, 3


def varints(data):
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            yield number
            number = shift = 0


def fields(data):
    """A protobuf message's values, by field number."""
    found, rest = defaultdict(list), iter(data)
    numbers = varints(rest)
    for tag in numbers:
        value = next(numbers)
        found[tag >> 3].append(bytes(next(rest) for _ in range(value)) if tag & 7 else value)
    return found


class Profile:
    """Its samples are keyed as Alloy keys them: by their addresses and labels, and nothing else."""

    def __init__(self, url):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            self.data = gzip.decompress(reply.read())
        profile = fields(self.data)
        self.time_ns, self.duration_ns = sum(profile[9]), sum(profile[10])
        self.sample_count = len(profile[2])
        functions = {f[1][0]: profile[6][f[2][0]].decode() for f in map(fields, profile[5])}
        places = {
            place[1][0]: (sum(place[3]), functions[fields(place[4][0])[1][0]])
            for place in map(fields, profile[4])
        }
        self.values, self.leaves, self.has_labels = defaultdict(Counter), {}, False
        for sample in map(fields, profile[2]):
            stack = [places[number] for number in varints(b"".join(sample[1]))]
            key = (*(address for address, _ in stack), *sample[3])
            self.leaves[key] = stack[0][1]
            self.has_labels |= bool(sample[3])
            for column, value in enumerate(varints(sample[2][0])):
                self.values[column][key] += value


class Alloy:
    """Subtracts what it last saw of each sample, however long ago."""

    def __init__(self, url):
        self.url, self.seen = url, {}
        self.scrape()

    def scrape(self):
        """The deltas of alloc_space that are not zero."""
        self.last = Profile(self.url)
        assert self.last.sample_count <= 16_000 and len(self.last.data) <= 4 << 20
        totals = self.last.values[ALLOC_SPACE]
        deltas = {key: total - self.seen.get(key, 0) for key, total in totals.items()}
        self.seen.update(totals)
        return {key: delta for key, delta in deltas.items() if delta != 0}


class Scraped:
    def __init__(self, *libraries):
        self.daemon = Daemon("--listen=0", "--no-token", "--rotate-after=500ms")
        self.daemon.await_words("serving http")
        self.url = re.search(r"serving (\S+)", self.daemon.said)[1] + "/debug/pprof/"
        self.process = start(build("call_paths"), *libraries)
        self.process.stdout.readline()
        self.do("churn 0 0 0")
        ctl("start", self.process.pid, "--exact", "--cpu", "--as=paths")

    def do(self, command):
        print(command, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "ok\n"


def test_alloy_gets_each_intervals_bytes_whatever_the_sizes():
    program = Scraped()
    alloy = Alloy(program.url + "allocs")
    for size in (1000, 5000, 30):
        program.do(f"churn 0 1 {size}")
        assert list(alloy.scrape().values()) == [size]
    assert not alloy.last.has_labels  # Parca would rename a `pid` beside the target's.
    ctl("stop", "paths"), ctl("start", program.process.pid, "--exact")
    program.do("churn 0 1 77")
    assert list(alloy.scrape().values()) == [77]
    Path("scrape.pb").write_bytes(alloy.last.data)
    assert imported("scrape.pb").report("--metric=allocated")["total"] == 77


def test_alloy_tells_apart_libraries_with_code_at_the_same_offsets():
    Path("twin.c").write_text(
        "#include <stdlib.h>\nvoid* volatile kept; void Allocate(size_t n) { kept = malloc(n); }"
    )
    for name in ("a.so", "b.so"):
        succeed("gcc", "-O1", "-shared", "-fPIC", f"-Wl,-soname,{name}", "twin.c", "-o", name)
    program = Scraped("./a.so", "./b.so")
    alloy = Alloy(program.url + "allocs")
    program.do("plugins 0 0 100")
    assert sorted(alloy.scrape().values()) == [100, 200]


def test_folding_the_smallest_stacks_keeps_every_scrapers_deltas_right():
    program = Scraped()
    program.do("churn 0 20000 100"), program.do("churn 19999 1 5000")
    first = Alloy(program.url + "allocs")
    totals = first.last.values[ALLOC_SPACE]
    assert sum(totals.values()) == 2_005_000 and 5100 in totals.values()
    assert sum(first.last.values[ALLOC_OBJECTS].values()) == 20_001

    # Folded stacks become the heaviest, and a second scraper is the first to see that.
    program.do("churn 0 20000 10"), program.do("churn 0 50 1000000")
    second = Alloy(program.url + "heap")
    program.do("churn 0 50 7"), program.do("keep 30000 1 9000000"), program.do("keep 40000 9 3")
    assert sorted(second.scrape().values()) == [7] * 50 + [27, 9_000_000]
    live = second.last.values[INUSE_SPACE]
    assert sorted((+live).values()) == [3] * 9 + [9_000_000]
    deltas = first.scrape()
    assert min(deltas.values()) > 0 and sum(deltas.values()) == 59_200_377
    assert list(deltas.values()).count(1_000_017) == 50
    assert [first.last.leaves[key] for key in deltas].count(REMAINDER) == 1


def test_a_cpu_profiles_time_is_the_start_of_its_window():
    program = Scraped()
    asked_ns = time.time_ns()
    profile = Profile(program.url + "profile?seconds=1")
    assert asked_ns < profile.time_ns < time.time_ns() - 0.99e9
    assert 0.99e9 < profile.duration_ns < time.time_ns() - profile.time_ns
