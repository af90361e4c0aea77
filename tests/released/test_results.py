"""Results of every released format open, and give the tables that their release gave. See write_fixtures.py."""

import pytest

from mil.report.build import build_report
from tests.released.test_models import ROOT, assert_contains_table

# On `study`, SVR-SVM had two classes and SVR-SVM+ three. Format 2's release wrongly ranked them together.
CORRECTED_TABLES = {"format2": ("cost_other.csv", "ranks_other_nested.csv")}


@pytest.mark.slow
@pytest.mark.parametrize(("version", "table_count"), [("format1", 4), ("format2", 10), ("format3", 10)])
def test_report_has_released_tables(version, table_count, tmp_path):
    build_report(ROOT / version / "results", tmp_path)
    assert not (tmp_path / "problems.md").exists()
    tables = sorted((ROOT / version / "tables").glob("*.csv"))
    assert len(tables) >= table_count
    for table in tables:
        if table.name not in CORRECTED_TABLES.get(version, ()):
            assert_contains_table(tmp_path / table.name, table)
    if version == "format2":
        assert not (tmp_path / "ranks_other_nested.csv").exists()
        assert "those of the other runs: SVR-SVM+ (milbench) on study" in (tmp_path / "cost_other.md").read_text()
