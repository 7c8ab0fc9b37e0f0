"""A private ClickHouse on loopback, for the benchmarks and the tests alike."""

import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

PASSWORD = "open-sesame"
CREDENTIALS = {"DOWSE_CLICKHOUSE_PASSWORD": PASSWORD}
CONFIG = """<yandex>
  <logger><level>warning</level><log>{folder}/log</log></logger>
  <listen_host>127.0.0.1</listen_host><http_port>{port}</http_port>
  <path>{folder}/</path><mark_cache_size>5368709120</mark_cache_size>
  <profiles><default/></profiles><quotas><default/></quotas>
  <users><default>
    <password>{password}</password><networks><ip>127.0.0.1</ip></networks>
    <profile>default</profile><quota>default</quota>
  </default></users>
</yandex>"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class ClickHouse:
    def __init__(self) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._folder = Path("clickhouse").resolve()
        self._folder.mkdir()
        (self._folder / "config.xml").write_text(
            CONFIG.format(folder=self._folder, port=port, password=PASSWORD)
        )
        self.start()

    def start(self) -> None:
        program = shutil.which("clickhouse-server", path=f"{os.environ['PATH']}:/usr/sbin")
        self._process = subprocess.Popen(
            [program or "clickhouse-server", f"--config-file={self._folder}/config.xml"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        while self._process.poll() is None:
            with suppress(OSError):
                self.query("SELECT 1")
                return
            time.sleep(0.02)
        raise RuntimeError((self._folder / "log").read_text())

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def query(self, text: str) -> str:
        headers = {"X-ClickHouse-User": "default", "X-ClickHouse-Key": PASSWORD}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(self.url, text.encode(), headers)) as reply:
            return str(reply.read().decode().strip())
