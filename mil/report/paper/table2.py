"""The paper's Table 2: the 20 Newsgroups data sets, and SVR-SVM's wins against miGraph as its caption counts them."""

from itertools import product
from statistics import fmean

from mil.report.metadata import published
from mil.report.paper.table1 import SOURCE_NOTE, list_missing_dataset_notes, make_witness_rate_lines
from mil.report.rendering.elements import Record, Section, format_percent, make_text_table
from mil.report.results.matrix import RunMatrix
from mil.report.sections.paired_tests import CORRECTED_TEST_CITATION, compare_series, count_outcomes, format_outcomes
from mil.report.sections.published import list_published_citations, make_accuracy_lines
from mil.report.statistics.blocks import group_by_tuning
from mil.report.tables import scores
from mil.report.tables.notes import list_matrix_notes
from mil.report.tables.quantities import ACCURACY, INSTANCE_AP, WITNESS_RATE

# The paper's counts include ties for both methods, so their sum exceeds the number of data sets.
_DATASET_COUNT, _SVRSVM_COUNT, _MIGRAPH_COUNT = 20, 14, 10
_NOTES = (
    "The paired t-test compares the accuracies of the repeats. Repeats share their data, so it has too many false "
    "positives; the corrected test (Nadeau & Bengio 2003) accounts for that.",
    f"Li & Sminchisescu (2010) give SVR-SVM {_SVRSVM_COUNT} sets and miGraph {_MIGRAPH_COUNT}. That is more than "
    f"{_DATASET_COUNT}, so the published row assumes that both include the ties. They compare with quoted miGraph "
    "results; here both methods ran on the same folds.",
)


def make_table2_section(matrix: RunMatrix) -> Section:
    table = scores.tabulate_by_dataset("Bag accuracy in percent.", matrix, make_accuracy_lines(matrix), ACCURACY)
    table.citations = list_published_citations(matrix)
    table.notes = [SOURCE_NOTE] if table.citations else []
    section = Section("table2", "Table 2: 20 Newsgroups", [table], scores.make_score_records(matrix))
    if lines := make_witness_rate_lines(matrix):
        lines.insert(0, scores.make_true_rate_line(matrix))
        caption = "True and estimated witness rate in percent."
        section.tables.append(scores.tabulate_by_dataset(caption, matrix, lines, WITNESS_RATE))
    if lines := scores.make_measured_lines(matrix, INSTANCE_AP):
        caption = "Instance average precision in percent."
        section.tables.append(scores.tabulate_by_dataset(caption, matrix, lines, INSTANCE_AP))
    section.runs = matrix.get_runs()
    section.notes = list_matrix_notes(matrix)
    if not matrix.options.is_custom:
        section.page_notes = _list_max_norm_notes(matrix) + list_missing_dataset_notes(matrix, "newsgroups")
    return section


def _list_max_norm_notes(matrix: RunMatrix) -> list[str]:
    """Compare a threshold on the largest row norm with each published column, on the same data sets."""
    results = published.load_results()
    notes = []
    for series in matrix.series:
        runs = [run for run in matrix.get_runs([series]) if run.dataset in results]
        if series.method != "max_norm" or not runs:
            continue
        accuracy = fmean(run.mean["accuracy"] for run in runs)
        means = {name: fmean(results[run.dataset][name].accuracy for run in runs) for name in results[runs[0].dataset]}
        win_count = sum(round(accuracy - mean, 9) > 0 for mean in means.values())
        wins_all = win_count == len(means)
        columns = "every published column" if wins_all else f"{win_count} of the {len(means)} published columns"
        listing = ", ".join(f"{name} {format_percent(mean)}" for name, mean in means.items())
        setting = ", ".join(filter(None, [series.selection_label, series.variant]))
        notes.append(
            f"A threshold on a bag's largest row norm, {setting}, averages {format_percent(accuracy)} % on {len(runs)} "
            f"of the 20 sets, which is above {columns} on the same sets ({listing})."
            + " That rule ignores which words occur, so this accuracy needs no model of the topic."
            * wins_all
        )
    return notes


def make_wins_section(matrix: RunMatrix) -> Section | None:
    section = Section("table2_wins", "Table 2: SVR-SVM against miGraph", notes=list(_NOTES))
    section.citations.append(CORRECTED_TEST_CITATION)
    rows = []
    for first, second in (pair for group in group_by_tuning(matrix) for pair in product(group, group)):
        if "SVR-SVM" not in first.info.published or second.method != "migraph":
            continue
        tests = compare_series(matrix, first, second)
        labels = f"{first.label} against {second.label}", first.selection_label
        for test_name, corrected in (("paired t-test", False), ("corrected test", True)):
            if sum(counts := count_outcomes(tests, corrected)):
                section.records.append(_make_record(*labels, test_name, counts))
        if tests:
            rows.append([*labels, len(tests), format_outcomes(tests, False), format_outcomes(tests, True)])
        section.runs += matrix.get_runs([first, second])
    if not section.records or matrix.metric != "accuracy":
        return None
    tie_count = _SVRSVM_COUNT + _MIGRAPH_COUNT - _DATASET_COUNT
    counts = _SVRSVM_COUNT - tie_count, tie_count, _MIGRAPH_COUNT - tie_count
    labels = "SVR-SVM against miGraph", "published"
    section.records.append(_make_record(*labels, "t-test", counts))
    rows.append([*labels, _DATASET_COUNT, " / ".join(map(str, counts)), ""])
    caption = "Newsgroups sets that SVR-SVM wins / ties / loses against miGraph, at the 5 % level."
    header = ["Pair", "Result", "Sets", "Paired t-test, as in the paper", "Corrected test"]
    section.tables.append(make_text_table(caption, header, rows, 2, rules=frozenset({len(rows) - 1})))
    return section


def _make_record(pair: str, result: str, test: str, counts: tuple[int, int, int]) -> Record:
    wins, ties, losses = counts
    record: Record = {"pair": pair, "result": result, "test": test, "sets": sum(counts)}
    record |= {"svrsvm_wins": wins, "ties": ties, "migraph_wins": losses}
    return record | {"svrsvm_with_ties": wins + ties, "migraph_with_ties": losses + ties}
