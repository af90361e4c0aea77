"""Binary and multiclass targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mil.bags import Bags
from mil.data.dataset import Dataset
from mil.evaluation.diagnostics.classification import compute_class_diagnostics
from mil.evaluation.diagnostics.shortcut_search import find_shortcuts
from mil.evaluation.diagnostics.witnesses import find_top_witnesses
from mil.evaluation.metrics.intervals import GroupedSample
from mil.evaluation.outputs import call_per_instance, predict_outputs
from mil.evaluation.protocol import Method, Protocol
from mil.evaluation.record import Columns, FoldRecord, Outputs, group_by_repeat
from mil.evaluation.splits import make_class_splits
from mil.evaluation.targets.base import MetricFunctions, Target
from mil.exceptions import InputError
from mil.methods.base.label_encoding import EncodedClassifier
from mil.methods.base.threshold import find_best_threshold
from mil.methods.multioutput import OneVsRest
from mil.model_selection.grid_search import compute_auc, compute_macro_auc
from mil.model_selection.splitters import Split, make_inner_splits
from mil.model_selection.target_types import get_native_targets
from mil.objectives import BINARY, MULTICLASS
from mil.utils.formatting import format_values
from mil.utils.labels import get_polarity, normalize_label
from mil.utils.targets import TARGET_DESCRIPTIONS

if TYPE_CHECKING:
    from mil.evaluation.prediction_file import PredictionFile

MACRO_AUC_NOTE = "With more than two classes, the AUC is the mean of each class's against the rest."
_MAX_FRACTIONAL_CLASSES = 10  # a few fractions can be class names, such as doses
_THRESHOLD_SWEEPS = 3


def compute_balanced_weights(y: np.ndarray) -> np.ndarray:
    """Return bag weights under which accuracy is proportional to balanced accuracy."""
    return 1 / np.bincount(y)[y]


def _compute_balanced_accuracy(y: np.ndarray, outputs: Outputs) -> float:
    is_correct = outputs["predicted"] == y
    return float(np.mean([is_correct[y == code].mean() for code in np.unique(y)]))


def _compute_auc(y: np.ndarray, outputs: Outputs) -> float:
    scores = outputs["score"]
    if not np.ptp(y):
        return np.nan
    return compute_auc(y, scores) if scores.ndim == 1 else compute_macro_auc(y, scores)


@dataclass(frozen=True, eq=False)
class ClassificationTarget(Target):
    """`y` holds each bag's code: its index in `classes`."""

    classes: Sequence[Any] = (0, 1)

    tie_breakers = ("accuracy", "auc")
    metrics: ClassVar[MetricFunctions] = {
        "accuracy": lambda y, outputs: np.mean(outputs["predicted"] == y),
        "balanced_accuracy": _compute_balanced_accuracy,
        "auc": _compute_auc,
    }

    @classmethod
    def create(cls, data: Dataset) -> Self:
        values = np.unique(np.asarray(data.labels))
        if values.dtype.kind == "f" and len(values) > _MAX_FRACTIONAL_CLASSES and (values % 1).any():
            raise InputError(
                f"{data.name} has {len(values):,} different numbers as labels, which are no classes. To predict them, "
                "set dataset.outcome=continuous; in Python, give the Dataset outcome='continuous'."
            )
        return super().create(data)

    def draw_outer_splits(self, protocol: Protocol, repeat: int) -> list[Split]:
        return make_class_splits(self.y, self.groups, protocol, repeat, self.classes)

    def draw_inner_splits(self, fold_count: int, *seed: int) -> list[Split]:
        return make_inner_splits(self.y, self.groups, fold_count, *seed, classes=self.classes)

    def check_trainable(self, rows: np.ndarray, part: str) -> None:
        if missing := [name for code, name in enumerate(self.classes) if code not in self.y[rows]]:
            raise InputError(f"{self.name}: no bag of class {missing[0]!r} is in {part}. Check the given split.")

    def check_testable(self, rows: np.ndarray, part: str) -> None:
        present = np.unique(self.y[rows])
        if len(present) < 2:
            raise InputError(
                f"{self.name}: every bag of {part} is of class {self.classes[present[0]]!r}, so a constant model "
                "would be perfect on it. Check the given split."
            )

    def check_method(self, method: Method) -> None:
        kinds = get_native_targets(method.build())
        if kinds and not {"binary", "multiclass"} & set(kinds):
            raise InputError(
                f"{method.name} predicts {TARGET_DESCRIPTIONS.get(kinds[0], kinds[0])}, and {self.name} has classes. "
                "Use a classifier, or set the target type with dataset.outcome."
            )
        if method.oracle and len(self.classes) > 2:
            raise InputError(
                f"The best-threshold oracle is for two classes, and {self.name} has {len(self.classes)}. "
                "Select a positive class with dataset.positive_label=LABEL."
            )

    def predict_outputs(self, model: Any, bags: Bags, instances: bool, thresholds: np.ndarray | None = None) -> Outputs:
        outputs = predict_outputs(model, bags, instances)
        predicted = outputs["predicted"]
        if predicted.shape != (len(bags),) or predicted.min() < 0 or predicted.max() >= len(self.classes):
            raise InputError(
                f"{type(model).__name__}.predict must return for each bag one of the labels passed to fit, "
                f"{' or '.join(map(str, range(len(self.classes))))}; got {predicted!r:.200}."
            )
        return outputs if thresholds is None else outputs | self._relabel_outputs(model, bags, outputs, thresholds)

    def diagnose_run(self, records: Sequence[FoldRecord], datasets: Sequence[Dataset]) -> dict[str, Any]:
        """A user's data also gets shortcuts and top witnesses, from the first repeat. A benchmark gets nothing."""
        data = datasets[0]
        if data.benchmark:
            return {}
        fields = super().diagnose_run(records, datasets)
        codes = [1] if len(self.classes) == 2 else list(range(len(self.classes)))
        aucs = {code: entry["auc"].value for code, entry in zip(codes, fields["diagnostics"]["by_class"], strict=True)}
        folds = group_by_repeat(records)[0]
        # On the method's own folds, a site that they keep together is not a shortcut.
        tests = [record.truth["index"] for record in folds]
        splits = [(np.setdiff1d(np.arange(len(data.bags)), test), test) for test in tests]
        return fields | {
            "shortcuts": [shortcut._asdict() for shortcut in find_shortcuts(data, splits, codes, aucs)],
            "top_witnesses": find_top_witnesses(folds, data, codes),
        }

    def compute_diagnostic_fields(self, repeats: Sequence[tuple[Self, Outputs]]) -> dict[str, Any]:
        samples = [(GroupedSample(target.y, target.groups), outputs) for target, outputs in repeats]
        return compute_class_diagnostics(samples, self.classes, "bag" if self.groups is None else "group")

    def encode_estimator(self, estimator: Any) -> Any:
        return EncodedClassifier(estimator)

    def decode_labels(self, predicted: np.ndarray) -> np.ndarray:
        return self.names[predicted]

    def list_known_labels(self, data: Dataset) -> list[Any]:
        return np.unique(np.asarray(data.labels)).tolist()

    def encode_new_data(self, data: Dataset, known_labels: Sequence[Any]) -> Self:
        if data.outcome is not None:
            raise InputError(f"the model predicts a class, and {data.name} has {TARGET_DESCRIPTIONS[data.outcome]}.")
        labels = np.asarray(data.labels).tolist()
        codes = {label: self._find_code(label, known_labels) for label in labels}
        if unknown := [label for label, code in codes.items() if code is None]:
            raise InputError(
                f"the model knows the labels {format_values(known_labels)}, but not {format_values(unknown)}."
            )
        return replace(self, y=np.array([codes[label] for label in labels]), groups=data.groups, name=data.name)

    def is_scored_per_fold(self, metric: str, tests: Sequence[np.ndarray]) -> bool:
        """Differences in score scale between the folds' models would lower a pooled AUC."""
        return metric == "auc" and all(np.ptp(self.y[rows]) for rows in tests)

    def _relabel_outputs(self, model: Any, bags: Bags, outputs: Outputs, thresholds: np.ndarray) -> Outputs:
        return {"predicted": self.apply_thresholds(outputs["score"], thresholds)}

    def _find_code(self, label: Any, known_labels: Sequence[Any] = ()) -> int | None:
        normalized = list(map(normalize_label, self.classes))
        return normalized.index(normalize_label(label)) if normalize_label(label) in normalized else None

    def _get_code(self, label: Any) -> int:
        code = self._find_code(label)
        if code is None:
            raise InputError(f"The model has no class {label!r}. It has {', '.join(map(repr, self.classes))}.")
        return code


class BinaryTarget(ClassificationTarget):
    """Negative and positive bags, with one score each. Positive bags contain the witnesses."""

    objective = BINARY

    @property
    def positive_label(self) -> Any:
        return self.classes[1]

    @property
    def witness_bag_mask(self) -> np.ndarray:
        return self.y == 1

    def predict_outputs(self, model: Any, bags: Bags, instances: bool, thresholds: np.ndarray | None = None) -> Outputs:
        outputs = super().predict_outputs(model, bags, instances, thresholds)
        if "probability" in outputs:
            outputs["probability"] = outputs["probability"][:, 1]
        return outputs

    def fit_thresholds(self, scores: np.ndarray) -> np.ndarray:
        return np.array([find_best_threshold(scores, self.y == 1, compute_balanced_weights(self.y))])

    def get_result_columns(self, y: np.ndarray, outputs: Outputs) -> Columns:
        return {"label": y} | self.get_prediction_columns(outputs) | {"predicted": outputs["predicted"]}

    def get_prediction_columns(self, outputs: Outputs) -> Columns:
        columns = {name: outputs[name] for name in ("score", "predicted", "probability") if name in outputs}
        return columns | {"predicted": self.decode_labels(outputs["predicted"])}

    def read_predictions(self, file: PredictionFile, data: Dataset) -> Outputs:
        return file.read_binary(data)

    def decode_instance_labels(self, is_witness: np.ndarray) -> np.ndarray:
        return self.decode_labels(is_witness)

    def select_instance_outputs(self, model: Any, bags: Bags, outputs: Outputs, label: Any) -> Outputs:
        """The negative class has the negated scores, and no witnesses."""
        if self._get_code(label) == 1:
            return {}
        scores = outputs["instance_score"]
        return {"instance_score": -scores, "instance_predicted": np.zeros(len(scores), np.int8)}

    def describe_predictions(self, outputs: Outputs) -> str:
        predicted = outputs["predicted"]
        return f"labels {predicted.sum():,} of {len(predicted):,} bags as {self.positive_label!r}"

    def _find_code(self, label: Any, known_labels: Sequence[Any] = ()) -> int | None:
        if normalize_label(label) in map(normalize_label, [*known_labels, *self.classes]):
            return int(normalize_label(label) == normalize_label(self.positive_label))
        # One file may use -1/1 or no/yes where the other uses 0/1.
        polarities = [get_polarity(name) for name in self.classes]
        if get_polarity(label) is None or set(polarities) != {False, True}:
            return None
        return int(get_polarity(label) == polarities[1])


class MulticlassTarget(ClassificationTarget):
    """More than two classes, none of them positive. Scores and probabilities have one column per class."""

    objective = MULTICLASS

    def adapt_estimator(self, estimator: Any) -> Any:
        return estimator if self.kind in getattr(estimator, "native_targets", ()) else OneVsRest(estimator)

    def fit_thresholds(self, scores: np.ndarray) -> np.ndarray:
        """Coordinate ascent: with the other thresholds fixed, each bag is assigned to one class or to its runner-up."""
        thresholds = np.zeros(len(self.classes))
        weights = compute_balanced_weights(self.y)
        for code in np.tile(np.unique(self.y), _THRESHOLD_SWEEPS):
            others = np.where(np.arange(len(thresholds)) == code, -np.inf, scores - thresholds)
            margins = scores[:, code] - others.max(axis=1)
            affected = (self.y == code) | (self.y == others.argmax(axis=1))
            thresholds[code] = find_best_threshold(margins[affected], self.y[affected] == code, weights[affected])
        return thresholds

    def apply_thresholds(self, scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        return (scores - thresholds).argmax(axis=1)

    def get_prediction_columns(self, outputs: Outputs) -> Columns:
        predicted = outputs["predicted"]
        columns = {"score": outputs["score"][np.arange(len(predicted)), predicted]}
        columns["predicted"] = self.decode_labels(predicted)
        for output in ("score", "probability"):
            if output in outputs:
                columns |= {f"{output}_{name}": outputs[output][:, code] for code, name in enumerate(self.classes)}
        return columns

    def get_summary_fields(self) -> dict[str, Any]:
        return {"positive_label": None, "classes": list(map(str, self.classes)), "notes": [MACRO_AUC_NOTE]}

    def read_predictions(self, file: PredictionFile, data: Dataset) -> Outputs:
        raise InputError(
            f"{self.name} has {len(self.classes)} classes, and task=import takes only two. To compare one "
            "class with the rest, give both task=folds and task=import dataset.positive_label=LABEL."
        )

    def select_instance_outputs(self, model: Any, bags: Bags, outputs: Outputs, label: Any) -> Outputs:
        codes = np.full(len(bags), self._get_code(label))
        if not hasattr(model, "class_instance_scores"):
            raise InputError("This model scores a bag's instances only for its predicted class.")
        return self._get_class_instance_outputs(model, bags, outputs, codes)

    def describe_predictions(self, outputs: Outputs) -> str:
        predicted = outputs["predicted"]
        counts = [f"{(predicted == code).sum():,} as {name!r}" for code, name in enumerate(self.classes)]
        return f"labels {len(predicted):,} bags: {', '.join(counts)}"

    def _relabel_outputs(self, model: Any, bags: Bags, outputs: Outputs, thresholds: np.ndarray) -> Outputs:
        relabelled = super()._relabel_outputs(model, bags, outputs, thresholds)
        if "instance_score" in outputs and hasattr(model, "class_instance_scores"):
            relabelled |= self._get_class_instance_outputs(model, bags, outputs, relabelled["predicted"])
        return relabelled

    def _get_class_instance_outputs(self, model: Any, bags: Bags, outputs: Outputs, codes: np.ndarray) -> Outputs:
        """Score each bag's instances for its class in `codes`. Witness flags exist only for the predicted class."""
        scores = call_per_instance(model, "class_instance_scores", bags, (len(self.classes),))
        selected = {"instance_score": scores[np.arange(len(scores)), np.repeat(codes, bags.sizes)]}
        if "instance_predicted" in outputs:
            is_predicted = np.repeat(outputs["predicted"] == codes, bags.sizes)
            selected["instance_predicted"] = outputs["instance_predicted"] * is_predicted
        return selected
