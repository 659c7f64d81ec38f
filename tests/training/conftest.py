import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    """So that no command finds a config.toml."""
    monkeypatch.chdir(tmp_path)
