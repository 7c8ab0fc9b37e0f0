"""The real tools of Perfetto, Sysprof and Go, and what each reads from a file."""

import re
import shutil
import struct
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from harness import DOWSE, LINK, TESTS, Capture, build, execute, record, succeed

SYSCAPS = TESTS / "captures/sysprof"


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"{', '.join(missing)} is not on PATH")


needs_libsysprof = pytest.mark.skipif(
    execute("pkg-config", "sysprof-4").returncode != 0, reason="libsysprof-4-dev is not installed"
)


def build_with(package, name):
    flags = succeed("pkg-config", "--cflags", "--libs", package).replace("-I", "-isystem")
    return build(name, *flags.split())


def record_everything(*options):
    return record(
        build("events", *LINK), "everything", options=[*(options or ["--exact"]), "--cpu"]
    )


def export(capture, output, *options):
    succeed(DOWSE, "export", capture.path, "-o", output, *options)
    return Path(output)


def imported(path):
    succeed(DOWSE, "import", path, "-o", "imported.dowse")
    return Capture("imported.dowse")


def per_function(stacks):
    """From stacks and their values, each function's total."""
    totals = Counter()
    for stack, value in stacks.items():
        for function in set(stack):
            totals[function] += value
    return +totals


class Trace:
    """A trace, as Perfetto's trace processor reads it."""

    def __init__(self, path):
        self.path = path

    def rows(self, query):
        lines = succeed("trace-query", self.path, query).splitlines()[1:]
        cells = (line.split("\t") for line in lines)
        return [tuple(int(c) if re.fullmatch(r"-?\d+", c) else c for c in row) for row in cells]

    def value(self, query):
        ((value,),) = self.rows(query)
        return value

    def errors(self):
        return dict(
            self.rows("select name, value from stats where value > 0 and severity != 'info'")
        )

    def flags(self, pid):
        query = f"select name from stats where value > 0 and idx = {pid} and name like 'heapprofd%'"
        return {name.removeprefix("heapprofd_") for (name,) in self.rows(query)}

    def warnings(self):
        return "\n".join(
            n for (n,) in self.rows("select name from slice where category like 'dowse%'")
        )

    def stacks(self, query):
        """The query gives call sites and values."""
        inlined = defaultdict(list)
        for key, name in self.rows(
            "select symbol_set_id, name from stack_profile_symbol order by id"
        ):
            inlined[key].insert(0, name)
        sites = {}
        for site, parent, name, key in self.rows(
            "select c.id, ifnull(parent_id, -1), name, ifnull(symbol_set_id, -1) from"
            " stack_profile_callsite c join stack_profile_frame f on f.id = frame_id order by depth"
        ):
            sites[site] = (*sites.get(parent, ()), *inlined.get(key, [name]))
        stacks = Counter()
        for site, value in self.rows(query):
            stacks[sites[site]] += value
        return +stacks

    def heap(self, where="true", heap="libc.malloc", column="size"):
        return self.stacks(
            f"select callsite_id, sum({column}) from heap_profile_allocation join process"
            f" using (upid) where heap_name = '{heap}' and {where} group by 1"
        )

    def leaked(self, pid, where="true"):
        return per_function(self.heap(f"pid = {pid} and {where}"))["LeakHere"]


class Syscap:
    """A capture, as libsysprof reads it."""

    def __init__(self, path):
        self.frames = defaultdict(list)
        lines = succeed(build_with("sysprof-4", "read_syscap"), path).split("\n")[:-1]
        for kind, pid, time, *fields in sorted(
            (line.split("\t") for line in lines), key=lambda fields: int(fields[2])
        ):
            self.frames[kind].append((int(pid), *fields))

    def samples(self):
        return Counter(tuple(stack) for _, *stack in self.frames["sample"])

    def heap(self):
        """The bytes of each stack, by metric."""
        allocated, live, blocks, peak = Counter(), Counter(), {}, Counter()
        total = most = 0
        for pid, address, size, *stack in self.frames["block"]:
            stack, size = tuple(stack), int(size)
            if size > 0:
                blocks[pid, address] = stack, size
                allocated[stack] += size
            else:
                if total > most:
                    most, peak = total, +live
                stack, size = blocks.pop((pid, address), ((), 0))
                size = -size
            live[stack] += size
            total += size
        return {"allocated": allocated, "live": +live, "peak": +live if total > most else peak}

    def counters(self):
        """The values of each counter, by pid and name."""
        names, values = {}, defaultdict(list)
        for _, *fields in self.frames["counters"]:
            names.update(zip(fields[::2], fields[1::2]))
        for pid, *fields in self.frames["values"]:
            for key, value in zip(fields[::2], fields[1::2]):
                values[pid, names[key]].append(int(value))
        return values

    def file(self, name):
        chunks = [chunk for _, path, *chunk in self.frames["file"] if path == name]
        assert [is_last for is_last, _ in chunks] == ["0"] * (len(chunks) - 1) + ["1"]
        return bytes.fromhex("".join(data for _, data in chunks))


def bits_of(number):
    return struct.unpack("q", struct.pack("d", number))[0]


def pprof(path, *options):
    return succeed("go", "tool", "pprof", "-symbolize=none", *options, path)


def pprof_totals(path, index):
    unit = "ns" if index == "cpu" else "B" if index.endswith("space") else "minimum"
    top = pprof(path, "-top", "-nodefraction=0", f"-unit={unit}", f"-sample_index={index}")
    rows = re.findall(
        r"^.*% +(\d+)[a-zA-Z]* +[\d.e-]+% +(.*?)(?: \((?:partial-)?inline\))?$", top, re.M
    )
    return +Counter({name: int(value) for value, name in rows})
