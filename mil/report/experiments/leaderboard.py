"""A leaderboard: methods across all tasks of an experiment."""

from functools import partial

from mil.report.experiments.standings import Standings, list_table_quantities, make_standings_section
from mil.report.metadata.datasets import get_family, group_by_family, is_development_dataset
from mil.report.rendering.elements import Cell, Record, ReportTable, Section
from mil.report.results.matrix import RunMatrix, Series
from mil.report.results.reported_run import ReportedRun
from mil.report.sections.cost import FRONT_NOTE, TIME_NOTE, draw_cost_plot
from mil.report.statistics.blocks import find_largest_block, select_nested_series
from mil.report.tables import quantities
from mil.report.tables.notes import list_series_notes
from mil.report.tables.quantities import BRIER, CPU_SECONDS, RATE_COVERAGE, RATE_ERROR, WITNESS_RATE, Quantity
from mil.report.tables.scores import make_cell, make_dataset_cells, make_true_rate_line, mark_unconverged

_LEADING_CSV_METRICS = ("auc", "balanced_accuracy", "accuracy")


def make_leaderboard_sections(matrix: RunMatrix, name: str, title: str) -> list[Section]:
    """Make the standings, the results on every task, and the cost figure, from the nested runs."""
    candidates, notes = select_nested_series(matrix)
    if not candidates:
        return []
    task_section = Section(name, f"{title}: every task", notes=list(notes), runs=matrix.get_runs(candidates))
    _add_task_results(task_section, matrix, candidates)
    block = find_largest_block(matrix, candidates)
    if len(group_by_family(block.datasets)) < 2:
        return [task_section]
    standings = Standings(block, block.datasets)
    standings_section = make_standings_section(standings, f"{name}_ranks", title)
    standings_section.notes += notes
    return [standings_section, task_section, *_make_cost_sections(standings, f"{name}_cost", title)]


def _make_cost_sections(standings: Standings, name: str, title: str) -> list[Section]:
    quantity = standings.quantities[0]
    points = {}
    for series in standings.block.series:
        seconds = standings.compute_mean(series, CPU_SECONDS)
        score = standings.compute_mean(series, quantity)
        if seconds and score is not None:
            points[series] = seconds, score
    section = Section(name, f"{title}: results against CPU time", notes=[f"{TIME_NOTE} {FRONT_NOTE}"])
    section.runs = standings.block.matrix.get_runs(points)
    section.draw = partial(draw_cost_plot, heading=f"Means over {standings.scope}", points=points, quantity=quantity)
    return [section] if points else []


def _add_task_results(section: Section, matrix: RunMatrix, candidates: list[Series]) -> None:
    for quantity in list_table_quantities(matrix, section.runs, section.runs):
        section.tables.append(_tabulate(matrix, candidates, WITNESS_RATE if quantity is RATE_ERROR else quantity))
    metrics = [*_LEADING_CSV_METRICS, *(quantity.metric for quantity in quantities.list_bag_quantities(section.runs))]
    derived = [BRIER, quantities.INSTANCE_AP, WITNESS_RATE, quantities.TRUE_WITNESS_RATE, RATE_ERROR]
    derived += quantities.filter_available([RATE_COVERAGE], section.runs)
    section.records = [
        _make_record(matrix.runs[task, series], series, metrics, derived)
        for task in matrix.datasets
        for series in candidates
        if (task, series) in matrix.runs
    ]
    if any(map(is_development_dataset, matrix.datasets)):
        section.notes.append("* milbench's own methods were developed on this task.")
    section.notes += list_series_notes(matrix, candidates)


def _tabulate(matrix: RunMatrix, candidates: list[Series], quantity: Quantity) -> ReportTable:
    """Make a table with a row per task and a column per series, omitting those that lack the quantity."""
    shows_true_rate = quantity is WITNESS_RATE
    columns = [series for series in candidates if quantity.is_available(matrix.get_runs([series]))]
    rows = []
    for task, true_rate in zip(matrix.datasets, make_true_rate_line(matrix).values, strict=True):
        runs = [matrix.runs.get((task, series)) for series in columns]
        if quantity.is_available(filter(None, runs)) and not (shows_true_rate and true_rate is None):
            label = Cell(matrix.get_task_label(task) + " *" * is_development_dataset(task))
            cells = map(mark_unconverged, make_dataset_cells(matrix, task, columns, quantity), runs, strict=True)
            rows.append([label, *[make_cell(true_rate, quantity)] * shows_true_rate, *cells])
    header = [("Task",), *[("True rate",)] * shows_true_rate, *((series.label,) for series in columns)]
    table = ReportTable(f"{quantity.header} on each task.", header, rows, key=quantity.metric or quantity.column)
    table.runs = matrix.get_runs(columns)
    table.citations = list(quantity.citations)
    return table


def _make_record(run: ReportedRun, series: Series, metrics: list[str], derived: list[Quantity]) -> Record:
    return {
        "dataset": run.dataset,
        "family": get_family(run.dataset),
        "developed_on": is_development_dataset(run.dataset),
        "method": run.method,
        "repeats": run.repeats,
        "folds": run.folds_per_repeat,
        **quantities.make_metric_record(run, metrics),
        "auc_within_folds": run.auc_within_folds,
        "cpu_seconds": run.cpu_seconds,
        "converged": run.converged,
        "settings": series.variant,
        **{quantity.column: quantity.get_value(run) for quantity in derived},
    }
