"""The sparse U-Net of examples/points.py, which checks itself against dense and plain torch."""

import re
import runpy
import sys

from tests.support.peers import ROOT, need


def test_it_learns_the_made_room_and_draws_it(torch, tmp_path, monkeypatch, capsys):
    need("matplotlib")
    script, picture = ROOT / "examples" / "points.py", tmp_path / "room.png"
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", ["points.py", "--steps", "25", "--picture", str(picture)])
    with torch.random.fork_rng():
        runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert "outputs and gradients equal the dense masked network's" in printed
    right, commonest = map(float, re.findall(r"([\d.]+)%", printed))
    assert right > commonest + 10
    assert picture.read_bytes().startswith(b"\x89PNG")
