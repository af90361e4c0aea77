"""The synthetic experiment: its tables, the paper's Figure 2, and the comparison with Gehler & Chapelle's curves."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.figure import Figure

from mil.data import catalogue
from mil.report.metadata.datasets import get_member_name
from mil.report.metadata.published import load_gehler_curve
from mil.report.paper.illustrations import Illustrations
from mil.report.rendering import style
from mil.report.rendering.elements import Section, format_percent, make_text_table
from mil.report.results.matrix import RunMatrix, Series
from mil.report.results.reported_run import ReportedRun
from mil.report.statistics.significance import compute_half_interval
from mil.report.tables import scores
from mil.report.tables.notes import list_matrix_notes
from mil.report.tables.quantities import BAG_ERROR, WITNESS_RATE, Quantity, get_quantity

ERRORS = {"bag": BAG_ERROR, "instance": get_quantity("instance_error")}
_BAND_NOTE = "Bands are 95 % intervals of the mean over the runs."
# The paper plots the annealed methods. Their T = 0 variants appear in the comparison with Gehler & Chapelle.
_ANNEALED_VARIANTS = {"awsvm": "awsvm_annealed", "alsvm_t0": "alsvm"}


def make_synthetic_section(matrix: RunMatrix) -> Section | None:
    section = Section("synthetic", "Synthetic data", records=scores.make_score_records(matrix), runs=matrix.get_runs())
    for quantity in ERRORS.values():
        all_series = matrix.series if quantity is BAG_ERROR else matrix.find_series_with(quantity.metric)
        if lines := [scores.make_measured_line(matrix, series, quantity) for series in all_series]:
            caption = f"{quantity.title} in percent, by nominal witness rate."
            section.tables.append(scores.tabulate_by_method(caption, matrix, lines, quantity))
    if lines := scores.make_measured_lines(matrix, WITNESS_RATE):
        lines.insert(0, scores.make_true_rate_line(matrix))
        caption = "True and estimated witness rate in percent."
        section.tables.append(scores.tabulate_by_method(caption, matrix, lines, WITNESS_RATE))
    if rows := _make_distance_rows(matrix):
        caption = "Mean absolute distance, in points of error, from the curves in Gehler & Chapelle's Figure 1."
        header = ["Method", "Result", "Error", "Rates", "Measured mean", "Published mean", "Mean distance"]
        section.tables.append(make_text_table(caption, header, rows, 3))
        section.notes.append("Gehler & Chapelle's (2007) curves were read off their plot, and are for C = 100.")
    section.notes += list_matrix_notes(matrix)
    return section if matrix.datasets else None


def get_runs_by_rate(matrix: RunMatrix, series: Series, quantity: Quantity) -> dict[float, ReportedRun]:
    """Return a series' runs that have a quantity, by ascending nominal witness rate."""
    runs = {}
    for run in matrix.get_runs([series]):
        name = get_member_name(run.dataset)
        if name.replace(".", "", 1).isdecimal() and quantity.is_available([run]):
            runs[round(float(name), 6)] = run
    return dict(sorted(runs.items()))


def has_published_generator(matrix: RunMatrix, series: Series) -> bool:
    options = catalogue.get_entry("synthetic")["published_options"].items()
    runs = matrix.get_runs([series])
    return all(run.settings.get(f"dataset.{name}", value) == value for run in runs for name, value in options)


def _make_distance_rows(matrix: RunMatrix) -> list[list[object]]:
    rows: list[list[object]] = []
    for series in (series for series in matrix.series if has_published_generator(matrix, series)):
        for level, quantity in ERRORS.items():
            curve = load_gehler_curve(series.method, level)
            values = [
                (value, curve[rate], abs(value - curve[rate]))
                for rate, run in get_runs_by_rate(matrix, series, quantity).items()
                if rate in curve and (value := quantity.get_value(run)) is not None
            ]
            if values:
                means = (format_percent(fmean(column)) for column in zip(*values, strict=True))
                rows.append([series.label, series.selection_label, level, len(values), *means])
    return rows


def make_figure2_section(matrix: RunMatrix, example: Illustrations | None) -> Section | None:
    """Make panels (a) to (c) from the fitted sample, and (d) to (f) from the synthetic runs."""
    measured = [series for series in matrix.series if get_runs_by_rate(matrix, series, BAG_ERROR)]
    methods = {series.method for series in measured}
    all_series = [series for series in measured if _ANNEALED_VARIANTS.get(series.method) not in methods]
    section = Section("figure2", "Figure 2: the synthetic experiment", runs=matrix.get_runs(all_series))
    section.draw = partial(_draw_figure2, matrix=matrix, all_series=all_series, example=example)
    if example:
        section.notes.append(
            "(a) The true regions. (b) A training sample, each point marked by its bag's label. (c) The "
            "ratio that SVR-SVM learns from it; the white line is its instance threshold."
        )
        section.commands.append(example.command)
    if all_series:
        section.notes.append(f"(d), (e) Test error. (f) The estimated against the true witness rate. {_BAND_NOTE}")
    return section if all_series or example else None


def make_annealing_section(matrix: RunMatrix) -> Section | None:
    all_series = [
        series
        for series in matrix.series
        if load_gehler_curve(series.method, "bag")
        and get_runs_by_rate(matrix, series, BAG_ERROR)
        and has_published_generator(matrix, series)
    ]
    note = f"Thin dotted lines were read off Figure 1 of Gehler & Chapelle (2007), who use C = 100. {_BAND_NOTE}"
    section = Section("annealing", "AL-SVM and AW-SVM against their paper", notes=[note])
    section.runs = matrix.get_runs(all_series)
    section.draw = partial(_draw_annealing, matrix=matrix, all_series=all_series)
    return section if all_series else None


def _draw_figure2(figure: Figure, matrix: RunMatrix, all_series: list[Series], example: Illustrations | None) -> None:
    row_count = bool(example) + bool(all_series)
    figure.set_size_inches(11, 3.5 * row_count + 0.5 * bool(all_series))
    panels = figure.subplots(row_count, 3, squeeze=False)
    if example:
        _draw_planes(figure, panels[0], example)
    if not all_series:
        return
    bag_axes, instance_axes, rate_axes = panels[-1]
    _draw_errors(bag_axes, matrix, all_series, "bag", "(d) Bag error")
    _draw_errors(instance_axes, matrix, all_series, "instance", "(e) Instance error")
    rate_axes.plot([0, 100], [0, 100], **style.GUIDE_LINE)
    for series in [series for series in all_series if series.method.startswith("svrsvm")] or all_series:
        _draw_curve(rate_axes, matrix, series, all_series, WITNESS_RATE)
    rate_axes.set(title="(f) Witness rate", xlabel="True witness rate (%)", ylabel="Estimated witness rate (%)")
    figure.legend(*bag_axes.get_legend_handles_labels(), loc="outside lower center", ncols=min(len(all_series), 4))


def _draw_annealing(figure: Figure, matrix: RunMatrix, all_series: list[Series]) -> None:
    figure.set_size_inches(9, 4)
    for axes, level in zip(figure.subplots(1, 2), ERRORS, strict=True):
        for method in dict.fromkeys(series.method for series in all_series):
            x, y = 100 * np.array(list(load_gehler_curve(method, level).items())).reshape(-1, 2).T
            axes.plot(x, y, linestyle=":", linewidth=1, fillstyle="none", **style.get_method_style(method))
        _draw_errors(axes, matrix, all_series, level, ERRORS[level].title)
    figure.axes[0].plot([], [], ":o", color=style.BLACK, linewidth=1, fillstyle="none", label="Published")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def _draw_planes(figure: Figure, panels: Sequence[Axes], example: Illustrations) -> None:
    truth_axes, sample_axes, ratio_axes = panels
    axis = example.axis
    extent = (axis[0], axis[-1], axis[0], axis[-1])
    for axes, alpha in ((truth_axes, 0.55), (sample_axes, 0.1)):
        colours = ListedColormap([to_rgba(style.NEGATIVE, alpha), to_rgba(style.POSITIVE, alpha)])
        axes.imshow(example.plane_truth, cmap=colours, vmin=0, vmax=1, origin="lower", extent=extent)
    for label, mask, colour, marker in (
        ("negative", ~example.in_positive_bag, style.NEGATIVE, "o"),
        ("positive", example.in_positive_bag, style.POSITIVE, "^"),
    ):
        truth_axes.fill([], [], color=colour, alpha=0.55, label=f"{label.capitalize()} region")
        sample_axes.plot(*example.points[mask].T, marker, color=colour, label=f"In a {label} bag")
    for axes in (truth_axes, sample_axes):
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.06), ncols=2, handletextpad=0.3, columnspacing=1)
    ratio = example.plane_ratio
    image = ratio_axes.imshow(ratio, cmap="cividis", origin="lower", extent=extent, interpolation="nearest")
    figure.colorbar(image, cax=ratio_axes.inset_axes((1.03, 0, 0.04, 1)))
    if ratio.min() < example.threshold < ratio.max():
        ratio_axes.contour(axis, axis, ratio, [example.threshold], colors="white", linewidths=1)
    for axes, title in zip(panels, ("(a) True regions", "(b) Training sample", "(c) Learned ratio"), strict=True):
        axes.set(title=title, xlim=extent[:2], ylim=extent[2:])


def _draw_errors(axes: Axes, matrix: RunMatrix, all_series: list[Series], level: str, title: str) -> None:
    for series in all_series:
        _draw_curve(axes, matrix, series, all_series, ERRORS[level])
    axes.set(title=title, xlabel="Nominal witness rate (%)", ylabel="Test error (%)", ylim=(0, None))


def _draw_curve(axes: Axes, matrix: RunMatrix, series: Series, all_series: list[Series], quantity: Quantity) -> None:
    points = [
        (
            run.mean.get("true_witness_rate", rate) if quantity is WITNESS_RATE else rate,
            quantity.get_value(run),
            compute_half_interval(run.std.get(quantity.metric, 0), run.repeats),
        )
        for rate, run in get_runs_by_rate(matrix, series, quantity).items()
    ]
    if points:
        x, y, half_width = 100 * np.array(points).T
        style.plot_with_band(axes, x, y, half_width, (0, 100), **style.get_line_style(series, all_series))
