import subprocess
import sys
import zipfile

from tests.support.peers import ROOT, need
from tests.support.process import output_of


def test_the_wheel_works_outside_the_checkout(tmp_path):
    need("hatchling")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    assert (tmp_path / "site" / "serrate" / "py.typed").exists()
    (scripts,) = (tmp_path / "site").glob("*.dist-info/entry_points.txt")
    assert "serrate = serrate.cli:main" in scripts.read_text()
    code = "print(sr.__file__, sr.sparse.sqrt(sr.Coo([[0]], [4], (1,))).values)"
    printed = output_of(code, PYTHONPATH=tmp_path / "site", SERRATE_CACHE_DIR=tmp_path / "cache")
    assert printed == f"{tmp_path / 'site' / 'serrate' / '__init__.py'} [2.]"
