"""Python's frames and small objects, under `dowse run`."""

import json
import re
import sysconfig
from pathlib import Path

import pytest
from harness import DOWSE, PYTHON, Capture, build, record, succeed
from pythons import SCRIPTS, bytes_by_line, each_version, python

EVALUATOR = "_PyEval_EvalFrameDefault"


def traced_lines(interpreter):
    lines = json.loads(succeed(interpreter, SCRIPTS / "lines.py", "trace"))
    return {int(line): size for line, size in lines.items() if size > 500_000}


def assert_agrees(capture, traced):
    found = bytes_by_line(capture, "lines.py")
    assert len(traced) >= 9
    assert {line: found.get(line) for line in traced} == pytest.approx(traced, rel=0.02)


@each_version
def test_lines_agree_with_tracemalloc(version):
    capture = record(python(version), SCRIPTS / "lines.py")
    assert_agrees(capture, traced_lines(python(version)))
    assert capture.report("--metric=mapped")["total"] < 1 << 20
    assert "Python" not in capture.warnings()


@pytest.mark.parametrize(
    "version, allocator", [("debian", "malloc"), ("3.13", "mimalloc"), ("3.14", "pymalloc")]
)
def test_a_chosen_allocator_counts_nothing_twice(version, allocator):
    capture = record(python(version), SCRIPTS / "lines.py", env={"PYTHONMALLOC": allocator})
    assert_agrees(capture, traced_lines(python(version)))


@pytest.mark.parametrize("version", ["3.9", "debian", "3.14", "3.14t"])
def test_development_mode_adds_its_guards(version):
    script = "import os; kept = [bytes(100) for _ in range(50_000)]; os._exit(0)"
    capture = record(python(version), "-Xdev", "-c", script)
    assert 50_000 * 160 < capture.report("--metric=live")["sites"][0]["value"] < 50_000 * 190


@pytest.mark.parametrize("version", ["debian", "3.13"])
def test_tracemalloc_runs_alongside(version):
    output = record(python(version), SCRIPTS / "lines.py", "trace").result.stdout
    seen = {int(line): size for line, size in json.loads(output).items() if size > 500_000}
    assert seen == pytest.approx(traced_lines(python(version)), rel=0.001)


def test_samples_are_within_their_error_bars():
    capture = record(PYTHON, SCRIPTS / "lines.py", options=["--interval=16K", "--seed=1"])
    traced = traced_lines(PYTHON)
    total = sum(bytes_by_line(capture, "lines.py").get(line, 0) for line in traced)
    assert total == pytest.approx(sum(traced.values()), rel=0.1)


def kept_blocks(capture, *options):
    stacks = capture.stacks("--metric=allocated", "--focus=^keep$", *options)
    return {round(size / 1e6): stack for stack, size in stacks.items() if size >= 1e6}


def has_in_order(stack, *names):
    frames = iter(stack)
    return all(any(re.fullmatch(name, frame) for frame in frames) for name in names)


@each_version
def test_frames_are_in_their_places(version):
    capture = record(python(version), SCRIPTS / "shapes.py", options=["--interval=256K"])
    stacks = kept_blocks(capture)
    assert stacks[1][-3:] == ("<module>", "produce", "keep")
    assert stacks[2][-3:] == ("gather", "serve", "keep")
    run = "run" if version in ("3.9", "3.10") else "Thread.run"
    assert stacks[3][-3:] == (run, "in_thread", "keep")
    assert has_in_order(stacks[4], "<module>", "search", "ffi_call", ".*bsearch", "compare", "keep")
    assert stacks[4][-2:] == ("compare", "keep")
    assert stacks[5][-150:] == ("descend",) * 149 + ("keep",)
    assert "[middle of a deep stack omitted]" in stacks[5]
    assert stacks[6][-2:] == ("größe_大", "keep")
    assert stacks[7][-2:] == stacks[8][-2:] == ("in_child", "keep")
    assert not any(EVALUATOR in stack for stack in stacks.values())

    shown = kept_blocks(capture, "--interpreter-frames")[4]
    for name in ("<module>", "compare"):
        # A stripped binary has no name for the evaluator's rare part.
        assert re.match(rf"{EVALUATOR}|python3.*\+0x", shown[shown.index(name) - 1])
    assert has_in_order(shown, "Py_RunMain", "<module>", "ffi_call", "compare", "keep", ".+")


@each_version
def test_time_goes_to_python_functions(version):
    capture = record(python(version), SCRIPTS / "times.py", options=["--wall", "--cpu=999"])

    def seconds(metric, name):
        stacks = capture.stacks(f"--metric={metric}")
        return sum(time for stack, time in stacks.items() if name in stack) / 1e9

    assert seconds("cpu", "light") == pytest.approx(0.2, abs=0.05)
    assert seconds("cpu", "heavy") == pytest.approx(0.6, abs=0.05)
    assert seconds("cpu", "wait") < 0.05 and seconds("wall", "wait") > 0.5


@each_version
def test_code_that_takes_a_freed_address_has_its_own_name(version):
    script = """import os
kept = []
for i in range(300):
    source = "\\n" * i + f"def f{i}(): kept.append(bytearray({70_000 + i}))\\nf{i}()"
    exec(compile(source, f"made{i}.py", "exec"), {"kept": kept}, {})
os._exit(0)"""
    sites = record(python(version), "-c", script).sites("--metric=live")
    for i in range(300):
        site = sites[f"f{i}"]
        assert (site["file"], site["line"]) == (f"made{i}.py", i + 1)
        assert 70_000 + i < site["value"] < 73_000 + i


@each_version
def test_only_what_c_has_lost_is_lost(version):
    script = """import ctypes, json, threading
kept = [json.loads('{"a": [1.5, "%s"]}' % ("x" * i)) for i in range(2000)]
cycle = [bytes(5000)]; cycle.append(cycle); del cycle
def lose(): ctypes.CDLL(None).malloc(12345)
for _ in range(20): lose()
"""
    for ending in ("", "import os; os._exit(0)"):
        capture = record(python(version), "-c", script + ending, options=["--exact", "--leaks"])
        lost = {name: row for name, row in capture.verdicts().items() if row["verdict"] == "lost"}
        assert list(lost) == ["lose"], capture.text()


def test_the_site_is_the_users_line_in_a_virtual_environment():
    succeed(PYTHON, "-m", "venv", "--without-pip", "env")
    packages = next(Path("env/lib").glob("*/site-packages"))
    (packages / "shop.py").write_text("kept = []\ndef stock(n):\n    kept.append(bytes(n))\n")
    Path("app.py").write_text("import os, shop\nshop.stock(9_000_000)\nos._exit(0)\n")
    capture = record("env/bin/python", "app.py", options=[])
    site = capture.report()["sites"][0]
    assert (site["function"], Path(site["file"]).name, site["line"]) == ("<module>", "app.py", 2)
    assert re.search(r"app.py:2\n +100% via stock +shop.py:3", capture.result.stderr)

    # A program that is itself installed has no other code to blame.
    Path("env/bin/shop").write_text(Path("app.py").read_text())
    site = record("env/bin/python", "env/bin/shop", options=[]).report()["sites"][0]
    assert (site["function"], site["line"]) == ("stock", 3)


def test_other_readers_have_the_line():
    record(PYTHON, "-c", "pass", options=[]).path.rename("old.dowse")
    capture = record(PYTHON, SCRIPTS / "lines.py", options=[])
    query = "SELECT file FROM frames WHERE function = 'fill'"
    assert "lines.py" in succeed(DOWSE, "sql", capture.path, query)
    assert "lines.py" in succeed(DOWSE, "diff", "old.dowse", capture.path)
    for extension in ("pb.gz", "pftrace", "syscap"):
        succeed(DOWSE, "export", capture.path, "--metric=live", "-o", f"out.{extension}")
        succeed(DOWSE, "import", f"out.{extension}", "-o", "back.dowse")
        site = Capture("back.dowse").sites("--metric=live")["fill"]
        assert site["value"] == pytest.approx(3_000_000, rel=0.3), extension


def test_an_interpreter_that_is_loaded_and_unloaded():
    library = sysconfig.get_config_var("INSTSONAME")
    script = "def hoard(): return [bytes(100) for _ in range(20_000)]\nhoard()"
    capture = record(build("embeds_python"), library, script, options=["--exact", "--cpu"])
    stacks = capture.stacks("--metric=allocations")
    hoarded = sum(count for stack, count in stacks.items() if has_in_order(stack, "main", "hoard"))
    assert 40_000 <= hoarded < 81_000


@each_version
def test_daemon_threads_run_into_the_shutdown(version):
    script = """import threading, zlib
def squeeze():
    while True: zlib.compress(bytes(9000))
for _ in range(4): threading.Thread(target=squeeze, daemon=True).start()"""
    capture = record(python(version), "-c", script, options=["--exact", "--cpu=999"])
    assert "squeeze" in capture.sites("--metric=allocated")


def test_an_unknown_version_gets_native_stacks_and_a_note():
    capture = record(python("3.15"), SCRIPTS / "lines.py", options=[])
    assert "Python 3.15 that dowse does not know" in capture.warnings()
    assert "PYTHONMALLOC=malloc" in capture.warnings()
    assert "fill" not in capture.sites()
