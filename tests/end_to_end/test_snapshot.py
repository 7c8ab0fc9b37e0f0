"""What `dowse snapshot` says of heaps whose ownership is known."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import DOWSE, PYTHON, TESTS, build, dowse, record, succeed
from running import Attachment, Redis, start
from snapshots import Owners, Snapshot

CASES = """vector map set unordered_map list forward_list deque nested shared iterator lru ring
parents c_structs spare_capacity stale_tails lost thread thread_local arenas aligned own_sbrk"""
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}


def owners(*cases, flags=(), env=None):
    return Owners(build("owners", *flags), *cases, env=env)


@pytest.mark.parametrize("flags", [(), ("-g0",)], ids=["dwarf", "symbols"])
@pytest.mark.parametrize("case", CASES.split())
def test_retained_sizes(case, flags):
    program = owners(case, flags=flags)
    Snapshot(program.pid).assert_agrees_with(program)


def test_a_stripped_static_program():
    program = owners("vector", "map", "unordered_map", "deque", flags=("-static", "-s"))
    snapshot = Snapshot(program.pid)
    largest = sorted(snapshot.holders.values())[-4:]
    assert largest == pytest.approx(sorted(program.sizes.values()), rel=0.05)
    assert snapshot.types()["Circle"] == 5000


def test_free_lists_at_low_addresses():
    """There, a link that is mixed with its address still points into the heap."""
    program = Owners("setarch", "-R", build("owners", "-static", "-s"), "fast_bins")
    snapshot = Snapshot(program.pid)
    assert not snapshot.json["warnings"] and snapshot.facts["cached_bytes"] >= 25_000 * 32


def test_types_without_debug_information():
    cases = ["vector", "map", "unordered_map", "list", "shared"]
    types = Snapshot(owners(*cases, flags=("-g0",)).pid).types()
    for name in ("Circle", "std::list node?", "std::unordered_map/set node?", "make_shared<Blob>"):
        assert types[name] == 5000
    assert 10_000 <= types["std::map/set node?"] < 10_100 and 8000 < types["std::string?"] < 9000


def test_types_and_fields_from_dwarf():
    snapshot = Snapshot(owners("c_structs", "map", "deque", "shared", "thread").pid)
    paths = {" ".join(path) for path in snapshot.stacks()}
    entries = "server (global) server.db Database[] .table Table .buckets Entry*[] Entry"
    assert {entries, entries + " .key char[]", entries + " .value 312-byte block"} <= paths
    assert "names (global) std::map<int, std::string> node std::string" in paths
    assert "backlog (global) std::deque<std::unique_ptr<Blob>> Blob" in paths
    assert "[shared by readers, writers] make_shared<Blob>" in paths
    assert "jobs (local in Worker) std::vector<std::string> std::string" in paths
    assert "?" not in snapshot.text()


@pytest.mark.parametrize("flags", [["-g"], ["-O"]], ids=["dwarf", "symbols"])
def test_rust(flags):
    succeed("rustc", *flags, TESTS / "programs/owners.rs")
    program = Owners("./owners")
    snapshot = Snapshot(program.pid)
    snapshot.assert_agrees_with(program)
    if "-g" in flags:
        types = snapshot.types()
        assert types["owners::Session"] == types["Vec<u64>"] == 4000 and types["String"] == 9000
        assert types["BTreeMap<u64, String> node"] > 400


@pytest.mark.parametrize("version", ["2.17", "2.28", "2.34", "2.39"])
def test_other_versions_of_glibc(version):
    root = Path(os.environ.get("DOWSE_TEST_GLIBCS", "/nonexistent"), version)
    if not root.exists():
        pytest.skip("DOWSE_TEST_GLIBCS has no such glibc; .ci/run shows how to get it")
    source = "#include <stdlib.h>\n#include <unistd.h>\nvoid* kept[3000];\nint main() {"
    source += "for (int i = 0; i < 3000; ++i) kept[i] = malloc(i < 2999 ? 56 : 1 << 20);"
    source += 'for (int i = 0; i < 999; ++i) free(kept[i]); write(1, "end 0\\n", 6); pause(); }'
    succeed(
        "gcc", f"--sysroot={root}", f"-B{root}/usr/lib64", "-xc", "-", "-o", "old", input=source
    )
    loader = [root / "lib64/ld-linux-x86-64.so.2", "--library-path", root / "lib64"]
    # An old loader has a gap between its segments, into which other mappings fall by chance.
    for _ in range(8):
        snapshot = Snapshot(Owners(*loader, "./old").pid)
        assert snapshot.held_by("kept") == 2000 * 64 + (1 << 20) + 4096
        assert snapshot.facts["cached_bytes"] == 999 * 64 and not snapshot.json["warnings"]


def test_jemalloc_as_a_library():
    snapshot = Snapshot(owners("vector", "ring", "thread", env=JEMALLOC).pid)
    assert snapshot.facts["allocators"] == ["jemalloc"] and not snapshot.json["warnings"]
    assert snapshot.held_by("shapes") == 5000 * 512 + 65536
    assert snapshot.held_by("ring") == 5000 * (32 + 1024)
    assert snapshot.held_by("lost") < 1000


def test_redis_agrees_with_jemallocs_statistics():
    with Redis() as redis:
        succeed(*redis.load, *"-n 50000 -P 50 -r 100000 -d 200 -t set,lpush,hset".split())
        allocated = int(
            re.search(r"allocated: (\d+)", redis.ask("memory", "malloc-stats"), re.I)[1]
        )
        snapshot = Snapshot(redis.process.pid)
        assert redis.ask("ping") == "PONG\n"
    facts = snapshot.facts
    assert facts["in_use_bytes"] + facts["cached_bytes"] == pytest.approx(allocated, rel=0.01)
    assert (
        "server" in facts["holders"][0]["name"] and facts["holders"][0]["bytes"] > allocated * 0.8
    )
    assert snapshot.held_by("lost") < allocated / 200


def test_pythons_objects():
    script = "kept = [(n, str(n) * 9) for n in range(99_000)]; print('end 0', flush=True); input()"
    snapshot = Snapshot(Owners(PYTHON, "-c", script).pid)
    types = snapshot.types()
    assert 99_000 < types["tuple"] < 105_000 and 99_000 < types["str"] < 115_000
    assert snapshot.held_by("lost") < 200_000


def test_what_malloc_trim_could_return():
    facts = Snapshot(owners("holes").pid).facts
    assert facts["free_bytes"] == pytest.approx(9900 * 1008, rel=0.03)
    assert facts["returnable_bytes"] == pytest.approx(100 * (99 * 1008 - 4096), rel=0.03)
    assert max(facts["free_by_size"], key=lambda row: row["bytes"])["from"] == 65536
    assert "malloc_trim could return" in succeed(DOWSE, "report", "test.dowse")


def test_another_allocator_gets_the_split_of_rss():
    snapshot = Snapshot(owners("vector", env={"LD_PRELOAD": "libmimalloc.so.2"}).pid)
    assert "libmimalloc" in snapshot.warnings() and not snapshot.holders
    assert snapshot.facts["rss"]["anonymous"] > 2_500_000 and "RSS" in snapshot.text()


@pytest.mark.parametrize("case", ["overflow", "double_free"])
def test_a_corrupt_heap_gives_a_partial_answer(case):
    program = owners(case)
    snapshot = Snapshot(program.pid)
    assert "partial" in snapshot.warnings() and "[lost]" not in snapshot.holders
    assert snapshot.held_by("owned") == pytest.approx(program.sizes["owned"], rel=0.01)


@pytest.mark.parametrize("env", [{}, JEMALLOC], ids=["glibc", "jemalloc"])
def test_a_core_agrees_with_the_process(env):
    program = owners("map", "c_structs", "thread", "thread_local", "shared", env=env)
    live = Snapshot(program.pid).stacks()
    assert Snapshot(program.pid, "--stop").stacks() == live
    succeed("gcore", "-o", "core", program.pid)
    assert Snapshot("--core", f"core.{program.pid}").stacks() == live


def test_bad_cores():
    program = shutil.copy(build("owners"), "owners")
    process = Owners("./owners", "map")
    succeed("gcore", "-o", "core", process.pid)
    process.process.kill()
    process.process.wait()
    core = Path(f"core.{process.pid}")
    for name, words in [(program, "not a core"), (__file__, "unpack"), (".", "not a plain file")]:
        result = dowse("snapshot", "--core", name)
        assert result.returncode == 2 and words in result.stderr
    assert "overwrite the core" in dowse("snapshot", "--core", core, "-o", core).stderr
    shutil.copy("/bin/true", program)
    assert "has changed" in Snapshot("--core", core).warnings()
    for share in (0.001, 0.5, 0.9):
        Path("cut").write_bytes(core.read_bytes()[: int(core.stat().st_size * share)])
        result = dowse("snapshot", "--core", "cut")
        assert result.returncode in (0, 2) and "cut off" in result.stdout + result.stderr


def test_other_commands_read_a_snapshot():
    program = owners("map", "c_structs", "list")
    before = Snapshot(program.pid, output="old.dowse")
    growth = program.grow()
    snapshot = Snapshot(program.pid)
    [change] = json.loads(succeed(DOWSE, "diff", before.path, snapshot.path, "--json"))["sites"]
    assert (change["function"], change["change"]) == ("queue (global)", growth)
    query = "SELECT holder, sum(blocks) AS blocks FROM held WHERE type = 'Entry'"
    rows = json.loads(succeed(DOWSE, "sql", snapshot.path, query, "--json"))
    assert rows == [{"holder": "server.db", "blocks": 5000 // 16 * 16}]
    assert "Entry" in snapshot.text("--tree")
    succeed(DOWSE, "export", snapshot.path, "-o", "held.pb.gz")
    assert "Entry" in succeed("go", "tool", "pprof", "-top", "held.pb.gz")
    assert b"n" * 100 not in snapshot.path.read_bytes()
    for command in (["leaks"], ["check", "--max-peak=1G"], ["export", "-oheld.pftrace"]):
        assert dowse(*command, snapshot.path).returncode != 0


def test_a_growing_site_says_what_holds_it():
    capture = record(build("hoarder"), options=["--leaks"])
    assert capture.verdicts()["Remember"]["holder"] == "sessions (global)"
    assert "held by `sessions`" in capture.result.stderr


def test_an_attach_says_what_holds_it_and_points_to_snapshot():
    program = start(build("hoarder"), "for ever")
    program.stdout.readline()
    attachment = Attachment(program.pid, "--leaks", "--duration=1500ms")
    attachment.wait()
    assert attachment.capture.verdicts()["Remember"]["holder"] == "sessions (global)"
    assert "dowse snapshot" in attachment.capture.warnings()
