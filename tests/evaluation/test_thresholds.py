"""A non-default metric of labels tunes the decision thresholds on held-out training bags."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from mil.data import Dataset
from mil.evaluation import evaluate
from mil.evaluation.targets import BinaryTarget, MulticlassTarget
from tests.evaluation.toys import Scorer, make_method, make_run, read_rows


class BiasedScorer(Scorer):
    """Ranks the bags well, but predicts that all are negative."""

    def fit(self, bags, y):
        super().fit(bags, y)
        self.threshold_ += 1000
        return self


def evaluate_biased(directory, data, shift=0.0, **protocol):
    method = replace(make_method(shift=shift), target=f"{__name__}.BiasedScorer")
    return evaluate(make_run(method, data, repeats=1, folds=3, **protocol), directory, n_jobs=1)


def make_imbalanced_dataset():
    y = (np.arange(90) % 10 == 0).astype(int)
    return Dataset(list(np.random.default_rng(0).normal(size=(90, 2, 2)) + 3 * y[:, None, None]), y, np.arange(90))


@pytest.mark.parametrize("shift", [0.0, [0.0, 500.0]])
@pytest.mark.parametrize("protocol", [{}, {"one_pass": False}, {"selection": "best_of_grid"}])
def test_balanced_accuracy_tunes_threshold(tmp_path, shift, protocol):
    data = make_imbalanced_dataset()
    assert evaluate_biased(tmp_path, data, shift, **protocol).summary["balanced_accuracy_mean"] == 0.5
    result = evaluate_biased(tmp_path, data, shift, scoring="balanced_accuracy", **protocol)
    assert result.summary["balanced_accuracy_mean"] > 0.85
    thresholds = [json.loads(row["thresholds"])[0] for row in read_rows(result.folder, "folds.csv")]
    table = pd.read_csv(result.folder / "predictions.csv")
    assert table.predicted.tolist() == (table.score > np.take(thresholds, table.fold)).tolist()


def test_threshold_does_not_depend_on_test_bags(tmp_path):
    def get_thresholds(data):
        directory = evaluate_biased(tmp_path, data, scoring="balanced_accuracy").folder
        return [row["thresholds"] for row in read_rows(directory, "folds.csv")]

    data = replace(make_imbalanced_dataset(), split=np.arange(90) // 30)
    before = get_thresholds(data)
    after = get_thresholds(replace(data, bags=[bag + 5 * (k < 30) for k, bag in enumerate(data.bags)]))
    assert before[0] == after[0] and before[1] != after[1]


def test_hamming_loss_tunes_threshold_per_label(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=(60, 2))
    data = Dataset(list(rng.normal(size=(60, 2, 2)) + 5 * y[:, None]), y, np.arange(60), outcome="multilabel")
    default, tuned = (evaluate_biased(tmp_path, data, scoring=name).summary for name in (None, "hamming_loss"))
    assert tuned["hamming_loss_mean"] < 0.1 < 0.4 < default["hamming_loss_mean"]
    assert tuned["auc_mean"] == default["auc_mean"]


def test_binary_threshold_matches_brute_force():
    rng = np.random.default_rng(0)
    y = (np.arange(40) < 6).astype(int)
    scores = (rng.normal(size=40) + y).round(1)
    expected = max(balanced_accuracy_score(y, scores > threshold) for threshold in np.unique(scores))
    assert balanced_accuracy_score(y, scores > BinaryTarget(y).fit_thresholds(scores)) == pytest.approx(expected)


def test_multiclass_thresholds_remove_class_bias():
    y = np.repeat([0, 1, 2], [200, 30, 20])
    unbiased = np.random.default_rng(0).normal(size=(250, 3)) + 2 * np.eye(3)[y]
    scores = unbiased + np.array([6, 0, 3])
    target = MulticlassTarget(y, classes="abc")
    tuned = balanced_accuracy_score(y, target.apply_thresholds(scores, target.fit_thresholds(scores)))
    assert balanced_accuracy_score(y, scores.argmax(axis=1)) < 0.5
    assert tuned >= balanced_accuracy_score(y, unbiased.argmax(axis=1))
