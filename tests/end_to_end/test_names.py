"""Each function has its own name and lines, whatever the compiler and the linker have done."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import DOWSE, TESTS, build, namesakes, record, source_of, succeed, wait_for
from running import Attachment, Target
from pages import ROW

LOADER = "/lib64/ld-linux-x86-64.so.2"
NO_EH_FRAME = ["-fno-asynchronous-unwind-tables", "-fno-exceptions"]


def line_marked(program, comment):
    lines = source_of(program).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))


def calls_to(capture, live_bytes):
    """The functions and lines in the stack that holds so many bytes, innermost first."""
    query = f"""
        WITH RECURSIVE up(id, depth) AS (
            SELECT stack, 0 FROM heap_changes WHERE live_bytes = {live_bytes}
            UNION ALL SELECT caller, depth + 1 FROM up JOIN stacks USING (id))
        SELECT frames.function || ':' || ifnull(line, 0) AS call
        FROM up JOIN stacks USING (id) JOIN frames ON frames.id = frame ORDER BY depth, inline_depth"""
    return succeed(DOWSE, "sql", capture.path, query).split()[1:]


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("g++", "-Os -ffunction-sections"),
        ("g++", "-O0 -fuse-ld=gold -gdwarf-4"),
        ("g++", "-fuse-ld=gold -fno-asynchronous-unwind-tables -fno-exceptions"),
        ("g++", "-fuse-ld=mold -ffunction-sections -gz"),
        ("clang++", "-fuse-ld=lld -ffunction-sections"),
        ("clang++", "-ffunction-sections -fno-asynchronous-unwind-tables -fno-exceptions"),
    ],
)
def test_discarded_code_names_nothing(compiler, flags):
    capture = record(build("discarded", "-Wl,--gc-sections", *flags.split(), compiler=compiler))
    calls = calls_to(capture, 40000)
    assert calls[:3] == [
        f"{function}:{line_marked('discarded', mark)}"
        for function, mark in [("Keep", "allocation"), ("Live", "inlined call"), ("main", "call")]
    ]
    assert calls[-1] == "_start:0"


def test_debug_frame_in_a_separate_file():
    program = build("discarded", "-O0", "-fomit-frame-pointer", *NO_EH_FRAME)
    succeed("objcopy", "--only-keep-debug", "--compress-debug-sections", program, "apart.debug")
    succeed("objcopy", "--strip-all", "--add-gnu-debuglink=apart.debug", program, "apart")
    functions = [call.split(":")[0] for call in calls_to(record("./apart"), 40000)]
    assert functions[:3] + functions[-1:] == ["Keep", "Live", "main", "_start"]


@pytest.mark.parametrize(
    "flags", ["-O -Cdebuginfo=1", "-Csymbol-mangling-version=v0 -Cstrip=debuginfo", "-O"]
)
def test_rusts_library_is_never_the_site(flags):
    succeed("rustc", *flags.split(), TESTS / "programs/containers.rs")
    sites = record("./containers").report("--metric=live")["sites"]
    large = [site["function"] for site in sites if site["value"] > 50000]
    ends = ["orders", "prices", "shelves", "labels", "receipt", "fill_up"]
    assert [sum(name.endswith(end) for name in large) for end in ends] == [1] * len(ends), large
    closures = {site["function"] for site in sites if site["value"] // 1000 in (80, 90)}
    assert len(closures) == 2 and len(large) == len(ends) + 2, large


@pytest.mark.parametrize(
    "compiler, flags", [("g++", ""), ("g++", "-flto"), ("clang++", "-gline-tables-only")]
)
def test_each_lambda_has_its_own_time(compiler, flags):
    capture = record(build("lambdas", *flags.split(), compiler=compiler), options=["--cpu"])
    lines = [line_marked("lambdas", mark) for mark in ("first", "second", "third")]
    sites = capture.report("--metric=cpu", "--focus=Spend", "--skip=Spend|clock|vdso")["sites"]
    lambdas = [site for site in sites if site["value"] > 0 and "operator()" in site["function"]]
    lambdas.sort(key=lambda site: site["line"])
    assert [site["line"] for site in lambdas] == lines
    if compiler == "g++":
        assert [site["function"] for site in lambdas] == [
            f"shop::Till::Open::{{lambda#{number}}}::operator()" for number in (1, 2, 3)
        ]


@pytest.mark.parametrize("has_lines", [True, False])
def test_static_functions_of_one_name(has_lines):
    program = namesakes()
    if not has_lines:
        os.symlink(source_of("namesakes"), "other.cc")
        succeed("g++", "-O2", f"-I{TESTS}", "-DOTHER", "-c", "other.cc")
        program = build("namesakes", "-g0", Path("other.o").resolve())
    capture = record(program, 200_000, 400_000, options=["--exact", "--cpu"])
    for metric in ("cpu", "live"):
        sites = capture.report(f"--metric={metric}", "--focus=^Work")["sites"]
        files = [Path(site["file"]).name for site in sites if site["function"] == "Work"]
        assert sorted(files) == ["namesakes.cc", "other.cc"]
    assert capture.text("--metric=live", "--tree=bottom-up", "--focus=^Work").count("+ Work") == 2


def test_a_function_with_lines_in_two_files_is_one():
    Path("parser.c").write_text(
        "#include <stdlib.h>\nvoid* volatile kept;\nint main() {\n  kept = malloc(70000);\n"
        '#line 20 "parser.y"\n  kept = malloc(80000);\n}\n'
    )
    succeed("gcc", "-g", "parser.c", "-o", "parser")
    assert record("./parser").text("--metric=live", "--tree").count(" main ") == 1


@pytest.mark.skipif(not shutil.which("dwz"), reason="needs dwz")
def test_an_inlined_function_keeps_its_namespace_after_dwz():
    Path("shop.cc").write_text(
        "#include <cstdlib>\nvoid* volatile kept;\n"
        "namespace shop { static inline void Stock() { kept = malloc(70000); } }\n"
        "int main() { shop::Stock(); }\n"
    )
    succeed("g++", "-O2", "-g", "shop.cc", "-o", "shop")
    shutil.copy("shop", "twin")
    succeed("dwz", "-m", "shared.debug", "-M", "shared.debug", "shop", "twin")
    assert "shop::Stock" in record("./shop").sites("--metric=live")


def test_a_short_program_that_the_loader_has_started():
    Path("brief.c").write_text(
        "#include <stdlib.h>\n#include <unistd.h>\nint main() { _exit(!malloc(70000)); }\n"
    )
    succeed("gcc", "-g", "brief.c", "-o", "brief")
    assert calls_to(record("sh", "-c", f"{LOADER} ./brief; true"), 70000)[0] == "main:3"


def test_attach_to_a_program_that_the_loader_has_started():
    target = Target(LOADER, shutil.copy(build("puppet"), "./bundled"))
    attachment = Attachment(target.pid, "--exact")
    # dowse sees the first record only when /proc no longer tells of the program.
    wait_for(lambda: attachment.capture.is_readable() and attachment.capture.report()["processes"])
    os.kill(attachment.pid, signal.SIGSTOP)
    target.do("leak 4000").process.kill()
    target.process.wait()
    os.kill(attachment.pid, signal.SIGCONT)
    attachment.wait()
    [(stack, live_bytes)] = attachment.capture.leaks().items()
    assert (stack[0], live_bytes) == ("_start", 4000)


def test_the_page_keeps_namesakes_apart(page):
    capture = record(namesakes(), 200_000, 400_000, options=["--exact", "--cpu"])
    page.export("--metric=cpu")("click", "#view-sites")
    page.agrees_with(capture.report("--metric=cpu"))
    page.export("--focus=^Work", "--metric=live")("click", "#view-flame")
    page("click", "#invert")
    page.point_at("#flame", 0.9, 1.5 * ROW)
    assert page("textContent", "#tooltip b").startswith("Work (namesakes.cc:")
