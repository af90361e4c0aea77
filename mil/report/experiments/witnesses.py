"""`experiment=witnesses`: instance-level metrics. `experiment=raff_holt`: the test of the MIL assumption."""

from collections.abc import Mapping
from functools import partial

from mil.report.experiments.later import CARBONNEAU_CITATION
from mil.report.metadata.datasets import group_by_family, is_development_dataset
from mil.report.metadata.published import load_later_results
from mil.report.rendering.elements import Cell, ReportTable, Section, make_text_table
from mil.report.rendering.plots import Dots, draw_dot_plot
from mil.report.results.matrix import RunMatrix, Series
from mil.report.statistics.blocks import select_nested_series
from mil.report.tables.notes import format_list_note, list_fold_notes
from mil.report.tables.quantities import (
    AUC,
    INSTANCE_AP,
    RATE_ERROR,
    WITNESS_RATE,
    Quantity,
    filter_available,
    get_quantity,
)
from mil.report.tables.scores import (
    compute_comparable_mean,
    compute_complete_mean,
    make_cell,
    make_true_rate_line,
    make_value_cells,
)

_QUANTITIES = (INSTANCE_AP, get_quantity("instance_auc"), get_quantity("instance_f1"), RATE_ERROR, WITNESS_RATE)
_CSV_METRICS = ("instance_auc", "instance_ap", "instance_f1", "witness_rate", "true_witness_rate", "auc")


def make_witness_section(matrix: RunMatrix) -> Section | None:
    """Make a table per instance metric, with a column per family of data sets."""
    nested_series, notes = select_nested_series(matrix)
    candidates = [series for series in matrix.find_series_with("instance_auc") if series in nested_series]
    if not candidates:
        return None
    section = Section("witnesses", "Witness detection", runs=matrix.get_runs(candidates))
    section.tables = [
        _tabulate(matrix, candidates, quantity) for quantity in filter_available(_QUANTITIES, section.runs)
    ]
    section.records = [
        {"dataset": run.dataset, "method": run.method, "repeats": run.repeats}
        | {metric: run.mean.get(metric) for metric in _CSV_METRICS}
        | {RATE_ERROR.column: RATE_ERROR.get_value(run), "cpu_seconds": run.cpu_seconds, "settings": series.variant}
        for series in candidates
        for run in matrix.get_runs([series])
    ]
    section.notes = ["Instances of test bags are scored. Parameter selection uses only bag labels."]
    if any(map(is_development_dataset, matrix.datasets)):
        section.notes.append("* milbench's own methods were developed on this family.")
    unconverged = [series.label for series in candidates if not all(run.converged for run in matrix.get_runs([series]))]
    section.notes += [*list_fold_notes(matrix, candidates), *notes]
    section.notes += format_list_note("At least one fit did not converge", unconverged)
    section.draw = partial(draw_dot_plot, panels=_make_dots(matrix, candidates), axis_label=INSTANCE_AP.header)
    return section


def make_assumption_section(matrix: RunMatrix) -> Section | None:
    section = Section("raff_holt", "Raff & Holt's test of the MIL assumption", runs=matrix.get_runs())
    rows = []
    for series in matrix.series:
        for run in filter(lambda run: "auc" in run.mean, matrix.get_runs([series])):
            passes = run.mean["auc"] > 0.5 and run.mean.get("instance_ap", 1) > 0.5
            values = [make_cell(quantity.get_value(run), quantity).text for quantity in (AUC, INSTANCE_AP)]
            rows.append([series.label, series.selection_label, "passes" if passes else "fails", *values])
            section.records.append(
                {"method": run.method, "selection": run.selection, "passes": passes, "auc": run.mean["auc"]}
                | {"instance_ap": run.mean.get("instance_ap"), "settings": series.variant}
            )
    header = ["Method", "Result", "Verdict", "Bag AUC", "Instance average precision"]
    caption = "On test bags in which the bait instance is in the opposite class, in percent."
    section.tables.append(make_text_table(caption, header, rows, 3))
    section.notes.append(
        "A method passes with a bag AUC above 50 %. A method that scores instances also needs an average precision "
        "above 50 %, to exclude that it scores the bait as a witness."
    )
    return section if rows else None


def _tabulate(matrix: RunMatrix, candidates: list[Series], quantity: Quantity) -> ReportTable:
    families = group_by_family(matrix.datasets)
    all_series = [series for series in candidates if quantity.is_available(matrix.get_runs([series]))]
    header = [("Method",), *((name + " *" * is_development_dataset(members[0]),) for name, members in families.items())]
    columns = [
        make_value_cells(
            [compute_comparable_mean(matrix, series, members, quantity) for series in all_series], quantity
        )
        for members in families.values()
    ]
    rows = [[Cell(series.label), *cells] for series, *cells in zip(all_series, *columns, strict=True)]
    sizes = ", ".join(f"{len(members)} of {name}" for name, members in families.items())
    caption = f"{quantity.header}, as a mean over each family's data sets: {sizes}."
    table = ReportTable(caption, header, rows, key=quantity.metric or quantity.column, runs=matrix.get_runs(all_series))

    def make_family_cells(values: Mapping[str, float | None]) -> list[Cell]:
        means = (compute_complete_mean(list(map(values.get, members))) for members in families.values())
        return [make_cell(mean, quantity) for mean in means]

    if quantity is WITNESS_RATE:
        true_rates = dict(zip(matrix.datasets, make_true_rate_line(matrix).values, strict=True))
        table.rows.insert(0, [Cell("True rate"), *make_family_cells(true_rates)])
        table.rules = frozenset({1})
    if quantity is RATE_ERROR:
        table.notes.append("A data set's error is the absolute difference of the mean estimate and the true rate.")
    for method, values in load_later_results(quantity.metric).items():
        cells = make_family_cells(values)
        if not all(cell.is_placeholder for cell in cells):
            table.rows.append([Cell(f"{method.method}, published"), *cells])
            table.rules = frozenset({len(all_series)})
            table.rule_label = "Published"
            table.notes = [f"Published results are from {method.source}: one 10-fold run, on other folds."]
            table.citations = [CARBONNEAU_CITATION]
    return table


def _make_dots(matrix: RunMatrix, candidates: list[Series]) -> dict[str, Dots]:
    panels = {}
    for name, members in group_by_family(matrix.datasets).items():
        means = {series: compute_comparable_mean(matrix, series, members, INSTANCE_AP) for series in candidates}
        panels[name] = {series: (100 * mean, 0.0) for series, mean in means.items() if mean is not None}
    return panels
