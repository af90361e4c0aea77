"""Each part of the report imports only earlier parts."""

import re
from pathlib import Path

import mil.report

LAYERS = "metadata results statistics rendering tables witnesses description sections paper experiments contents build"


def test_report_imports_follow_layers():
    root = Path(mil.report.__file__).parent
    levels = {name: level for level, name in enumerate(LAYERS.split())}
    for path in root.glob("*/*.py"):
        imported = re.findall(r"from mil\.report\.(\w+)", path.read_text(encoding="utf-8"))
        assert [name for name in imported if levels[name] > levels[path.parent.name]] == [], path
