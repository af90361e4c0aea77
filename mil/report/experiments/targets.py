"""`experiment=targets`: tasks with several kinds of target."""

from mil.report.rendering.elements import Cell, ReportTable, Section
from mil.report.results.matrix import RunMatrix, Series
from mil.report.statistics.blocks import select_nested_series
from mil.report.tables.notes import list_series_notes
from mil.report.tables.quantities import Quantity, list_bag_quantities
from mil.report.tables.scores import compute_comparable_mean, make_dataset_cells, make_value_cells


def make_target_section(matrix: RunMatrix) -> Section | None:
    """Make a table per metric from the nested runs, with the tasks that have that metric."""
    candidates, notes = select_nested_series(matrix)
    section = Section("targets", "Regression, multi-label and survival: every task", runs=matrix.get_runs(candidates))
    quantities = list_bag_quantities(section.runs)
    section.tables = [_tabulate(matrix, candidates, quantity) for quantity in quantities]
    section.records = [
        {"dataset": run.dataset, "method": run.method, "folds": run.folds_per_repeat}
        | {quantity.column: quantity.get_value(run) for quantity in quantities}
        | {"cpu_seconds": run.cpu_seconds, "converged": run.converged}
        for run in section.runs
    ]
    section.notes = notes + list_series_notes(matrix, candidates)
    return section if candidates else None


def _tabulate(matrix: RunMatrix, candidates: list[Series], quantity: Quantity) -> ReportTable:
    runs = [run for run in matrix.get_runs(candidates) if quantity.get_value(run) is not None]
    tasks = [task for task in matrix.datasets if any(run.dataset == task for run in runs)]
    columns = [series for series in candidates if quantity.is_available(matrix.get_runs([series]))]
    rows = [[Cell(matrix.get_task_label(task)), *make_dataset_cells(matrix, task, columns, quantity)] for task in tasks]
    header = [("Task",), *((series.label,) for series in columns)]
    table = ReportTable(f"{quantity.header} on each task.", header, rows, key=quantity.metric, runs=runs)
    if len(tasks) > 1:
        table.rules = frozenset({len(rows)})
        means = [compute_comparable_mean(matrix, series, tasks, quantity) for series in columns]
        table.rows.append([Cell("Mean"), *make_value_cells(means, quantity)])
    return table
