"""The manual's first page, with the real model that it downloads."""

from deployment import ROOT
from manual import run_page


def test_the_page_runs(tmp_path, capsys):
    run_page(ROOT / "docs" / "guide" / "getting-started.md", tmp_path)
    assert "input_ids: int64[batch,seq]" in capsys.readouterr().out
