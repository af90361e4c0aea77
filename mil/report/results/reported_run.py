"""A stored run with its display names, its parsed diagnostics, and the statistics of its predictions.csv."""

from collections import defaultdict
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from math import fsum
from statistics import fmean
from typing import Any, Self

import numpy as np

from mil.evaluation.diagnostics.schema import Diagnostics
from mil.evaluation.diagnostics.shortcuts import parse_shortcuts
from mil.evaluation.diagnostics.witnesses import TopWitness
from mil.evaluation.metrics.definitions import check_rate
from mil.evaluation.results.schema import PARSE_ERRORS, StoredRun
from mil.report.metadata.datasets import resolve_dataset_name
from mil.report.metadata.methods import find_departure, get_method_info, resolve_method_name
from mil.utils.files import escape_csv_formula

type Row = dict[str, str]


@dataclass(eq=False)
class ReportedRun(StoredRun):
    """A run whose `dataset` and `method` are disambiguated from benchmarks and built-in methods of the same name.

    Attributes
    ----------
    departure : str
        How its config differs from the built-in method of its name, such as "untuned".
    reference : str
        The collection, for a run that ships with milbench.
    """

    reference: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        summary = self.summary
        self.departure = ""
        if not self.reference:
            self.dataset = resolve_dataset_name(summary)
            self.method = resolve_method_name(summary)
            self.departure = find_departure(summary)
        self.about = get_method_info(self.method, summary.get("about"))
        details = {} if self.reference else summary
        self.diagnostics = Diagnostics.from_dict(details["diagnostics"]) if "diagnostics" in details else None
        self.shortcuts = parse_shortcuts(details)
        self.top_witnesses = list(map(TopWitness.from_dict, details.get("top_witnesses", ())))

    def copy_with(self, **attributes: Any) -> Self:
        run = copy(self)
        vars(run).pop("brier", None)  # the cached value depends on `repeats`
        vars(run).update(attributes)
        return run

    @cached_property
    def brier(self) -> float | None:
        """The Brier score of the stored predictions; None without valid probabilities."""
        try:
            return compute_brier_score(self)
        except PARSE_ERRORS:  # the reliability section reports the file
            return None


def read_probabilities(run: StoredRun) -> list[tuple[float, float]]:
    """Return each test bag's probability and 0/1 label, if the run is binary and has probabilities."""
    rows = run.read_rows("predictions.csv")
    return [(check_rate(row["probability"]), check_rate(row["label"])) for row in rows if "probability" in row]


def compute_brier_score(run: StoredRun) -> float | None:
    """Return half the mean squared distance between class probabilities and one-hot labels, if there are any.

    For two classes this is the mean of (p - y)^2.
    """
    rows = [row for row in run.read_rows("predictions.csv") if int(row["repeat"]) < run.repeats and "label" in row]
    errors = [(check_rate(row["probability"]) - check_rate(row["label"])) ** 2 for row in rows if "probability" in row]
    if rows and not errors and (classes := _list_suffixes(rows[0], "probability_")):
        errors = [
            fsum((check_rate(row[f"probability_{name}"]) - _has_label(row, name)) ** 2 for name in classes) / 2
            for row in rows
        ]
    return fmean(errors) if errors else None


def compute_fold_scores(run: StoredRun, metric: str) -> dict[tuple[int, int], float]:
    """Return a metric by repeat and fold, where it is defined. folds.csv stores only the main metric."""
    if metric == run.main_metric:
        return {key: fold.score for key, fold in run.folds.items() if fold.score is not None}
    folds = defaultdict(list)
    for row in run.read_rows("predictions.csv"):
        folds[int(row["repeat"]), int(row["fold"])].append(row)
    scores = {key: _compute_metric(rows, metric) for key, rows in folds.items() if key in run.folds}
    return {key: score for key, score in scores.items() if np.isfinite(score)}


def _compute_metric(rows: list[Row], metric: str) -> float:
    # This import loads scikit-learn, which printing a stored run does not need.
    from mil.evaluation.targets import ClassificationTarget, MultilabelTarget, RegressionTarget

    def read_columns(*columns: str) -> np.ndarray:
        return np.array([[float(row[column] or "nan") for column in columns] for row in rows])

    metrics = MultilabelTarget.metrics
    if metric in RegressionTarget.metrics:
        metrics = RegressionTarget.metrics
        y, scores = read_columns("label", "predicted").T
        outputs = {"score": scores}
    elif names := _list_suffixes(rows[0], "label_"):
        y = read_columns(*(f"label_{name}" for name in names))
        outputs = {kind: read_columns(*(f"{kind}_{name}" for name in names)) for kind in ("score", "predicted")}
    elif metric != "auc":
        metrics = ClassificationTarget.metrics
        y = np.array([row["label"] for row in rows])
        outputs = {"predicted": np.array([row["predicted"] for row in rows])}
    else:  # The AUC of classes is the multi-label AUC of their indicator columns.
        columns = {name: f"score_{name}" for name in _list_suffixes(rows[0], "score_")} or {"1": "score"}
        y = np.array([[_has_label(row, name) for name in columns] for row in rows], dtype=float)
        outputs = {"score": read_columns(*columns.values())}
    return float(metrics[metric](y, outputs))


def _list_suffixes(row: Row, prefix: str) -> list[str]:
    return [column.removeprefix(prefix) for column in row if column.startswith(prefix)]


def _has_label(row: Row, class_name: str) -> bool:
    return row["label"] == escape_csv_formula(class_name)
