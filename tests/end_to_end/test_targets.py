"""Awkward programs with known answers. Each one's header gives the bytes that LeakHere leaves live,
and a frame that its stacks must reach."""

import pytest
from harness import TESTS, build, header, record, source_of

TARGETS = sorted(source.stem for source in (TESTS / "targets").glob("*.cc"))


def record_target(name, options, flags=(), build=build):
    arguments = header(source_of(name), "arguments")
    if arguments:
        plugin, other = (build("plugin", "-shared", "-fPIC", *more) for more in ([], ["-DOTHER"]))
        arguments = arguments.format(plugin=plugin, other_plugin=other)
    capture = record(build(name, *flags), *arguments.split(), options=["--quiet", *options])
    assert capture.result.stdout == "ok\n"
    if "--cpu=1000" in options and name == "seccomp_filter":
        assert "forbids CPU sampling" in capture.result.stderr
    else:
        assert capture.result.stderr == ""
    return capture


def check_exact(name, *options, **how):
    leaks = record_target(name, ["--exact", *options], **how).leaks()
    assert sum(leaks.values()) == int(header(source_of(name), "expect"))
    roots = tuple(header(source_of(name), "root").split("|"))
    for stack in leaks:
        assert not stack[0].startswith("[cut"), stack
        assert any(frame.startswith(roots) for frame in stack), stack


@pytest.mark.parametrize("options", [[], ["--cpu=1000", "--wall"]], ids=["heap", "time"])
@pytest.mark.parametrize("name", TARGETS)
def test_exact(name, options):
    check_exact(name, *options)


@pytest.mark.parametrize("options", [[], ["--interval=2K"]], ids=["default", "sampled"])
@pytest.mark.parametrize("name", TARGETS)
def test_unharmed(name, options):
    assert record_target(name, options).report()["complete"]


@pytest.mark.soak
@pytest.mark.parametrize(
    "name", ["fork_child_leaks", "fork_threads", "many_threads", "raw_forks", "shared_addresses"]
)
def test_200_runs_in_a_row(name):
    for _ in range(200):
        check_exact(name)
