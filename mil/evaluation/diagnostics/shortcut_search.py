"""Out-of-fold prediction of the label from the bag size, or from one unused column.

The models are univariate: class frequencies by value and, for numbers, also by quantile bin and a monotonic trend.
A missing value is a category of its own.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mil.bags import get_bag_sizes
from mil.data.dataset import Dataset
from mil.evaluation.diagnostics.shortcuts import Shortcut
from mil.model_selection.splitters import Split
from mil.utils.labels import normalize_label

_MIN_AUC = 0.7  # sex or age reach this in unconfounded studies
_MIN_AUC_WITHOUT_METHOD = 0.8
_MIN_RELATIVE_MARGIN = 0.8  # fraction of the method's AUC above 0.5
_SIGNIFICANCE_LEVEL = 0.005  # for the size, and again for all columns together
_DEFAULT_FOLD_COUNT = 5
_LABEL_NAME_PATTERN = re.compile(r"label|class|target|diagnos|outcome|subtype")


def find_shortcuts(
    data: Dataset, splits: Sequence[Split], codes: Sequence[int], method_aucs: Mapping[int, float | None] | None = None
) -> list[Shortcut]:
    """Find what separates one of the classes `codes` from the rest: the bag size first, then columns by AUC.

    Parameters
    ----------
    data : Dataset
        Its features are not read.
    splits : sequence of (train, test)
        With disjoint test sets.
    codes : sequence of int
        Indices into `data.classes`.
    method_aucs : mapping, optional
        A method's AUC by class code, which a shortcut must approach.
    """
    y = data.y
    names = data.classes
    test_indices = np.concatenate([test for _, test in splits])
    group_codes = pd.factorize(test_indices if data.groups is None else np.asarray(data.groups)[test_indices])[0]
    contrasts = [
        _Contrast(str(names[code]), y == code, splits, group_codes, method_aucs[code] if method_aucs else None)
        for code in codes
        if 1 < np.sum(y[test_indices] == code) < len(test_indices) - 1
    ]
    if not contrasts:
        return []

    column_shortcuts = []
    for name, cells in data.bag_columns.items():
        values = _parse_column(cells)
        best = _find_best_shortcut(values, contrasts, _SIGNIFICANCE_LEVEL / len(data.bag_columns))
        if best and not _is_row_number_or_label(name, values, data.labels):
            column_shortcuts.append(best[0]._replace(column=name, one_to_one=_is_one_to_one(values, data.labels)))
    column_shortcuts.sort(key=lambda shortcut: -shortcut.auc)

    sizes = pd.Series(get_bag_sizes(data.bags), dtype=float)
    return _find_best_shortcut(sizes, contrasts, _SIGNIFICANCE_LEVEL) + column_shortcuts


def find_dataset_shortcuts(data: Dataset) -> list[Shortcut]:
    """Find shortcuts without a method, on grouped folds. The data set need not be large enough to train on."""
    if data.labels is None:
        return []
    groups = np.arange(len(data.labels)) if data.groups is None else pd.factorize(np.asarray(data.groups))[0]
    if groups.max() == 0:
        return []
    # Round-robin assignment in class order stratifies the folds, however rare a class is.
    group_classes = data.y[np.unique(groups, return_index=True)[1]]
    random_keys = np.random.RandomState(0).random(len(group_classes))
    folds = np.argsort(np.lexsort((random_keys, group_classes)))[groups] % _DEFAULT_FOLD_COUNT
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
    return find_shortcuts(data, splits, range(len(data.classes)) if data.multiclass else [1])


@dataclass(frozen=True)
class _Contrast:
    """One class against the rest. `is_member` covers all bags, and `group_codes` only the test bags."""

    label: str
    is_member: np.ndarray
    splits: Sequence[Split]
    group_codes: np.ndarray
    method_auc: float | None

    def evaluate_encoding(self, encoded: np.ndarray, significance_level: float) -> Shortcut | None:
        """Return a shortcut if the out-of-fold AUC of `encoded` is both high and significant."""
        scores = np.concatenate([_predict_scores(encoded, self.is_member, train, test) for train, test in self.splits])
        is_member = np.concatenate([self.is_member[test] for _, test in self.splits])
        ranks = stats.rankdata(scores)
        auc = 0.5 + (ranks[is_member].mean() - ranks[~is_member].mean()) / len(ranks)
        required_auc = _MIN_AUC_WITHOUT_METHOD
        if self.method_auc is not None:
            required_auc = 0.5 + _MIN_RELATIVE_MARGIN * (self.method_auc - 0.5)
        if auc < max(required_auc, _MIN_AUC):
            return None

        # The Mann-Whitney standard error under the null hypothesis, inflated for clustering.
        variance = (1 / is_member.sum() + 1 / (~is_member).sum()) / 12
        null_error = np.sqrt(variance * _compute_design_effect(ranks, is_member, self.group_codes))
        critical_auc = 0.5 + stats.norm.isf(significance_level) * null_error
        standard_error = null_error * np.sqrt(4 * auc * (1 - auc))  # scaled like a binomial proportion's
        if auc < max(critical_auc, _MIN_AUC + 2 * standard_error):
            return None
        return Shortcut(None, self.label, round(float(auc), 6), self.method_auc)


def _find_best_shortcut(values: pd.Series, contrasts: Sequence[_Contrast], significance_level: float) -> list[Shortcut]:
    """Return at most one shortcut: the best over all classes and encodings, with Bonferroni correction."""
    trials = list(product(_iterate_encodings(values), contrasts))
    results = [contrast.evaluate_encoding(encoded, significance_level / len(trials)) for encoded, contrast in trials]
    return sorted(filter(None, results), key=lambda shortcut: -shortcut.auc)[:1]


def _parse_column(cells: Any) -> pd.Series:
    """Return floats if every non-empty cell is a number, and normalized text otherwise. Empty cells become NaN."""
    values = pd.Series(np.asarray(cells))
    if values.dtype.kind in "biuf":
        return values.astype(float)
    text = values.map(normalize_label, na_action="ignore")
    text = text.mask(text == "")
    numbers = pd.to_numeric(text, errors="coerce")
    return numbers.astype(float) if numbers.count() == text.count() else text


def _iterate_encodings(values: pd.Series) -> Iterator[np.ndarray]:
    """Yield category codes (integers) and centred ranks (floats). No encoding uses the labels."""
    yield _encode_categories(values)
    if values.dtype.kind != "f" or values.nunique() <= 2:
        return
    percentiles = values.rank(pct=True)
    bin_count = round(len(values) ** (1 / 3))
    yield _encode_categories(np.ceil(percentiles * bin_count))
    yield (percentiles - percentiles.mean()).fillna(0).to_numpy()


def _encode_categories(values: Any) -> np.ndarray:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _predict_scores(encoded: np.ndarray, is_member: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Score the test bags. An uninformative value scores 0 in every fold, so that folds can be pooled."""
    residuals = is_member[train] - is_member[train].mean()
    if encoded.dtype.kind == "f":
        return np.sign(residuals @ encoded[train]) * encoded[test]
    category_count = encoded.max() + 1
    totals = np.bincount(encoded[train], residuals, category_count)
    counts = np.bincount(encoded[train], minlength=category_count)
    return (totals / (counts + 1)).round(12)[encoded[test]]  # rounding errors must not break ties


def _compute_design_effect(ranks: np.ndarray, is_member: np.ndarray, groups: np.ndarray) -> float:
    """Compute Moulton's variance inflation factor from the intraclass correlations of both variables."""
    sizes = np.bincount(groups)
    pair_count = sizes @ (sizes - 1)
    if pair_count == 0:
        return 1.0

    def compute_correlation(values: np.ndarray) -> float:
        totals = np.bincount(groups, stats.zscore(values.astype(float)))
        return float(np.clip((totals @ totals - len(values)) / pair_count, 0, 1))

    return float(1 + pair_count / len(groups) * compute_correlation(ranks) * compute_correlation(is_member))


def _is_one_to_one(values: pd.Series, labels: Any) -> bool:
    """Return whether values and labels correspond one to one, with missing values either included or ignored."""
    label_codes = _encode_categories(labels)
    value_codes = _encode_categories(values)
    for rows in (np.ones(len(values), bool), values.notna().to_numpy()):
        pairs = set(zip(label_codes[rows], value_codes[rows], strict=True))
        if len(pairs) == len(set(value_codes[rows])) == len(set(label_codes[rows])) > 1:
            return True
    return False


def _is_row_number_or_label(name: str, values: pd.Series, labels: Any) -> bool:
    if values.dtype.kind == "f" and (np.diff(np.sort(values)) == 1).all():
        return True
    name = name.casefold()
    if not name or name.startswith("unnamed"):
        return True
    normalized = values.map(normalize_label, na_action="ignore")
    label_keys = set(map(normalize_label, np.unique(labels)))
    has_label_values = set(normalized.dropna()) == label_keys and values.dtype.kind != "f"
    has_label_name = bool(_LABEL_NAME_PATTERN.search(name)) or not label_keys.isdisjoint(re.findall(r"[^\W\d_]+", name))
    return (has_label_values or has_label_name) and _is_one_to_one(values, labels)
