"""SIVAL: the ROC AUC of each class against the rest."""

from functools import partial

from matplotlib.figure import Figure

from mil.report.rendering import style
from mil.report.rendering.elements import Section
from mil.report.results.matrix import RunMatrix
from mil.report.results.reported_run import ReportedRun
from mil.report.statistics.significance import compute_half_interval
from mil.report.tables import scores
from mil.report.tables.notes import list_matrix_notes
from mil.report.tables.quantities import AUC

_NOTE = (
    "The intervals are Student's, over the draws of training images. They are approximate, because all draws come "
    "from the same images. No published result could be confirmed, so none is quoted."
)


def make_sival_section(matrix: RunMatrix) -> Section | None:
    if not matrix.datasets:
        return None
    lines = [scores.make_measured_line(matrix, series, AUC, _compute_half_width) for series in matrix.series]
    caption = "Bag ROC AUC in percent, one class against the rest. ± is an approximate 95 % interval."
    section = Section("sival", "SIVAL", runs=matrix.get_runs(), notes=[_NOTE, *list_matrix_notes(matrix)])
    section.tables.append(scores.tabulate_by_dataset(caption, matrix, lines, AUC))
    section.records = scores.make_score_records(matrix)
    section.draw = partial(_draw_intervals, matrix=matrix) if AUC.is_available(section.runs) else None
    return section


def _compute_half_width(run: ReportedRun, metric: str) -> float:
    return compute_half_interval(run.std.get(metric, 0), run.repeats)


def _draw_intervals(figure: Figure, matrix: RunMatrix) -> None:
    all_series = matrix.find_series_with("auc")
    row_count = len(matrix.datasets)
    figure.set_size_inches(7, 1.6 + row_count * (0.14 + 0.05 * len(all_series)))
    axes = figure.subplots()
    for index, series in enumerate(all_series):
        runs = [run for run in matrix.get_runs([series]) if "auc" in run.mean]
        offset = 0.6 * ((index + 0.5) / len(all_series) - 0.5)
        line_style = style.get_line_style(series, all_series)
        axes.errorbar(
            [100 * run.mean["auc"] for run in runs],
            [matrix.datasets.index(run.dataset) + offset for run in runs],
            xerr=[100 * _compute_half_width(run, "auc") for run in runs],
            fillstyle="full" if line_style.pop("linestyle") == "-" else "none",
            linestyle="",
            **line_style,
        )
    for row in range(0, row_count, 2):
        axes.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
    axes.axvline(50, **style.GUIDE_LINE)
    axes.set_yticks(range(row_count), [style.escape_label(matrix.get_dataset_label(name)) for name in matrix.datasets])
    axes.set(ylim=(row_count - 0.5, -0.5), xlabel="Bag ROC AUC (%), with approximate 95 % intervals")
    figure.legend(loc="outside upper center", ncols=min(len(all_series), 2))
