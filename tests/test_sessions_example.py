"""The example that goes from a table of clicks to batches. It checks itself against plain loops."""

import runpy
import sys

import numpy as np

from tests.support.peers import ROOT, need


def test_sessions_equal_the_loops_and_polars(monkeypatch, capsys):
    need("polars")
    example = runpy.run_path(str(ROOT / "examples" / "sessions.py"))
    monkeypatch.setattr(sys, "argv", ["sessions.py", "--clicks", "5000"])
    example["main"]()
    assert "equal the loops', and the windows equal Polars'" in capsys.readouterr().out
    windows, negatives = example["by_serrate"](example["made_up"](5000))
    histories, targets, others = map(np.concatenate, zip(*example["batches"](windows, negatives)))
    assert len(windows) > 2 * example["BATCH"]
    assert sorted(np.c_[histories, targets].tolist()) == sorted(windows.tolist())
    assert (others != targets[:, None]).all()
