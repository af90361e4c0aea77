"""The notebook of the Python tutorial, run cell by cell in an empty folder."""

import json
import re
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import mil

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[1]


def code_cells():
    notebook = json.loads((ROOT / "examples/cells.ipynb").read_text(encoding="utf-8"))
    return ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]


def test_notebook_matches_tutorial_code():
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    assert code_cells() == re.findall(r"^```python\n(.*?)\n```$", page, re.MULTILINE | re.DOTALL)
    assert len("\n".join(code_cells()).splitlines()) < 30


def test_notebook_matches_tutorial_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    shown = []
    for cell in code_cells():
        exec(cell, names)
        last_line = cell.splitlines()[-1]
        if last_line.startswith(("comparison", "instances")):
            shown.append(eval(last_line, names))
    comparison, figure, witnesses = shown

    aucs = comparison.frame().set_index("method")["auc_mean"]
    assert len(aucs) == 5
    assert aucs["auto"] > 0.95
    assert "softpool" in comparison._repr_html_()
    assert isinstance(figure, Figure)
    assert witnesses["blast"] >= max(40, 0.9 * witnesses.sum())
    assert names["importance"]["feature"][0] == "cd34"
    saved = mil.load_model("cells.mil")
    assert saved.predictions(names["data"]).equals(names["model"].predictions(names["data"]))
    assert [path.name for path in tmp_path.iterdir()] == ["cells.mil"]
