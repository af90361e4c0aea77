"""Statistical tests of whether a feature with one value per bag restates the target."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaln

from mil.data.dataset import Dataset

MIN_BAGS = 4  # per class or value; fewer bags follow any pattern by chance
_MIN_LINEAR_BAGS = 6
_MIN_CORRELATION_BAGS = 10
_MIN_SUBSEQUENCE_BAGS = 20
_MIN_RANK_CORRELATION = 0.99
_MIN_MONOTONE_FRACTION = 0.9
_MAX_SOURCE_P_VALUE = 1e-7  # about 28 bags in two classes; among fewer, a strong marker often separates them
# Cohen's d. Thresholding a unimodal variable gives at most 3.5, and a correlation above 0.99 gives at least 14.
MARKER_EFFECT_SIZES = (4, 14)


@dataclass(frozen=True)
class TargetComponent:
    """A quantity or class code per bag that is part of the target; NaN if unknown.

    `is_partial` marks one class against the rest, which a measurement may well separate.
    """

    description: str
    values: np.ndarray
    is_ordered: bool = False
    is_partial: bool = False

    @property
    def is_binary(self) -> bool:
        return not self.is_ordered and set(self.values[~np.isnan(self.values)]) == {0, 1}


def decompose_target(data: Dataset) -> list[TargetComponent]:
    y = data.y.astype(float)
    if data.outcome == "continuous":
        return [TargetComponent("the label", y, is_ordered=True)]
    if data.outcome == "multilabel":
        components = [TargetComponent(f"the label {name}", y[:, index]) for index, name in enumerate(data.classes)]
        return [*components, TargetComponent("the number of labels", y.sum(axis=1), is_ordered=True)]
    if data.outcome == "survival":
        time, event = y.T
        # A column such as days_to_death equals the time only for the events.
        times = (time, np.where(event == 1, time, np.nan), np.where(event == 0, time, np.nan))
        return [TargetComponent("the event", event), *(TargetComponent("the time", t, is_ordered=True) for t in times)]
    labels, codes = np.unique(np.asarray(data.labels), return_inverse=True)
    components = [TargetComponent("the label", y)]
    if data.multiclass:
        for code, label in enumerate(labels):
            components.append(TargetComponent(f"the class {label}", (y == code).astype(float), is_partial=True))
    elif len(labels) > 2:
        components.append(TargetComponent("the label", codes.astype(float)))
    return components


def compute_restatement_p_value(
    values: np.ndarray, target: TargetComponent, groups: np.ndarray, threshold_only: bool = False
) -> float:
    """Return the probability of so exact a relation under independence, or 1 if the relation is not exact.

    Repeated values within a group count once. With `threshold_only`, classes must be intervals of the feature.
    """
    rows = np.column_stack([values, target.values, groups])
    feature, labels, _ = np.unique(rows[~np.isnan(rows).any(axis=1)], axis=0).T
    if len(feature) < MIN_BAGS or not np.ptp(feature) or not np.ptp(labels):
        return 1.0
    p_values = [1.0 if target.is_partial else _compute_step_p_value(feature, labels, target.is_ordered)]
    if threshold_only and not target.is_ordered:
        return p_values[0]
    if len(feature) >= _MIN_LINEAR_BAGS and np.isclose(abs(np.corrcoef(feature, labels)[0, 1]), 1, rtol=1e-6):
        return 0.0
    if target.is_ordered:
        p_values += [_compute_step_p_value(labels, feature, True), float(not _is_nearly_monotone(feature, labels))]
    else:
        p_values += [_compute_lookup_p_value(feature, labels), _compute_lookup_p_value(labels, feature)]
    return min(p_values)


def may_be_marker(values: np.ndarray, target: TargetComponent, p_value: float) -> bool:
    """Return whether a feature that restates the classes with `p_value` may instead be a strong measurement."""
    if target.is_ordered or MIN_BAGS * len(np.unique(values)) <= len(values) or not p_value:
        return False
    effect_size = compute_effect_size(values, target.values) if target.is_binary else 0
    has_wide_margin = effect_size > MARKER_EFFECT_SIZES[0] + 1  # allows for the sampling error of one value per bag
    return effect_size < MARKER_EFFECT_SIZES[1] and (p_value > _MAX_SOURCE_P_VALUE or has_wide_margin)


def compute_effect_size(values: np.ndarray, y: np.ndarray) -> float:
    """Return Cohen's d between the values of the classes 0 and 1."""
    sides = [values[y == side] for side in (0, 1)]
    deviation = np.sqrt(np.mean(list(map(np.nanvar, sides))))
    return float(np.ptp(list(map(np.nanmean, sides))) / deviation) if deviation else np.inf


def _compute_step_p_value(inputs: np.ndarray, outputs: np.ndarray, is_monotone: bool) -> float:
    """Permutation test of whether each value of `outputs` occupies its own interval of `inputs`."""
    order = np.argsort(inputs)
    steps = np.diff(outputs[order])
    counts = np.unique(outputs, return_counts=True)[1]
    if np.count_nonzero(steps) >= len(counts) or steps[np.diff(inputs[order]) == 0].any():
        return 1.0
    if (is_monotone and steps.min() < 0 < steps.max()) or counts.max() == len(outputs) - 1:
        return 1.0
    log_arrangements = np.log(2) if is_monotone else gammaln(len(counts) + 1)
    return float(np.exp(log_arrangements + gammaln(counts + 1).sum() - gammaln(len(outputs) + 1)))


def _compute_lookup_p_value(inputs: np.ndarray, outputs: np.ndarray) -> float:
    """Test whether `inputs` has few values, each of which occurs with one value of `outputs`."""
    counts = np.unique(inputs, return_counts=True)[1]
    if MIN_BAGS * len(counts) > len(inputs) or len(set(zip(inputs, outputs, strict=True))) > len(counts):
        return 1.0
    frequencies = np.unique(outputs, return_counts=True)[1] / len(outputs)
    return float(np.prod((frequencies[:, None] ** counts).sum(axis=0)))


def _is_nearly_monotone(feature: np.ndarray, labels: np.ndarray) -> bool:
    """Tolerate rounding on both sides, by rank correlation, and a few wrong entries, by a monotone subsequence."""
    count = len(labels)
    if count < _MIN_CORRELATION_BAGS or min(len(set(feature)), len(set(labels))) < _MIN_CORRELATION_BAGS:
        return False
    correlation = np.corrcoef(pd.DataFrame({"feature": feature, "labels": labels}).rank().T)[0, 1]
    if abs(correlation) > _MIN_RANK_CORRELATION:
        return True
    largest_tie = max(np.unique(values, return_counts=True)[1].max() for values in (feature, labels))
    if count < _MIN_SUBSEQUENCE_BAGS or largest_tie > count / 4:
        return False
    signed = labels if correlation > 0 else -labels
    tails: list[float] = []  # the smallest last element of a non-decreasing subsequence of each length
    for value in signed[np.lexsort((signed, feature))].tolist():
        index = bisect_right(tails, value)
        tails[index : index + 1] = [value]
    return len(tails) >= _MIN_MONOTONE_FRACTION * count
