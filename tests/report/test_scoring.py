"""The `scoring` setting of a report, and metrics on a small scale."""

import csv
import io

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from mil.exceptions import InputError
from mil.report.build import build_report
from mil.report.rendering.writer import render_csv
from mil.report.results.loading import load_runs
from mil.report.results.reported_run import compute_fold_scores
from tests.report.result_stores import (
    build_named_sections,
    get_row_labels,
    get_rows,
    make_constant_scores,
    store_run,
    upgrade_run,
)


def store_with_auc(root, dataset, method, accuracy, auc, **summary):
    directory = store_run(root, dataset, method, make_constant_scores(accuracy, 2), repeats=2, cpu_seconds=1)
    per_repeat = {"accuracy": [accuracy] * 2, "auc": [auc - 0.01, auc + 0.01]}
    return upgrade_run(directory, auc_mean=auc, per_repeat=per_repeat, **summary)


def store_columns(directory, **columns):
    """Store predictions for 2 repeats of 10 folds of 6 bags."""
    repeats, folds, _ = np.indices((2, 10, 6)).reshape(3, -1)
    columns = {"repeat": repeats, "fold": folds, "bag": np.arange(120) % 60} | columns
    with (directory / "predictions.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([list(columns), *zip(*columns.values(), strict=True)])
    return upgrade_run(directory)


@pytest.mark.parametrize(
    ("datasets", "experiment", "lead", "ranks"),
    [
        (["a", "b"], None, "other", "ranks_other_nested"),
        (["fox", "musk1"], None, "table1", "ranks_table1_nested"),
        (["fox", "musk1"], "later", "table1", "ranks_table1_nested"),
        (["fox", "musk1"], "leaderboard", "leaderboard_ranks", "leaderboard_ranks"),
    ],
)
def test_scoring_determines_lead_table_ranks_and_tests(tmp_path, datasets, experiment, lead, ranks):
    for dataset in datasets:
        store_with_auc(tmp_path, dataset, "dd", 0.9, 0.6, experiment=experiment, auc_within_folds=0.9)
        store_with_auc(tmp_path, dataset, "mica", 0.7, 0.8, experiment=experiment, auc_within_folds=0.7)
    assert get_row_labels(build_named_sections(tmp_path)[ranks].tables[0]) == ["DD", "MICA"]
    report = build_named_sections(tmp_path, scoring="auc")
    assert next(iter(report)) == lead
    caption = report[lead].tables[0].caption
    assert "AUC" in caption.partition("Protocol")[0] and "selected by accuracy" in caption
    assert get_row_labels(report[ranks].tables[0]) == ["MICA", "DD"]
    assert {abs(record["difference"]) for record in report["paired_tests"].records} == {0.2}


def test_corrected_test_uses_fold_scores_of_scoring(tmp_path):
    labels = np.arange(120) % 2
    aucs = []
    for method, shift in (("mine", 1), ("dd", 0)):
        scores = np.random.default_rng(shift).normal(shift * labels)
        store_columns(store_with_auc(tmp_path, "a", method, 0.5, 0.7), label=labels, score=scores, predicted=labels)
        aucs.append([metrics.roc_auc_score(labels[:6], fold) for fold in scores.reshape(20, 6)])
    (record,) = build_named_sections(tmp_path, scoring="auc")["paired_tests"].records
    t = stats.ttest_rel(*aucs).statistic / np.sqrt(1 + 20 / 9)
    assert record["p_corrected"] == pytest.approx(2 * stats.t.sf(abs(t), 19))


def test_compute_fold_scores_matches_scikit_learn(tmp_path):
    rng = np.random.default_rng(0)
    codes = np.arange(120) % 3
    flags = np.eye(3, dtype=int)[codes]
    scores = rng.dirichlet(np.ones(3), 120)
    predicted = scores.argmax(axis=1)
    names = np.array(list("xyz"))

    def name_columns(prefix, matrix):
        return {f"{prefix}_{name}": column for name, column in zip(names, matrix.T, strict=True)}

    classes = {"label": names[codes], "predicted": names[predicted]} | name_columns("score", scores)
    labels = (
        name_columns("label", flags) | name_columns("score", scores) | name_columns("predicted", 1 * (scores > 0.3))
    )
    numbers = {"label": scores[:, 0], "predicted": scores[:, 1]}
    for metric, columns, expected in [
        ("auc", classes, metrics.roc_auc_score(codes[:6], scores[:6], multi_class="ovr")),
        ("balanced_accuracy", classes, metrics.balanced_accuracy_score(codes[:6], predicted[:6])),
        ("lrap", labels, metrics.label_ranking_average_precision_score(flags[:6], scores[:6])),
        ("hamming_loss", labels, metrics.hamming_loss(flags[:6], scores[:6] > 0.3)),
        ("rmse", numbers, metrics.root_mean_squared_error(*scores[:6, :2].T)),
        ("spearman", numbers, stats.spearmanr(*scores[:6, :2].T).statistic),
    ]:
        store_columns(store_run(tmp_path / metric, "a", "mine", repeats=2), **columns)
        [run], _ = load_runs(tmp_path / metric)
        assert compute_fold_scores(run, metric)[0, 0] == pytest.approx(expected), metric


@pytest.mark.parametrize(
    ("scoring", "message"),
    [("roc", "Unknown scoring 'roc'.*auc"), ("rmse", "No run has.*accuracy"), ("auc", "mine on a has no value")],
)
def test_unusable_scoring_raises_before_writing(tmp_path, scoring, message):
    store_run(tmp_path, "a", "dd")
    upgrade_run(store_run(tmp_path, "a", "mine"), auc_mean=None)
    with pytest.raises(InputError, match=message):
        build_report(tmp_path, scoring=scoring)
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize("exponent", [-9, -15])
def test_small_rmse_keeps_significant_digits(tmp_path, exponent):
    for dataset in "ab":
        for method, mantissa in (("dd", 9.7), ("mine", 9.6)):
            rmse = mantissa * 10.0**exponent
            per_repeat = {"accuracy": [0.8] * 2, "rmse": [rmse] * 2}
            upgrade_run(store_run(tmp_path, dataset, method, repeats=2), rmse_mean=rmse, per_repeat=per_repeat)
    report = build_named_sections(tmp_path, scoring="rmse")
    assert [cells[0] for cells in get_rows(report["other"].tables[0]).values()] == [
        f"9.70e{exponent:03}",
        f"*9.60e{exponent:03}",
    ]
    assert get_row_labels(report["ranks_other_nested"].tables[0]) == ["mine", "DD"]
    for name, column, mantissa in (("other", "rmse_mean", 9.7), ("paired_tests", "difference", -0.1)):
        row = next(csv.DictReader(io.StringIO(render_csv(report[name].records))))
        assert float(row[column]) / 10.0**exponent == pytest.approx(mantissa)
