import os
import random
import re
import shutil
from pathlib import Path

import pytest
from debuginfod import Server, build_id
from harness import Puppet, build, dowse, plugin, record, source_of, succeed


def line_marked(comment):
    lines = source_of("names").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))


def assert_fully_named(capture):
    first, second = capture.report("--metric=live")["sites"][:2]
    assert (first["function"], first["line"]) == (
        "shop::Basket<int>::Reserve",
        line_marked("container"),
    )
    assert (second["function"], second["line"]) == ("shop::Label", line_marked("wrapper"))
    assert Path(first["file"]).resolve() == source_of("names")
    caller = capture.report("--metric=live", "--skip=Reserve")["sites"][0]
    assert (caller["function"], caller["line"]) == ("shop::Fill", line_marked("inlined call"))


def assert_unnamed(capture, program):
    assert re.fullmatch(rf"{program}\+0x[0-9a-f]+", capture.report()["sites"][0]["function"])
    assert re.search(r"build id \w+.*dowse symbolize|no build id.*Record again", capture.warnings())


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-O0",
        "-fuse-ld=lld",
        "-fuse-ld=mold",
        "-no-pie",
        "-gz",
        "-gdwarf-4",
        "-Wl,--build-id=none",
        "-static-libstdc++",
        "-Wl,-z,noseparate-code",
    ],
)
def test_toolchains(compiler, flags):
    assert_fully_named(record(build("names", *flags.split(), compiler=compiler)))


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_split_dwarf(compiler, version):
    source = source_of("names")
    succeed(compiler, "-O2", version, "-gsplit-dwarf", f"-I{source.parent.parent}", "-c", source)
    succeed(compiler, "names.o", "-o", "names")
    assert_fully_named(record("./names"))


def test_rust():
    Path("shop.rs").write_text(
        "#[inline(never)]\nfn stock() -> Vec<u64> {\n    (0..100_000).collect()\n}\n"
        "fn main() {\n    std::process::exit(stock().leak()[std::env::args().count()] as i32 - 1);\n}\n"
    )
    for flags in (["-g"], ["-g", "-O"]):
        succeed("rustc", *flags, "shop.rs")
        site = record("./shop").report()["sites"][0]
        assert (site["function"], site["line"], site["value"]) == ("shop::stock", 3, 800_000)


@pytest.fixture
def stripped():
    """./names, whose debug information is in debug/names.debug."""
    os.mkdir("debug")
    succeed(
        "objcopy",
        "--only-keep-debug",
        "--compress-debug-sections",
        build("names"),
        "debug/names.debug",
    )
    succeed("strip", build("names"), "-o", "names")
    return "./names"


def test_debuglink(stripped):
    succeed("objcopy", "--add-gnu-debuglink=debug/names.debug", stripped)
    os.rename("debug", ".debug")
    assert_fully_named(record(stripped))


@pytest.fixture
def copies(stripped, monkeypatch):
    """The folder for inflated debug files, once ./names can find its own."""
    succeed("objcopy", "--add-gnu-debuglink=debug/names.debug", stripped)
    os.rename("debug", ".debug")
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    return Path("cache/dowse/debug")


def test_a_debug_file_is_inflated_once(copies):
    assert_fully_named(record("./names"))
    (copy,) = copies.glob(build_id("names") + "*")
    assert copy.stat().st_size > Path(".debug/names.debug").stat().st_size
    assert copies.stat().st_mode & 0o077 == 0
    os.link(copy, "first")
    assert_fully_named(record("./names"))
    assert copy.samefile("first")


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_copy_that_was_cut_short_is_made_again(copies, share):
    record("./names")
    (copy,) = copies.glob(build_id("names") + "*")
    size = copy.stat().st_size
    os.truncate(copy, int(size * share))
    assert_fully_named(record("./names"))
    assert copy.stat().st_size == size


def test_the_oldest_copies_make_room(copies):
    copies.mkdir(parents=True)
    for second in range(5):
        with open(copies / f"old{second}", "w") as file:
            file.truncate(60 << 20)
        os.utime(file.name, (second, second))
    record("./names")
    assert not (copies / "old0").exists() and (copies / "old4").exists()
    assert sum(copy.stat().st_size for copy in copies.iterdir()) <= 256 << 20


def test_a_cache_that_others_can_write_to_is_not_used(copies):
    copies.mkdir(parents=True)
    copies.chmod(0o777)
    assert_fully_named(record("./names"))
    assert not list(copies.iterdir())


@pytest.mark.parametrize("layout", ["by build id", "by any name"])
def test_symbolize_elsewhere(stripped, layout):
    capture = record(stripped)
    assert_unnamed(capture, "names")
    if layout == "by build id":
        digits = build_id(stripped)
        os.renames("debug/names.debug", f"debug/.build-id/{digits[:2]}/{digits[2:]}.debug")
    os.remove(stripped)
    os.link(capture.path, "before.dowse")
    before = capture.path.read_bytes()
    assert dowse("symbolize", capture.path, "--debug-dir=debug").returncode == 0
    assert_fully_named(capture)
    assert Path("before.dowse").read_bytes() == before, "the capture was changed in place"
    assert sorted(os.listdir()) == ["before.dowse", "debug", "test.dowse"]


def test_symbolize_takes_no_names_from_another_build(stripped):
    capture = record(stripped)
    shutil.copy(build("names", "-O0"), "names")
    shutil.copy(build("names", "-O0"), "debug/names.debug")
    assert "still have no name" in dowse("symbolize", capture.path, "--debug-dir=debug").stderr
    assert_unnamed(capture, "names")


def test_debuglink_without_a_build_id_takes_only_the_right_file():
    program = build("names", "-Wl,--build-id=none")
    succeed("objcopy", "--only-keep-debug", program, "names.debug")
    succeed("objcopy", "--strip-all", "--add-gnu-debuglink=names.debug", program, "names")
    assert_fully_named(record("./names"))
    with open("names.debug", "ab") as file:
        file.write(b"changed")
    assert_unnamed(record("./names"), "names")


@pytest.mark.skipif(not shutil.which("dwz"), reason="needs dwz")
@pytest.mark.parametrize("place", ["beside", "on a server"])
def test_names_that_dwz_has_shared(place):
    for name in ("names", "twin"):
        shutil.copy(build("names"), name)
    succeed("dwz", "-m", "shared.debug", "-M", "shared.debug", "names", "twin")
    with Server({build_id("shared.debug"): Path("shared.debug").read_bytes()}) as server:
        if place == "on a server":
            os.remove("shared.debug")
        assert_fully_named(record("./names", env=server.settings))


def test_a_pipe_in_place_of_the_debug_file(stripped):
    os.mkfifo("names.debug")
    assert_unnamed(record(stripped), "names")


def test_a_stripped_function_does_not_take_its_neighbours_name():
    succeed("strip", plugin(), "-o", "stripped.so")
    with Puppet("--exact") as puppet:
        capture = puppet.do("load ./stripped.so", "call").finish()
    (stack,) = capture.stacks("--metric=live", "--focus=^Entry$")
    assert stack[-2] == "Entry" and stack[-1].startswith("stripped.so+0x")


def test_an_executable_that_is_deleted_while_it_runs():
    with Puppet("--exact", program=shutil.copy(build("puppet"), "./doomed")) as puppet:
        os.remove("doomed")
        assert puppet.do("leak 777").finish().leaked() == 777


def test_a_short_program_that_is_deleted_at_once():
    script = f"for i in 1 2 3 4 5; do cp {build('baseline')} p; ./p; rm p; done"
    assert record("sh", "-c", script).leaked() == 5 * 409600


def test_a_library_that_is_upgraded_under_the_program():
    shutil.copy(plugin(), "plugin.so")
    with Puppet("--exact") as puppet:
        puppet.do("load ./plugin.so")
        os.rename(shutil.copy(plugin("-DOTHER"), "new.so"), "plugin.so")
        capture = puppet.do("call").finish()
    (stack,) = capture.stacks("--metric=live", "--focus=^Entry$")
    assert "main" in stack and stack[-1] != "NotThere"


def test_a_name_of_100_kilobytes():
    name = "f" * 100_000
    Path("long.cc").write_text(
        f"void* {name}() {{ return new char[900000]; }} int main() {{ {name}(); }}"
    )
    succeed("g++", "-g", "long.cc", "-o", "long")
    capture = record("./long")
    assert "f" * 100 in capture.report()["sites"][0]["function"]
    assert len(capture.result.stderr) < 3000


@pytest.mark.parametrize(
    "section",
    [
        ".debug_info",
        ".debug_abbrev",
        ".debug_line",
        ".symtab",
        ".strtab",
        ".eh_frame",
        ".eh_frame_hdr",
    ],
)
def test_a_damaged_section_costs_names_but_no_bytes(section):
    program = Path(shutil.copy(build("baseline"), "./damaged"))
    row = re.search(
        rf" {re.escape(section)} +\S+ +\S+ (\S+) (\S+)", succeed("readelf", "-SW", program)
    )
    start, size = int(row[1], 16), int(row[2], 16)
    whole = program.read_bytes()
    for seed in range(5):
        chance, damaged = random.Random(seed), bytearray(whole)
        for _ in range(size // 10 + 1):
            damaged[start + chance.randrange(size)] = chance.choice([0, 255, chance.randrange(256)])
        program.write_bytes(damaged)
        capture = record("./damaged")
        assert capture.result.stdout == "ok\n"
        assert capture.report("--metric=live")["total"] == 409600
