import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from mil.evaluation.diagnostics.classification import compute_class_diagnostics
from mil.evaluation.diagnostics.schema import Diagnostics
from mil.evaluation.metrics.intervals import GroupedSample


def diagnose(repeats, classes):
    """Each repeat is (y, scores, predicted), optionally followed by groups."""
    samples = [(GroupedSample(y, *groups), {"score": s, "predicted": p}) for y, s, p, *groups in repeats]
    return Diagnostics(
        resampled="bags", units=0, repeats=len(repeats), **compute_class_diagnostics(samples, classes, "bag")
    )


def make_predictions(seed, size=120, classes=2):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=size)
    scores = (rng.normal(size=(size, classes)) + np.eye(classes)[y]).round(1)  # with ties
    return (y, scores, scores.argmax(axis=1)) if classes > 2 else (y, scores[:, 1], (scores[:, 1] > 0.5).astype(int))


def test_binary_diagnostics_match_sklearn_and_scipy():
    y, scores, predicted = make_predictions(0)
    diagnostics = diagnose([(y, scores, predicted)], ["no", "yes"])
    (positive,) = diagnostics.by_class
    assert diagnostics.confusion == metrics.confusion_matrix(y, predicted).tolist()
    assert positive.estimates["auc"][0] == pytest.approx(metrics.roc_auc_score(y, scores))
    assert metrics.auc(*positive.roc) == pytest.approx(positive.estimates["auc"][0], abs=1e-3)
    recall, precision = positive.precision_recall
    assert np.diff(recall) @ precision[1:] == pytest.approx(metrics.average_precision_score(y, scores), abs=1e-3)
    for name, is_correct in {"sensitivity": predicted[y == 1], "specificity": 1 - predicted[y == 0]}.items():
        exact = stats.binomtest(is_correct.sum(), len(is_correct)).proportion_ci()
        assert positive.estimates[name] == pytest.approx([is_correct.mean(), *exact])

    def compute_auc(y, scores):
        return np.mean((np.sign(scores[y == 1, None] - scores[y == 0]) + 1) / 2)

    bootstrap = stats.bootstrap(
        (y, scores), compute_auc, n_resamples=1500, paired=True, method="percentile", random_state=0
    )
    assert positive.estimates["auc"][1:] == pytest.approx(list(bootstrap.confidence_interval), abs=0.025)


def test_multiclass_diagnostics_match_sklearn():
    y, scores, predicted = make_predictions(1, classes=3)
    diagnostics = diagnose([(y, scores, predicted)], "abc")
    assert {name: values[0] for name, values in diagnostics.overall.items()} == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
            "auc": metrics.roc_auc_score(np.eye(3)[y], scores),
        }
    )
    recalls = metrics.recall_score(y, predicted, average=None)
    assert [entry.estimates["sensitivity"][0] for entry in diagnostics.by_class] == pytest.approx(recalls)


def test_duplicates_do_not_narrow_intervals():
    """Duplicates are either bags of one group, or repeats."""
    columns = make_predictions(2, 40)

    def compute_auc(*repeats):
        return diagnose(repeats, [0, 1]).overall["auc"]

    copies = [np.repeat(column, 5) for column in columns]
    once = compute_auc(columns)
    assert compute_auc((*copies, np.repeat(np.arange(40), 5))) == pytest.approx(once)
    assert compute_auc(*[columns] * 3) == pytest.approx(once)
    assert np.ptp(compute_auc(copies)) < 0.6 * np.ptp(once)


def test_undefined_estimates_are_none():
    diagnostics = diagnose([(np.zeros(4, int), np.arange(4.0), np.array([0, 0, 0, 1]), np.zeros(4))], [0, 1])
    (positive,) = diagnostics.by_class
    assert positive.estimates["auc"] == positive.estimates["sensitivity"] == (None,) * 3
    assert positive.estimates["specificity"] == (0.75, None, None)  # one group gives no variance
    assert positive.roc is None
