"""Runs arranged by data set and series, with at most one run per cell, and the labels that distinguish them."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import combinations
from typing import Any

from mil.report.metadata.datasets import get_catalogue_position
from mil.report.metadata.methods import (
    OTHER_SETTINGS,
    MethodInfo,
    format_method_label,
    get_metric_label,
    get_selection_label,
)
from mil.report.results.loading import RunProblem
from mil.report.results.options import ReportOptions
from mil.report.results.reported_run import ReportedRun, compute_fold_scores

_SCALING = "dataset.scaling"


@dataclass(frozen=True)
class Series:
    """One table row or curve: a method, a selection mode, and the settings that distinguish it (`variant`)."""

    method: str
    selection: str
    info: MethodInfo = field(compare=False)
    variant: str = ""
    oracle: bool = False
    imported: bool = False
    departure: str = ""
    scoring: str = ""
    shows_scoring: bool = field(default=True, compare=False)  # False if the caption states it for all series.

    @property
    def label(self) -> str:
        is_explained = self.departure == OTHER_SETTINGS and "method." in self.variant
        departure = "" if is_explained else self.departure
        scoring = self.scoring if self.shows_scoring else ""
        label = format_method_label(self.info, departure, self.oracle, self.imported, scoring)
        return f"{label} [{self.variant}]" if self.variant else label

    @property
    def selection_label(self) -> str:
        return get_selection_label(self.selection)

    @property
    def full_label(self) -> str:
        return f"{self.label}, {self.selection_label}"

    @property
    def tuning(self) -> str:
        """The selection mode and metric. Only series with the same tuning are compared."""
        return f"{self.selection}_by_{self.scoring}" if self.scoring else self.selection

    @property
    def tuning_label(self) -> str:
        return f"{self.selection_label}, by {get_metric_label(self.scoring)}" if self.scoring else self.selection_label


class RunMatrix:
    """Runs and problems by data set and series. `metric` is the metric by which the runs are ranked and tested."""

    def __init__(
        self, runs: Sequence[ReportedRun], problems: Sequence[RunProblem] = (), options: ReportOptions | None = None
    ) -> None:
        self.options = options or ReportOptions()
        self.metric = runs[0].main_metric if runs else "accuracy"
        if self.options.scoring and runs and all(self.options.scoring in run.mean for run in runs):
            self.metric = self.options.scoring
        self.get_fold_scores = cache(partial(compute_fold_scores, metric=self.metric))
        self.get_dataset_label = self.options.get_dataset_label
        self.get_task_label = self.options.get_task_label
        self._run_list = list(runs)
        self._problems = list(problems)
        self._statuses = {(problem.dataset, problem.method, problem.selection): problem.status for problem in problems}
        datasets = {run.dataset for run in runs} | {problem.dataset for problem in problems}
        self.datasets = sorted(datasets, key=self._get_dataset_sort_key)

    @property
    def has_user_metric(self) -> bool:
        """Whether `metric` was requested with the `scoring` setting."""
        return bool(self._run_list) and self.metric == self.options.scoring

    @cached_property
    def runs(self) -> dict[tuple[str, Series], ReportedRun]:
        shows_scoring = len({run.scoring for run in self._run_list}) > 1
        runs = {}
        for run, variant in zip(self._run_list, label_variants(self._run_list), strict=True):
            qualifiers = run.oracle, run.imported, run.departure, run.scoring, shows_scoring
            runs[run.dataset, Series(run.method, run.selection, run.about, variant, *qualifiers)] = run
        return runs

    @cached_property
    def series(self) -> list[Series]:
        """The series in display order, including those that have only problems."""
        series = {series for _, series in self.runs}
        keys = {(problem.method, problem.selection) for problem in self._problems}
        keys -= {(entry.method, entry.selection) for entry in series}
        series |= {Series(method, selection, self.options.get_method_info(method)) for method, selection in keys}
        return sorted(series, key=self.get_series_sort_key)

    @cached_property
    def cells_on_other_folds(self) -> set[tuple[str, Series]]:
        """The cells whose folds differ from the most common folds of their data set and tuning."""
        groups: dict[tuple[str, str], dict[Series, ReportedRun]] = defaultdict(dict)
        for series in self.series:
            for run in () if series.oracle else self.get_runs([series]):
                groups[run.dataset, series.tuning][series] = run
        cells = set()
        for (dataset, _), runs in groups.items():
            baseline = _find_run_with_most_common_folds(list(runs.values()))
            cells |= {(dataset, series) for series, run in runs.items() if not run.has_same_folds(baseline)}
        return cells

    @cached_property
    def inconsistent_datasets(self) -> list[str]:
        """The user's files whose runs differ in their bags, labels or groups."""
        versions = {(run.dataset, run.data_checksum) for run in self._run_list if run.settings.get("dataset.path")}
        version_counts = Counter(dataset for dataset, _ in versions)
        return [dataset for dataset in self.datasets if version_counts[dataset] > 1]

    def filter(self, predicate: Callable[[ReportedRun | RunProblem], bool]) -> RunMatrix:
        return RunMatrix(list(filter(predicate, self._run_list)), list(filter(predicate, self._problems)), self.options)

    def get_runs(self, series: Iterable[Series] | None = None) -> list[ReportedRun]:
        """Return the runs of the given series, or of all, ordered by series and then by data set."""
        cells = ((dataset, entry) for entry in (self.series if series is None else series) for dataset in self.datasets)
        return [self.runs[cell] for cell in cells if cell in self.runs]

    def find_series_with(self, metric: str) -> list[Series]:
        return [series for series in self.series if any(metric in run.mean for run in self.get_runs([series]))]

    def get_status(self, dataset: str, series: Series) -> str:
        """Return the reason why a cell has no run."""
        return self._statuses.get((dataset, series.method, series.selection), "not run")

    def is_comparable(self, dataset: str, series: Series) -> bool:
        return (dataset, series) in self.runs and (dataset, series) not in self.cells_on_other_folds

    def get_series_sort_key(self, series: Series) -> tuple[Any, ...]:
        return (
            self.options.get_method_position(series.method),
            (series.imported, series.departure, series.scoring),
            make_natural_sort_key(series.variant),
            (series.selection != "nested", series.selection),
        )

    def _get_dataset_sort_key(self, dataset: str) -> tuple[Any, ...]:
        position = self.options.get_dataset_position(dataset)
        return position, get_catalogue_position(dataset), make_natural_sort_key(dataset)


def make_natural_sort_key(text: str) -> tuple[list[Any], str]:
    """Return a key that sorts C=2 before C=10."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", text)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)], text


def _find_run_with_most_common_folds(runs: list[ReportedRun]) -> ReportedRun:
    """User runs outweigh reference runs. Ties go to the run with most repeats, then to the first."""

    def count_support(run: ReportedRun) -> tuple[bool, int, int, int]:
        matches = [other for other in runs if other.has_same_folds(run)]
        return len(matches) > 1, sum(not other.reference for other in matches), len(matches), run.repeats

    return max(runs, key=count_support)


def label_variants(runs: Sequence[ReportedRun]) -> list[str]:
    """Return for each run the settings that distinguish it, such as `method.C=10`.

    A reference run gets no label, so that the user's run shows what was changed.
    """
    cells = defaultdict(list)
    for run in runs:
        cells[_get_row_key(run), run.dataset].append(run)
    # A setting that varies on one data set is shown on all, so that a row has one meaning.
    varied_keys: dict[tuple[Any, ...], set[str]] = defaultdict(set)
    for (row_key, _), cell_runs in cells.items():
        user_runs = [run for run in cell_runs if not run.reference]
        keys = find_differing_settings(user_runs) | (find_differing_settings(cell_runs) - {"cv.repeats"})
        varied_keys[row_key] |= keys - {_SCALING} if _is_scaling_part_of_grid(cell_runs) else keys
    labels = [
        [f"{key}={_format_setting(run.settings.get(key, 'unset'))}" for key in sorted(varied_keys[_get_row_key(run)])]
        for run in runs
    ]
    for name, identifiers in (
        ("data", [run.data_checksum[-8:] for run in runs]),
        ("code", [run.source_checksum[-8:] for run in runs]),
        ("directory", [run.relative_path for run in runs]),
    ):
        cell_keys = [(_get_row_key(run), run.dataset, *label) for run, label in zip(runs, labels, strict=True)]
        identifier_counts = Counter(key for key, _ in set(zip(cell_keys, identifiers, strict=True)))
        for key, label, identifier in zip(cell_keys, labels, identifiers, strict=True):
            if identifier_counts[key] > 1:
                label.append(f"{name} {identifier}")
    return ["" if run.reference else ", ".join(label) for run, label in zip(runs, labels, strict=True)]


def find_differing_settings(runs: Sequence[ReportedRun]) -> set[str]:
    keys = {key for run in runs for key in run.settings}
    return {key for key in keys if any(run.settings.get(key, ...) != runs[0].settings.get(key, ...) for run in runs)}


def _get_row_key(run: ReportedRun) -> tuple[Any, ...]:
    return run.method, run.selection, run.imported, run.scoring


def _is_scaling_part_of_grid(runs: Sequence[ReportedRun]) -> bool:
    """Return whether scalings differ only because a data set adds alternatives to a method's grid search."""
    scalings = [run.settings.get(_SCALING) for run in runs]
    if len({_format_setting(scaling[0] if isinstance(scaling, list) else scaling) for scaling in scalings}) > 1:
        return False
    return not any(find_differing_settings(pair) - {"cv.repeats"} == {_SCALING} for pair in combinations(runs, 2))


def _format_setting(value: Any) -> str:
    if not isinstance(value, str):
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    is_absolute_path = re.match(r"/|[A-Za-z]:\\", value)
    return "/".join(re.split(r"[/\\]", value)[1:][-2:]) if is_absolute_path else value
