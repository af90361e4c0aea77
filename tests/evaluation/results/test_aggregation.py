from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from mil.evaluation import evaluate
from mil.methods.base.threshold import find_best_threshold
from tests.evaluation.toys import Scorer, make_dataset, make_method, make_run


def count_min_errors(scores, truth):
    return min(np.sum((scores > threshold) != truth) for threshold in [-np.inf, *scores])


def test_metrics_match_sklearn_on_stored_predictions(tmp_path):
    data = make_dataset()
    data = replace(data, labels=np.where(np.arange(40) < 10, 0, data.labels))  # unbalanced
    result = evaluate(make_run(data=data, repeats=3), tmp_path, n_jobs=1)
    for name, file, column, compute_metric in [
        ("accuracy", "predictions", "predicted", metrics.accuracy_score),
        ("balanced_accuracy", "predictions", "predicted", metrics.balanced_accuracy_score),
        ("auc", "predictions", "score", metrics.roc_auc_score),
        ("instance_error", "instances", "predicted", metrics.zero_one_loss),
        ("instance_auc", "instances", "score", metrics.roc_auc_score),
        ("instance_ap", "instances", "score", metrics.average_precision_score),
    ]:
        table = pd.read_csv(result.folder / f"{file}.csv")
        values = [compute_metric(part["label"], part[column]) for _, part in table.groupby("repeat")]
        assert result.summary[f"{name}_mean"] == pytest.approx(np.mean(values))
        assert result.summary[f"{name}_std"] == pytest.approx(np.std(values, ddof=1))
    assert all(row.label == data.instance_labels[row.bag][row.instance - 1] for row in table.itertuples())
    rate = np.concatenate([t for t, y in zip(data.instance_labels, data.y, strict=True) if y]).mean()
    assert result.summary["true_witness_rate_mean"] == pytest.approx(rate, abs=0.005)


def test_best_threshold_matches_brute_force():
    rng = np.random.default_rng(0)
    for _ in range(300):
        size = rng.integers(1, 12)
        step = rng.choice([np.spacing(1.0), 1.0, 1e18])  # neighbouring floats, ties, huge values
        scores, truth = 1 + step * rng.integers(-3, 4, size), rng.integers(2, size=size)
        assert np.sum((scores > find_best_threshold(scores, truth, ties="lowest")) != truth) == count_min_errors(
            scores, truth
        )


def test_oracle_minimizes_errors_per_fold(tmp_path):
    result = evaluate(make_run(make_method(oracle=True), repeats=1), tmp_path, n_jobs=1)
    assert result.summary["oracle"]
    bags, instances = (pd.read_csv(result.folder / f"{name}.csv") for name in ("predictions", "instances"))
    for fold, part in instances.groupby("fold"):
        assert (part.predicted != part.label).sum() == count_min_errors(part.score, part.label)
        top, predictions = part.groupby("bag").score.max(), bags[bags.fold == fold].set_index("bag")
        assert (predictions.predicted != predictions.label).sum() == count_min_errors(top, predictions.label)


class IntervalScorer(Scorer):
    def fit(self, bags, y):
        self.witness_rate_interval_ = (0.0, self.shift)
        return super().fit(bags, y)


@pytest.mark.parametrize(("upper_limit", "expected"), [(0.01, 0), (0.99, 1)])
def test_witness_rate_coverage_compares_interval_with_true_rate(tmp_path, upper_limit, expected):
    method = replace(make_method(shift=upper_limit), target=f"{__name__}.IntervalScorer")
    result = evaluate(make_run(method, repeats=1), tmp_path, n_jobs=1)
    folds = pd.read_csv(result.folder / "folds.csv")
    assert folds.true_witness_rate.between(folds.witness_rate_low, folds.witness_rate_high).mean() == expected
    assert result.summary["witness_rate_coverage_mean"] == expected


@pytest.mark.parametrize(("rates", "expected"), [([0.2, None, 0.4], (0.3, None)), ([0.2, None, None], (None, 0.1))])
def test_summary_has_range_if_most_folds_lack_witness_rate(rates, expected, tmp_path, monkeypatch):
    remaining, fit = iter(rates), Scorer.fit

    def fit_with_rate(self, bags, y):
        self.witness_rate_interval_ = (0.1, 0.9)
        fit(self, bags, y).witness_rate_ = next(remaining)
        return self

    monkeypatch.setattr(Scorer, "fit", fit_with_rate)
    summary = evaluate(make_run(repeats=1, folds=3), tmp_path, n_jobs=1).summary
    assert (summary["witness_rate_mean"], summary["witness_rate_low_mean"]) == pytest.approx(expected)
