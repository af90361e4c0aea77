"""Plots that several sections share: ROC and precision-recall curves, stored diagnostic plots, and dot plots."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from statistics import fmean
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mil.evaluation.diagnostics.schema import ClassDiagnostics, DiagnosticPlot, Diagnostics
from mil.report.rendering import style
from mil.report.results.matrix import Series

LineStyle = dict[str, Any]  # matplotlib's color, linestyle and label
_CurveRow = tuple[str, list[tuple[ClassDiagnostics, LineStyle]]]

_CLASS_COLORS = (style.VERMILION, style.BLUE, style.GREEN, style.ORANGE, style.PURPLE, style.SKY, style.BLACK)
_LINE_STYLES: dict[str, LineStyle] = {
    "points": {"linestyle": "", "marker": "o", "markersize": 3, "markeredgewidth": 0, "alpha": 0.6},
    "steps": {"drawstyle": "steps-post"},
    "guide": style.GUIDE_LINE,
}
type Dots = dict[Series, tuple[float, float]]  # A value and the half-width of its error bar.
MAX_PANELS = 6


def draw_diagnostics(figure: Figure, runs: Sequence[tuple[str, Diagnostics, LineStyle | None]]) -> None:
    """Draw each run's (title, diagnostics, style). Binary runs with a style share the panels of their classes."""
    shared_rows = defaultdict(list)
    separate_rows = []
    for title, diagnostics, line_style in runs:
        if line_style and len(diagnostics.classes) == 2:
            negative, positive = diagnostics.classes
            shared_rows[f"{positive} against {negative}"].append((diagnostics.by_class[0], line_style))
        elif diagnostics.classes:
            styles = cycle({"color": c, "linestyle": dashes} for dashes in style.DASHES for c in _CLASS_COLORS)
            lines = [
                (entry, next(styles) | {"label": style.escape_label(entry.name)}) for entry in diagnostics.by_class
            ]
            separate_rows.append((title, lines))
    plots = [(title, plot) for title, diagnostics, _ in runs for plot in diagnostics.plots]
    rows = [*shared_rows.items(), *separate_rows]
    _draw_plots(_draw_curves(figure, rows, len(plots)) if rows else style.add_panels(figure, len(plots), 3.3), plots)


def _draw_curves(figure: Figure, rows: Sequence[_CurveRow], extra_count: int) -> list[Axes]:
    """Draw a pair of panels per row, and return `extra_count` empty panels below them."""
    heights = [max(3.3, 0.8 + 0.19 * len(lines)) for _, lines in rows] + [3.3] * extra_count
    label_length = max(len(line_style["label"]) for _, lines in rows for _, line_style in lines)
    figure.set_size_inches(7.6 + 0.065 * label_length, sum(heights))
    layout = figure.add_gridspec(len(heights), 3, height_ratios=heights, width_ratios=[1, 1, 0.01])
    for row, (title, lines) in enumerate(rows):
        roc_axes, recall_axes, legend_axes = (figure.add_subplot(layout[row, column]) for column in range(3))
        roc_axes.plot([0, 1], [0, 1], **_LINE_STYLES["guide"])
        handles = []
        labels = []
        for entry, line_style in lines:
            if entry.roc and entry.precision_recall:
                options = {name: line_style[name] for name in ("color", "linestyle")}
                handles += roc_axes.plot(*entry.roc, **options)
                labels.append(f"{line_style['label']}: {entry.estimates['auc'].value:.3f}")
                recall_axes.plot(*entry.precision_recall, drawstyle="steps-pre", **options)
                recall_axes.axhline(entry.share, **_LINE_STYLES["guide"])
        limits = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}
        roc_axes.set(xlabel="1 - specificity", ylabel="Sensitivity", title=style.escape_label(title), **limits)
        recall_axes.set(xlabel="Recall", ylabel="Precision", **limits)
        legend_axes.set_axis_off()
        legend_axes.legend(handles, labels, title="AUC", alignment="left", loc="upper left", borderaxespad=0)
    return [figure.add_subplot(layout[row, :2]) for row in range(len(rows), len(heights))]


def _draw_plots(panels: Sequence[Axes], plots: Sequence[tuple[str, DiagnosticPlot]]) -> None:
    """Plots with the same axis labels share their axis limits."""
    first_panels: dict[tuple[str, str], Axes] = {}
    for axes, (title, plot) in zip(panels, plots, strict=True):
        colors = cycle((style.BLUE, style.VERMILION, style.GREEN))
        for line in plot.lines:
            options = _LINE_STYLES.get(line.style, {})
            color: LineStyle = {} if "color" in options else {"color": next(colors)}
            axes.plot(line.x, line.y, label=line.label and style.escape_label(line.label), **options, **color)
        style.set_labels(axes, title=title, xlabel=plot.x_label, ylabel=plot.y_label)
        if any(line.label for line in plot.lines):
            axes.legend()
        if (first := first_panels.setdefault((plot.x_label, plot.y_label), axes)) is not axes:
            axes.sharex(first)
            axes.sharey(first)
    for axes in panels:
        axes.autoscale()


def draw_dot_plot(figure: Figure, panels: dict[str, Dots], axis_label: str) -> None:
    """Draw one panel per data set. More than `MAX_PANELS` are combined into one, with each complete series' mean."""
    all_series = list(dict.fromkeys(series for dots in panels.values() for series in dots))
    axes_count = len(panels) if len(panels) <= MAX_PANELS else 1
    figure.set_size_inches(max(6.5, 2.4 + 1.5 * axes_count), 1.1 + 0.26 * len(all_series))
    all_axes = figure.subplots(1, axes_count, sharey=True, squeeze=False)[0]
    if axes_count == len(panels):
        for axes, (title, dots) in zip(all_axes, panels.items(), strict=True):
            for series, (value, error) in dots.items():
                row = all_series.index(series)
                axes.errorbar(value, row, xerr=error or None, markersize=6, **style.get_point_style(series))
            axes.set_title(style.escape_label(title), fontsize=9)
    else:
        _draw_combined(all_axes[0], all_series, list(panels.values()))
    for axes in all_axes:
        axes.grid(axis="y", color="0.92")
        axes.set_axisbelow(True)
        axes.tick_params(axis="y", length=0)
        axes.margins(x=0.1)
    labels = [style.get_line_style(series, all_series)["label"] for series in all_series]
    all_axes[0].set_yticks(range(len(all_series)), labels)
    all_axes[0].set_ylim(len(all_series) - 0.5, -0.5)
    figure.supxlabel(axis_label, fontsize=9)


def _draw_combined(axes: Axes, all_series: list[Series], panels: list[Dots]) -> None:
    for row, series in enumerate(all_series):
        values = [dots[series][0] for dots in panels if series in dots]
        axes.plot(values, [row] * len(values), "|", color=style.GREY, markersize=7)
        if len(values) == len(panels):
            axes.plot(fmean(values), row, markersize=7, **style.get_point_style(series))
    axes.set_title(f"Each of {len(panels)} data sets, and their mean")
