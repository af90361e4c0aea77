"""The regression target: one number per bag."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import r2_score, root_mean_squared_error

from mil.evaluation.diagnostics.schema import DiagnosticPlot, PlotLine, select_evenly
from mil.evaluation.record import Columns, Outputs
from mil.evaluation.targets.base import MetricFunctions
from mil.evaluation.targets.outcome import OutcomeTarget
from mil.objectives import REGRESSION

_MAX_PLOT_POINTS = 1000


def _compute_spearman(y: np.ndarray, outputs: Outputs) -> float:
    """A constant prediction has the correlation 0."""
    if not np.ptp(y):
        return np.nan
    return spearmanr(y, outputs["score"]).statistic if np.ptp(outputs["score"]) else 0.0


class RegressionTarget(OutcomeTarget):
    objective = REGRESSION
    tie_breakers = ("r2",)
    metrics: ClassVar[MetricFunctions] = {
        "r2": lambda y, outputs: r2_score(y, outputs["score"]) if np.ptp(y) else np.nan,
        "rmse": lambda y, outputs: root_mean_squared_error(y, outputs["score"]),
        "spearman": _compute_spearman,
    }

    def get_prediction_columns(self, outputs: Outputs) -> Columns:
        return {"predicted": outputs["score"]}

    def describe_values(self) -> str:
        return f"a number, from {self.y.min():g} to {self.y.max():g}; median {np.median(self.y):g}"

    def discretize_values(self) -> np.ndarray:
        return np.where(self.y > np.median(self.y), "over the median", "at most the median")

    def describe_predictions(self, outputs: Outputs) -> str:
        predicted = outputs["score"]
        return f"predicts {predicted.min():.4g} to {predicted.max():.4g} for {len(predicted):,} bags"

    def compute_diagnostic_fields(self, repeats: Sequence[tuple[Self, Outputs]]) -> dict[str, Any]:
        y, scores = repeats[0][0].y, repeats[0][1]["score"]
        plotted = np.argsort(y, kind="stable")[select_evenly(len(y), _MAX_PLOT_POINTS)]
        limits = np.array([y.min(), y.max()])
        lines = [
            PlotLine.from_arrays("", "guide", limits, limits),
            PlotLine.from_arrays("", "points", y[plotted], scores[plotted]),
        ]
        subject = "each tested bag" if len(plotted) == len(y) else f"{len(plotted):,} of the tested bags"
        scope = ", in the first repeat" if len(repeats) > 1 else ""
        caption = f"Predicted against true, for {subject}{scope}. On the dotted line they are equal."
        plot = DiagnosticPlot(caption, "True", "Predicted", lines)
        return super().compute_diagnostic_fields(repeats) | {"plots": [plot]}
