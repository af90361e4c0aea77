"""The score tables of a suite."""

from dataclasses import replace
from functools import partial

from mil.report.metadata import published
from mil.report.rendering.elements import Cell, ReportTable, Section
from mil.report.rendering.plots import MAX_PANELS, Dots, draw_dot_plot
from mil.report.results.matrix import RunMatrix
from mil.report.sections.published import has_published_protocol, make_accuracy_lines, make_published_lines
from mil.report.tables import scores
from mil.report.tables.notes import list_matrix_notes
from mil.report.tables.quantities import (
    ACCURACY,
    CPU_SECONDS,
    INSTANCE_AP,
    TRUE_WITNESS_RATE,
    WITNESS_RATE,
    Quantity,
    filter_available,
    get_quantity,
    list_bag_quantities,
)
from mil.report.tables.scores import get_std, make_dataset_cells

_MAX_DATASET_COLUMNS = 6  # With more data sets, the table is transposed.


def make_score_section(matrix: RunMatrix, name: str, title: str) -> Section:
    """Make a table per metric and a figure of the leading one. A single data set gets one table of all metrics."""
    runs = matrix.get_runs()
    records = scores.make_score_records(matrix)
    section = Section(name, title, records=records, notes=list_matrix_notes(matrix), runs=runs)
    leading = get_quantity(matrix.metric)
    quantities = list(dict.fromkeys([leading, *list_bag_quantities(runs), *filter_available([INSTANCE_AP], runs)]))
    shows_published = leading is ACCURACY and all(map(has_published_protocol, runs)) and make_published_lines(matrix)
    if len(matrix.datasets) == 1 and not shows_published:
        section.tables.append(_tabulate_single_dataset(matrix, quantities))
        return section
    section.tables = [_tabulate_metric(matrix, quantity) for quantity in quantities]
    if shows_published:
        section.tables[0] = _tabulate("Bag accuracy in percent.", matrix, make_accuracy_lines(matrix), ACCURACY)
        results = published.load_results()
        sources = {result.source for dataset in matrix.datasets for result in results.get(dataset, {}).values()}
        section.tables[0].notes = [f"Published results are from {source}." for source in sorted(sources)]
    if WITNESS_RATE.is_available(runs):
        section.tables.append(_tabulate_witness_rates(matrix))
    if runs:
        section.draw = partial(draw_dot_plot, panels=_make_dots(matrix, leading), axis_label=leading.header)
        if len(matrix.datasets) <= MAX_PANELS and any(run.std for run in runs):
            section.page_notes.append("In the figure, an error bar is one standard deviation over the repeats.")
    return section


def _tabulate_single_dataset(matrix: RunMatrix, quantities: list[Quantity]) -> ReportTable:
    [dataset] = matrix.datasets
    runs = matrix.get_runs()
    rates = [WITNESS_RATE, TRUE_WITNESS_RATE] if WITNESS_RATE.is_available(runs) else []
    quantities = quantities + filter_available([*rates, CPU_SECONDS], runs)
    columns = [make_dataset_cells(matrix, dataset, matrix.series, quantity, get_std) for quantity in quantities]
    rows = []
    for series, *cells in zip(matrix.series, *columns, strict=True):
        mark = "" if all(run.converged for run in matrix.get_runs([series])) else " †"
        rows.append([Cell(series.label + mark), Cell(series.selection_label), *cells])
    header = [("Method",), ("Result",), *((quantity.header,) for quantity in quantities)]
    return ReportTable(f"Results on the test bags of {matrix.get_task_label(dataset)}.", header, rows, label_count=2)


def _tabulate_metric(matrix: RunMatrix, quantity: Quantity) -> ReportTable:
    is_leading = quantity.metric == matrix.metric
    all_series = matrix.series if is_leading else matrix.find_series_with(quantity.metric)
    lines = [scores.make_measured_line(matrix, series, quantity, get_std) for series in all_series]
    table = _tabulate(f"{quantity.title}{quantity.unit_phrase}.", matrix, lines, quantity)
    return replace(table, key="" if is_leading else quantity.metric)


def _tabulate_witness_rates(matrix: RunMatrix) -> ReportTable:
    lines = scores.make_measured_lines(matrix, WITNESS_RATE, get_std)
    caption = "Estimated witness rate in percent."
    if TRUE_WITNESS_RATE.is_available(matrix.get_runs()):
        lines.insert(0, scores.make_true_rate_line(matrix))
        caption = "True and estimated witness rate in percent."
    return replace(_tabulate(caption, matrix, lines, WITNESS_RATE), key="witness_rate")


def _tabulate(caption: str, matrix: RunMatrix, lines: list[scores.ScoreLine], quantity: Quantity) -> ReportTable:
    tabulate = scores.tabulate_by_dataset if len(matrix.datasets) > _MAX_DATASET_COLUMNS else scores.tabulate_by_method
    return tabulate(caption, matrix, lines, quantity)


def _make_dots(matrix: RunMatrix, quantity: Quantity) -> dict[str, Dots]:
    return {
        matrix.get_dataset_label(dataset): {
            series: (quantity.scale * run.mean[matrix.metric], quantity.scale * run.std.get(matrix.metric, 0))
            for series in matrix.series
            if (run := matrix.runs.get((dataset, series)))
        }
        for dataset in matrix.datasets
    }
