"""Selection of a scaling, parameters and decision thresholds on training bags only."""

import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from mil.bags import Bags
from mil.evaluation.protocol import Method, Protocol
from mil.evaluation.record import Outputs
from mil.evaluation.targets import Target
from mil.exceptions import ChanceWarning
from mil.model_selection.grid_search import fit_grid, fit_point, iter_held_out_fits
from mil.model_selection.parameter_grid import GridPoint


@dataclass(frozen=True)
class EstimatorGrid:
    """A method's estimator adapted to a target, and the grid points under that estimator's parameter names."""

    estimator: Any
    points: list[GridPoint]
    takes_validation: bool

    @classmethod
    def from_method(cls, method: Method, target: Target, points: Sequence[GridPoint] | None = None) -> EstimatorGrid:
        """Use the method's whole grid, or only `points`."""
        base_estimator = method.build()
        estimator = target.adapt_estimator(base_estimator)
        prefix = "estimator__" if getattr(estimator, "estimator", None) is base_estimator else ""
        points = method.points() if points is None else points
        prefixed: list[GridPoint] = [{prefix + name: value for name, value in point.items()} for point in points]
        return cls(estimator, prefixed, has_fit_parameter(base_estimator, "validation"))

    def fit(self, index: int, bags: Bags, target: Target) -> Any:
        return fit_point(self.estimator, self.points[index], bags, target.y, target.groups, target.validation)

    def fit_all(self, bags: Bags, target: Target) -> Iterator[tuple[int, Any]]:
        """Yield (point index, model) in the order that shares most computation."""
        if self.takes_validation and target.validation is not None:  # `fit_grid` takes no validation mask
            return ((index, self.fit(index, bags, target)) for index in range(len(self.points)))
        fits = fit_grid(self.estimator, self.points, bags, target.y, [np.arange(len(bags))], target.groups)
        return ((index, model) for index, _, model in fits)


class InnerSearch:
    """Cross-validation of a method's grid on the training bags, under one scaling after another.

    Attributes
    ----------
    held_out_target : Target
        The target of the held-out bags, concatenated over the inner folds.
    held_out_outputs : list of dict
        Each candidate's `score` and `predicted` for those bags, in the order of `list_candidates`.
    thresholds : list of ndarray or None
        Each candidate's decision thresholds; None unless `scoring` tunes them.
    warnings : dict
        The category of each warning message that the fits issued.
    """

    def __init__(self, method: Method, target: Target, protocol: Protocol, *seed: int) -> None:
        self.grid = EstimatorGrid.from_method(method, target)
        self.target = target
        self.scoring = target.resolve_scoring(protocol.scoring)
        self.folds = target.make_inner_splits(protocol.inner_folds, *seed)
        self.held_out_target = target.take(np.concatenate([test for _, test in self.folds]))
        self.held_out_outputs: list[Outputs] = []
        self.thresholds: list[np.ndarray | None] = []
        self.seconds = 0.0
        self.warnings: dict[str, type[Warning]] = {}

    def evaluate_grid(self, bags: Bags) -> None:
        """Cross-validate every grid point on one scaling of the bags."""
        start = time.process_time()
        with warnings.catch_warnings(record=True, action="always") as caught:
            candidates = self._predict_out_of_fold(bags)
        for outputs in candidates:
            thresholds = None
            if self.target.tunes_thresholds(self.scoring):
                thresholds = self.held_out_target.fit_thresholds(outputs["score"])
                outputs["predicted"] = self.target.apply_thresholds(outputs["score"], thresholds)
            self.held_out_outputs.append(outputs)
            self.thresholds.append(thresholds)
        for warning in caught:
            if not issubclass(warning.category, ChanceWarning):  # poor candidates are expected in a search
                self.warnings[f"While choosing parameters: {warning.message}"] = warning.category
        self.seconds += time.process_time() - start

    def find_best(self) -> int:
        """Return the index of the best candidate evaluated so far."""
        tests = [test for _, test in self.folds]
        blocks = None
        if self.target.is_scored_per_fold(self.scoring, tests):
            blocks = np.repeat(np.arange(len(tests)), list(map(len, tests)))
        return self.target.select_best(self.held_out_target.y, self.held_out_outputs, self.scoring, blocks)

    def _predict_out_of_fold(self, bags: Bags) -> list[Outputs]:
        grid = self.grid
        fits = iter_held_out_fits(grid.estimator, grid.points, bags, self.target.y, self.folds, self.target.groups)
        results = {(point, fold): (scores, predicted) for point, fold, _, scores, predicted in fits}
        candidates = []
        for point in range(len(grid.points)):
            scores, predicted = zip(*(results[point, fold] for fold in range(len(self.folds))), strict=True)
            candidates.append({"score": np.concatenate(scores), "predicted": np.concatenate(predicted)})
        return candidates
