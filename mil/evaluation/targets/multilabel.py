"""The multilabel target: several binary labels per bag."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import average_precision_score, hamming_loss, label_ranking_average_precision_score

from mil.bags import Bags
from mil.data.dataset import Dataset
from mil.evaluation.diagnostics.schema import DiagnosticTable, Estimate
from mil.evaluation.metrics.intervals import GroupedSample
from mil.evaluation.outputs import call_per_instance, predict_outputs
from mil.evaluation.record import Columns, Outputs
from mil.evaluation.targets.base import MetricFunctions
from mil.evaluation.targets.classification import MACRO_AUC_NOTE
from mil.evaluation.targets.outcome import OutcomeTarget
from mil.exceptions import InputError
from mil.methods.base.threshold import find_best_threshold
from mil.methods.multioutput import BinaryRelevance
from mil.model_selection.grid_search import compute_auc
from mil.model_selection.target_types import convert_estimator
from mil.objectives import MULTILABEL
from mil.utils.labels import normalize_label

if TYPE_CHECKING:
    from mil.evaluation.prediction_file import PredictionFile


def _find_testable_labels(y: np.ndarray) -> np.ndarray:
    return np.flatnonzero((y == 1).any(axis=0) & (y == 0).any(axis=0))


def _compute_macro_auc(y: np.ndarray, outputs: Outputs) -> float:
    known = ~np.isnan(y)
    aucs = [compute_auc(y[known[:, k], k], outputs["score"][known[:, k], k]) for k in _find_testable_labels(y)]
    return float(np.mean(aucs)) if aucs else np.nan


def _compute_lrap(y: np.ndarray, outputs: Outputs) -> float:
    """An unknown label is ranked last, where it has no effect. A bag without a positive label scores 1."""
    known = ~np.isnan(y)
    has_known_label = known.any(axis=1)
    if not has_known_label.any():
        return np.nan
    ranks = rankdata(np.where(known, outputs["score"], -np.inf), method="min", axis=1)
    # scikit-learn loops over the bags, so bags that are equal up to a permutation of the labels are merged.
    codes = np.sort(2 * ranks + (y == 1), axis=1)[has_known_label]
    patterns, counts = np.unique(codes.astype(np.int64), axis=0, return_counts=True)
    return label_ranking_average_precision_score(patterns % 2, patterns // 2, sample_weight=counts)


def _compute_hamming_loss(y: np.ndarray, outputs: Outputs) -> float:
    known = ~np.isnan(y)
    return hamming_loss(y[known], outputs["predicted"][known]) if known.any() else np.nan


class MultilabelTarget(OutcomeTarget):
    """`y` and the outputs have one column for each label in `classes`. `y` holds 1, 0, or NaN for an unknown label."""

    objective = MULTILABEL
    tie_breakers = ("auc",)
    metrics: ClassVar[MetricFunctions] = {
        "auc": _compute_macro_auc,
        "lrap": _compute_lrap,
        "hamming_loss": _compute_hamming_loss,
    }

    def find_deficiency(self, rows: np.ndarray) -> str | None:
        for name, column in zip(self.classes, self.y[rows].T, strict=True):
            if 1 not in column or 0 not in column:
                return f"No bag {'is known to lack' if 1 in column else 'has'} the label {name!r}."
        return None

    def check_testable(self, rows: np.ndarray, part: str) -> None:
        """A rare label may be absent, and is then excluded from the macro AUC."""
        if not len(_find_testable_labels(self.y[rows])):
            super().check_testable(rows, part)

    def get_base_estimator(self, estimator: Any) -> Any:
        native = convert_estimator(estimator, self.kind)
        return convert_estimator(estimator, "binary") if native is None else native

    def adapt_estimator(self, estimator: Any) -> Any:
        native = convert_estimator(estimator, self.kind)
        return BinaryRelevance(estimator) if native is None else native

    def suggest_methods(self) -> str:
        return "Any method for two classes can, except the oracle."

    def predict_outputs(self, model: Any, bags: Bags, instances: bool, thresholds: np.ndarray | None = None) -> Outputs:
        """`instance_score` and `instance_predicted` are for the highest-scoring label of the instance's bag."""
        outputs = predict_outputs(model, bags, instances, (len(self.classes),))
        if thresholds is not None:
            outputs["predicted"] = self.apply_thresholds(outputs["score"], thresholds)
        if "instance_score" in outputs:
            outputs["instance_scores"] = outputs["instance_score"]
            top_label = np.arange(bags.n_instances), np.repeat(outputs["score"].argmax(axis=1), bags.sizes)
            for name in outputs.keys() & {"instance_score", "instance_predicted"}:
                outputs[name] = outputs[name][top_label]
        return outputs

    def fit_thresholds(self, scores: np.ndarray) -> np.ndarray:
        known = ~np.isnan(self.y)
        thresholds = np.zeros(len(self.classes))
        for k in np.flatnonzero(known.any(axis=0)):
            thresholds[k] = find_best_threshold(scores[known[:, k], k], self.y[known[:, k], k] == 1)
        return thresholds

    def select_instance_outputs(self, model: Any, bags: Bags, outputs: Outputs, label: Any) -> Outputs:
        normalized = list(map(normalize_label, self.classes))
        if normalize_label(label) not in normalized:
            raise InputError(f"The model has no label {label!r}. It has {', '.join(map(repr, self.classes))}.")
        column = normalized.index(normalize_label(label))
        selected = {"instance_score": outputs["instance_scores"][:, column]}
        if "instance_predicted" in outputs:
            flags = call_per_instance(model, "predict_instances", bags, (len(self.classes),))
            selected["instance_predicted"] = flags[:, column].astype(np.int8)
        return selected

    def get_truth_columns(self, y: np.ndarray) -> Columns:
        return self._split_columns("label", np.where(np.isnan(y), np.array(None), (y == 1).astype(np.int64)))

    def get_prediction_columns(self, outputs: Outputs) -> Columns:
        columns: Columns = {}
        for output in ("score", "predicted", "probability"):
            if output in outputs:
                columns |= self._split_columns(output, outputs[output])
        return columns

    def get_extra_instance_columns(self, outputs: Outputs) -> Columns:
        return self._split_columns("score", outputs["instance_scores"])

    def get_summary_fields(self) -> dict[str, Any]:
        return super().get_summary_fields() | {"classes": list(self.classes), "notes": [MACRO_AUC_NOTE]}

    def read_predictions(self, file: PredictionFile, data: Dataset) -> Outputs:
        table = file.read_numbers(self._list_column_names("score"), self._list_column_names("predicted"))
        scores, flags = np.hsplit(table, 2)
        return {"score": scores, "predicted": flags.astype(np.int64)}

    def encode_new_data(self, data: Dataset, known_labels: Sequence[Any]) -> Self:
        """Labels are matched by name. A label that `data` lacks is unknown for all its bags."""
        target = super().encode_new_data(data, known_labels)
        columns = dict(zip(map(normalize_label, data.classes), target.y.T, strict=True))
        unknown = np.full(len(target.y), np.nan)
        return replace(
            target, y=np.column_stack([columns.get(normalize_label(name), unknown) for name in self.classes])
        )

    def describe_values(self) -> str:
        description = f"{len(self.classes)} labels: {self._describe_counts(self.y)}"
        unknown_count = np.isnan(self.y).sum()
        return f"{description}; {unknown_count:,} cells are not known" if unknown_count else description

    def discretize_values(self) -> np.ndarray:
        names = np.array([*(f"rarest label {name}" for name in self.classes), "all labels negative"])
        return names[self.objective.compute_strata(self.y)]

    def describe_predictions(self, outputs: Outputs) -> str:
        return f"labels {len(outputs['predicted']):,} bags: {self._describe_counts(outputs['predicted'])}"

    def compute_diagnostic_fields(self, repeats: Sequence[tuple[Self, Outputs]]) -> dict[str, Any]:
        y = repeats[0][0].y
        rows: list[list[Any]] = []
        for k, name in enumerate(self.classes):
            intervals = [target._compute_label_intervals(k, outputs) for target, outputs in repeats]
            counts = [int(np.sum(y[:, k] == value)) for value in (1, 0)]
            rows.append([name, *counts, *map(Estimate.from_repeats, zip(*intervals, strict=True))])
        header = ["label", "with it", "without", "AUC", "average precision", "Hamming loss"]
        table = DiagnosticTable("Each label by itself, in the tested bags for which it is known.", header, rows)
        constant = [name for k, name in enumerate(self.classes) if k not in _find_testable_labels(y)]
        notes = [f"The macro AUC excludes {', '.join(constant)}: constant in the tested bags."] if constant else []
        return super().compute_diagnostic_fields(repeats) | {"tables": [table], "notes": notes}

    def _compute_label_intervals(self, k: int, outputs: Outputs) -> list[tuple[float, float, float]]:
        """Return one label's AUC, average precision and error rate."""
        known = np.flatnonzero(~np.isnan(self.y[:, k]))
        if not len(known):
            return [(np.nan, np.nan, np.nan)] * 3
        positive = self.y[known, k] == 1
        scores = outputs["score"][known, k]
        sample = GroupedSample(positive, self.take(known).groups)
        error_rate = sample.compute_proportion(outputs["predicted"][known, k] != positive, np.ones_like(positive))
        precision = average_precision_score(positive, scores) if positive.any() else np.nan
        auc = sample.compute_auc(positive, scores)
        return [sample.compute_interval(auc), (precision, np.nan, np.nan), sample.compute_interval(error_rate)]

    def _list_column_names(self, prefix: str) -> list[str]:
        return [f"{prefix}_{name}" for name in self.classes]

    def _split_columns(self, prefix: str, values: np.ndarray) -> Columns:
        return dict(zip(self._list_column_names(prefix), values.T, strict=True))

    def _describe_counts(self, flags: np.ndarray) -> str:
        return ", ".join(
            f"{count:,} with {name}" for name, count in zip(self.classes, (flags == 1).sum(0), strict=True)
        )
