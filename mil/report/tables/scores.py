"""Cells, tables and CSV records of one quantity by series and data set, with the best values in bold."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from mil.evaluation.metrics.definitions import select_table_metrics
from mil.report.metadata import published
from mil.report.metadata.datasets import get_member_name
from mil.report.rendering.elements import Cell, Record, ReportTable, find_group_starts
from mil.report.results.matrix import RunMatrix, Series
from mil.report.results.reported_run import ReportedRun
from mil.report.statistics.blocks import sort_tunings
from mil.report.tables.notes import find_irregular_repeats
from mil.report.tables.quantities import ACCURACY, Quantity, make_metric_record

type GetSpread = Callable[[ReportedRun, str], float]


@dataclass
class ScoreLine:
    """A row or column of a score table. `entries` has one result of `make_run_cell` per data set."""

    label: str
    kind: str
    values: list[float | None]
    entries: list[tuple[Cell, float | None]]
    tuning: str | None = None


def make_measured_line(
    matrix: RunMatrix, series: Series, quantity: Quantity, get_spread: GetSpread | None = None
) -> ScoreLine:
    irregular_datasets = find_irregular_repeats(matrix, series)
    line = ScoreLine(series.label, series.selection_label, [], [], None if series.oracle else series.tuning)
    for dataset in matrix.datasets:
        run = matrix.runs.get((dataset, series))
        cell, comparable_value = make_run_cell(matrix, dataset, series, quantity, get_spread)
        if run and not cell.is_placeholder and dataset in irregular_datasets:
            cell = replace(cell, text=f"{cell.text} (n={run.repeats})")
        line.values.append(quantity.get_value(run) if run else None)
        line.entries.append((mark_unconverged(cell, run), comparable_value))
    return line


def make_measured_lines(matrix: RunMatrix, quantity: Quantity, get_spread: GetSpread | None = None) -> list[ScoreLine]:
    all_series = [series for series in matrix.series if quantity.is_available(matrix.get_runs([series]))]
    return [make_measured_line(matrix, series, quantity, get_spread) for series in all_series]


def make_quoted_line(
    label: str, kind: str, values: Sequence[float | None], stds: Sequence[float | None] | None = None
) -> ScoreLine:
    """Return a line of fractions that are not measurements of a method, such as published results."""
    cells = [make_cell(value, ACCURACY, std) for value, std in zip(values, stds or [None] * len(values), strict=True)]
    return ScoreLine(label, kind, list(values), [(cell, None) for cell in cells])


def make_true_rate_line(matrix: RunMatrix) -> ScoreLine:
    """Return each data set's true witness rate, from the run with most repeats."""
    runs = sorted(matrix.runs.values(), key=lambda run: run.repeats)
    rates = {run.dataset: run.mean["true_witness_rate"] for run in runs if "true_witness_rate" in run.mean}
    return make_quoted_line("Instance labels", "true", [rates.get(dataset) for dataset in matrix.datasets])


def tabulate_by_method(
    caption: str, matrix: RunMatrix, lines: list[ScoreLine], quantity: Quantity, show_kind: bool = True
) -> ReportTable:
    """Make a table with a row per line. Without `show_kind`, the caption must state the kind of result."""
    headers, columns = _make_columns(matrix, lines, quantity)
    label_headers = ["Method", "Result"] if show_kind else ["Method"]
    rows = [
        [Cell(line.label), Cell(line.kind)][: len(label_headers)] + cells
        for line, *cells in zip(lines, *columns, strict=True)
    ]
    group_starts = find_group_starts([line.label for line in lines])
    rules = group_starts if len(group_starts) < len(lines) - 1 else frozenset()
    return ReportTable(caption, [(name,) for name in (*label_headers, *headers)], rows, len(label_headers), rules)


def tabulate_by_dataset(caption: str, matrix: RunMatrix, lines: list[ScoreLine], quantity: Quantity) -> ReportTable:
    labels, cell_rows = _make_columns(matrix, lines, quantity)
    rows = [[Cell(label), *cells] for label, cells in zip(labels, cell_rows, strict=True)]
    header = [("Data set",), *((line.label, line.kind) for line in lines)]
    return ReportTable(caption, header, rows, rules=frozenset({len(matrix.datasets)}))


def make_score_records(matrix: RunMatrix) -> list[Record]:
    """Return one CSV record per run. A qualifier such as `imported` gets a column only if some run has it."""
    runs = matrix.runs.values()
    flags = [name for name in ("imported", "reference") if any(getattr(run, name) for run in runs)]
    qualifiers = [name for name in ("departure", "scoring") if any(getattr(run, name) for run in runs)]
    metrics = select_table_metrics(run.mean for run in runs)
    records = []
    for dataset, series in ((dataset, series) for dataset in matrix.datasets for series in matrix.series):
        if run := matrix.runs.get((dataset, series)):
            record: Record = {"dataset": get_member_name(dataset), "method": run.method, "selection": run.selection}
            record |= {"repeats": run.repeats} | make_metric_record(run, metrics)
            del record["true_witness_rate_std"]
            result = published.find_result(dataset, run.method)
            record |= {f"published_{name}": getattr(result, name, None) for name in ("accuracy", "std", "witness_rate")}
            record |= {"optimistic": run.selection == "best_of_grid", "oracle": run.oracle}
            record |= {"converged": run.converged, "settings": series.variant}
            record |= {name: bool(getattr(run, name)) for name in flags}
            records.append(record | {name: getattr(run, name) for name in qualifiers})
    return records


def _make_columns(matrix: RunMatrix, lines: list[ScoreLine], quantity: Quantity) -> tuple[list[str], list[list[Cell]]]:
    """Return the label and the cells of each data set, and of the mean if there are several."""
    labels = list(map(matrix.get_dataset_label, matrix.datasets))
    columns = [[line.entries[index] for line in lines] for index in range(len(labels))]
    if len(labels) > 1:
        labels.append("Mean")
        cells = [make_cell(compute_complete_mean(line.values), quantity, placeholder="incomplete") for line in lines]
        means = [compute_complete_mean([value for _, value in line.entries]) for line in lines]
        columns.append(list(zip(cells, means, strict=True)))
    return labels, [mark_best(column, quantity, [line.tuning for line in lines]) for column in columns]


def compute_complete_mean(values: Sequence[float | None]) -> float | None:
    """Return the mean, or None if any value is missing."""
    return None if None in values or not values else fmean(value for value in values if value is not None)


def compute_comparable_mean(matrix: RunMatrix, series: Series, datasets: list[str], quantity: Quantity) -> float | None:
    """Return a series' mean over `datasets`, or None unless it has the quantity on the common folds of each."""
    if not all(matrix.is_comparable(dataset, series) for dataset in datasets):
        return None
    return compute_complete_mean([quantity.get_value(matrix.runs[dataset, series]) for dataset in datasets])


def get_std(run: ReportedRun, metric: str) -> float:
    return run.std[metric]


def make_cell(value: float | None, quantity: Quantity, spread: float | None = None, placeholder: str = "none") -> Cell:
    if value is None:
        return Cell(placeholder, is_placeholder=True)
    return Cell(quantity.format(value) + ("" if spread is None else f" ± {quantity.format(spread)}"))


def make_run_cell(
    matrix: RunMatrix, dataset: str, series: Series, quantity: Quantity, get_spread: GetSpread | None
) -> tuple[Cell, float | None]:
    """Return a cell, and its value if that can be compared with the other series' values on the data set."""
    run = matrix.runs.get((dataset, series))
    if run is None:
        return Cell(matrix.get_status(dataset, series), is_placeholder=True), None
    if limits := quantity.get_range(run):
        return Cell(" to ".join(map(quantity.format, limits))), None
    value = quantity.get_value(run)
    spread = get_spread(run, quantity.metric) if get_spread and quantity.metric in run.std else None
    is_comparable = matrix.is_comparable(dataset, series) and dataset not in matrix.inconsistent_datasets
    return make_cell(value, quantity, spread), value if is_comparable and not series.oracle else None


def make_dataset_cells(
    matrix: RunMatrix, dataset: str, all_series: Sequence[Series], quantity: Quantity, spread: GetSpread | None = None
) -> list[Cell]:
    entries = [make_run_cell(matrix, dataset, series, quantity, spread) for series in all_series]
    return mark_best(entries, quantity, [None if series.oracle else series.tuning for series in all_series])


def make_value_cells(values: Sequence[float | None], quantity: Quantity) -> list[Cell]:
    return mark_best([(make_cell(value, quantity), value) for value in values], quantity, ["nested"] * len(values))


def mark_best(
    entries: Sequence[tuple[Cell, float | None]], quantity: Quantity, tunings: Sequence[str | None]
) -> list[Cell]:
    """Return the cells, with the best values of the leading tuning in bold. Values that print alike are tied."""
    leading_tuning = sort_tunings(filter(None, tunings))[:1]
    scores = {
        index: quantity.sign * float(quantity.format(value))
        for index, (_, value) in enumerate(entries)
        if value is not None and quantity.sign and tunings[index] in leading_tuning
    }
    best = max(scores.values()) if len(scores) > 1 else math.nan
    return [replace(cell, bold=scores.get(index) == best) for index, (cell, _) in enumerate(entries)]


def mark_unconverged(cell: Cell, run: ReportedRun | None) -> Cell:
    return cell if run is None or run.converged or cell.is_placeholder else replace(cell, text=cell.text + " †")
