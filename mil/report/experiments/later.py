"""`experiment=later`: later methods on the data sets of Table 1, against their published results."""

from functools import partial
from statistics import fmean

from mil.report.metadata.published import LaterMethod, load_later_results
from mil.report.rendering.elements import Citation, Section, format_percent, make_text_table
from mil.report.results.matrix import RunMatrix, Series
from mil.report.sections.published import draw_scatter_panels
from mil.report.statistics.blocks import select_nested_series
from mil.report.tables.quantities import ACCURACY, AUC

CARBONNEAU_CITATION = Citation("Published results", "Carbonneau et al.", ("carbonneau2018",))
_NOTE = (
    "The published results use other folds. Those of the networks may not be nested: MI-Net's code has settings for "
    "each data set, and no inner folds."
)


def make_later_section(matrix: RunMatrix) -> Section | None:
    """Make a table per metric, with a measured and a published row for each method that has both."""
    section = Section("later", "Later methods against their published results", notes=[_NOTE])
    section.citations.append(CARBONNEAU_CITATION)
    for quantity in (ACCURACY, AUC):
        matches = _match_published(matrix, quantity.metric)
        rows = []
        for series, method, measured, quoted in matches:
            difference = "" if method.differs else format_percent(fmean(measured) - fmean(quoted), "+")
            label = f"{method.method}, {'another model, published' if method.differs else 'published'}"
            rows.append([series.label, *map(format_percent, (*measured, fmean(measured))), difference])
            rows.append([label, *map(format_percent, (*quoted, fmean(quoted))), ""])
            section.runs += matrix.get_runs([series])
            section.records += [
                {"dataset": dataset, "method": series.method, "metric": quantity.metric, "measured": measured_value}
                | {"published": value, "source": method.source, "settings": series.variant, "differs": method.differs}
                for dataset, measured_value, value in zip(matrix.datasets, measured, quoted, strict=True)
            ]
        if rows:
            header = ["Method", *map(matrix.get_dataset_label, matrix.datasets), "Mean", "Difference"]
            table = make_text_table(f"{quantity.title} in percent.", header, rows, 1)
            table.rules = frozenset(range(2, len(rows), 2))
            table.notes = _list_source_notes([method for _, method, _, _ in matches])
            section.tables.append(table)
    points = {
        series: list(zip(quoted, measured, strict=True))
        for series, method, measured, quoted in _match_published(matrix, "accuracy")
        if not method.differs
    }
    if points:
        section.draw = partial(draw_scatter_panels, panels={"A point is one method on one data set": points})
    return section if section.tables else None


def _match_published(matrix: RunMatrix, metric: str) -> list[tuple[Series, LaterMethod, list[float], list[float]]]:
    """Return the measured and published values of each series that has both on all data sets."""
    matches = []
    for series in select_nested_series(matrix)[0]:
        measured = [run.mean[metric] for run in matrix.get_runs([series]) if metric in run.mean]
        for method, values in load_later_results(metric).items():
            quoted = [values[dataset] for dataset in matrix.datasets if dataset in values]
            if method.config == series.method and len(measured) == len(quoted) == len(matrix.datasets):
                matches.append((series, method, measured, quoted))
    return matches


def _list_source_notes(methods: list[LaterMethod]) -> list[str]:
    names_by_source: dict[str, list[str]] = {}
    for method in methods:
        names_by_source.setdefault(method.source, []).append(method.method)
    notes = [f"From {source}: {', '.join(names)}." for source, names in names_by_source.items()]
    return notes + [f"The published {method.method} is {method.differs}." for method in methods if method.differs]
