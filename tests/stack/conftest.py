from pathlib import Path

import pytest
import yaml


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Saves documents in the project's folder, and returns the file's name."""
    monkeypatch.chdir(tmp_path)

    def save(name, *documents):
        Path(name).write_text(yaml.safe_dump_all(documents, sort_keys=False))
        return name

    return save
