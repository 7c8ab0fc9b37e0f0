"""`diff`, `check`, `sql` and call trees."""

import json
import os
from pathlib import Path

import pytest
from harness import DOWSE, LINK, PYTHON, ROOT, build, dowse, record, succeed


def record_as(name, *command, **how):
    record(*command, **how)
    os.rename("test.dowse", name)


def record_versions(options=("--exact",)):
    record_as("old", build("versions"), options=options)
    record_as("new", build("versions", "-DLATER"), options=options)


def answer(*words):
    return json.loads(succeed(DOWSE, *words, "--json"))


def refusal(*words):
    result = dowse(*words)
    assert result.returncode == 2 and not result.stdout
    return result.stderr


def test_diff_matches_sites_across_a_rebuild():
    record_versions()
    diff = answer("diff", "old", "new")
    changes = [(site["function"], site["change"], site["within_error"]) for site in diff["sites"]]
    assert changes == [("Grown", 500_000, False), ("Added", 3000, False), ("Removed", -2000, False)]
    assert diff["change"] == 501_000
    assert answer("diff", "old", "new", "--metric=allocations")["change"] == 500


def test_diff_marks_what_is_within_the_sampling_error():
    record_as("old", build("versions"))
    unchanged, grown = [], []
    for seed in range(1, 21):
        record_as("new", build("versions", "-DLATER"), options=["--interval=4K", f"--seed={seed}"])
        sites = answer("diff", "old", "new", "--metric=live")["sites"]
        unchanged += [site["within_error"] for site in sites if site["function"] == "Same"]
        grown += [site["within_error"] for site in sites if site["function"] == "Grown"]
    assert sum(unchanged) >= 17 and grown == [False] * 20


def test_diff_of_two_moments():
    record_as(
        "a@b", build("service"), input="serve\nkill\n", status=137, options=["--dump-after=500ms"]
    )
    diff = answer("diff", "a@b@dump-1", "a@b")
    assert diff["metric"] == "live"
    assert [site["function"] for site in diff["sites"][:2]] == ["Remember", "Answer"]
    assert diff["old"] == answer("report", "a@b", "--at=dump-1")["total"]
    assert "past the end" in refusal("diff", "a@b@0.1s", "a@b@1h")
    assert "'soon' is not a time" in refusal("diff", "a@b@soon", "a@b")


def test_a_moment_after_every_process_has_ended_says_so():
    record_as("ended", "sh", "-c", f"{build('versions')}; {build('burner')} 1 50")
    report = answer("report", "ended")
    pid = next(
        row["pid"]
        for row in report["processes"]
        if "burner" not in row["command"] and "versions" in row["command"]
    )
    late = answer("report", "ended", f"--pid={pid}", f"--at={report['duration_ns']}ns")
    assert late["total"] == 0 and "had ended before" in str(late)
    assert "had ended before" not in str(answer("report", "ended", f"--pid={pid}"))


def test_diff_needs_a_common_metric():
    Path("profile").write_bytes(b"main 1\n")
    succeed(DOWSE, "import", "profile", "-o", "bare")
    record_as("time", "true", options=["--cpu", "--no-heap"])
    record_as("heap", "true")
    assert "no metric in common" in refusal("diff", "time", "heap")
    assert "--metric" in refusal("diff", "bare", "heap")
    assert "heap: the capture has no cpu time" in refusal("diff", "time", "heap", "--metric=cpu")


def check(*words):
    result = dowse("check", *words)
    assert result.stdout.startswith({0: "PASS", 1: "FAIL"}[result.returncode])
    return result.returncode, result.stdout


def test_check_holds_each_budget_to_the_byte():
    record_versions(["--leaks"])
    process = answer("report", "new")["processes"][0]
    budgets = {
        "peak": process["peak_bytes"],
        "allocations": process["allocations"],
        "lost": 2_503_000,
    }
    for name, value in budgets.items():
        assert check("new", f"--max-{name}={value}")[0] == 0
        status, text = check("new", f"--max-{name}={value - 1}")
        assert status == 1 and "Grown" in text
    Path("known").write_text("leak:main")
    assert check("new", "--max-lost=0", "--suppress=known", "--max-allocations=2,600")[0] == 0


def test_check_against_a_baseline_blames_only_the_rise():
    record_versions(["--leaks"])
    status, text = check("new", "--baseline=old", "--max-increase=20%")
    assert status == 1 and "Grown" in text and "Same" not in text
    assert check("new", "--baseline=old", "--max-increase=30%")[0] == 0
    assert check("old", "--baseline=new")[0] == 0


def test_check_compares_a_chosen_process_with_its_namesake():
    hog = f"{PYTHON} -c 'bytearray(50_000_000)'"
    record_as("old", "sh", "-c", f"{hog}; sqlite3 :memory: 'select 1'; :")
    record_as("new", "sh", "-c", f"{hog}; sqlite3 :memory: 'select length(randomblob(5e6))'; :")
    record_as("other", "true")
    pid = answer("report", "new")["processes"][-1]["pid"]
    assert check("new", "--baseline=old", "--max-increase=20%")[0] == 0
    assert check("new", "--baseline=old", "--max-increase=20%", f"--pid={pid}")[0] == 1
    assert "the baseline has 0" in refusal("check", "new", "--baseline=other", f"--pid={pid}")


def test_check_never_passes_on_doubtful_data():
    record_as("plain", build("versions"))
    record_as("time", "true", options=["--cpu", "--no-heap"])
    record_as("static", build("versions", "-static"))
    record_as("sampled", build("versions"), options=["--leaks", "--interval=64K"])
    Path("cut").write_bytes(Path("plain").read_bytes()[:-1])
    assert check("plain", "--max-peak=1G")[0] == 0
    for words, cause in {
        "plain --max-lost=1G": "--leaks",
        "sampled --max-lost=1G": "was sampled",
        "time --max-peak=1G": "no figure for peak",
        "static --max-allocations=1G": "statically linked",
        "cut --max-peak=1G": "incomplete",
        "plain --baseline=cut": "In the baseline",
    }.items():
        status, text = check(*words.split())
        assert status == 1 and cause in text, words
    assert "no budget" in refusal("check", "plain")
    assert "percentage" in refusal("check", "plain", "--baseline=plain", "--max-increase=0.05")


def test_check_fails_after_dropped_records():
    record(build("churn"), "3000000", "2", options=["--exact", "--buffer=1", "--when-full=drop"])
    status, text = check("test.dowse", "--max-peak=100G")
    assert status == 1 and "overran" in text


def test_sql_agrees_with_the_report():
    report = record(build("versions"), options=["--leaks"]).report("--metric=live")
    query = "select site, sum(live_bytes) value from heap_changes join stacks on stacks.id = stack group by 1 having value > 0"
    assert {row["site"]: row["value"] for row in answer("sql", "test.dowse", query)} == {
        site["function"]: site["value"] for site in report["sites"]
    }
    query = "select live_bytes, (select sum(bytes) from lost) from processes"
    assert (
        succeed(DOWSE, "sql", "test.dowse", "-", input=query).splitlines()[1]
        == f"{report['total']}\t2002000"
    )
    assert answer("sql", "test.dowse", "select * from marks") == []
    query = "select count(*) n from heap_changes a join Lost b "
    (joined,) = answer("sql", "test.dowse", query + "on a.stack = b.stack")
    assert answer("sql", "test.dowse", query + "using (stack)") == [joined] and joined["n"] > 0


def test_sql_has_the_documented_tables():
    capture = record(build("events", *LINK), "everything", options=["--cpu"])
    manual = (ROOT / "docs/sql.md").read_text()
    for table in answer("sql", capture.path, "select name from sqlite_schema where type = 'table'"):
        (row,) = [line for line in manual.splitlines() if line.startswith(f"| `{table['name']}`")]
        for column in answer("sql", capture.path, f"pragma table_info({table['name']})"):
            assert f"`{column['name']}`" in row
    report = capture.report()
    for table in ("marks", "counters", "logs"):
        (row,) = answer("sql", capture.path, f"select count(*) n from {table}")
        assert row["n"] == sum(topic["count"] for topic in report[table]) > 0


@pytest.mark.parametrize(
    "query, words",
    [
        ("selec 1", "syntax error"),
        ("select * from heaps", "there are processes, threads"),
        ("select abs(-9223372036854775807 - 1)", "overflow"),
        ("select 1; select 2", "one SQL statement"),
        (" ", "empty"),
        ("delete from stacks", "only read"),
        ("attach 'other' as other", "only read"),
        ("vacuum into 'other'", "only read"),
    ],
)
def test_bad_sql(query, words):
    before = record("true").path.read_bytes()
    assert words in refusal("sql", "test.dowse", query)
    assert os.listdir() == ["test.dowse"] and Path("test.dowse").read_bytes() == before


def test_call_trees():
    capture = record(build("lost_owner"))

    def tree(direction):
        rows = capture.report(f"--tree={direction}", "--focus=Owner")["tree"]
        return [
            (row["function"], row["value"]) for row in rows if row["function"].startswith("Own")
        ]

    assert tree("top-down") == [("Owner", 102300), ("Owned", 99900)]
    assert tree("bottom-up") == [("Owned", 99900), ("Owner", 99900), ("Owner", 2400)]
    assert "main" in capture.text("--tree")
