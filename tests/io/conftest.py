import pytest

from serrate.io import text
from tests.support.stores import s3, web  # noqa: F401


@pytest.fixture
def saved(tmp_path):
    """Saves bytes, or text in which ` / ` is a line break."""

    def save(content, name):
        (path := tmp_path / name).unlink(missing_ok=True)  # ext4 flushes a file that is truncated
        path.write_bytes(
            content.replace(" / ", "\n").encode() if isinstance(content, str) else content
        )
        return path

    return save


@pytest.fixture(params=["one block", "tiny blocks"])
def any_blocks(request, monkeypatch):
    """Lines and line ends then straddle reads, and blocks go to several threads."""
    if request.param == "tiny blocks":
        monkeypatch.setattr(text, "BLOCK_BYTES", 7)
