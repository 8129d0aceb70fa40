import pytest

from serrate.cli import main
from tests.support.stores import s3, web  # noqa: F401


@pytest.fixture
def serrate(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and gives its output or its one line of error."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        try:
            ended = main(line.split())
        except SystemExit as exit:
            ended = exit.code
        out, err = capsys.readouterr()
        assert (ended, len(err.splitlines())) == (status, min(status, 1)), err
        return err if status else out

    return run
