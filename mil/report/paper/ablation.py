"""Ablations: a method without one component against the full method, on shared folds."""

from statistics import fmean

from mil.data import catalogue
from mil.report.metadata.datasets import USER_SUITE
from mil.report.rendering.elements import Section, find_group_starts, format_percent, make_text_table
from mil.report.results.matrix import RunMatrix, Series
from mil.report.tables.quantities import ACCURACY, AUC, BAG_ERROR, INSTANCE_AP, Quantity, get_quantity

_MEASURES = (
    ("table1", ACCURACY, "Table 1 accuracy"),
    ("newsgroups", ACCURACY, "Newsgroups accuracy"),
    ("newsgroups", INSTANCE_AP, "Newsgroups instance AP"),
    ("synthetic", BAG_ERROR, "Synthetic bag error"),
    ("synthetic", get_quantity("instance_error"), "Synthetic instance error"),
    ("sival", AUC, "SIVAL AUC"),
    (USER_SUITE, ACCURACY, "Accuracy on other data sets"),
)


def make_ablation_section(matrices: dict[str, RunMatrix]) -> Section | None:
    """Compare ablations with their full methods. `matrices` has the runs of both, by suite."""
    user_matrix = matrices[USER_SUITE]
    parents = {series.info.ablation_of for matrix in matrices.values() for series in matrix.series} - {""}
    parent_names = (user_matrix.options.get_method_info(method).name for method in sorted(parents))
    section = Section("ablation", "Ablation of " + " and ".join(parent_names))
    other_suites = {key: suite for key, suite in catalogue.get_suites().items() if all(key != m[0] for m in _MEASURES)}
    measures = [*_MEASURES, *((key, ACCURACY, f"{suite.title} accuracy") for key, suite in other_suites.items())]
    rows = [
        (series, cells)
        for suite, quantity, measure in measures
        for series in matrices[suite].series
        if series.info.ablation_of
        for cells in _compare_with_parents(section, matrices[suite], series, quantity, measure)
    ]
    rows.sort(key=lambda row: user_matrix.get_series_sort_key(row[0]))
    header = ["Variant", "Result", "Measure", "Sets", "Repeats", "With", "Without", "Change"]
    caption = "Means in percent with and without a component, over the data sets and repeats that both have."
    labelled = [[series.label, series.selection_label, *cells] for series, cells in rows]
    rules = find_group_starts([series for series, _ in rows])
    ablated_runs = [run for run in section.runs if run.about.ablation_of]
    section.tables.append(make_text_table(caption, header, labelled, 3, rules=rules, runs=ablated_runs))
    section.notes.append("A component helps if removing it lowers an accuracy or precision, or raises an error.")
    return section if rows else None


def _compare_with_parents(
    section: Section, matrix: RunMatrix, ablation: Series, quantity: Quantity, measure: str
) -> list[list[object]]:
    """Return a table row for each variant of the full method, and add the records and runs to `section`."""
    rows: list[list[object]] = []
    for parent in matrix.series:
        is_parent = (parent.method, parent.tuning) == (ablation.info.ablation_of, ablation.tuning)
        if not is_parent or not (pairs := _pair_repeats(matrix, parent, ablation, quantity)):
            continue
        full, ablated = (fmean(map(fmean, values)) for values in zip(*pairs, strict=True))
        min_repeats, max_repeats = (extreme(len(values) for values, _ in pairs) for extreme in (min, max))
        label = f"{measure}, against [{parent.variant}]" if parent.variant else measure
        repeats = min_repeats if min_repeats == max_repeats else f"{min_repeats} to {max_repeats}"
        cells = format_percent(full), format_percent(ablated), format_percent(ablated - full, "+")
        rows.append([label, len(pairs), repeats, *cells])
        section.records.append(
            {"method": ablation.method, "selection": ablation.selection, "measure": label}
            | {"sets": len(pairs), "fewest_repeats": min_repeats, "with": full, "without": ablated}
            | {"change": ablated - full, "settings": ablation.variant}
        )
        section.runs += matrix.get_runs([parent, ablation])
    if rows:
        return rows
    statuses = {matrix.get_status(dataset, ablation) for dataset in matrix.datasets} - {"not run"}
    return [[measure, 0, "", "", "", "no shared runs" if matrix.get_runs([ablation]) else min(statuses)]]


def _pair_repeats(
    matrix: RunMatrix, parent: Series, ablation: Series, quantity: Quantity
) -> list[tuple[list[float], list[float]]]:
    """Return the values of both series in their shared repeats, for each data set that has any."""
    runs = [run for run in matrix.get_runs([ablation]) if (run.dataset, parent) in matrix.runs]
    pairs = [matrix.runs[run.dataset, parent].get_paired_values(run, quantity.metric) for run in runs]
    if quantity is BAG_ERROR:
        pairs = [([1 - value for value in full], [1 - value for value in ablated]) for full, ablated in pairs]
    return [pair for pair in pairs if pair[0]]
