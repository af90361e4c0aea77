"""Selection of series that can be compared: with the same tuning, and complete on the same data sets and folds."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from mil.report.results.matrix import RunMatrix, Series
from mil.report.results.reported_run import ReportedRun


@dataclass(frozen=True)
class CompleteBlock:
    """The `series`, among `candidates`, that have all `datasets`. `runs` are truncated to their common repeats."""

    matrix: RunMatrix
    candidates: list[Series]
    datasets: list[str]
    series: list[Series]
    runs: dict[tuple[str, Series], ReportedRun]

    @property
    def excluded_series(self) -> list[Series]:
        """The incomplete candidates, except those that are entirely on other folds."""
        return [
            series
            for series in self.candidates
            if series not in self.series and _list_comparable_datasets(self.matrix, series)
        ]

    @property
    def excluded_datasets(self) -> list[str]:
        return [dataset for dataset in self.matrix.datasets if dataset not in self.datasets]

    def get_means(self, series: Series) -> list[float]:
        """Return the mean of the matrix's metric on each data set."""
        return [self.runs[dataset, series].mean[self.matrix.metric] for dataset in self.datasets]


def sort_tunings(tunings: Iterable[str]) -> list[str]:
    """Return the distinct tunings, nested ones first."""
    return sorted(set(tunings), key=lambda tuning: (not tuning.startswith("nested"), tuning))


def group_by_tuning(matrix: RunMatrix) -> list[list[Series]]:
    """Group the series that have runs and are not oracles."""
    candidates = [series for series in matrix.series if not series.oracle and matrix.get_runs([series])]
    tunings = sort_tunings(series.tuning for series in candidates)
    return [[series for series in candidates if series.tuning == tuning] for tuning in tunings]


def select_nested_series(matrix: RunMatrix) -> tuple[list[Series], list[str]]:
    """Return the largest group of nested series, and a note on those that were tuned for another metric."""
    groups = [group for group in group_by_tuning(matrix) if group[0].selection == "nested"]
    largest = max(groups, key=len, default=[])
    excluded = "; ".join(series.label for group in groups if group is not largest for series in group)
    return largest, [f"Excluded because their parameters were selected by another metric: {excluded}."] * bool(excluded)


def find_largest_block(matrix: RunMatrix, candidates: list[Series], min_datasets: int = 2) -> CompleteBlock:
    """Return the complete block with most cells whose data sets are those of one candidate."""
    coverage = [_list_comparable_datasets(matrix, series) for series in candidates]

    def count_cells(datasets: list[str]) -> int:
        series_count = sum(set(datasets) <= set(covered) for covered in coverage)
        return len(datasets) * series_count if len(datasets) >= min_datasets and series_count > 1 else 0

    return make_block(matrix, candidates, max([[], *coverage], key=count_cells))


def make_block(matrix: RunMatrix, candidates: list[Series], datasets: list[str]) -> CompleteBlock:
    complete = [
        series for series in candidates if datasets and all(matrix.is_comparable(name, series) for name in datasets)
    ]
    runs: dict[tuple[str, Series], ReportedRun] = {}
    for dataset in datasets:
        repeats = min((matrix.runs[dataset, series].repeats for series in complete), default=0)
        runs |= {(dataset, series): _truncate_repeats(matrix.runs[dataset, series], repeats) for series in complete}
    return CompleteBlock(matrix, candidates, datasets, complete, runs)


def _list_comparable_datasets(matrix: RunMatrix, series: Series) -> list[str]:
    return [dataset for dataset in matrix.datasets if matrix.is_comparable(dataset, series)]


def _truncate_repeats(run: ReportedRun, repeats: int) -> ReportedRun:
    if run.repeats == repeats:
        return run
    means = {metric: fmean(values[:repeats]) for metric, values in run.per_repeat.items()}
    seconds = run.cpu_seconds and run.cpu_seconds * repeats / run.repeats
    # The AUC within folds is stored only as a mean over all repeats.
    return run.copy_with(repeats=repeats, mean=run.mean | means, cpu_seconds=seconds, auc_within_folds=None)
