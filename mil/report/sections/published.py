"""Published accuracies next to measured ones: as table lines, and as a scatter plot."""

from collections import defaultdict
from functools import partial

from matplotlib.figure import Figure

from mil.report.metadata import published
from mil.report.metadata.methods import get_method_info, load_builtin_methods
from mil.report.rendering import style
from mil.report.rendering.elements import Citation, Section
from mil.report.results.loading import RunProblem
from mil.report.results.matrix import RunMatrix, Series
from mil.report.results.reported_run import ReportedRun
from mil.report.tables.quantities import ACCURACY
from mil.report.tables.scores import ScoreLine, get_std, make_measured_line, make_quoted_line

type ScatterPanels = dict[str, dict[Series, list[tuple[float, float]]]]
_BAND_POINTS = 2
_PUBLISHED_FOLD_COUNT = 10


def has_published_protocol(run: ReportedRun | RunProblem) -> bool:
    """Return whether a run is comparable with published accuracies: 10-fold, or from the paper's experiments."""
    if isinstance(run, RunProblem) or run.experiment in ("table1", "table2"):
        return True
    return run.protocol == "cv" and run.folds_per_repeat == _PUBLISHED_FOLD_COUNT


def make_published_lines(matrix: RunMatrix) -> list[tuple[str, ScoreLine]]:
    """Return each published column once, with the name of the first selected method that it belongs to."""
    lines: dict[str, tuple[str, ScoreLine]] = {}
    for method in matrix.options.methods or load_builtin_methods():
        columns = get_method_info(method).published
        for column in columns:
            results = [published.load_results().get(dataset, {}).get(column) for dataset in matrix.datasets]
            if any(results) and column not in lines:
                label = column.replace(columns[0], matrix.options.names.get(method, columns[0]))
                values = [result.accuracy if result else None for result in results]
                stds = [result.std if result else None for result in results]
                lines[column] = method, make_quoted_line(label, "published", values, stds)
    return list(lines.values())


def make_accuracy_lines(matrix: RunMatrix) -> list[ScoreLine]:
    """Return each method's measured lines, followed by its published ones."""
    lines = [(series.method, make_measured_line(matrix, series, ACCURACY, get_std)) for series in matrix.series]
    lines += make_published_lines(matrix)
    return [line for _, line in sorted(lines, key=lambda pair: matrix.options.get_method_position(pair[0]))]


def list_published_citations(matrix: RunMatrix) -> list[Citation]:
    infos = [matrix.options.get_method_info(method) for method, _ in make_published_lines(matrix)]
    citations = [Citation("Methods", info.label, tuple(info.cite)) for info in infos]
    return [*citations, Citation("Published results", "Li & Sminchisescu", ("li2010",))] if citations else []


def make_published_section(matrices: dict[str, RunMatrix]) -> Section | None:
    """Make a scatter plot with a panel for each titled matrix and selection mode."""
    section = Section("published", "Measured against published")
    panels: ScatterPanels = defaultdict(lambda: defaultdict(list))
    sources = []
    for title, matrix in matrices.items():
        for series in sorted(matrix.series, key=lambda series: series.selection != "nested"):
            for run in matrix.get_runs([series]):
                result = published.find_result(run.dataset, run.method)
                if result and "accuracy" in run.mean:
                    panels[f"{title}\n{series.selection_label}"][series].append((result.accuracy, run.mean["accuracy"]))
                    sources.append(result.source)
                    section.runs.append(run)
    section.notes.append(
        f"Each point is one method on one data set. The band is ±{_BAND_POINTS} points around equality. If a method "
        f"has two published results, the first is used. Published results: {'; '.join(dict.fromkeys(sources))}."
    )
    section.draw = partial(draw_scatter_panels, panels=panels)
    return section if panels else None


def draw_scatter_panels(figure: Figure, panels: ScatterPanels) -> None:
    """Plot each series' (published, measured) accuracies."""
    handles = {}
    for axes, (title, points) in zip(style.add_panels(figure, len(panels), 3.9), panels.items(), strict=True):
        values = []
        for series, pairs in points.items():
            x, y = ([100 * value for value in column] for column in zip(*pairs, strict=True))
            (handles[style.escape_label(series.label)],) = axes.plot(
                x, y, markersize=5, **style.get_point_style(series)
            )
            values += x + y
        limits = min(values) - 3, max(values) + 3
        lower, upper = ([limit + offset for limit in limits] for offset in (-_BAND_POINTS, _BAND_POINTS))
        axes.fill_between(limits, lower, upper, color="0.92", zorder=0)
        axes.plot(limits, limits, color=style.GREY, linewidth=0.8, zorder=1)
        axes.set(xlim=limits, ylim=limits, xlabel="Published accuracy (%)", ylabel="Measured accuracy (%)")
        axes.set_title("\n".join(map(style.escape_label, title.rsplit("\n", 1))))
    style.add_legend_below(figure, handles)
