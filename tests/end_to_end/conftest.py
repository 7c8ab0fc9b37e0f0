import signal
import uuid

import pytest
from skips import *  # noqa: F401, F403 (its hooks)

pytest.register_assert_rewrite("harness", "running", "strikes")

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
