"""Presentation and comparison of metrics, according to their definitions."""

import json
import math

import numpy as np
import pytest

from mil.evaluation.metrics.definitions import METRICS, Metric
from mil.report.build import build_report
from tests.report.result_stores import (
    build_named_sections,
    get_row_labels,
    get_rows,
    make_constant_scores,
    store_run,
    upgrade_run,
)


@pytest.fixture
def error_results(tmp_path, monkeypatch):
    """Runs of a target that has an error in kilograms, and no accuracy."""
    monkeypatch.setitem(METRICS, "kg", Metric("error in kg", percent=False, greater_is_better=False, high=math.inf))
    noise = np.random.default_rng(0)
    for dataset in ("cats", "dogs"):
        for method, error in {"near": 2.5, "far": 40}.items():
            directory = store_run(tmp_path, dataset, method, repeats=2, cpu_seconds=20)
            summary = json.loads((directory / "summary.json").read_text())
            summary = {key: value for key, value in summary.items() if not key.endswith(("_mean", "_std"))}
            summary |= {"kg_mean": error, "kg_std": 1.4142, "per_repeat": {"kg": [error - 1, error + 1]}}
            (directory / "summary.json").write_text(json.dumps(summary))
            lines = [f"{k // 10},{k % 10},90,10,{error + noise.normal(0, 0.1)}\n" for k in range(20)]
            (directory / "folds.csv").write_text("".join(["repeat,fold,n_train,n_test,kg\n", *lines]))
            upgrade_run(directory)
    return tmp_path


def test_custom_metric_gets_tables_ranks_tests_and_figures(error_results):
    report = build_named_sections(error_results)
    [table] = report["other"].tables
    assert table.caption.startswith("Error in kg. ")
    assert get_rows(table)["near",] == ["*2.500 ± 1.414"] * 2 + ["*2.500"]
    assert get_row_labels(report["ranks_other_nested"].tables[0]) == ["near", "far"]
    assert get_rows(report["paired_tests"].tables[0])["far", "near"][-1] == "0 / 0 / 2"
    assert (build_report(error_results) / "cost_other.png").exists()


def test_main_metrics_get_separate_tables(error_results):
    store_run(error_results, "slides", "near")
    report = build_named_sections(error_results)
    assert [record["dataset"] for record in report["other"].records] == ["slides"]
    assert {record["dataset"] for record in report["other_kg"].records} == {"cats", "dogs"}


def test_runs_are_labelled_and_compared_by_selection_metric(tmp_path):
    for dataset in ("a", "b"):
        for method in ("dd", "mica"):
            store_run(tmp_path, dataset, method, 0.7)
            store_run(tmp_path, dataset, method, 0.9, config={"scoring": "auc"})
    report = build_named_sections(tmp_path)
    assert get_row_labels(report["other"].tables[0]) == ["DD", "DD (selected by AUC)", "MICA", "MICA (selected by AUC)"]
    assert get_row_labels(report["ranks_other_nested"].tables[0]) == ["DD", "MICA"]
    assert all("by AUC" in label for label in get_row_labels(report["ranks_other_nested_by_auc"].tables[0]))
    assert [record["selection"] for record in report["paired_tests"].records] == ["nested"] * 2 + ["nested_by_auc"] * 2


def test_ranks_use_common_repeats(tmp_path):
    for dataset in ("a", "b"):
        store_run(tmp_path, dataset, "dd", np.vstack([make_constant_scores(0.6, 2), make_constant_scores(0.9, 8)]))
        store_run(tmp_path, dataset, "mica", make_constant_scores(0.7, 2), repeats=2)
    ranks = build_named_sections(tmp_path)["ranks_other_nested"]
    assert [cells[:2] for cells in get_rows(ranks.tables[0]).values()] == [["1.00", "70.0"], ["2.00", "60.0"]]
    assert "repeats that all have" in ranks.notes[-1]


@pytest.mark.parametrize("other", [{"config": {"seed": 1}}, {"data_checksum": "x"}, {"fold_checksums": ["y"] * 10}])
def test_ranks_exclude_run_on_other_folds_or_data(tmp_path, other):
    common_fields = {"cpu_seconds": 1, "fold_checksums": ["x"] * 10 if "fold_checksums" in other else []}
    for dataset in ("a", "b"):
        store_run(tmp_path, dataset, "chfd", 0.9, **common_fields | other)
        store_run(tmp_path, dataset, "dd", 0.7, **common_fields)
        store_run(tmp_path, dataset, "mica", 0.6, **common_fields)
    report = build_named_sections(tmp_path)
    for name in ("ranks_other_nested", "cost_other"):
        assert get_row_labels(report[name].tables[0]) == ["DD", "MICA"]
        assert report[name].notes[-1].endswith("those of the other runs: CH-FD.")
