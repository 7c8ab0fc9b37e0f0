"""The daemon's endpoints under real pprof and Prometheus."""

import json
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from clickhouse import free_port
from harness import build, dowse, execute, succeed, wait_for
from running import (
    NOBODY,
    Daemon,
    Target,
    as_user,
    captures,
    ctl,
    get,
    needs_root,
    publish,
    start,
    url_of,
)


def pprof(url, *options):
    return execute(
        "go",
        "tool",
        "pprof",
        "-top",
        "-unit=B",
        *options,
        url,
        env={"PPROF_TMPDIR": str(Path.cwd())},
    )


def flat(result, function="LeakHere"):
    assert result.returncode == 0, result.stderr
    return int(re.search(rf"^ *(\d+)B .* {function}", result.stdout, re.MULTILINE)[1])


def test_pprof_scrapes_each_process_through_rotations():
    daemon = Daemon("--listen=0", "--no-token", "--rotate-after=200ms")
    url = url_of(daemon)
    first, second = Target(), Target()
    ctl("start", first.pid, second.pid, "--exact")
    first.do("leak 1000"), second.do("leak 77")
    files = len(captures())
    wait_for(lambda: len(captures()) > files + 1)
    first.do("leak 234")
    assert flat(pprof(f"{url}/debug/pprof/heap?pid={first.pid}")) == 1234
    allocs = pprof(f"{url}/debug/pprof/allocs?pid={second.pid}")
    assert "alloc_space" in allocs.stdout and flat(allocs) == 77
    assert "LeakHere" not in pprof(f"{url}/debug/pprof/allocs?pid={first.pid}&seconds=1").stdout
    for path, words in {
        "heap": "add ?pid=",
        "heap?pid=1": "not being recorded",
        f"profile?pid={first.pid}": "--cpu",
    }.items():
        assert words in pprof(f"{url}/debug/pprof/{path}").stderr
    daemon.finish()


def test_pprof_takes_cpu_time():
    daemon = Daemon("--listen=0", "--no-token")
    ctl("start", start(build("churn"), 10**12).pid, "--cpu")
    result = pprof(url_of(daemon), "-seconds=1", "-cum")
    assert "Type: cpu" in result.stdout and "ReplaceBlocks" in result.stdout, result.stderr
    daemon.finish()


def test_prometheus_finds_the_processes_and_reads_the_metrics():
    service = 'a"b\\c'
    Path("token").write_text("\ufeffsesame\r\n")
    daemon = Daemon("--listen=0", "--token-file=token", "--service", service, "--label=zone=north")
    url = url_of(daemon)
    target, other = Target(), Target()
    ctl("start", target.pid, other.pid, "--exact")
    target.do("leak 4321")
    common = {"authorization": {"type": "Bearer", "credentials": "sesame"}}
    jobs = [
        {"job_name": "daemon", "static_configs": [{"targets": [urlsplit(url).netloc]}], **common},
        {"job_name": "found", "http_sd_configs": [{"url": f"{url}/targets", **common}], **common},
    ]
    Path("prometheus.yml").write_text(
        json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs})
    )
    address = f"127.0.0.1:{free_port()}"
    start(
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
        stderr=subprocess.DEVNULL,
    )

    def ask(query):
        with suppress(OSError, ValueError):
            return json.loads(get(f"http://{address}/api/v1/query?query={quote(query)}")[1])[
                "data"
            ]["result"]

    (row,) = wait_for(lambda: ask('dowse_live_bytes{job="daemon"} >= 4321'))
    assert (row["metric"]["service"], row["metric"]["pid"]) == (service, str(target.pid))
    wait_for(lambda: ask('sum(up{job="found"}) == 2'))
    (row,) = wait_for(lambda: ask('dowse_live_bytes{job="found"} >= 4321'))
    assert (row["metric"]["zone"], row["metric"]["pid"]) == ("north", str(target.pid))
    assert len(ask('dowse_live_bytes{job="found"}')) == 2
    assert ask("process_cpu_seconds_total > 0") and ask("dowse_dropped_records_total == 0")
    assert get(f"{url}/metrics")[0] == get(f"{url}/metrics", Authorization="Bearer sesam")[0] == 401
    daemon.finish()


def test_pprof_gives_the_token_as_a_password():
    Path("token").write_text("open:sesame")
    daemon, target = Daemon("--listen=0", "--token-file=token"), Target()
    ctl("start", target.pid, "--exact")
    target.do("leak 4321")
    address = urlsplit(url_of(daemon)).netloc
    assert flat(pprof(f"http://me:open%3Asesame@{address}/debug/pprof/heap")) == 4321
    assert "401" in pprof(f"http://me:sesame@{address}/debug/pprof/heap").stderr


def test_a_token_is_made_and_kept():
    tokens = set()
    for _ in range(2):
        daemon, path = Daemon("--listen=0"), Path("captures/dowse.token").resolve()
        url, token = url_of(daemon), path.read_text().strip()
        assert path.stat().st_mode & 0o777 == 0o600 and len(token) == 32
        for route in ("/targets", "/metrics", "/debug/pprof/heap"):
            assert get(url + route)[0] == get(url + route, Authorization="Bearer ")[0] == 401
        assert get(url + "/targets", Authorization=f"Bearer {token}") == (200, "[]")
        daemon.finish()
        assert str(path) in daemon.said and token not in daemon.said
        tokens.add(token)
    assert len(tokens) == 1


@pytest.mark.parametrize(
    "making",
    [
        "ln -s mine dowse.token",
        "ln -s missing dowse.token",
        "ln mine dowse.token",
        "mkfifo -m 600 dowse.token",
        "install -m 644 mine dowse.token",
        pytest.param(f"install -m 600 -o {NOBODY} mine dowse.token", marks=needs_root),
    ],
)
def test_a_token_that_others_may_know_is_refused(making):
    succeed("sh", "-c", f"umask 077; echo known > mine; {making}")
    result = dowse("daemon", "--socket=control", "--listen=0")
    assert result.returncode == 2 and "give --token-file" in result.stderr
    assert Path("mine").read_text() == "known\n" and not Path("missing").exists()


@needs_root
def test_dumps_do_not_wait_in_another_users_folder():
    os.mkdir("unsent")
    os.chown("unsent", NOBODY, NOBODY)
    result = dowse("daemon", "--socket=control", f"--push=http://127.0.0.1:{free_port()}")
    assert result.returncode == 2 and "belongs to another user" in result.stderr


def test_bad_settings():
    for words, said in {
        "--listen=192.0.2.1:1 --no-token": "needs a token",
        "--listen=soon": "give PORT",
        "--push=http://me:secret@127.0.0.1:1": "Credentials go in",
        "--label=zone": "KEY=VALUE",
    }.items():
        result = dowse("daemon", "--socket=control", *words.split())
        assert result.returncode == 2 and said in result.stderr and "secret" not in result.stderr
    daemon = Daemon("--listen=0", "--no-token")
    assert get(url_of(daemon) + "/metrics", Host="elsewhere.example")[0] == 403
    status, text = get(url_of(daemon) + "/debug/pprof/")
    assert status == 404 and "/targets" in text


@needs_root
def test_other_users_recordings_are_not_served():
    _, puppet = publish(build("puppet"))
    daemon = Daemon("--listen=0", "--no-token")
    ctl("start", Target(puppet, wrapper=as_user(NOBODY)).pid, user=as_user(NOBODY))
    assert get(url_of(daemon) + "/targets") == (200, "[]")
