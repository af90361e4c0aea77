"""The paper's Table 1, with one row per method: nested results, then best-of-grid and published results."""

from dataclasses import replace

from mil.data import catalogue
from mil.report.metadata import published
from mil.report.metadata.datasets import get_dataset_label, get_suite
from mil.report.rendering.elements import Cell, ReportTable, Section
from mil.report.results.matrix import RunMatrix, Series
from mil.report.sections.published import list_published_citations, make_published_lines
from mil.report.tables import scores
from mil.report.tables.notes import list_series_notes, list_setting_notes
from mil.report.tables.quantities import ACCURACY, WITNESS_RATE
from mil.report.tables.scores import get_std

SOURCE_NOTE = "Published results are from Li & Sminchisescu (2010), who quote most of them from other papers."
_RULE_NOTE = "The methods below the rule are not in the table of Li & Sminchisescu (2010)."
_RULE_LABEL = "Additions"


def make_table1_section(matrix: RunMatrix) -> Section:
    section = Section("table1", "Table 1: Musk and image benchmarks", runs=matrix.get_runs())
    nested = [series for series in matrix.series if series.selection == "nested"]
    best_of_grid = [series for series in _list_distinct_series(matrix) if series.selection != "nested"]
    if nested:
        section.tables.append(_tabulate_nested(matrix, nested))
    if best_of_grid:
        fixed = [series for series in nested if _has_no_grid(matrix, series) and _is_in_paper(matrix, series.method)]
        section.tables.append(_tabulate_with_published(matrix, best_of_grid + fixed))
    elif lines := [line for _, line in make_published_lines(matrix)]:
        caption = "Published bag accuracy in percent, by 10-fold cross-validation. ± is as published."
        table = scores.tabulate_by_method(caption, matrix, lines, ACCURACY, show_kind=False)
        citations = list_published_citations(matrix)
        section.tables.append(replace(table, key="published", notes=[SOURCE_NOTE], runs=[], citations=citations))
    if lines := make_witness_rate_lines(matrix):
        table = scores.tabulate_by_method("Estimated witness rate in percent.", matrix, lines, WITNESS_RATE)
        section.tables.append(replace(table, key="witness-rate", runs=matrix.get_runs(_list_svrsvm_series(matrix))))
    section.records = scores.make_score_records(matrix)
    section.notes = list_setting_notes(matrix)
    section.page_notes = list_missing_dataset_notes(matrix, "table1")
    return section


def make_witness_rate_lines(matrix: RunMatrix) -> list[scores.ScoreLine]:
    """Return the witness rates of the SVR-SVM variants, and the published ones, if any variant has a rate."""
    estimators = [series for series in _list_svrsvm_series(matrix) if series in matrix.find_series_with("witness_rate")]
    lines = [scores.make_measured_line(matrix, series, WITNESS_RATE) for series in estimators]
    if lines and matrix.options.includes_method("svrsvm"):
        results = [published.find_result(dataset, "svrsvm") for dataset in matrix.datasets]
        rates = [result.witness_rate if result else None for result in results]
        line = scores.make_quoted_line(matrix.options.get_method_info("svrsvm").name, "published", rates)
        lines.insert(sum(series.method == "svrsvm" for series in estimators), line)
    return lines


def list_missing_dataset_notes(matrix: RunMatrix, suite: str) -> list[str]:
    missing = [name for name in published.load_results() if get_suite(name) == suite and name not in matrix.datasets]
    note = f"Not run by any method: {', '.join(map(get_dataset_label, missing))}."
    return [note] if missing and not matrix.options.is_custom else []


def _list_distinct_series(matrix: RunMatrix) -> list[Series]:
    """Return the series, without the best-of-grid duplicates of methods that have no grid."""
    return [
        series
        for series in matrix.series
        if series.selection == "nested" or not _has_no_grid(matrix, replace(series, selection="nested"))
    ]


def _list_svrsvm_series(matrix: RunMatrix) -> list[Series]:
    return [series for series in _list_distinct_series(matrix) if series.method.startswith("svrsvm")]


def _tabulate_nested(matrix: RunMatrix, all_series: list[Series]) -> ReportTable:
    all_series = sorted(all_series, key=lambda series: _is_addition(matrix, series))
    lines = [scores.make_measured_line(matrix, series, ACCURACY, get_std) for series in all_series]
    table = scores.tabulate_by_method("Bag accuracy in percent.", matrix, lines, ACCURACY, show_kind=False)
    rules = _find_rule(matrix, all_series)
    notes = [_RULE_NOTE] * len(rules) + list_series_notes(matrix, all_series)
    runs = matrix.get_runs(all_series)
    return replace(table, key="nested", rules=rules, rule_label=_RULE_LABEL, notes=notes, runs=runs)


def _tabulate_with_published(matrix: RunMatrix, measured: list[Series]) -> ReportTable:
    published_lines = dict(reversed(make_published_lines(matrix)))  # Keeps each method's first column.
    unmeasured = [
        Series(method, "best_of_grid", matrix.options.get_method_info(method))
        for method in published_lines.keys() - {series.method for series in measured}
    ]
    all_series = sorted(measured + unmeasured, key=lambda s: (_is_addition(matrix, s), matrix.get_series_sort_key(s)))
    lines = [scores.make_measured_line(matrix, series, ACCURACY) for series in all_series]
    # Nested results of methods without a grid compete with the best-of-grid results.
    lines = [replace(line, tuning=line.tuning and "measured") for line in lines]
    measured_table = scores.tabulate_by_method("", matrix, lines, ACCURACY, show_kind=False)
    rows = []
    for series, (_, *cells) in zip(all_series, measured_table.rows, strict=True):
        published_cells = [Cell("")] * len(cells)
        if series.method in published_lines:
            line = scores.make_quoted_line("", "", published_lines[series.method].values)
            published_cells = scores.tabulate_by_method("", matrix, [line], ACCURACY, show_kind=False).rows[0][1:]
        label = Cell(series.label + " ‡" * (series.selection == "nested"))
        rows.append([label, *(cell for pair in zip(cells, published_cells, strict=True) for cell in pair)])
    rules = _find_rule(matrix, all_series)
    notes = [SOURCE_NOTE, *[_RULE_NOTE] * len(rules), *list_series_notes(matrix, measured)]
    if any(series.selection == "nested" for series in measured):
        notes.append("‡ The method has no parameter grid, so these are its nested results.")
    return ReportTable(
        "Bag accuracy in percent: measured (meas.) and published (publ.).",
        [("Method",), *((name, source) for (name,) in measured_table.header[1:] for source in ("meas.", "publ."))],
        rows,
        rules=rules,
        rule_label=_RULE_LABEL,
        notes=notes,
        key="best-of-grid",
        has_column_groups=True,
        runs=matrix.get_runs(series for series in measured if series.selection != "nested"),
        citations=list_published_citations(matrix),
    )


def _has_no_grid(matrix: RunMatrix, nested: Series) -> bool:
    """Return whether the best-of-grid runs of a series would duplicate its nested runs."""
    runs = matrix.get_runs([nested])
    best_of_grid_runs = matrix.get_runs([replace(nested, selection="best_of_grid")])
    is_covered = all((run.dataset, nested) in matrix.runs for run in best_of_grid_runs)
    return bool(runs) and is_covered and not any(run.has_search_grid or run.imported for run in runs)


def _is_in_paper(matrix: RunMatrix, method: str) -> bool:
    source = catalogue.get_suites()["table1"].published[0]["source"]
    return any(result.source == source for name in matrix.datasets for result in published.list_results(name, method))


def _is_addition(matrix: RunMatrix, series: Series) -> bool:
    """Return whether a series goes below the rule. There is no rule if the user sets the order."""
    return not matrix.options.methods and not _is_in_paper(matrix, series.method)


def _find_rule(matrix: RunMatrix, all_series: list[Series]) -> frozenset[int]:
    index = sum(not _is_addition(matrix, series) for series in all_series)
    return frozenset({index} if 0 < index < len(all_series) else ())
