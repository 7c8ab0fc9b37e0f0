"""CPU and wall-clock sampling."""

import os
import re
from pathlib import Path

import pytest
from harness import (
    DOWSE,
    LINK,
    PYTHON,
    ROOT,
    Capture,
    Puppet,
    build,
    forbidding,
    dowse,
    namesakes,
    record,
    succeed,
)

SHARES = {"Half": 50, "Third": 30, "Fifth": 20}
WORKLOADS = ROOT / "bench/workloads"


def burn(threads, milliseconds, *options):
    return record(build("burner"), threads, milliseconds, options=options)


def assert_matches_the_clock(capture):
    report = capture.report("--metric=cpu")
    assert report["total"] - report["not_sampled"] == pytest.approx(
        int(capture.result.stdout), rel=0.03
    )
    return report


@pytest.mark.parametrize("threads, milliseconds", [(1, 1000), (16, 400)])
def test_shares_and_total(threads, milliseconds):
    capture = burn(threads, milliseconds, "--cpu")
    total = assert_matches_the_clock(capture)["total"]
    sites = capture.sites("--metric=cpu")
    assert {name: 100 * sites[name]["total"] / total for name in SHARES} == pytest.approx(
        SHARES, abs=3
    )
    assert sites["Burn"]["value"] < 0.02 * total and sites["Burn"]["total"] > 0.95 * total
    assert len(capture.report("--metric=cpu", "--by=thread")["groups"]) >= threads


@pytest.mark.parametrize("rate", ["50", "20ms", "10000"])
def test_totals_are_right_at_any_rate(rate):
    capture = burn(1, 1500, f"--cpu={rate}", "--no-heap")
    assert assert_matches_the_clock(capture)["metric"] == capture.report()["metric"]
    assert ("not the 10000 Hz asked for" in capture.warnings()) == (rate == "10000")


@pytest.mark.parametrize("rate", ["0", "fast", "-5", "1ns", "3h", "64K"])
def test_a_bad_rate(rate):
    result = dowse("run", f"--cpu={rate}", "--", "true")
    assert result.returncode == 125 and "--cpu" in result.stderr


def test_a_thread_that_sleeps_half_its_time():
    capture = burn(0, 2000, "--wall")
    rested, elapsed = map(int, capture.result.stdout.split())
    report = capture.report("--metric=wall")
    assert report["total"] == pytest.approx(elapsed, rel=0.05)
    assert capture.sites("--metric=wall")["Rest"]["total"] == pytest.approx(rested, rel=0.1)
    assert capture.sites("--metric=cpu").get("Rest", {"total": 0})["total"] < rested / 20
    stacks = capture.stacks("--metric=wall", "--focus=^Rest$")
    longest = max(stacks, key=stacks.get)
    assert longest[0] == "_start" and "nanosleep" in longest[-2]
    assert longest[-1] == "[blocked: sleep]"


def test_a_blocked_thread_with_frame_pointers():
    capture = record(build("burner", "-O0"), 0, 600, options=["--wall"])
    stacks = capture.stacks("--metric=wall", "--focus=^Rest$")
    longest = max(stacks, key=stacks.get)
    assert longest[0] == "_start" and longest[longest.index("Rest") - 1] == "main"


def trap(scene, *flags):
    return record(build("timing_traps", *LINK, *flags), scene, options=["--wall=499"])


def test_brief_waits_get_their_own_labels():
    sites = trap("labels").sites("--metric=wall", "--label=phase=a")
    assert sites["WaitA"]["total"] > 5 * sites.get("WaitB", {"total": 0})["total"]


def test_brief_waits_are_not_charged_to_a_long_one():
    capture = trap("brief")
    idle = capture.sites("--metric=wall")["Idle"]["total"]
    assert idle == pytest.approx(int(capture.result.stdout), rel=0.3)


@pytest.mark.parametrize("scene", ["own timer", "c11", "main exits"])
def test_work_is_found(scene):
    capture = trap(scene)
    stacks = capture.stacks("--metric=cpu", "--focus=^Work$")
    in_work = sum(value for stack, value in stacks.items() if "__restore_rt" not in stack)
    assert in_work == pytest.approx(300e6, rel=0.15) and "could not be read" not in str(stacks)
    assert capture.sites("--metric=cpu")["BurnCpu"]["value"] > 200e6
    if scene == "main exits":
        assert capture.sites("--metric=wall")["Wait"]["total"] > 250e6


def test_a_blocked_stack_has_no_caller_that_has_returned():
    stacks = trap("stale", "-O0").stacks("--metric=wall", "--focus=^Blocked$")
    longest = max(stacks, key=stacks.get)
    assert longest[longest.index("main") :][:3] == ("main", "StaleFrames", "Blocked")


def test_chosen_threads():
    capture = burn(4, 300, "--cpu", "--thread=burner2", "--thread=burner3")
    groups = capture.report("--metric=cpu", "--by=thread")["groups"]
    assert {group["name"]: group["value"] for group in groups} == pytest.approx(
        {"burner2": 300e6, "burner3": 300e6}, rel=0.2
    )


def test_a_function_in_two_files_has_its_line_in_the_right_one():
    capture = record(namesakes(), 50_000, 1_000_000, options=["--cpu", "--no-heap"])
    heaviest = capture.report("--metric=cpu")["sites"][0]
    assert heaviest["file"].endswith("other.cc") and heaviest["line"] > 100


def test_no_callchain():
    stacks = burn(1, 200, "--wall", "--no-callchain").stacks("--metric=wall", "--focus=Half")
    assert set(stacks) <= {("Half",), ("Half", "Spin")} and sum(stacks.values()) > 70e6


def test_children_are_sampled():
    script = "import os\nos.fork()\nsum(range(20_000_000))\nos.system('%s 1 200')" % build("burner")
    processes = record(PYTHON, "-c", script, options=["--cpu", "--wait-children"]).report()
    busy = [p for p in processes["processes"] if p["cpu_ns"] > 50e6]
    assert sorted("python" in p["command"] for p in busy) == [False, False, True, True]


def test_time_that_no_sample_stands_for_is_shown():
    capture = record(build("signal_waits"), options=["--cpu"])
    assert capture.report("--metric=cpu")["not_sampled"] > 35e6
    assert "not sampled" in capture.text("--metric=cpu")


def test_threads_renames_and_mappings_have_times():
    with Puppet("--cpu") as puppet:
        report = puppet.do("thread early", "thread late").finish().report("--events")
    times = {row["name"]: row["time_ns"] for row in report["thread_names"]}
    assert 0 < times["early"] < times["late"] < report["duration_ns"]
    assert any("libc.so" in row["path"] and row["time_ns"] > 0 for row in report["mappings"])


@pytest.mark.parametrize(
    "command",
    [
        [PYTHON, WORKLOADS / "records.py", 4],
        ["sqlite3", ":memory:", f".read '{WORKLOADS}/orders.sql'"],
    ],
    ids=["python", "sqlite"],
)
def test_samples_reach_the_entry_point(command):
    stacks = record(*command, options=["--cpu=1000"]).stacks("--metric=cpu")
    stacks.pop(("[not sampled]",), None)
    root = max(stacks, key=stacks.get)[0]
    rooted = sum(value for stack, value in stacks.items() if stack[0] in (root, "_start"))
    assert not root.startswith("[") and rooted >= 0.99 * sum(stacks.values()), stacks


@pytest.mark.parametrize("where", ["around dowse", "inside"])
def test_without_perf_event_open(where):
    run = [DOWSE, "run", "--cpu", "--wall", "-o", "test.dowse", "--"]
    deny = forbidding("perf_event_open")
    succeed(*(deny + run if where == "around dowse" else run + deny), build("burner"), 1, 400)
    assert Capture().sites("--metric=cpu")["Half"]["total"] == pytest.approx(200e6, rel=0.15)


def test_the_agent_knows_which_system_calls_a_filter_must_spare():
    called = set()
    for source in (ROOT / "src/agent").rglob("*.*"):
        called.update(re.findall(r"SystemCall\(\s*(SYS_\w+)", source.read_text()))
    listed = set(re.findall(r"SYS_\w+", (ROOT / "src/wire/seccomp.h").read_text()))
    assert len(called) > 20 and called <= listed


def test_node_names_its_generated_code():
    Path("spin.js").write_text(
        "function spinHere(n) { let s = 0; for (let i = 0; i < n; i++) s = (s + i) % 7; return s }\n"
        "for (let i = 0; i < 2000; i++) spinHere(100000); console.log(process.pid)\n"
    )
    capture = record("node", "--perf-basic-prof", "spin.js", options=["--cpu"])
    os.remove(f"/tmp/perf-{int(capture.result.stdout)}.map")
    stacks = capture.stacks("--metric=cpu")
    named = {stack: value for stack, value in stacks.items() if "spin.js" in stack[-1]}
    assert sum(named.values()) > 0.6 * sum(stacks.values())
    assert "_start" in max(named, key=named.get)[0]


def test_unnamed_generated_code_is_one_row_with_a_hint():
    Path("spin.js").write_text(
        "function spin(n) { let s = 0; for (let i = 0; i < n; i++) s = (s + i) % 7; return s }\n"
        "for (let i = 0; i < 1000; i++) spin(100000); console.log(process.pid)\n"
    )
    capture = record("node", "spin.js", options=["--cpu"])
    assert capture.report("--metric=cpu")["sites"][0]["function"] == "[generated code]"
    flags = re.search(r"start node with (.*)\.\n", capture.result.stderr)[1].split()
    capture = record("node", *flags, "spin.js", options=["--cpu"])
    os.remove(f"/tmp/perf-{int(capture.result.stdout)}.map")
    assert "spin" in capture.report("--metric=cpu")["sites"][0]["function"]
    assert "start node with" not in capture.result.stderr


def test_the_flags_for_java_give_names():
    Path("Spin.java").write_text(
        """class Spin {
          static double spin(int n) { double s = 0; while (n-- > 0) s += Math.sqrt(n); return s; }
          public static void main(String[] words) {
            double sum = 0;
            for (int i = 0; i < 400; i++) sum += spin(1000000);
            System.out.println(ProcessHandle.current().pid() + " " + sum);
          }
        }"""
    )
    succeed("javac", "Spin.java")
    capture = record("java", "Spin", options=["--cpu"])
    assert capture.report("--metric=cpu")["sites"][0]["function"] == "[generated code]"
    flags = re.search(r"start java with (.*?)\. ", capture.result.stderr)[1].split()
    capture = record("java", *flags, "Spin", options=["--cpu"])
    os.remove(f"/tmp/perf-{capture.result.stdout.split()[0]}.map")
    assert "Spin." in capture.report("--metric=cpu")["sites"][0]["function"]


def test_a_wait_has_its_kind_and_the_users_line():
    capture = record(build("waits_of_all_kinds"), options=["--wall"])
    rows = capture.report("--metric=wall")["states"]
    found = {(row["function"], row["kind"]) for row in rows if row["value"] > 100e6}
    assert found >= {
        ("AwaitMutex", "lock"),
        ("ReadCatalog", "lock"),
        ("AwaitWork", "condition"),
        ("Nap", "sleep"),
        ("AwaitBytes", "read"),
        ("AwaitRoom", "write"),
        ("AwaitEvent", "poll"),
    }
    assert all(row["file"].endswith("kinds.cc") for row in rows if row["value"] > 200e6)


def test_idle_threads_do_not_bury_the_busy_ones():
    capture = record(build("lock_scenes"), "culprit", options=["--wall"])
    busy, idle = capture.result.stderr.split("Wall time by site")[1].split("Idle for")
    assert re.search("lock +Lookup", busy) and "Consume" not in busy and "Consume" in idle
    threads = capture.report("--metric=wall", "--by=thread")["groups"]
    for row in threads:
        parts = row["running_ns"] + row["runnable_ns"] + row["blocked_ns"]
        assert parts == pytest.approx(row["value"], abs=3)
    assert threads[0]["idle_ns"] < threads[0]["value"] / 2
    assert sum(row["idle_ns"] > 0.9 * row["value"] for row in threads[2:]) >= 8
    assert "runnable" in capture.text("--metric=wall", "--by=thread")


def test_pprof_carries_both_metrics():
    capture = burn(0, 600, "--wall")
    succeed(DOWSE, "export", capture.path, "--format=pprof", "--metric=wall", "-o", "out.pb.gz")
    for metric in ("cpu", "wall"):
        top = succeed(
            "go", "tool", "pprof", "-top", "-unit=ns", f"-sample_index={metric}", "out.pb.gz"
        )
        total = int(re.search(r"of (\d+)ns total", top)[1])
        assert total == pytest.approx(capture.report("--metric", metric)["total"], abs=100)


def test_time_that_was_not_recorded_is_an_error():
    capture = record("true", options=["--cpu"])
    result = dowse("report", capture.path, "--metric=wall")
    assert result.returncode == 2 and "--wall" in result.stderr


def test_a_program_that_cannot_be_sampled_is_named_while_it_runs():
    with Puppet("--cpu", program=build("puppet", "-static")) as puppet:
        assert "statically linked" in puppet.dowse.stderr.readline()
        assert puppet.do("hello").finish().report("--metric=cpu")["total"] is None
