"""The daemon's dumps in real ClickHouse, and what `pull` makes of them."""

import http.server
import json
import os
import re
import shutil
import threading
import time
from pathlib import Path

import pytest
from clickhouse import CREDENTIALS, PASSWORD, ClickHouse
from harness import DOWSE, Capture, build, dowse, succeed, wait_for
from running import Service, Target, get, start, url_of


@pytest.fixture
def server(monkeypatch):
    if not shutil.which("clickhouse-server", path=f"{os.environ['PATH']}:/usr/sbin"):
        pytest.skip("needs clickhouse-server")
    for name, value in CREDENTIALS.items():
        monkeypatch.setenv(name, value)
    server = ClickHouse()
    yield server
    server.kill()


class Host(Service):
    SERVICE = "it's'); DROP TABLE dowse_dumps; --"

    def __init__(self, name, server, *options):
        self.name = name
        command = [
            DOWSE,
            "daemon",
            f"--socket={name}.socket",
            f"--dir={name}",
            f"--host={name}",
            "--listen=0",
            "--no-token",
        ]
        super().__init__(
            [*command, "--push", server.url, "--service", self.SERVICE, *options],
            "serving http",
            (),
        )

    def ctl(self, *words):
        succeed(DOWSE, "ctl", *words, f"--socket={self.name}.socket")

    def metric(self, name):
        return int(
            re.search(rf"^dowse_{name} (\d+)", get(url_of(self) + "/metrics")[1], re.MULTILINE)[1]
        )

    def end(self):
        self.process.terminate()
        self.wait()


def pull(server, *options):
    succeed(DOWSE, "pull", server.url, "--service", Host.SERVICE, "-o", "fleet.dowse", *options)
    return Capture("fleet.dowse")


def allocated(capture):
    return capture.sites("--metric=allocated")["LeakHere"]["value"]


def test_hosts_add_up_and_a_killed_server_loses_nothing(server):
    north, south = Host("north", server, "--label=zone='n\\"), Host("south", server)
    first, second = Target(), Target()
    north.ctl("start", first.pid, "--exact"), south.ctl("start", second.pid, "--exact")
    for _ in range(3):
        first.do("leak 1000"), second.do("leak 10")
        north.ctl("dump"), south.ctl("dump")
    wait_for(lambda: server.query("SELECT count() FROM dowse_dumps") == "6")
    assert pull(server).leaked() == 3030

    server.kill()
    first.do("leak 500"), north.ctl("dump")
    wait_for(lambda: north.metric("unsent_dumps") == 1)
    north.end()
    assert "Dumps wait on the disk" in north.said and PASSWORD not in north.said

    # As if it had been sent, but the answer had been lost.
    waiting = sorted(Path("north/unsent").iterdir())
    Path("north/unsent/999.dump").write_bytes(waiting[0].read_bytes())
    server.start()
    north = Host("north", server)
    second.do("leak 5"), south.ctl("dump")
    wait_for(lambda: server.query("SELECT count() FROM dowse_dumps") == str(6 + len(waiting) + 2))
    capture = pull(server)
    assert capture.leaked() == allocated(capture) == 3535
    assert pull(server, "--host=south").leaked() == 35
    assert pull(server, "--label=zone='n\\").leaked() == 3500

    second.finish()
    wait_for(lambda: server.query("SELECT count() FROM dowse_dumps WHERE has_ended") == "1")
    capture = pull(server)
    assert (capture.leaked(), allocated(capture)) == (3500, 3535)
    assert PASSWORD.encode() not in b"".join(
        path.read_bytes() for path in Path().glob("**/*.dowse")
    )


def await_dumps(server, count):
    wait_for(lambda: server.query("SELECT count() FROM dowse_dumps") == str(count))


class Relay(http.server.HTTPServer):
    """Stands before ClickHouse. While it is closed it refuses all; then it spoils one INSERT."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            relay, answer = self.server, None
            text = self.rfile.read(int(self.headers["Content-Length"])).decode()
            if relay.is_open:
                answer = relay.server.query(text).encode()
                if text.startswith("INSERT"):
                    relay.inserts.append(text.split()[2].removeprefix("dowse_"))
                    if relay.inserts[-1] == relay.spoiled:
                        answer = relay.spoiled = None
            self.send_response(503 if answer is None else 200)
            self.end_headers()
            self.wfile.write(answer or b"")

    def __init__(self, server, spoiled):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.server, self.spoiled, self.is_open, self.inserts = server, spoiled, False, []
        threading.Thread(target=self.serve_forever, daemon=True).start()


@pytest.mark.parametrize("spoiled", ["samples", "dumps"])
def test_waiting_dumps_go_in_one_insert_for_each_table_and_a_repeat_counts_once(server, spoiled):
    relay = Relay(server, spoiled)
    host, targets = Host("north", relay), [Target() for _ in range(3)]
    host.ctl("start", *(target.pid for target in targets), "--exact")
    for _ in range(4):
        for target in targets:
            target.do("leak 1000")
        host.ctl("dump")
    wait_for(lambda: host.metric("unsent_dumps") == 12)
    relay.is_open = True
    wait_for(lambda: host.metric("unsent_dumps") == 0)
    tables = ["stacks", "samples", "dumps"]
    assert relay.inserts == tables[: tables.index(spoiled) + 1] + tables
    assert server.query("SELECT uniqExact(instance, number) FROM dowse_dumps") == "12"
    capture = pull(server)
    assert capture.leaked() == allocated(capture) == 12_000
    relay.shutdown()


def test_a_process_that_is_recorded_anew_counts_once(server):
    host, target = Host("north", server), Target()
    for leak in (1000, 200):
        host.ctl("start", target.pid, "--exact", "--as=again")
        target.do(f"leak {leak}"), host.ctl("stop", "again")
    await_dumps(server, 2)
    capture = pull(server)
    assert (capture.leaked(), allocated(capture)) == (200, 1200)
    assert "too few to show growth" in capture.warnings()


def test_growth_shows_after_the_process_has_died(server):
    host, target = Host("north", server), Target()
    host.ctl("start", target.pid, "--interval=1K")
    for _ in range(12):
        target.do("leak 1000000"), host.ctl("dump")
    target.process.kill()
    await_dumps(server, 13)
    # A minute apart, so that the verdict does not hang on this machine's pace.
    rows = server.query("SELECT * FROM dowse_dumps FORMAT JSONEachRow").splitlines()
    server.query("TRUNCATE TABLE dowse_dumps")
    for row in map(json.loads, rows):
        start_ms = int(row["start_ms"]) - 780_000
        time_ms = start_ms + 60_000 * row["number"]
        samples = f"FROM dowse_samples WHERE batch = {row['batch']}"
        for sample in map(
            json.loads, server.query(f"SELECT * {samples} FORMAT JSONEachRow").splitlines()
        ):
            sample.update(time=time_ms // 1000, batch=row["number"])
            server.query("INSERT INTO dowse_samples FORMAT JSONEachRow\n" + json.dumps(sample))
        row.update(start_ms=start_ms, time_ms=time_ms, time=time_ms // 1000, batch=row["number"])
        server.query("INSERT INTO dowse_dumps FORMAT JSONEachRow\n" + json.dumps(row))
    capture = pull(server)
    site = capture.verdicts()["LeakHere"]
    assert (site["verdict"], site["bytes"]) == ("growing", pytest.approx(12e6, rel=0.001))
    assert capture.report()["duration_ns"] == 780e9
    assert "--exact" not in capture.warnings()


def test_a_pull_allows_for_turnover(server):
    host, target = Host("north", server), Target(build("turnover"), "in-order", "same", 400)
    host.ctl("start", target.pid)
    target.do("serve"), host.ctl("dump")
    await_dumps(server, 1)
    pull(server)
    difference = json.loads(succeed(DOWSE, "diff", "fleet.dowse@0s", "fleet.dowse", "--json"))
    assert difference["new"] == pytest.approx(25e6, rel=0.05)
    assert difference["change"] == pytest.approx(1e6, abs=1.5e6)


def pull_simulated(server, lives):
    """A life is its first minute, the MB that it holds at each minute, and whether it has ended."""
    Host("north", server)
    wait_for(lambda: server.query("EXISTS TABLE dowse_dumps") == "1")
    start = int(time.time()) - 60 * max(first + len(held) - 1 for first, held, _ in lives)
    frames = json.dumps([["/app", "", 1, [["Hold", "app.cc", 1]]]])
    tables = {"stacks": [{"time": start, "stack": 1, "frames": frames}], "samples": [], "dumps": []}
    for pid, (first, held, has_ended) in enumerate(lives, 1):
        for number, megabytes in enumerate(held, 1):
            second = start + 60 * (first + number - 1)
            row = {"service": Host.SERVICE, "time": second, "batch": 1000 * pid + number}
            tables["samples"].append(
                {**row, "stack": 1, "live_bytes": megabytes * 1e6, "allocated_bytes": number * 1e8}
            )
            row.update(time_ms=second * 1000, start_ms=(start + 60 * (first - 1)) * 1000)
            row.update(instance=pid, pid=pid, number=number, has_heap=1, period_ms=60_000)
            tables["dumps"].append({**row, "has_ended": int(has_ended and number == len(held))})
    for table, rows in tables.items():
        server.query(
            f"INSERT INTO dowse_{table} FORMAT JSONEachRow\n" + "\n".join(map(json.dumps, rows))
        )
    return pull(server)


RISING = list(range(1, 13))


@pytest.mark.parametrize(
    "lives, verdict, live_megabytes",
    [
        ([(first, [20] * (40 - first), False) for first in range(0, 36)], "stable", 720),
        ([(0, RISING, True), (0, [20] * 24, False)], "growing", 20),
        ([(0, RISING, True), (12, RISING, True), (24, [1, 2], False)], "growing", 2),
        ([(0, RISING, True)] * 3, "growing", 36),
        ([(0, RISING + [0], True)] * 3, "growing", 0),
    ],
    ids=["scaled up", "one died", "restarted", "all died", "all shut down"],
)
def test_processes_that_come_and_go_neither_fake_growth_nor_hide_it(
    server, lives, verdict, live_megabytes
):
    capture = pull_simulated(server, lives)
    assert capture.verdicts()["Hold"]["verdict"] == verdict
    assert capture.report("--metric=live")["total"] == live_megabytes * 1e6
    assert (
        capture.report("--metric=allocated")["total"]
        == sum(len(held) for _, held, _ in lives) * 1e8
    )


def test_a_span_leaves_out_what_was_allocated_before_it(server):
    host, target = Host("north", server), Target()
    host.ctl("start", target.pid, "--exact")
    for leak in (1000, 200):
        target.do(f"leak {leak}"), host.ctl("dump")
    wait_for(lambda: server.query("SELECT count() FROM dowse_dumps") == "2")
    # The first dump is copied to two hours ago, as that of the same process.
    batch = server.query("SELECT batch FROM dowse_dumps WHERE number = 1")
    for table in ("dowse_samples", "dowse_dumps"):
        rows = [
            json.loads(line)
            for line in server.query(
                f"SELECT *, toUInt32(time) AS seconds FROM {table} WHERE batch = {batch} FORMAT JSONEachRow"
            ).splitlines()
        ]
        for row in rows:
            row.update(time=row.pop("seconds") - 7200, batch=1)
            if "time_ms" in row:
                row["time_ms"] = row["time"] * 1000
        server.query(f"INSERT INTO {table} FORMAT JSONEachRow\n" + "\n".join(map(json.dumps, rows)))
    capture = pull(server, "--since=1h")
    assert (capture.leaked(), allocated(capture)) == (1200, 200)
    assert allocated(pull(server, "--since=3h")) == 1200


def test_a_process_whose_earlier_dumps_are_gone_counts_from_its_first(server):
    host, target = Host("north", server), Target()
    host.ctl("start", target.pid, "--exact")
    for leak in (1000, 200):
        target.do(f"leak {leak}"), host.ctl("dump")
    wait_for(lambda: server.query("SELECT count() FROM dowse_dumps") == "2")
    rows = server.query("SELECT * FROM dowse_dumps FORMAT JSONEachRow").splitlines()
    server.query("TRUNCATE TABLE dowse_dumps")
    for row in map(json.loads, rows):
        row.update(number=row["number"] + 500, start_ms=int(row["start_ms"]) - 7_200_000)
        server.query("INSERT INTO dowse_dumps FORMAT JSONEachRow\n" + json.dumps(row))
    capture = pull(server, "--since=1h")
    assert (capture.leaked(), allocated(capture)) == (1200, 200)
    assert "earlier dumps" in capture.warnings()
    assert allocated(pull(server, "--since=3h")) == 1200


def test_a_dump_of_many_stacks_is_sent_and_a_damaged_one_is_passed_over(server):
    Path("north/unsent").mkdir(parents=True)
    Path("north/unsent/1.dump").write_text("rubbish")
    host = Host("north", server)
    target = start(build("many_stacks"), 25_000, "wait")
    target.stdout.readline()
    host.ctl("start", target.pid, "--exact")
    target.communicate("\n")
    wait_for(lambda: server.query("SELECT count() FROM dowse_dumps WHERE has_ended") == "1")
    stacks = pull(server).stacks("--metric=allocations", "--focus=Descend")
    assert len(stacks) == sum(stacks.values()) == 25_000
    assert host.metric("discarded_dumps_total") == 1


def test_the_cap_discards_the_oldest_and_errors_name_their_cause(server, monkeypatch):
    def refusal(*words):
        result = dowse("pull", server.url, "--service=absent", "-o", "fleet.dowse", *words)
        assert result.returncode == 2 and not Path("fleet.dowse").exists()
        return result.stderr

    host, target = Host("north", server, "--max-unsent=2K"), Target()
    wait_for(lambda: server.query("EXISTS TABLE dowse_dumps") == "1")
    assert "no dump of 'absent'" in refusal() and "--label" in refusal("--label=zone=south")
    Path("credentials").write_text("default:wrong\n")
    assert re.search("check --credentials.*assword", refusal("--credentials=credentials"))
    server.kill()
    assert "no answer from ClickHouse" in refusal()
    host.ctl("start", target.pid, "--exact", "--dump-every=50ms")
    target.do("leak 1000")
    wait_for(lambda: host.metric("discarded_dumps_total") > 0)
    assert host.metric("unsent_bytes") <= 2048
    host.await_words("Dumps wait on the disk")
    server.start()
    host.await_words("takes dumps again")
