"""TCGA subtypes on the authors' splits, and on folds that are grouped by site."""

from mil.data import catalogue
from mil.report.metadata.published import load_later_results
from mil.report.rendering.elements import Cell, Citation, ReportTable, Section
from mil.report.results.matrix import RunMatrix, Series
from mil.report.results.reported_run import ReportedRun
from mil.report.statistics.blocks import select_nested_series
from mil.report.tables.notes import list_series_notes
from mil.report.tables.quantities import AUC_WITHIN_FOLDS
from mil.report.tables.scores import make_cell, make_dataset_cells

type Headers = dict[str, tuple[str, ...]]  # By data set.


def make_tcga_section(matrix: RunMatrix) -> Section | None:
    """Compare the runs of the experiments `tcga_authors` and `tcga_sites` with those of `embeddings`."""
    candidates, notes = select_nested_series(matrix)
    author_headers: Headers = {}
    site_headers: Headers = {}
    for cohort in catalogue.get_entry("tcga")["members"]:
        label = "BRCA" if cohort == "brca" else cohort.capitalize()
        if (dataset := f"tcga/{cohort}/subtype/authors") in matrix.datasets:
            author_headers[dataset] = (label,)
        if (dataset := f"tcga/{cohort}/subtype/site") in matrix.datasets:
            site_headers |= {f"tcga/{cohort}": (label, "by patient"), dataset: (label, "by site")}
    section = Section("tcga_splits", "TCGA: the authors' splits, and folds by site", notes=notes)
    if author_headers:
        section.tables.append(_tabulate_author_splits(matrix, candidates, author_headers))
    if site_headers:
        section.tables.append(_tabulate_site_splits(matrix, candidates, site_headers))
    section.runs = [run for table in section.tables for run in table.runs or ()]
    section.records = [
        {"dataset": run.dataset, "method": run.method, "auc_within_folds": run.auc_within_folds}
        | {f"{metric}_mean": run.mean.get(metric) for metric in ("auc", "balanced_accuracy")}
        | {"brier": run.brier, "cpu_seconds": run.cpu_seconds}
        for run in section.runs
    ]
    directories = {run.directory for run in section.runs}
    submatrix = matrix.filter(lambda run: isinstance(run, ReportedRun) and run.directory in directories)
    section.notes += list_series_notes(submatrix, submatrix.series)
    return section if section.runs else None


def _tabulate_author_splits(matrix: RunMatrix, candidates: list[Series], headers: Headers) -> ReportTable:
    rows = [series for series in candidates if any((dataset, series) in matrix.runs for dataset in headers)]
    table = _tabulate(matrix, rows, headers, "on the splits of Chen et al. (2022), with their results", "authors")
    table.rules = frozenset({len(rows)})
    table.rule_label = "Published"
    for method, values in load_later_results("auc").items():
        if values.keys() & headers.keys():
            label = ", ".join(filter(None, [method.method, "published", method.differs]))
            table.rows.append([Cell(label), *(make_cell(values.get(dataset), AUC_WITHIN_FOLDS) for dataset in headers)])
    table.notes.append("These splits put some patients in both the training and the test set.")
    table.citations = [Citation("Published results", "Chen et al.", ("chen2022",))]
    return table


def _tabulate_site_splits(matrix: RunMatrix, candidates: list[Series], headers: Headers) -> ReportTable:
    rows = [series for series in candidates if any(run.dataset.endswith("/site") for run in matrix.get_runs([series]))]
    table = _tabulate(matrix, rows, headers, "with folds grouped by patient, or by site", "sites")
    table.has_column_groups = True
    fold_counts = sorted({run.folds_per_repeat for run in table.runs or ()})
    table.protocol = f"{' or '.join(map(str, fold_counts))}-fold cross-validation"
    table.notes.append("Site-specific staining can reveal the subtype. Folds by site test on unseen sites.")
    return table


def _tabulate(matrix: RunMatrix, all_series: list[Series], headers: Headers, scope: str, key: str) -> ReportTable:
    runs = [run for run in matrix.get_runs(all_series) if run.dataset in headers]
    columns = [make_dataset_cells(matrix, dataset, all_series, AUC_WITHIN_FOLDS) for dataset in headers]
    rows = [[Cell(series.label), *cells] for series, *cells in zip(all_series, *columns, strict=True)]
    caption = f"{AUC_WITHIN_FOLDS.header} {scope}."
    return ReportTable(caption, [("Method",), *headers.values()], rows, key=key, runs=runs)
