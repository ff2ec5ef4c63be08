import pytest


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes as they are, and gives the path."""

    def save(content, name="input"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
