"""Optional packages and data: a skip for a user who lacks them, a failure in CI."""

import importlib
import os
import warnings
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def need(module):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return importlib.import_module(module)
    except ImportError as error:
        missing(f"needs {module}: {error}")


def data_folder():
    folder = Path(os.environ.get("SERRATE_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "matrices").is_dir():
        missing(f"needs the real data, which is not in {folder}; set SERRATE_DATA")
    return folder
