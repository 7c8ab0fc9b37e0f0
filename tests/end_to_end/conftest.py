import os
import signal
import uuid
from pathlib import Path

import pytest
from skips import *  # noqa: F401, F403 (its hooks)

pytest.register_assert_rewrite("harness", "pages", "running", "snapshots", "strikes")

# Background jobs and nohup start with these ignored, which every program under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def private_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("DEBUGINFOD_URLS", "PYTHONMALLOC", "NO_COLOR"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path.parent / "cache"))
    # Prepared programs must meet no daemon but their own test's.
    monkeypatch.setenv("DOWSE_DAEMON", uuid.uuid4().hex)


@pytest.fixture(autouse=True)
def no_process_is_left():
    import running

    yield
    running.kill_all()


@pytest.fixture
def page():
    from pages import opened

    with opened("chromium") as page:
        yield page


@pytest.fixture(params=["chromium", "firefox-esr"])
def any_page(request):
    from pages import opened

    with opened(request.param) as page:
        yield page


@pytest.fixture
def small_cgroup():
    """Lies below the test's own."""
    from harness import wait_for
    from running import kill_all

    own = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    parent = "memory" + own["memory"] if "memory" in own else "." + own.get("", "")
    folder = Path("/sys/fs/cgroup", parent, f"dowse-{uuid.uuid4().hex}")
    try:
        folder.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a cgroup: {error}")
    limits = {
        "memory.limit_in_bytes": 200 << 20,
        "memory.swappiness": 0,
        "memory.max": 200 << 20,
        "memory.swap.max": 0,
    }
    written = [
        (folder / name).write_text(str(value))
        for name, value in limits.items()
        if (folder / name).exists()
    ]
    if written:
        yield folder
        kill_all()
    wait_for(lambda: not (folder / "cgroup.procs").read_text())
    os.rmdir(folder)
    if not written:
        pytest.skip("the memory controller is not delegated")
