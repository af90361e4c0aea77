"""Captions and citations of tables."""

import re

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss

from mil.report.build import build_report
from mil.report.rendering.latex import render_latex
from mil.report.results.loading import load_runs
from tests.report.result_stores import (
    build_named_sections,
    get_row_labels,
    get_rows,
    make_constant_scores,
    store_predictions,
    store_run,
    upgrade_run,
)

FIVE_FOLDS = np.full((2, 5), 0.8)


def test_caption_states_shared_protocol(tmp_path):
    for dataset in ("a", "b"):
        for method in ("svrsvm", "dd"):
            store_run(tmp_path, dataset, method, FIVE_FOLDS, config={"scoring": "auc"})
    section = build_named_sections(tmp_path)["other"]
    assert "Protocol: 2 × 5-fold cross-validation. Parameters were selected by AUC within" in section.tables[0].caption
    bodies = re.findall(r"\\toprule(.*?)\\bottomrule", render_latex(section), re.DOTALL)
    assert bodies and not re.search("nested|n=2|selected", "".join(bodies))


def test_caption_names_protocol_exceptions_and_cell_shows_repeats(tmp_path):
    for dataset in "abc":
        store_run(tmp_path, dataset, "svrsvm", make_constant_scores(0.7))
        store_run(tmp_path, dataset, "dd", make_constant_scores(0.6, 3 if dataset == "a" else 10))
        store_run(tmp_path, dataset, "mine", make_constant_scores(0.5, 2))
    table = build_named_sections(tmp_path)["other"].tables[0]
    assert "2 × 10-fold cross-validation for mine; 3 × 10-fold cross-validation for DD on a." in table.caption
    assert [cell.text for row in table.rows for cell in row if "n=" in cell.text] == ["60.0 ± 0.0 (n=3)"]


def test_best_of_grid_is_named_in_caption_or_row(tmp_path):
    store_run(tmp_path, "a", "svrsvm", selection="best_of_grid")
    assert "optimistic" in build_named_sections(tmp_path)["other"].tables[0].caption
    store_run(tmp_path, "a", "svrsvm")
    assert get_row_labels(build_named_sections(tmp_path)["other"].tables[0]) == [
        "SVR-SVM",
        "SVR-SVM, best-of-grid (optimistic)",
    ]


def test_bibliography_contains_all_cited_keys(tmp_path):
    for dataset in ("musk1", "fox"):
        for method in ("svrsvm", "dd"):
            store_run(tmp_path, dataset, method, config={"method.C": [1, 2]})
    report = build_named_sections(tmp_path)
    assert r"SVR-SVM~\cite{li2010}; DD~\cite{maron1998}" in render_latex(report["table1"])
    latex = "".join(render_latex(section) for section in report.values())
    cited = {key for keys in re.findall(r"\\cite\{(.*?)\}", latex) for key in keys.split(",")}
    assert {"andrews2002", "nadeau2003", "friedman1937"} <= cited
    assert cited == set(re.findall(r"@\w+\{(\w+),", report["references"].bibtex))


def test_render_latex_drops_invalid_citation_key(tmp_path):
    store_run(tmp_path, "a", "mine", about={"label": "Mine", "cite": ["me2030", r"}\bye{"]})
    assert r"Mine~\cite{me2030}." in render_latex(build_named_sections(tmp_path)["other"])


def test_table1_requires_published_protocol(tmp_path):
    store_run(tmp_path, "fox", "svrsvm", FIVE_FOLDS)
    report = build_named_sections(tmp_path)
    assert report["table1"].title == "Fox" and "published" not in report
    store_run(tmp_path, "fox", "misvm")
    report = build_named_sections(tmp_path)
    assert get_row_labels(report["table1"].tables[0]) == ["mi-SVM"]
    assert get_row_labels(report["table1_other_protocols"].tables[0]) == ["SVR-SVM"]
    assert len(report["table1"].records) == 2


def test_single_dataset_table_has_estimated_and_true_witness_rate(tmp_path):
    store_run(tmp_path, "slides", "svrsvm", make_constant_scores(0.7, 1))
    [table] = build_named_sections(tmp_path)["other"].tables
    cells = dict(zip((name for (name,) in table.header[1:]), get_rows(table)["SVR-SVM",], strict=True))
    assert list(cells.items())[-2:] == [("Witness rate, estimated (%)", "35.0"), ("Witness rate, true (%)", "40.0")]


def test_page_leads_with_one_table_and_one_figure(tmp_path):
    for dataset in ("a", "b"):
        for method in ("svrsvm", "dd"):
            store_run(tmp_path, dataset, method)
    summary, _, collapsed = (build_report(tmp_path) / "report.html").read_text("utf-8").partition("<details")
    assert (summary.count("<table"), summary.count("<img")) == (1, 1)
    assert collapsed.count("<table") > 1 and " open" not in collapsed.partition(">")[0]


def test_brier_score_for_two_and_three_classes(tmp_path):
    store_predictions(store_run(tmp_path / "two", "a", "mine"), [0.25, 0.5, 1, 0.75], [0, 1, 0, 1])
    [two], _ = load_runs(tmp_path / "two")
    assert two.brier == pytest.approx(brier_score_loss([0, 1, 0, 1], [0.25, 0.5, 1, 0.75]))

    directory = store_run(tmp_path / "three", "a", "mine")
    lines = ["repeat,fold,bag,label,probability_x,probability_y,probability_z", "0,0,0,x,.5,.5,0", "0,0,1,z,.2,.2,.6"]
    (directory / "predictions.csv").write_text("\n".join(lines))
    [three], _ = load_runs(upgrade_run(directory))
    assert three.brier == pytest.approx((0.5 + 0.24) / 2 / 2)
