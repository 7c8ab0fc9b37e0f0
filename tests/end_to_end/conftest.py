import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture(autouse=True)
def private_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("DEBUGINFOD_URLS", "PYTHONMALLOC", "NO_COLOR"):
        monkeypatch.delenv(variable, raising=False)
