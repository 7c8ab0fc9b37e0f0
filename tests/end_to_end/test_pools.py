"""--allocator records a pool by the names of its functions."""

import pytest
from harness import DOWSE, build, dowse, record, succeed
from running import Attachment, Daemon, Target, captures, ctl

POOL = (
    "pool:alloc=Bump(size),alloc=BumpArray(count,size),realloc=Grow(ptr,size),free=Drop(_,ptr),"
    "alloc=BumpWithMany(_,size),alloc=BumpOrFail(size)"
)


def run(spec, *lines, options=("--exact",)):
    return record(build("pools"), input="\n".join(lines), options=[*options, "--allocator", spec])


def total(capture, metric):
    return capture.report("--heap=pool", f"--metric={metric}")["total"]


def assert_used_once(capture):
    figures = [total(capture, metric) for metric in ("live", "allocated", "allocations")]
    assert figures == [1000, 1650, 5]
    assert list(capture.sites("--heap=pool")) == ["UsePool"]


def test_under_run():
    capture = run(POOL, "use")
    assert_used_once(capture)
    assert "This is heap pool" in capture.result.stderr and "UsePool" not in capture.sites()


def test_by_attach_and_by_the_daemon():
    target = Target(build("pools"))
    attachment = Attachment(target.pid, "--exact", "--allocator", POOL)
    target.do("use")
    assert_used_once(attachment.finish())
    daemon = Daemon()
    ctl("start", target.pid, "--exact", "--allocator", POOL)
    target.do("use")
    daemon.finish()
    assert_used_once(captures()[0])
    target.finish()


def test_sampled():
    capture = run(POOL, *["use"] * 20_000, options=["--interval=2K", "--seed=1"])
    assert total(capture, "live") == pytest.approx(20e6, rel=0.04)


def test_registers_and_other_arguments_are_kept():
    assert total(run(POOL, "registers"), "allocated") == 3040


def test_an_exception_or_a_longjmp_hides_no_later_call():
    assert total(run(POOL, "escape"), "allocated") == 600


@pytest.mark.parametrize(
    "spec, lines", [("pool:alloc=Bump(size)", ["use"]), (POOL, ["use", "reset", "use"])]
)
def test_one_that_is_released_in_bulk_has_no_live_blocks(spec, lines):
    capture = run(spec, *lines)
    report = capture.report("--heap=pool")
    assert (report["metric"], report["total"]) == ("allocated", 1650 * lines.count("use"))
    assert report["processes"][0]["live_bytes"] is None
    assert "but not what is live" in capture.result.stderr
    result = dowse("report", "--metric=live", capture.path, "--heap=pool")
    assert result.returncode == 2 and "released in bulk" in result.stderr
    assert "cannot pass" in dowse("check", "--max-peak=1G", capture.path, "--heap=pool").stdout


def test_each_kind_of_first_instruction():
    forms = (
        "ShortBranch LongBranch ReadsGlobal CallsAtOnce CallsThroughPointer HasLandingPad IsTiny"
    )
    functions = [f"alloc={form}(size)" for form in forms.split()]
    capture = run(f"pool: {', '.join(functions)}, alloc = Arena::Take(this, size)", "forms")
    assert (total(capture, "allocated"), total(capture, "allocations")) == (140, 8)


@pytest.mark.parametrize(
    "functions, cause",
    [
        ("alloc=LoopsToStart(size)", "LoopsToStart jumps back into its first instructions"),
        ("alloc=Bump(size),free=Dorp(ptr)", "no function Dorp beside the others"),
        ("alloc=Bmup(size)", "no process has a function Bmup"),
        ("alloc=BumpInline(size)", "inlined into UseEachForm"),
        ("alloc=Arena::Either(this,size)", "overloaded. Name one by its symbol, such as _ZN5Arena"),
    ],
)
def test_it_is_all_or_nothing(functions, cause):
    capture = run(f"pool:{functions}", "forms", "use")
    assert cause in capture.result.stderr.partition(" by site")[0]
    assert total(capture, "allocated") is None


@pytest.mark.parametrize(
    "spec, cause",
    [
        ("palloc", "write a name and the functions"),
        ("malloc:alloc=f(size)", "ordinary heap"),
        ("p:alloc=f", "cannot read 'alloc=f'"),
        ("p:alloc=f()", "f: alloc needs a size"),
        ("p:alloc=f(sz)", "'sz' is not size"),
        ("p:new=f(size)", "'new' is not alloc"),
        ("p:free=f(ptr)", "no function allocates"),
        ("p:alloc=f(size),realloc=g(size)", "g: realloc needs a ptr"),
        ("p:alloc=f(_,_,_,_,_,_,size)", "among the first 6"),
    ],
)
def test_a_bad_spec_is_explained(spec, cause):
    result = dowse("run", "--allocator", spec, "--", "true")
    assert result.returncode == 125 and cause in result.stderr


def test_a_thread_inside_the_patched_bytes_is_moved():
    target = Target(build("pools")).do("dawdle")
    for _ in range(10):
        words = [target.pid, "--allocator=pool:alloc=Dawdles(size)", "--duration=1ms"]
        succeed(DOWSE, "attach", *words, "-otest.dowse")
    target.do("end").finish()


@pytest.mark.parametrize("where", ["handler", "handler_stack"])
def test_so_is_one_that_a_signal_has_interrupted_there(where):
    target = Target(build("pools")).do(where)
    attachment = Attachment(target.pid, "--allocator=pool:alloc=Touches(size)")
    target.do("end")
    assert attachment.finish().report()["processes"][0]["allocators"][0]["hooked"]
    target.finish()


def test_time_in_a_trampoline_has_the_functions_stack():
    options = ["--cpu=1000", "--interval=1G"]
    capture = run("pool:alloc=Dawdles(size)", "dawdle", "burn", "end", options=options)
    stacks = capture.stacks("--metric=cpu")
    assert [stack for stack in stacks if stack[-2:] == ("Dawdle", "Dawdles")]
    assert not [stack for stack in stacks if stack[0].startswith("[cut")]
