"""A debuginfod server on loopback that can be slow. Debian's cannot listen on loopback alone."""

import http.server
import os
import threading
from contextlib import suppress
from pathlib import Path

from harness import succeed


def build_id(path):
    return succeed("readelf", "-n", path).split("Build ID: ")[1].split()[0]


def strip(program, name):
    """Leaves ./NAME without symbols, and returns what a server would have for it."""
    succeed("objcopy", "--only-keep-debug", program, "served.debug")
    succeed("strip", program, "-o", name)
    return {build_id(name): Path("served.debug").read_bytes()}


class Server(http.server.ThreadingHTTPServer):
    """Until it is released, it ignores every request if `silent`, and sends `slow` files a byte at
    a time."""

    def __init__(self, files=None, silent=False, slow=()):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.silent, self.slow = files or {}, silent, slow
        self.released = threading.Event()
        self.asked = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.settings = {
            "DEBUGINFOD_URLS": self.url.replace("//", "//me:secret@"),
            "DEBUGINFOD_CACHE_PATH": os.path.abspath("cache"),
            "no_proxy": "*",
        }
        self.wrapper = ["env", *(f"{name}={value}" for name, value in self.settings.items())]
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, wanted = self.server, self.path.split("/")[2]
        server.asked.append(wanted)
        if server.silent:
            server.released.wait()
        with suppress(ConnectionError):
            if wanted not in server.files:
                return self.send_error(404)
            rest = server.files[wanted]
            self.send_response(200)
            self.send_header("Content-Length", len(rest))
            self.end_headers()
            while wanted in server.slow and not server.released.wait(0.1):
                self.wfile.write(rest[:1])
                rest = rest[1:]
            self.wfile.write(rest)

    def log_message(self, *_):
        pass
