import struct
from pathlib import Path

import pytest
from harness import build, plugin, record


def test_a_deep_stack_keeps_both_ends_and_marks_the_gap():
    (stack,) = record(build("deep_recursion")).leaks()
    assert "main" in stack[:6] and stack[-1] == "LeakHere"
    assert stack.count("[middle of a deep stack omitted]") == 1 and len(stack) > 1000


def test_a_replaced_library_keeps_its_own_names():
    sites = record(build("dlopen_reload"), plugin(), plugin("-DOTHER")).sites("--metric=live")
    assert (sites["LeakHere"]["value"], sites["NotThere"]["value"]) == (81920, 163840)


def test_a_library_whose_program_headers_were_moved():
    """As BOLT and patchelf do."""
    file = bytearray(plugin().read_bytes())
    (start,), (size, count) = struct.unpack_from("Q", file, 32), struct.unpack_from("HH", file, 54)
    struct.pack_into("Q", file, 32, len(file))
    Path("moved.so").write_bytes(file + file[start : start + size * count])
    sites = record(build("dlopen_reload"), "./moved.so", plugin("-DOTHER")).sites("--metric=live")
    assert sites["LeakHere"]["value"] == 81920


@pytest.mark.parametrize("flags", [[], ["-fno-omit-frame-pointer"], ["-O0"]])
def test_odd_frames_are_crossed_or_named_as_the_cause(flags):
    capture = record(build("odd_frames", *flags))
    by_size = {value // 10000: stack for stack, value in capture.leaks().items()}
    assert by_size[1][:2] == ("[cut: no unwind information]", "WithoutUnwindInfo")
    assert by_size[2][-4:-2] == ("main", "WithFramePointerOnly")
    assert by_size[3][-4:-2] == ("main", "WithOddRule")
    assert by_size[4][-4:-2] == ("main", "[generated code]")
    assert capture.report("--metric=live")["with_cut_stack"] == 10000
    assert "cut short" in capture.warnings()


@pytest.mark.parametrize("flags", [[], ["-fno-omit-frame-pointer"]])
def test_similar_stacks_are_never_confused(flags):
    stacks = record(build("churn", *flags), 64 * 8 * 100).stacks(
        "--metric=allocations", "--focus=ReplaceBlocks"
    )
    assert sorted(stacks.values()) == [800] * 64


def test_more_stacks_than_the_agent_can_remember():
    stacks = record(build("many_stacks"), 20000).stacks("--metric=allocations", "--focus=Descend")
    assert list(stacks.values()) == [1] * 20000


def test_ten_thousand_threads_are_told_apart():
    groups = record(build("many_threads")).report(
        "--by=thread", "--metric=live", "--focus=LeakHere"
    )["groups"]
    assert [group["value"] for group in groups] == [64] * 10000
