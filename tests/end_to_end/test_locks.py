"""--locks: who waits, who is to blame, and who is stuck."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    DOWSE,
    PATIENCE,
    PREPARED,
    TESTS,
    Capture,
    build,
    dowse,
    execute,
    made_by,
    record,
    source_of,
    state_of,
    succeed,
    wait_for,
)
from pythons import python
from running import (
    Attachment,
    Daemon,
    Target,
    captures,
    ctl,
    is_recorded,
    only_child,
    start,
    url_of,
)

BLAME, WAIT = "--metric=lock-blame", "--metric=lock-wait"


def scene(name, *options, flags=()):
    capture = record(build("lock_scenes", *flags), name, options=["--locks", *options])
    assert capture.result.stdout == "ok\n"
    return capture


def line_of(words):
    lines = source_of("lock_scenes").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(words))


def first_site(capture, metric):
    site = capture.report(metric)["sites"][0]
    return site["function"], site["line"]


def locks(capture, *selection):
    return {row["name"]: row for row in capture.report("--by=lock", *selection)["groups"]}


@pytest.mark.parametrize("flags", [(), ("-O0",), ("-fno-omit-frame-pointer",)], ids=str)
def test_the_holder_comes_first_and_not_the_sleeper(flags):
    capture = scene("culprit", flags=flags)
    # Without inlining, the guard's frames fill what is kept of an acquisition, and the release stands in.
    line = line_of("the culprit") + (2 if "-O0" in flags else 0)
    assert first_site(capture, BLAME) == ("Checkpoint", line)
    assert first_site(capture, WAIT) == ("Lookup", line_of("the victim"))
    said = capture.result.stderr
    assert re.search(r"Lock blame by site\n.* Checkpoint", said) and "Janitor" not in said


def test_a_wrapper_is_passed_over():
    capture = scene("wrapped")
    assert first_site(capture, BLAME) == ("Compact", line_of("the wrapped culprit"))
    assert first_site(capture, WAIT)[0] == "Get"


KINDS = "plain recursive checking robust shared inheriting rwlock timed c11 futex".split()


@pytest.mark.parametrize("kind", KINDS)
def test_both_metrics_are_true(kind):
    capture = record(build("contender"), kind, options=["--locks"])
    truth = json.loads(capture.result.stdout)
    total = capture.report(WAIT)["total"]
    assert total == capture.report(BLAME)["total"] == pytest.approx(truth["total"], rel=0.05)
    # What no holder overlaps is the time that threads take to wake, which any of them may get.
    waking = truth["total"] - truth["Slow"] - truth["Quick"]
    sites = {name: site["value"] for name, site in capture.sites(BLAME).items()}
    for holder in "Slow", "Quick":
        assert 0.95 * truth[holder] <= sites[holder] <= 1.05 * truth[holder] + waking
    span = ["--from=100ms", "--to=333ms"]
    part = capture.report(WAIT, *span)["total"]
    assert 0 < part < total and part == pytest.approx(capture.report(BLAME, *span)["total"], abs=9)


def test_heavy_contention_is_sampled_without_bias():
    capture = record(build("contender"), "plain", 40_000, 8, options=["--locks"])
    truth = json.loads(capture.result.stdout)["total"]
    report = capture.report(WAIT)
    assert report["total"] == capture.report(BLAME)["total"] and report["error"] > 0
    # The program also counts being preempted on its way to a free lock.
    assert 0.85 * truth - report["error"] < report["total"] < truth + 2 * report["error"]
    rows = int(succeed(DOWSE, "sql", capture.path, "select count(*) from lock_waits").split()[-1])
    assert rows < 8000 + 5000 * report["duration_ns"] / 1e9


def test_locks_are_named():
    found = locks(scene("names", "--exact"))
    assert {name: row["locks"] for name, row in found.items()} == {
        "stripes": 5,
        "allocated in MakeTable": 2,
        "first_mutex": 1,
        "taken in Lookup": 1,
    }
    row = found["stripes"]
    assert row["waits"] == 5 and row["value"] / 5 <= row["p99_ns"] == row["longest_ns"]
    assert row["holder"]["function"] == "Checkpoint"


def test_of_a_conditions_wait_only_taking_the_mutex_back_counts():
    assert scene("idle").report(WAIT)["total"] < 100e6
    capture = scene("retake")
    assert 200e6 <= capture.sites(WAIT)["Consume"]["value"] < 400e6
    assert first_site(capture, BLAME)[0] == "Produce"


def test_a_program_without_waits():
    assert "No waits for locks" in record("true", options=["--locks"]).result.stderr
    result = dowse("report", record("true").path, "--by=lock")
    assert result.returncode == 2 and "--locks" in result.stderr


def test_locks_behave_as_before():
    assert succeed(build("lock_scenes"), "behaviour") == "ok\n"
    capture = scene("behaviour", "--cpu=1000")
    assert capture.report(WAIT)["total"] == capture.report(BLAME)["total"] > 0


def test_without_the_option_no_lock_is_hooked():
    script = "import ctypes; print(ctypes.cast(ctypes.CDLL(None).pthread_mutex_lock, ctypes.c_void_p).value); print(open('/proc/self/maps').read())"

    def home(*options):
        address, *maps = (
            record(python("debian"), "-c", script, options=options)
            .result.stdout.strip()
            .splitlines()
        )
        return next(line for line in maps if int(line.split()[0].split("-")[1], 16) > int(address))

    assert "libc.so" in home("--wall") and "libdowse" in home("--locks")


def test_rusts_mutex_and_not_its_channel():
    source = TESTS / "programs/contender.rs"
    program = made_by(["rustc", "-O", "-g", source], "contender_rs", source)
    capture = record(program, options=["--locks"])
    sites = capture.sites(WAIT)
    assert sites["contender::look_up"]["value"] > 0.95 * capture.report(WAIT)["total"] > 150e6
    assert first_site(capture, BLAME)[0] == "contender::hog"


def test_abseils_mutex_and_not_its_condition():
    flags = succeed("pkg-config", "--libs", "absl_synchronization").split()
    capture = record(build("abseil_locks", *flags), options=["--locks"])
    assert capture.sites(WAIT)["Lookup"]["value"] > 0.95 * capture.report(WAIT)["total"] > 150e6


@pytest.mark.parametrize("version", ["3.9", "debian", "3.14"])
def test_pythons_global_lock(version):
    capture = record(python(version), TESTS / "python/gil.py", options=["--locks"])
    assert next(iter(locks(capture))) == "Python's GIL"
    assert first_site(capture, BLAME)[0] == "crunch" and first_site(capture, WAIT)[0] == "serve"


def stuck(name, *wrapper):
    process = start(*wrapper, build("lock_scenes"), name, stderr=subprocess.PIPE)
    assert process.stdout.readline() == "ready\n"
    return process


def hangs_after_attach(name, duration="500ms"):
    process = stuck(name)
    result = dowse("attach", process.pid, "--locks", f"--duration={duration}", "-otest.dowse")
    assert result.returncode == 0, result.stderr
    process.communicate("\n", PATIENCE)
    assert process.returncode == 0
    return {hang["lock"]: hang for hang in Capture().report()["hangs"]}, result.stderr


def check_deadlock(hangs, said):
    assert "Deadlock: 2 threads wait for each other" in said
    first, second = hangs["first_mutex"], hangs["second_mutex"]
    assert first["deadlock"] == second["deadlock"] == 1
    assert {waiter["stack"][0]["function"] for waiter in first["waiters"]} == {"Transfer", "Lookup"}
    assert first["owner"]["tid"] == second["waiters"][0]["tid"]
    assert first["owner"]["stack"][0]["function"] == "Transfer"
    assert Capture().report(WAIT)["total"] == Capture().report(BLAME)["total"] > 0


def test_a_deadlock_from_before_the_attach():
    check_deadlock(*hangs_after_attach("deadlock"))


def test_a_deadlock_of_every_thread():
    process = stuck("whole deadlock")
    tasks = Path(f"/proc/{process.pid}/task")
    wait_for(lambda: all(state_of(task.name) == "S" for task in tasks.iterdir()))
    said = dowse("attach", process.pid, "--locks", "--duration=500ms", "-otest.dowse").stderr
    assert "Deadlock: 2 threads wait for each other" in said and "warning" not in said
    assert not is_recorded(process.pid)


def test_a_deadlock_that_is_ended_by_a_signal():
    process = stuck("deadlock", DOWSE, "run", "--locks", "-otest.dowse", "--")
    # Each update of the file follows some looks at the threads.
    wait_for(Capture().is_readable)
    ready_ns = Capture().report()["duration_ns"]
    wait_for(lambda: Capture().report()["duration_ns"] > ready_ns + 700e6)
    subprocess.run(["kill", f"-{signal.SIGKILL}", str(only_child(process.pid))])
    said = process.communicate(timeout=PATIENCE)[1]
    check_deadlock({hang["lock"]: hang for hang in Capture().report()["hangs"]}, said)


def test_a_blocked_owner_is_no_deadlock():
    hangs, said = hangs_after_attach("sleeping owner")
    assert "Still waiting at the end" in said and "Deadlock" not in said
    assert {name: hang["kind"] for name, hang in hangs.items()} == {
        "first_mutex": "mutex",
        "catalog_mutex": "rwlock",
    }
    for hang in hangs.values():
        assert hang["owner"]["blocked"] == "read" and hang["deadlock"] is None
        assert "Ready" in hang["owner"]["stack"][0]["function"]


def test_a_running_owner_has_its_stack():
    owner = hangs_after_attach("spinning owner", "1800ms")[0]["first_mutex"]["owner"]
    assert owner["blocked"] is None and "Spin" in [call["function"] for call in owner["stack"]]


def test_an_owner_that_has_ended():
    hangs, said = hangs_after_attach("abandoned")
    assert hangs["first_mutex"]["owner"]["name"] is None and "has ended" in said


@pytest.mark.parametrize("how", [[], ["--no-ptrace"]], ids=["ptrace", "signal"])
def test_a_detach_in_mid_wait(how):
    target = Target(build("lock_scenes"), "rounds", env=PREPARED if how else None)
    for _ in range(3):
        attachment = Attachment(target.pid, "--locks", *how)
        target.do("on", "on")
        assert attachment.finish().sites(WAIT)["Lookup"]["value"] > 0
        assert not is_recorded(target.pid)
    target.do("on").finish()


def pprof_total(source, column):
    top = succeed(
        *("go", "tool", "pprof", "-top", "-unit=ns", f"-sample_index={column}", source),
        env={"PPROF_TMPDIR": str(Path.cwd())},
    )
    return int(re.search(r"of (\d+)\w* total", top)[1]), top


def test_sql_diff_and_pprof_agree():
    before = scene("wrapped").path.rename("before.dowse")
    capture = scene("culprit")
    total = capture.report(BLAME)["total"]
    for table, column in ("lock_waits", "wait_ns"), ("lock_blames", "blame_ns"):
        query = f"select sum({column}) from {table} join locks on lock = locks.id"
        assert int(succeed(DOWSE, "sql", capture.path, query).split()[-1]) == total
    changes = json.loads(succeed(DOWSE, "diff", before, capture.path, BLAME, "--json"))["sites"]
    assert {site["function"]: site["change"] > 0 for site in changes[:2]} == {
        "Checkpoint": True,
        "Compact": False,
    }
    succeed(DOWSE, "export", capture.path, BLAME, "-omutex.pb.gz")
    delay, top = pprof_total("mutex.pb.gz", "delay")
    assert delay == pytest.approx(total, abs=100) and "Checkpoint" in top
    assert pprof_total("mutex.pb.gz", "contentions")[0] >= 12
    assert "no place" in dowse("export", capture.path, BLAME, "-oout.pftrace").stderr
    piped = execute("sh", "-c", f"cat {capture.path} | {DOWSE} report /dev/stdin --by=lock")
    assert "second_mutex" in piped.stdout


def test_the_daemon_serves_them_through_rotations():
    daemon = Daemon("--listen=0", "--no-token", "--rotate-after=200ms")
    target = Target(build("lock_scenes"), "rounds")
    ctl("start", target.pid, "--locks")
    target.do("on")
    files = len(captures())
    wait_for(lambda: len(captures()) > files + 3)
    target.do("on")
    url = f"{url_of(daemon)}/debug/pprof"
    blame, top = pprof_total(f"{url}/mutex", "delay")
    assert blame > 400e6 and "Rounds" in top and "Lookup" in pprof_total(f"{url}/block", "delay")[1]
    daemon.finish()
    parts = [capture.report(WAIT) for capture in captures()]
    assert sum(part["total"] for part in parts) < sum(part["duration_ns"] for part in parts)
    assert any(part["hangs"] for part in parts)
