"""Diagnostics of classification: confidence intervals by class, ROC and precision-recall curves, confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_curve

from mil.evaluation.diagnostics.schema import ClassDiagnostics, Curve, Estimate, select_evenly
from mil.evaluation.metrics.intervals import GroupedSample, Statistic
from mil.evaluation.record import Outputs

_MAX_CURVE_POINTS = 200

RepeatPredictions = tuple[GroupedSample, Outputs]


def _split_class_scores(scores: np.ndarray) -> dict[int, np.ndarray]:
    """Return the scores by class code. Of two classes, only the positive one has a score."""
    return {1: scores} if scores.ndim == 1 else dict(enumerate(scores.T))


def compute_class_diagnostics(
    repeats: Sequence[RepeatPredictions], classes: Sequence[Any], unit: str
) -> dict[str, Any]:
    """Compute the `Diagnostics` fields of a classification. Curves pool all repeats. `unit` is "bag" or "group"."""
    statistics = [(sample, _compute_statistics(sample, outputs, len(classes))) for sample, outputs in repeats]
    estimates: dict[int | None, dict[str, Estimate]] = {}
    for code, metric in statistics[0][1]:
        intervals = [sample.compute_interval(by_key[code, metric]) for sample, by_key in statistics]
        estimates.setdefault(code, {})[metric] = Estimate.from_repeats(intervals)

    y = np.concatenate([sample.y for sample, _ in repeats])
    pooled = {name: np.concatenate([outputs[name] for _, outputs in repeats]) for name in ("score", "predicted")}
    by_class = []
    for code, scores in _split_class_scores(pooled["score"]).items():
        share = round(float(np.mean(y == code)), 8)
        by_class.append(
            ClassDiagnostics(str(classes[code]), share, estimates[code], *_compute_curves(y == code, scores))
        )
    confusion = np.zeros((len(classes), len(classes)))
    np.add.at(confusion, (y, pooled["predicted"]), 1)
    return {
        "intervals": "beta",
        "overall": estimates[None],
        "classes": list(map(str, classes)),
        "by_class": by_class,
        "confusion": (confusion / len(repeats)).round(6).tolist(),
        "withheld": _describe_rare_classes([sample for sample, _ in repeats], classes, unit),
    }


def _compute_statistics(
    sample: GroupedSample, outputs: Outputs, class_count: int
) -> dict[tuple[int | None, str], Statistic]:
    """Return one repeat's statistics by (class code, metric). The code None stands for all classes."""
    y = sample.y
    is_correct = outputs["predicted"] == y
    recalls = [sample.compute_proportion(is_correct, y == code) for code in range(class_count)]
    class_scores = _split_class_scores(outputs["score"])
    aucs = {code: sample.compute_auc(y == code, scores) for code, scores in class_scores.items()}
    statistics: dict[tuple[int | None, str], Statistic] = {
        (None, "accuracy"): sample.compute_proportion(is_correct, np.ones_like(is_correct)),
        (None, "balanced_accuracy"): sample.compute_mean(recalls),
        (None, "auc"): sample.compute_mean(list(aucs.values())),
    }
    for code, auc in aucs.items():
        statistics[code, "auc"] = auc
        statistics[code, "sensitivity"] = recalls[code]
        statistics[code, "specificity"] = sample.compute_proportion(outputs["predicted"] != code, y != code)
    return statistics


def _describe_rare_classes(samples: Sequence[GroupedSample], classes: Sequence[Any], unit: str) -> list[str]:
    reasons = []
    for code, name in enumerate(classes):
        counts = [len(np.unique(sample.group_codes[sample.y == code])) for sample in samples]
        if min(counts) < 2:
            quantity = "only one" if min(counts) else "no"
            scope = "" if min(counts) == max(counts) else " in one of the repeats"
            reasons.append(f"{quantity} tested {unit} has the class {str(name)!r}{scope}")
    return reasons


def _compute_curves(positive: np.ndarray, scores: np.ndarray) -> list[Curve | None]:
    if positive.all() or not positive.any():
        return [None, None]
    roc = np.array(roc_curve(positive, scores)[:2])
    precision_recall = np.flip(precision_recall_curve(positive, scores)[:2])  # recall is x, and ascends
    curves = (points[:, select_evenly(points.shape[1], _MAX_CURVE_POINTS)] for points in (roc, precision_recall))
    return [tuple(points.round(4).tolist()) for points in curves]
