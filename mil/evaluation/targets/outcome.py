"""The base class of the targets that a data set declares as its `outcome`: regression, multilabel and survival."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import yaml
from sklearn.base import clone

from mil.bags import Bags
from mil.data.dataset import Dataset
from mil.evaluation.diagnostics.schema import Estimate
from mil.evaluation.metrics.definitions import METRICS
from mil.evaluation.metrics.intervals import compute_jackknife_interval
from mil.evaluation.outputs import call_per_instance
from mil.evaluation.protocol import Method, Protocol
from mil.evaluation.record import Columns, Outputs
from mil.evaluation.targets.base import Target, take_outputs
from mil.exceptions import InputError
from mil.model_selection.grid_search import score_bags
from mil.model_selection.splitters import Split, derive_seed
from mil.model_selection.stratification import count_units, split_strata
from mil.model_selection.target_types import convert_estimator
from mil.utils.files import get_resource_path
from mil.utils.targets import TARGET_DESCRIPTIONS

if TYPE_CHECKING:
    from mil.evaluation.prediction_file import PredictionFile


class OutcomeTarget(Target):
    """`y` holds floats. The default methods assume one score per bag, which is also its prediction."""

    # Splits

    def find_deficiency(self, rows: np.ndarray) -> str | None:
        """Return a sentence on why no model can be fitted on these bags, or None."""
        try:
            self.objective.check_learnable(self.y[rows])
        except InputError as error:
            return str(error)
        return None

    def draw_outer_splits(self, protocol: Protocol, repeat: int) -> list[Split]:
        if protocol.folds is None:
            raise InputError(
                f"cv.train_per_class needs classes; {self.name} has {TARGET_DESCRIPTIONS[self.kind]}. Set cv.folds."
            )
        unit_count = count_units(len(self.y), self.groups)
        if protocol.folds > unit_count:
            unit = "bags" if self.groups is None else "groups"
            raise InputError(f"cv.folds={protocol.folds} is more than {self.name} has {unit} ({unit_count}). Lower it.")
        splits = self._split_strata(protocol.folds, derive_seed(protocol.seed, repeat))
        for number, (train, _) in enumerate(splits):
            self.check_trainable(train, f"the training bags of fold {number}")
        return splits

    def draw_inner_splits(self, fold_count: int, *seed: int) -> list[Split]:
        deficiencies = ["There is only one bag or group."]
        for count in range(min(fold_count, count_units(len(self.y), self.groups)), 1, -1):
            splits = self._split_strata(count, derive_seed(*seed, 1))
            deficiencies = list(filter(None, (self.find_deficiency(train) for train, _ in splits)))
            if not deficiencies:
                return splits
        raise InputError(
            f"Parameters cannot be chosen on {self.name}: no model can be fitted on an inner training fold. "
            f"{deficiencies[0]} Add bags, or give each of the method's parameters one value."
        )

    def check_trainable(self, rows: np.ndarray, part: str) -> None:
        if deficiency := self.find_deficiency(rows):
            raise InputError(f"{self.name}: no model can be fitted on {part}. {deficiency}")

    def check_testable(self, rows: np.ndarray, part: str) -> None:
        if deficiency := self.find_deficiency(rows):
            raise InputError(f"{self.name}: no model can be evaluated on {part}. {deficiency}")

    def _split_strata(self, fold_count: int, seed: int) -> list[Split]:
        return split_strata(self.objective.compute_strata(self.y), self.groups, fold_count, seed)

    # Estimators and their outputs

    def get_base_estimator(self, estimator: Any) -> Any:
        return convert_estimator(estimator, self.kind)

    def check_method(self, method: Method) -> None:
        estimator = method.build()
        variants = (clone(estimator).set_params(**point) if point else estimator for point in method.points())
        if method.oracle or any(self.get_base_estimator(variant) is None for variant in variants):
            raise InputError(f"{method.name} cannot predict {TARGET_DESCRIPTIONS[self.kind]}. {self.suggest_methods()}")

    def suggest_methods(self) -> str:
        names = []
        for path in sorted((get_resource_path("conf") / "method").glob("*.yaml")):
            config = yaml.safe_load(path.read_text(encoding="utf-8"))
            if "_target_" in config and self.get_base_estimator(Method.from_config(config).build()) is not None:
                names.append(path.stem)
        return f"These methods can: {', '.join(names)}."

    def predict_outputs(self, model: Any, bags: Bags, instances: bool, thresholds: np.ndarray | None = None) -> Outputs:
        outputs = dict.fromkeys(("score", "predicted"), score_bags(model, bags)[0])
        if instances and hasattr(model, "instance_scores"):
            outputs["instance_score"] = call_per_instance(model, "instance_scores", bags)
        return outputs

    # Tables

    def get_summary_fields(self) -> dict[str, Any]:
        return {"positive_label": None, "outcome": self.kind}

    def read_predictions(self, file: PredictionFile, data: Dataset) -> Outputs:
        (name,) = self.get_prediction_columns({"score": np.empty(0)})
        return dict.fromkeys(("score", "predicted"), file.read_numbers([name])[:, 0])

    @abstractmethod
    def describe_values(self) -> str:
        """Summarize `y` in a few words."""

    @abstractmethod
    def discretize_values(self) -> np.ndarray:
        """Return one of a few category names for each bag."""

    def describe_dataset(self, data: Dataset) -> tuple[Dataset, dict[str, str]]:
        labels = self.discretize_values()
        names = np.unique(labels).tolist()
        positive_label = names[-1] if len(names) < 3 else None
        discretized = replace(data, labels=labels, positive_label=positive_label, outcome=None, label_names=None)
        return discretized, {"target": self.describe_values()}

    # Diagnostics

    def compute_diagnostic_fields(self, repeats: Sequence[tuple[Self, Outputs]]) -> dict[str, Any]:
        overall = {
            metric: Estimate.from_repeats([target.compute_interval(metric, outputs) for target, outputs in repeats])
            for metric in self.metrics
        }
        return {"intervals": "jackknife", "overall": overall}

    def compute_interval(self, metric: str, outputs: Outputs) -> tuple[float, float, float]:
        """Return the metric on these bags, with the limits of its 95 % interval."""

        def compute_value(rows: np.ndarray) -> float:
            return self.compute_metric(metric, self.y[rows], take_outputs(outputs, rows))

        return compute_jackknife_interval(compute_value, len(self.y), self.groups, METRICS[metric])

    # A saved model on new bags

    @property
    def read_options(self) -> dict[str, Any]:
        return {"outcome": self.kind}

    def get_label_columns(self, data: Dataset) -> Columns:
        return self.get_truth_columns(self.encode_new_data(data, ()).y) if data.outcome == self.kind else {}

    def encode_new_data(self, data: Dataset, known_labels: Sequence[Any]) -> Self:
        if data.outcome != self.kind:
            raise InputError(
                f"the model predicts {TARGET_DESCRIPTIONS[self.kind]}, which the labels of {data.name} are not."
            )
        return replace(self, y=data.y, groups=data.groups, name=data.name)
