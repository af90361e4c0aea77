"""The `diagnostics` of a summary, for every target type.

A `Target` computes them, `to_dict` and `from_dict` store and validate them, and the terminal and the report display
them. A new diagnostic is one more entry in `tables`, `plots` or `notes`, and needs no change to storage or display.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from mil.evaluation.metrics.definitions import METRICS, RATE, Metric, check_rate

Curve = tuple[list[float], list[float]]
CLASS_METRICS = {"auc": METRICS["auc"], "sensitivity": Metric("sensitivity"), "specificity": Metric("specificity")}
_PLAIN_NUMBER = Metric("number", percent=False, low=-math.inf, high=math.inf)


class Estimate(NamedTuple):
    """A value with the limits of its 95 % confidence interval. Each is None if undefined."""

    value: float | None
    low: float | None
    high: float | None

    @classmethod
    def from_repeats(cls, intervals: Sequence[tuple[float, float, float]]) -> Self:
        """Average (value, low, high) over the repeats with a value. A NaN limit in any of them gives None.

        Repeats test the same bags, so pooling their predictions would narrow the interval without new evidence.
        """
        defined = [interval for interval in intervals if not np.isnan(interval[0])]
        means = np.mean(defined, axis=0) if defined else np.full(3, np.nan)
        return cls(*(float(f"{mean:.8g}") if np.isfinite(mean) else None for mean in means))

    @classmethod
    def from_list(cls, stored: Sequence[Any], metric: Metric) -> Self:
        return cls(*(None if value is None else metric.check_value(value) for value in stored))

    def format(self, metric: Metric, no_interval: str = "") -> str:
        """Format as "value (low to high)". Without limits, `no_interval` follows the value."""
        if self.value is None:
            return "none"
        text = metric.format(self.value) + (" %" if metric.percent else "")
        if self.low is None or self.high is None:
            return text + no_interval
        low, high = metric.format(self.low), metric.format(self.high)
        if low == high and self.low < self.high and math.isfinite(metric.high):  # round outward to keep the width
            low = metric.format(math.floor(1000 * self.low) / 1000)
            high = metric.format(math.ceil(1000 * self.high) / 1000)
        return f"{text} ({low} to {high})"


@dataclass(frozen=True)
class DiagnosticTable:
    """A table whose first column names the rows."""

    caption: str
    header: list[str]
    rows: list[list[str | int | float | Estimate]]

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        rows = [
            [cell if isinstance(cell, str | int | float) else Estimate.from_list(cell, _PLAIN_NUMBER) for cell in row]
            for row in stored["rows"]
        ]
        if any(len(row) != len(stored["header"]) for row in rows):
            raise ValueError("A diagnostics table has a row that does not match its header.")
        return cls(str(stored["caption"]), list(map(str, stored["header"])), rows)

    def format_rows(self) -> list[list[str]]:
        """Format all cells. An estimate uses the metric whose label is its column's header, or else three decimals."""
        by_label = {metric.label: metric for metric in METRICS.values()}
        metrics = [by_label.get(name, METRICS["auc"]) for name in self.header]
        return [list(map(_format_cell, row, metrics, strict=True)) for row in self.rows]


@dataclass(frozen=True)
class PlotLine:
    """One series of a plot. `style` is "points", "steps", or "guide" for a thin reference line."""

    label: str
    style: str
    x: list[float]
    y: list[float]

    @classmethod
    def from_arrays(cls, label: str, style: str, x: np.ndarray, y: np.ndarray) -> Self:
        return cls(label, style, *([float(f"{value:.6g}") for value in values] for values in (x, y)))


@dataclass(frozen=True)
class DiagnosticPlot:
    caption: str
    x_label: str
    y_label: str
    lines: list[PlotLine]

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        lines = [
            PlotLine(str(line["label"]), str(line["style"]), *_parse_curve((line["x"], line["y"]), _PLAIN_NUMBER))
            for line in stored["lines"]
        ]
        return cls(str(stored["caption"]), str(stored["x_label"]), str(stored["y_label"]), lines)


@dataclass(frozen=True)
class ClassDiagnostics:
    """One class against the rest. `share` is its fraction of the test bags; at 0 or 1 there are no curves."""

    name: str
    share: float
    estimates: dict[str, Estimate]
    roc: Curve | None
    precision_recall: Curve | None

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        estimates = {name: Estimate.from_list(stored[name], metric) for name, metric in CLASS_METRICS.items()}
        curves = [stored[name] and _parse_curve(stored[name], RATE) for name in ("roc", "precision_recall")]
        return cls(str(stored["class"]), check_rate(stored["share"]), estimates, *curves)

    def to_dict(self) -> dict[str, Any]:
        curves = {"roc": self.roc, "precision_recall": self.precision_recall}
        return {"class": self.name, "share": self.share, **self.estimates, **curves}


@dataclass(frozen=True, kw_only=True)
class Diagnostics:
    """The diagnostics of one run, or of one model on new bags. Fields that do not apply to the target are empty.

    Attributes
    ----------
    intervals : str
        The method of the confidence intervals.
    resampled, units : str, int
        The independent unit, "bags" or "groups", and how many were tested.
    classes, by_class, confusion : list
        The class names; each scored class against the rest; the mean count per repeat by true and predicted class.
    withheld : list of str
        The reasons for missing intervals.
    """

    intervals: str
    resampled: str
    units: int
    repeats: int
    overall: dict[str, Estimate]
    classes: list[str] = field(default_factory=list)
    by_class: list[ClassDiagnostics] = field(default_factory=list)
    confusion: list[list[float]] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)
    tables: list[DiagnosticTable] = field(default_factory=list)
    plots: list[DiagnosticPlot] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Validate stored diagnostics. Raises KeyError, TypeError or ValueError if they are malformed."""
        classes = list(map(str, stored["classes"]))
        confusion = [list(map(float, row)) for row in stored["confusion"]]
        if bool(stored["by_class"]) != bool(classes) or list(map(len, confusion)) != [len(classes)] * len(classes):
            raise ValueError("Its diagnostics do not match its classes.")
        overall = stored["overall"]
        return cls(
            intervals=str(stored["intervals"]),
            resampled=str(stored["resampled"]),
            units=int(stored["units"]),
            repeats=int(stored["repeats"]),
            overall={name: Estimate.from_list(overall[name], METRICS[name]) for name in overall if name in METRICS},
            classes=classes,
            by_class=list(map(ClassDiagnostics.from_dict, stored["by_class"])),
            confusion=confusion,
            withheld=list(map(str, stored["withheld"])),
            tables=list(map(DiagnosticTable.from_dict, stored["tables"])),
            plots=list(map(DiagnosticPlot.from_dict, stored["plots"])),
            notes=list(map(str, stored["notes"])),
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"by_class": [entry.to_dict() for entry in self.by_class]}

    def format_overall(self) -> dict[str, str]:
        """Format `overall` by metric label. The AUC of two classes is omitted, as the class table has it."""
        labels = {name: METRICS[name].label for name in self.overall}
        if len(self.classes) == 2:
            del labels["auc"]
        elif self.classes:
            labels["auc"] = "macro AUC"
        return {label: self._format(self.overall[name], METRICS[name]) for name, label in labels.items()}

    def list_tables(self) -> list[DiagnosticTable]:
        """Return `tables`, preceded by the table of `by_class` if there are classes."""
        header = ["class", *(metric.label for metric in CLASS_METRICS.values())]
        rows: list[list[Any]] = [
            [entry.name, *(self._format(entry.estimates[name], metric) for name, metric in CLASS_METRICS.items())]
            for entry in self.by_class
        ]
        return [DiagnosticTable("Each class against the rest.", header, rows), *self.tables] if rows else self.tables

    def build_confusion_table(self, subject: str = "") -> DiagnosticTable:
        unit = "bags" if self.repeats == 1 else f"bags per repeat, averaged over {self.repeats} repeats"
        decimals = 0 if self.repeats == 1 else 1
        rows: list[list[Any]] = [
            [name, *(f"{count:.{decimals}f}" for count in counts)]
            for name, counts in zip(self.classes, self.confusion, strict=True)
        ]
        return DiagnosticTable(f"Confusion matrix{subject}, in {unit}.", ["true \\ predicted", *self.classes], rows)

    def list_notes(self) -> list[str]:
        """Return the explanation of the intervals, followed by `notes`."""
        averaged = ", averaged over the repeats" if self.repeats > 1 else ""
        notes = [f"In brackets: 95 % intervals from the {self.units:,} tested {self.resampled}{averaged}."]
        if self.withheld:
            notes.append(f"Some intervals are withheld, as {'; '.join(self.withheld)}.")
        return notes + self.notes

    def _format(self, estimate: Estimate, metric: Metric) -> str:
        return estimate.format(metric, " (no interval)" if self.withheld else "")


def select_evenly(length: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced indices, including both ends, to limit the size of a stored plot."""
    return np.unique(np.linspace(0, length - 1, max_count).round().astype(int))


def _format_cell(cell: str | int | float | Estimate, metric: Metric) -> str:
    if isinstance(cell, Estimate):
        return cell.format(metric)
    if isinstance(cell, str):
        return cell
    return f"{cell:,}" if isinstance(cell, int) else f"{cell:g}"


def _parse_curve(stored: Sequence[Sequence[Any]], metric: Metric) -> Curve:
    x, y = stored
    if len(x) != len(y) or not x:
        raise ValueError("A diagnostics curve is truncated.")
    return list(map(metric.check_value, x)), list(map(metric.check_value, y))
