"""Aggregation of fold records. Each metric is computed on a whole repeat's predictions, then averaged over repeats."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from mil.evaluation.metrics.definitions import METRICS
from mil.evaluation.record import FoldRecord, Outputs, concatenate_outputs, concatenate_truth, group_by_repeat
from mil.evaluation.targets import Target
from mil.model_selection.grid_search import compute_auc


def aggregate_metrics(records: Sequence[FoldRecord], target: Target) -> dict[str, Any]:
    """Return the summary's metric fields, from records with one candidate each. An undefined statistic is None."""
    per_repeat = defaultdict(list)
    for folds in group_by_repeat(records):
        for name, value in _compute_repeat_metrics(folds, target).items():
            per_repeat[name].append(float(value))
    # A run has either an estimate of the witness rate, from every repeat, or the limits of its interval.
    has_rate = len(per_repeat.get("witness_rate", [])) == len({record.repeat for record in records})
    for name in ("witness_rate_low", "witness_rate_high") if has_rate else ("witness_rate",):
        per_repeat.pop(name, None)
    summary: dict[str, Any] = {}
    for name in [*target.metrics, *(name for name, metric in METRICS.items() if not metric.is_bag_level)]:
        values = per_repeat.get(name, [])
        summary[f"{name}_mean"] = float(np.mean(values)) if values else None
        summary[f"{name}_std"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
    fits = [record.candidates[0] for record in records]
    # Unlike the pooled AUC, the mean over folds is unaffected by differences in score scale between their models.
    scored = records if "auc" in target.metrics else ()
    aucs = [target.compute_metric("auc", record.truth["label"], concatenate_outputs([record])) for record in scored]
    return summary | {
        "auc_within_folds": None if np.isnan(aucs).all() else round(float(np.nanmean(aucs)), 8),
        "per_repeat": {name: [METRICS[name].round(value, 8) for value in per_repeat[name]] for name in per_repeat},
        "converged": all(fit["converged"] for fit in fits),
        "warnings": dict(Counter(message for fit in fits for message in fit["warnings"])),
    }


def _compute_repeat_metrics(folds: Sequence[FoldRecord], target: Target) -> dict[str, float]:
    outputs = concatenate_outputs(folds, folds[0].outputs)
    metrics = target.compute_metrics(concatenate_truth(folds, "label"), outputs)
    fits = [record.candidates[0] for record in folds]
    estimates = [fit["witness_rate"] for fit in fits if fit["witness_rate"] is not None]
    intervals = [fit.get("witness_rate_interval") or (None, None) for fit in fits]
    rates: dict[str, list[Any]] = {
        "witness_rate": estimates if 2 * len(estimates) >= len(fits) else [None],
        "witness_rate_low": [low for low, _ in intervals],
        "witness_rate_high": [high for _, high in intervals],
        "true_witness_rate": [record.true_witness_rate for record in folds],
        "witness_rate_coverage": [_covers_true_rate(record) for record in folds],
    }
    for name, values in rates.items():
        if None not in values:
            metrics[name] = float(np.mean(np.array(values, dtype=float)))
    if "instance_label" in folds[0].truth:
        metrics |= _compute_instance_metrics(concatenate_truth(folds, "instance_label"), outputs)
    return metrics


def _covers_true_rate(record: FoldRecord) -> bool | None:
    interval, rate = record.candidates[0].get("witness_rate_interval"), record.true_witness_rate
    return None if interval is None or rate is None else interval[0] <= rate <= interval[1]


def _compute_instance_metrics(labels: np.ndarray, outputs: Outputs) -> dict[str, float]:
    metrics = {}
    is_labelled = labels >= 0
    labels = labels[is_labelled]
    if "instance_predicted" in outputs and len(labels):
        predicted = outputs["instance_predicted"][is_labelled]
        metrics["instance_error"] = np.mean(predicted != labels)
        if labels.any():
            metrics["instance_f1"] = 2 * predicted[labels == 1].sum() / (predicted.sum() + labels.sum())
    if "instance_score" in outputs and len(np.unique(labels)) > 1:
        metrics["instance_auc"] = compute_auc(labels, outputs["instance_score"][is_labelled])
        metrics["instance_ap"] = average_precision_score(labels, outputs["instance_score"][is_labelled])
    return metrics
