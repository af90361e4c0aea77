"""The part of an evaluation that depends on the target type: splits, outputs, metrics and diagnostics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mil.bags import Bags
from mil.data.dataset import Dataset
from mil.evaluation.diagnostics.schema import Diagnostics
from mil.evaluation.metrics.definitions import METRICS
from mil.evaluation.predefined_splits import (
    check_groups_are_disjoint,
    get_fold_column,
    get_outer_splits,
    promote_validation_part,
)
from mil.evaluation.protocol import Method, Protocol
from mil.evaluation.record import Columns, FoldRecord, Outputs, concatenate_outputs, concatenate_truth, group_by_repeat
from mil.exceptions import InputError
from mil.model_selection.splitters import Split
from mil.model_selection.stratification import count_units
from mil.objectives import Objective

if TYPE_CHECKING:
    from mil.evaluation.prediction_file import PredictionFile

MetricFunctions = Mapping[str, Callable[[np.ndarray, Outputs], float]]
_TIE_DIGITS = 12  # smaller differences come from the order of summation


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """The true values `y` of some bags, as estimators fit them. The other fields are as in `Dataset`.

    Attributes
    ----------
    objective : Objective
        Supplies the target type's name, strata, learnability check and chance test.
    metrics : dict of callable
        Each bag-level metric as a function of `y` and the outputs.
    tie_breakers : tuple of str
        The metrics that rank tied candidates, in order. The first is the default `scoring`.
    """

    y: np.ndarray
    groups: np.ndarray | None = None
    split: np.ndarray | None = None
    name: str = "bags"
    classes: Sequence[Any] = ()

    objective: ClassVar[Objective]
    metrics: ClassVar[MetricFunctions]
    tie_breakers: ClassVar[tuple[str, ...]]
    _registry: ClassVar[dict[str, type[Target]]] = {}

    def __init_subclass__(cls) -> None:
        if "objective" in vars(cls):
            Target._registry[cls.objective.kind] = cls

    @staticmethod
    def from_dataset(data: Dataset) -> Target:
        check_groups_are_disjoint(data.split, data.groups, data.name)
        target_type = Target.get_type(data.outcome or ("multiclass" if data.multiclass else "binary"))
        return replace(target_type.create(data), split=promote_validation_part(data.split))

    @staticmethod
    def get_type(kind: str) -> type[Target]:
        if kind not in Target._registry:
            raise InputError(f"Unknown kind of target {kind!r}. Valid ones: {', '.join(Target._registry)}.")
        return Target._registry[kind]

    @classmethod
    def create(cls, data: Dataset) -> Self:
        return cls(data.y, data.groups, name=data.name, classes=data.classes)

    @classmethod
    def from_names(cls, names: np.ndarray) -> Self:
        """Return a target without bags, from the `names` that a saved model stores."""
        return cls(np.empty(0), classes=names.tolist())

    @property
    def kind(self) -> str:
        return self.objective.kind

    @property
    def names(self) -> np.ndarray:
        return np.array(self.classes)

    # Splits

    def take(self, rows: np.ndarray) -> Self:
        groups = None if self.groups is None else np.asarray(self.groups)[rows]
        split = None if self.split is None else self.split[rows]
        return replace(self, y=self.y[rows], groups=groups, split=split)

    def select_fold_split(self, repeat: int, fold: int) -> Self:
        """Keep only the predefined split that defines this outer fold."""
        return self if self.split is None else replace(self, split=get_fold_column(self.split, repeat, fold))

    @property
    def validation(self) -> np.ndarray | None:
        """The mask of the predefined validation part; None if there is none."""
        if self.split is None or "validation" not in self.split.tolist():
            return None
        return self.split == "validation"

    def make_outer_splits(self, protocol: Protocol, repeat: int) -> dict[int, Split]:
        """Return one repeat's (train, test) indices by fold number, from the predefined split if there is one."""
        if self.split is None:
            return dict(enumerate(self.draw_outer_splits(protocol, repeat)))
        splits = get_outer_splits(self.split, self.name, repeat)
        for number, (train, _) in splits.items():
            self.check_trainable(train, f"the bags outside fold {number}" if len(splits) > 1 else "the training bags")
        self.check_testable(np.concatenate([test for _, test in splits.values()]), "the test part")
        return splits

    def make_inner_splits(self, fold_count: int, *seed: int) -> list[Split]:
        """Return the predefined train/validation split if there is one, and otherwise inner folds."""
        if self.validation is None:
            return self.draw_inner_splits(fold_count, *seed)
        train = np.flatnonzero(self.split == "train")
        validation = np.flatnonzero(self.validation)
        self.check_trainable(train, "the train part")
        self.check_testable(validation, "the validation part")
        return [(train, validation)]

    @abstractmethod
    def draw_outer_splits(self, protocol: Protocol, repeat: int) -> list[Split]:
        """Return one repeat's splits, which depend only on `y`, `groups` and the seed."""

    @abstractmethod
    def draw_inner_splits(self, fold_count: int, *seed: int) -> list[Split]:
        """Return at most `fold_count` folds."""

    @abstractmethod
    def check_trainable(self, rows: np.ndarray, part: str) -> None:
        """Raise InputError, naming `part`, if no model can be fitted on these bags."""

    @abstractmethod
    def check_testable(self, rows: np.ndarray, part: str) -> None:
        """Raise InputError, naming `part`, if the metrics are undefined on these bags."""

    # Estimators and their outputs

    @abstractmethod
    def check_method(self, method: Method) -> None:
        """Raise InputError if the method does not support this target."""

    def get_base_estimator(self, estimator: Any) -> Any:
        """Return the variant of `estimator` that does the fitting for this target, or None if it has none."""
        return estimator

    def adapt_estimator(self, estimator: Any) -> Any:
        """Return what is fitted to `y`: the base estimator, or a meta-estimator with it as its `estimator`."""
        return self.get_base_estimator(estimator)

    @abstractmethod
    def predict_outputs(self, model: Any, bags: Bags, instances: bool, thresholds: np.ndarray | None = None) -> Outputs:
        """Return the outputs for the bags, and with `instances` for their instances. `thresholds` sets `predicted`."""

    def tunes_thresholds(self, scoring: str | None) -> bool:
        """Return whether `scoring` is a non-default metric of predicted labels."""
        metric = self.resolve_scoring(scoring)
        return metric != self.default_scoring and METRICS[metric].uses_labels

    def fit_thresholds(self, scores: np.ndarray) -> np.ndarray:
        """Return one threshold per score column, optimal for that metric on these bags' held-out scores."""
        raise NotImplementedError

    def apply_thresholds(self, scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        return (scores > thresholds).astype(np.int64)

    @property
    def witness_bag_mask(self) -> np.ndarray:
        """The bags over which a witness rate is defined."""
        return np.ones(len(self.y), dtype=bool)

    # Tables

    def get_result_columns(self, y: np.ndarray, outputs: Outputs) -> Columns:
        """Return the truth and the outputs as the columns of `predictions.csv`."""
        return self.get_truth_columns(y) | self.get_prediction_columns(outputs)

    def get_truth_columns(self, y: np.ndarray) -> Columns:
        return {"label": self.decode_labels(y)}

    @abstractmethod
    def get_prediction_columns(self, outputs: Outputs) -> Columns:
        """Return the bag outputs as columns, with classes by name."""

    def get_extra_instance_columns(self, outputs: Outputs) -> Columns:
        return {}

    def get_summary_fields(self) -> dict[str, Any]:
        return {}

    @abstractmethod
    def read_predictions(self, file: PredictionFile, data: Dataset) -> Outputs:
        """Read another program's outputs, with one row per row of the file."""

    def describe_dataset(self, data: Dataset) -> tuple[Dataset, dict[str, str]]:
        """Return the data with classes to count and plot, and additional entries for its description."""
        return data, {}

    # Diagnostics

    def diagnose_run(self, records: Sequence[FoldRecord], datasets: Sequence[Dataset]) -> dict[str, Any]:
        """Return the summary's `diagnostics` and related fields, from records with one candidate each."""
        repeats = []
        for folds in group_by_repeat(records):
            groups = datasets[folds[0].repeat % len(datasets)].groups
            if groups is not None:
                groups = np.asarray(groups)[concatenate_truth(folds, "index")]
            outputs = concatenate_outputs(folds)
            outputs["fold"] = np.concatenate([np.full(len(record.truth["bag"]), record.fold) for record in folds])
            repeats.append((replace(self, y=concatenate_truth(folds, "label"), groups=groups, split=None), outputs))
        return {"diagnostics": self._build_diagnostics(repeats).to_dict()}

    def diagnose_predictions(self, outputs: Outputs) -> Diagnostics:
        """Return the diagnostics of one model's `score` and `predicted` for these bags."""
        one_fold = {key: outputs[key] for key in ("score", "predicted")} | {"fold": np.zeros(len(self.y), np.int64)}
        return self._build_diagnostics([(self, one_fold)])

    @abstractmethod
    def compute_diagnostic_fields(self, repeats: Sequence[tuple[Self, Outputs]]) -> dict[str, Any]:
        """Return `Diagnostics` fields from each repeat's test target and its `score`, `predicted` and `fold`."""

    def _build_diagnostics(self, repeats: Sequence[tuple[Self, Outputs]]) -> Diagnostics:
        first = repeats[0][0]
        return Diagnostics(
            resampled="bags" if first.groups is None else "groups",
            units=count_units(len(first.y), first.groups),
            repeats=len(repeats),
            **self.compute_diagnostic_fields(repeats),
        )

    # A saved model on new bags

    @property
    def positive_label(self) -> Any:
        """The label that high scores indicate; None unless there are two classes."""
        return None

    @property
    def read_options(self) -> dict[str, Any]:
        """The options that read a file's labels as this target type."""
        return {}

    def encode_estimator(self, estimator: Any) -> Any:
        """Wrap a fitted estimator so that it predicts codes, whatever labels it was fitted on."""
        return estimator

    def decode_labels(self, predicted: np.ndarray) -> np.ndarray:
        return predicted

    def decode_instance_labels(self, is_witness: np.ndarray) -> np.ndarray:
        return np.asarray(is_witness)

    def select_instance_outputs(self, model: Any, bags: Bags, outputs: Outputs, label: Any) -> Outputs:
        """Return the instance outputs for the class `label`, to replace those in `outputs`."""
        raise InputError(f"This model has no classes, so it has no instance scores for {label!r}.")

    def get_label_columns(self, data: Dataset) -> Columns:
        return {"label": np.asarray(data.labels)}

    def list_known_labels(self, data: Dataset) -> list[Any]:
        return []

    @abstractmethod
    def encode_new_data(self, data: Dataset, known_labels: Sequence[Any]) -> Self:
        """Return the target of new bags, in the codes of a model that was fitted on `known_labels`."""

    @abstractmethod
    def describe_predictions(self, outputs: Outputs) -> str:
        """Return a predicate that follows the model's name."""

    # Metrics

    @property
    def default_scoring(self) -> str:
        return self.tie_breakers[0]

    @property
    def ranking_metric(self) -> str:
        """The metric that needs no threshold."""
        return self.tie_breakers[-1]

    def resolve_scoring(self, scoring: str | None) -> str:
        if scoring is not None and scoring not in self.metrics:
            raise InputError(f"Unknown scoring {scoring!r} for {self.name}. Valid ones: {', '.join(self.metrics)}.")
        return scoring or self.default_scoring

    def is_at_chance(self, outputs: Outputs) -> bool:
        return self.objective.is_at_chance(self.y, outputs["score"], self.groups)

    def compute_metric(self, metric: str, y: np.ndarray, outputs: Outputs) -> float:
        return float(self.metrics[metric](y, outputs))

    def compute_metrics(self, y: np.ndarray, outputs: Outputs) -> dict[str, float]:
        return {name: self.compute_metric(name, y, outputs) for name in self.metrics}

    def compute_signed_metric(self, metric: str, y: np.ndarray, outputs: Outputs) -> float:
        """Return the metric, negated if smaller is better."""
        value = self.compute_metric(metric, y, outputs)
        return value if METRICS[metric].greater_is_better else -value

    def is_scored_per_fold(self, metric: str, tests: Sequence[np.ndarray]) -> bool:
        """Return whether selection averages `metric` over these test folds, instead of pooling their bags."""
        return False

    def select_best(
        self, y: np.ndarray, candidates: Sequence[Outputs], scoring: str | None, blocks: np.ndarray | None = None
    ) -> int:
        """Return the index of the best candidate: by `scoring`, then by `tie_breakers`, then the first.

        `blocks` holds each bag's repeat or fold, over which `scoring` is averaged.
        """
        metric = self.resolve_scoring(scoring)
        blocks = np.zeros(len(y)) if blocks is None else blocks
        masks = [blocks == block for block in np.unique(blocks)]

        def compute_score(outputs: Outputs) -> float:
            values = [self.compute_signed_metric(metric, y[mask], take_outputs(outputs, mask)) for mask in masks]
            return METRICS[metric].round(np.average(values, weights=[mask.sum() for mask in masks]), _TIE_DIGITS)

        def compute_tie_breakers(index: int) -> list[float]:
            return [self.compute_signed_metric(name, y, candidates[index]) for name in self.tie_breakers]

        scores = np.array([compute_score(outputs) for outputs in candidates])
        return max(np.flatnonzero(scores == scores.max()).tolist(), key=compute_tie_breakers)


def take_outputs(outputs: Outputs, rows: np.ndarray) -> Outputs:
    return {name: values[rows] for name, values in outputs.items()}
