"""The docstrings, the manual and the examples run, and the reference is complete."""

import doctest
import importlib
import inspect
import pkgutil
import re
import subprocess
import sys

import pytest

import serrate as sr
from serrate.cli import arguments
from tests.support.peers import ROOT, need

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDED = {
    "README.md": ["polars", "serrate.pyg", "serrate.transformers"],
    "dask.md": ["serrate.dask"],
    "porting.md": ["serrate.paddle", "cv2"],
    "transformers.md": ["serrate.transformers"],
    "tutorial.md": ["polars", "torch"],
}


def test_docstring_examples():
    for package in ("dask", "paddle", "transformers"):
        need(f"serrate.{package}")
    found = pkgutil.walk_packages(sr.__path__, "serrate.")
    names = [m.name for m in found if not m.name.startswith(("serrate.hosts", "serrate.peers"))]
    parser, runner, seen = doctest.DocTestParser(), doctest.DocTestRunner(), set()
    for module in map(importlib.import_module, names):
        # The public classes claim another module, so doctest's own finder would pass them by.
        source = inspect.getsource(module)
        for text in set(re.findall(r'"""(.*?)"""', source, re.DOTALL)) - seen:
            seen.add(text)
            runner.run(parser.get_doctest(text, dict(vars(module)), module.__name__, None, 0))
    assert (runner.failures, runner.tries > 30) == (0, True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages_run_and_their_links_lead_somewhere(page):
    for name in NEEDED.get(page.name, ()):
        need(name)
    result = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert (result.failed, result.attempted) == (0, page.read_text().count(">>> "))
    for target in re.findall(r"\]\(([\w./]+)\)", page.read_text()):
        assert (page.parent / target).exists(), target


def code_words(page):
    spans = re.findall("`([^`\n]+)`", (ROOT / "docs" / page).read_text())
    return set(re.findall(r"--[\w-]+|\w+", " ".join(spans)))


def members(*kinds):
    return {name for kind in kinds for name in dir(kind) if not name.startswith("_")}


def test_the_reference_names_everything_public():
    names = {*sr.__all__, *sr.ragged.__all__, *sr.sparse.__all__} - {"io"}
    assert names | members(sr.Ragged, sr.Coo, sr.Csr, sr.SliceLayer) <= code_words("reference.md")


def test_the_other_pages_name_every_reader_collection_and_flag():
    assert {"io", *sr.io.__all__} <= code_words("files.md")
    dask = need("serrate.dask")
    assert {*dask.__all__} | members(dask.Ragged, dask.Csr) <= code_words("dask.md")
    flags = set(re.findall(r'add\(\s*"(--[\w-]+)"', inspect.getsource(arguments)))
    assert len(flags) > 10
    assert flags <= code_words("command.md")


def demo(*words):
    command = [sys.executable, ROOT / "examples" / "demo.py", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_the_demo_runs_on_pythons_text_and_on_a_file(tmp_path):
    (tmp_path / "text").write_bytes(b"One two.\r\n\r\nTwo \xff three")
    for done in (demo(), demo(tmp_path / "text")):
        assert (done.returncode, done.stdout.count("equal to NumPy")) == (0, 3), done.stderr
    assert "2 paragraphs, 4 words, 3 distinct" in done.stdout


def test_the_demo_explains_a_bad_file(tmp_path):
    (tmp_path / "empty").touch()
    assert "has no words" in demo(tmp_path / "empty").stderr
    assert "cannot read" in demo(tmp_path / "absent").stderr
