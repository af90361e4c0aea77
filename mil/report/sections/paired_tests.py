"""Paired t-tests between methods, as differences on one data set, or as wins, ties and losses on several."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean

from mil.evaluation.metrics.definitions import METRICS
from mil.report.metadata.methods import load_builtin_methods
from mil.report.rendering.elements import Citation, Record, ReportTable, Section, format_p_value, make_text_table
from mil.report.results.matrix import RunMatrix, Series
from mil.report.results.reported_run import ReportedRun
from mil.report.statistics.blocks import group_by_tuning
from mil.report.statistics.significance import ALPHA, compute_differences, compute_t_test, get_tie_decimals
from mil.report.tables.quantities import get_quantity

CORRECTED_TEST_CITATION = Citation("Statistics", "corrected t-test", ("nadeau2003",))
_NOTES = (
    "The p-values are not adjusted for multiple tests. Only runs with the same selection mode and test folds are "
    "paired, over the repeats that both have.",
    "The corrected t-test compares fold scores, and accounts for overlapping training sets. The plain paired t-test "
    "compares repeat scores; because repeats share their data, it has too many false positives.",
)


@dataclass(frozen=True)
class PairedTest:
    """The first series minus the second in `metric` on one data set. A p-value is None without enough samples."""

    dataset: str
    metric: str
    repeats: int
    difference: float
    p_paired: float | None
    p_corrected: float | None

    def get_p_value(self, corrected: bool) -> float | None:
        return self.p_corrected if corrected else self.p_paired


def compare_series(matrix: RunMatrix, first: Series, second: Series) -> list[PairedTest]:
    """Test the difference on each data set where both series were cross-validated on the same folds."""
    tests = []
    for dataset in matrix.datasets:
        first_run = matrix.runs.get((dataset, first))
        second_run = matrix.runs.get((dataset, second))
        if first_run is None or second_run is None or first_run.protocol == "draws":
            continue
        first_values, second_values = first_run.get_paired_values(second_run, matrix.metric)
        if differences := compute_differences(first_values, second_values):
            mean = round(fmean(differences), get_tie_decimals(first_values + second_values) - 2)
            p_values = compute_t_test(differences), _compute_corrected_test(matrix, first_run, second_run)
            tests.append(PairedTest(dataset, matrix.metric, len(differences), mean, *p_values))
    return tests


def count_outcomes(tests: list[PairedTest], corrected: bool) -> tuple[int, int, int]:
    """Return the first series' wins, ties and losses."""
    counts: Counter[str] = Counter()
    for test in tests:
        if (p_value := test.get_p_value(corrected)) is not None:
            is_better = (test.difference > 0) == METRICS[test.metric].greater_is_better
            counts["tie" if p_value >= ALPHA or not test.difference else "win" if is_better else "loss"] += 1
    return counts["win"], counts["tie"], counts["loss"]


def _compute_corrected_test(matrix: RunMatrix, first: ReportedRun, second: ReportedRun) -> float | None:
    first_scores = matrix.get_fold_scores(first)
    second_scores = matrix.get_fold_scores(second)
    repeats = first.find_shared_repeats(second)
    keys = [key for key in sorted(first_scores.keys() & second_scores.keys()) if key[0] in repeats]
    if not keys:
        return None
    differences = compute_differences([first_scores[key] for key in keys], [second_scores[key] for key in keys])
    return compute_t_test(
        differences, fmean(first.folds[key].n_test / max(first.folds[key].n_train, 1) for key in keys)
    )


def make_paired_test_section(matrices: dict[str, RunMatrix]) -> Section | None:
    section = Section("paired_tests", "Paired tests on each data set", notes=list(_NOTES))
    section.citations.append(CORRECTED_TEST_CITATION)
    section.page_notes.append("The CSV file has every pair.")
    for title, matrix in matrices.items():
        for group in group_by_tuning(matrix):
            # The table shows only the pairs that include a user's method or a headline method.
            featured = [series for series in group if series.imported or series.method not in load_builtin_methods()]
            if not (featured and matrix.options.is_custom):
                featured += [series for series in group if series.info.headline and series not in featured]
            pairs = {}
            for first, second in combinations(dict.fromkeys(featured + group), 2):
                tests = compare_series(matrix, first, second)
                section.records += [_make_record(first, second, test, matrix) for test in tests]
                if first in featured or not featured:
                    pairs[first.label, second.label] = tests
            if pairs:
                section.tables.append(replace(_tabulate(title, matrix, pairs), runs=matrix.get_runs(group)))
                section.runs += matrix.get_runs(group)
    return section if section.tables else None


def format_outcomes(tests: list[PairedTest], corrected: bool) -> str:
    counts = count_outcomes(tests, corrected)
    if not sum(counts):
        return "not tested" if tests else "no shared folds"
    untested_count = len(tests) - sum(counts)
    return " / ".join(map(str, counts)) + (f" ({untested_count} not tested)" if untested_count else "")


def _tabulate(title: str, matrix: RunMatrix, pairs: dict[tuple[str, str], list[PairedTest]]) -> ReportTable:
    quantity = get_quantity(matrix.metric)
    has_repeats = any(test.repeats > 1 for tests in pairs.values() for test in tests)
    columns = {"Paired t-test": False, "Corrected t-test": True} if has_repeats else {"Corrected t-test": True}
    rows: list[list[object]] = []
    if len(matrix.datasets) > 1:
        for pair, tests in pairs.items():
            rows.append([*pair, len(tests), *(format_outcomes(tests, corrected) for corrected in columns.values())])
        caption = (
            f"{title}: the first method's wins / ties / losses in {quantity.label}. A tie is a difference that is not "
            "significant at 5 %."
        )
        return make_text_table(caption, ["Method", "Against", "Paired sets", *columns], rows, 2)
    for pair, tests in pairs.items():
        cells = ["no shared folds", *[""] * len(columns)]
        if tests:
            p_values = map(tests[0].get_p_value, columns.values())
            cells = [quantity.format(tests[0].difference)]
            cells += ["not tested" if p_value is None else format_p_value(p_value) for p_value in p_values]
        rows.append([*pair, *cells])
    caption = f"{title}: the first method's {quantity.label}{quantity.unit_phrase}, minus the second's."
    return make_text_table(caption, ["Method", "Against", "Difference", *(f"{name}, p" for name in columns)], rows, 2)


def _make_record(first: Series, second: Series, test: PairedTest, matrix: RunMatrix) -> Record:
    record: Record = {
        "dataset": test.dataset,
        "selection": first.tuning,
        "method": first.method,
        "against": second.method,
        "repeats": test.repeats,
        "difference": test.difference,
        "p_paired": test.p_paired,
        "p_corrected": test.p_corrected,
        "settings": first.variant,
        "against_settings": second.variant,
    }
    return record | {"metric": test.metric} if matrix.options.scoring else record
