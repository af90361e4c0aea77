"""Calibration of predicted bag probabilities, for runs with stored predictions."""

from functools import partial
from itertools import groupby
from math import fsum
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from mil.data import catalogue
from mil.evaluation.results.schema import PARSE_ERRORS
from mil.report.metadata.datasets import get_suite
from mil.report.rendering import style
from mil.report.rendering.elements import Section, format_percent, make_text_table
from mil.report.results.loading import RunProblem, describe_unreadable
from mil.report.results.matrix import RunMatrix, Series
from mil.report.results.reported_run import read_probabilities
from mil.report.tables.quantities import BRIER

type _ProbabilityBin = tuple[float, float, int]  # Mean probability, fraction of positive bags, and count.
_BIN_COUNT = 10
_NOTE = (
    "The calibration error is the mean absolute difference between predicted and observed frequency over ten "
    "equal-width bins, weighted by their counts. Only runs with stored predictions are included."
)


def make_reliability_section(
    matrices: dict[str, RunMatrix], results_dir: Path, problems: list[RunProblem]
) -> Section | None:
    """Make a panel for each titled matrix. Unreadable files are appended to `problems`."""
    section = Section("reliability", "Reliability of bag probabilities", notes=[_NOTE], citations=[*BRIER.citations])
    rows = []
    panels: dict[str, dict[Series, list[_ProbabilityBin]]] = {}
    for title, matrix, series in ((*item, series) for item in matrices.items() for series in item[1].series):
        runs, pairs = [], []
        for run in matrix.get_runs([series]):
            try:
                if run_pairs := read_probabilities(run):
                    runs.append(run)
                    pairs += run_pairs
            except PARSE_ERRORS as error:
                problems.append(describe_unreadable(run.directory / "predictions.csv", results_dir, error))
        if not pairs:
            continue
        bins = panels.setdefault(title, {})[series] = _bin_probabilities(pairs)
        brier_score = fmean((probability - label) ** 2 for probability, label in pairs)
        calibration_error = fsum(abs(predicted - observed) * size for predicted, observed, size in bins) / len(pairs)
        statistics = [len(runs), len(pairs), BRIER.format(brier_score), format_percent(calibration_error)]
        rows.append([title, series.label, series.selection_label, *statistics])
        key = {"datasets": _get_suite_title(matrix) or title, "method": series.method, "selection": series.selection}
        section.records += [
            key | {"predicted": predicted, "observed": observed, "count": size, "settings": series.variant}
            for predicted, observed, size in bins
        ]
        section.runs += runs
    header = ["Data", "Method", "Result", "Sets", "Predictions", "Brier score", "Calibration error (%)"]
    section.tables = [make_text_table("Test-fold probabilities, pooled over data sets and repeats.", header, rows, 3)]
    section.page_notes.append("In the figure, a marker's area is proportional to its bin's count.")
    section.draw = partial(_draw_reliability, panels=panels)
    return section if rows else None


def _get_suite_title(matrix: RunMatrix) -> str:
    suites = set(map(get_suite, matrix.datasets))
    return catalogue.get_suites()[suites.pop()].title if len(suites) == 1 else ""


def _bin_probabilities(pairs: list[tuple[float, float]]) -> list[_ProbabilityBin]:
    groups = groupby(sorted(pairs), lambda pair: min(int(pair[0] * _BIN_COUNT), _BIN_COUNT - 1))
    columns = (zip(*group, strict=True) for _, group in groups)
    return [(fmean(probabilities), fmean(labels), len(labels)) for probabilities, labels in columns]


def _draw_reliability(figure: Figure, panels: dict[str, dict[Series, list[_ProbabilityBin]]]) -> None:
    figure.set_size_inches(0.8 + 3.7 * len(panels), 4)
    for axes, (title, curves) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        axes.plot([0, 1], [0, 1], **style.GUIDE_LINE)
        for series, bins in curves.items():
            x, y, sizes = zip(*bins, strict=True)
            axes.plot(x, y, markersize=3, **style.get_line_style(series, list(curves)))
            axes.scatter(x, y, [300 * size / sum(sizes) for size in sizes], **style.get_method_style(series.method))
        axes.set(title=style.escape_label(title), xlabel="Predicted probability", ylabel="Fraction of positive bags")
        axes.legend(loc="upper left", fontsize=8)
