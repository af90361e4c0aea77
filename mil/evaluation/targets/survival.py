"""The survival target: a time to an event, possibly right-censored."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy import stats

from mil.evaluation.diagnostics.schema import DiagnosticPlot, DiagnosticTable, PlotLine, select_evenly
from mil.evaluation.protocol import Protocol
from mil.evaluation.record import Columns, Outputs
from mil.evaluation.targets.base import MetricFunctions
from mil.evaluation.targets.outcome import OutcomeTarget
from mil.exceptions import InputError
from mil.model_selection.splitters import Split
from mil.model_selection.stratification import count_units
from mil.objectives import SURVIVAL
from mil.solvers.concordance import compute_concordance

_MAX_CURVE_STEPS = 200


class SurvivalTarget(OutcomeTarget):
    """`y` has the columns time and event. `score` is a risk: high for an early event."""

    objective = SURVIVAL
    tie_breakers = ("concordance",)
    metrics: ClassVar[MetricFunctions] = {"concordance": lambda y, outputs: compute_concordance(y, outputs["score"])}

    @property
    def is_event(self) -> np.ndarray:
        return self.y[:, 1] > 0

    def find_deficiency(self, rows: np.ndarray) -> str | None:
        if self.is_event[rows].any() and np.isnan(compute_concordance(self.y[rows], np.zeros(len(rows)))):
            return "No pair of bags is comparable: none has a time later than an event."
        return super().find_deficiency(rows)

    def draw_outer_splits(self, protocol: Protocol, repeat: int) -> list[Split]:
        groups = None if self.groups is None else np.asarray(self.groups)[self.is_event]
        event_count = count_units(int(self.is_event.sum()), groups)
        if protocol.folds is not None and protocol.folds > event_count:
            unit = "bags" if groups is None else "groups"
            advice = f"Set cv.folds to {event_count} or fewer" if event_count > 1 else "At least 2 are needed"
            raise InputError(
                f"cv.folds={protocol.folds} would leave a fold without events, as {self.name} has events in "
                f"{event_count} {unit}. {advice}; and check that the events were not read as censored."
            )
        return super().draw_outer_splits(protocol, repeat)

    def get_truth_columns(self, y: np.ndarray) -> Columns:
        return {"time": y[:, 0], "event": y[:, 1].astype(np.int64)}

    def get_prediction_columns(self, outputs: Outputs) -> Columns:
        return {"score": outputs["score"]}

    def get_summary_fields(self) -> dict[str, Any]:
        return super().get_summary_fields() | {"events": int(self.is_event.sum())}

    def describe_values(self) -> str:
        counts = f"{self.is_event.sum():,} events and {np.sum(~self.is_event):,} censored bags"
        return f"{counts}, at times from {self.y[:, 0].min():g} to {self.y[:, 0].max():g}"

    def discretize_values(self) -> np.ndarray:
        return np.where(self.is_event, "event", "censored")

    def describe_predictions(self, outputs: Outputs) -> str:
        return f"has scored {len(outputs['score']):,} bags; the higher the score, the sooner the event is expected"

    def compute_diagnostic_fields(self, repeats: Sequence[tuple[Self, Outputs]]) -> dict[str, Any]:
        target, outputs = repeats[0]
        is_high_risk = _exceeds_fold_median(outputs["score"], outputs["fold"])
        rows: list[list[Any]] = []
        lines = []
        for name, y in {"low risk": target.y[~is_high_risk], "high risk": target.y[is_high_risk]}.items():
            if len(y):
                curve = stats.ecdf(stats.CensoredData.right_censored(y[:, 0], y[:, 1] == 0)).sf  # Kaplan-Meier
                times, survival = np.append(0, curve.quantiles), np.append(1, curve.probabilities)
                median_time = next(iter(times[survival <= 0.5 + 1e-12].tolist()), "not reached")
                rows.append([name, len(y), int(y[:, 1].sum()), median_time])
                steps = np.unique([0, *np.flatnonzero(np.diff(survival)) + 1, len(times) - 1])
                plotted = steps[select_evenly(len(steps), _MAX_CURVE_STEPS)]
                lines.append(PlotLine.from_arrays(name, "steps", times[plotted], survival[plotted]))
        repeat_scope = " of the first repeat" if len(repeats) > 1 else ""
        fold_scope = " in their test fold" if np.ptp(outputs["fold"]) else ""
        subject = f"the tested bags{repeat_scope}, cut at the median score{fold_scope}"
        notes = [f"Tested: {target.describe_values()}.", *_describe_folds(repeats)]
        if target.compute_interval("concordance", outputs)[2] < 0.5:
            notes.append(
                "The scores rank the bags in reverse order. A score must be a risk, not an expected time. "
                "Also check that events were not read as censored."
            )
        return super().compute_diagnostic_fields(repeats) | {
            "tables": [
                DiagnosticTable(f"Risk groups: {subject}.", ["risk group", "bags", "events", "median time"], rows)
            ],
            "plots": [DiagnosticPlot(f"Kaplan-Meier curves of {subject}.", "Time", "Share without the event", lines)],
            "notes": notes,
        }


def _exceeds_fold_median(risks: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each fold has its own model, and therefore its own scale of risks."""
    medians = {fold: np.median(risks[folds == fold]) for fold in np.unique(folds).tolist()}
    return risks > np.array([medians[fold] for fold in folds.tolist()])


def _describe_folds(repeats: Sequence[tuple[SurvivalTarget, Outputs]]) -> list[str]:
    values = []
    eventless_count = 0
    for target, outputs in repeats:
        for fold in np.unique(outputs["fold"]):
            rows = outputs["fold"] == fold
            values.append(compute_concordance(target.y[rows], outputs["score"][rows]))
            eventless_count += not target.is_event[rows].any()
    notes = []
    if len(values) > len(repeats) and not np.isnan(values).all():
        notes.append(f"The concordance pools a repeat's folds. The mean within folds is {np.nanmean(values):.3f}.")
    if eventless_count:
        notes.append(
            f"Test folds without an event: {eventless_count} of {len(values)}. Their concordance is undefined, and "
            "their bags are compared only with the other folds' events."
        )
    return notes
