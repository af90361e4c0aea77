"""The settings of a report: which runs it shows, their order and labels, and the metric that compares them."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from mil.evaluation.metrics.definitions import METRICS
from mil.exceptions import InputError
from mil.report.metadata import published
from mil.report.metadata.datasets import get_dataset_label, get_entry_name, get_task_label
from mil.report.metadata.methods import MethodInfo, get_method_info, load_builtin_methods
from mil.report.results.loading import RunProblem
from mil.report.results.reported_run import ReportedRun


@dataclass(frozen=True)
class ReportOptions:
    """The parameters of `build_report`. An empty list selects everything."""

    methods: Sequence[str] = ()
    datasets: Sequence[str] = ()
    names: Mapping[str, str] = field(default_factory=dict)
    reference: bool = False
    scoring: str | None = None

    @classmethod
    def from_settings(
        cls, methods: Any = None, datasets: Any = None, names: Any = None, reference: Any = False, scoring: Any = None
    ) -> Self:
        if not isinstance(reference, bool):
            raise InputError(f"report.reference must be true or false; got {reference!r}.")
        names = {} if names is None else names
        if not isinstance(names, Mapping) or not all(map(_is_name, names.values())):
            raise InputError(f"report.names maps names to labels, as in 'report.names.mine=My net'; got {names!r}.")
        metrics = [name for name, metric in METRICS.items() if metric.is_bag_level]
        if scoring is not None and scoring not in metrics:
            raise InputError(f"Unknown scoring {scoring!r}. Valid values: {', '.join(metrics)}.")
        labels = {str(name): str(label) for name, label in names.items()}
        return cls(_parse_names("methods", methods), _parse_names("datasets", datasets), labels, reference, scoring)

    @property
    def is_custom(self) -> bool:
        """Whether the user selected the content, in which case the paper's illustrations are omitted."""
        return bool(self.methods or self.datasets or self.reference)

    def get_method_info(self, method: str, info: MethodInfo | None = None) -> MethodInfo:
        info = info or get_method_info(method)
        return replace(info, label=self.names[method], origin="") if method in self.names else info

    def get_dataset_label(self, dataset: str) -> str:
        return self.names.get(dataset, get_dataset_label(dataset))

    def get_task_label(self, dataset: str) -> str:
        return self.names.get(dataset, get_task_label(dataset))

    def get_method_position(self, method: str) -> tuple[float, str]:
        return (self.methods.index(method), "") if method in self.methods else (get_method_info(method).order, method)

    def get_dataset_position(self, dataset: str) -> int:
        """Return the index of a data set or its catalogue entry in `datasets`, or the length of that list."""
        indices = (self.datasets.index(name) for name in (dataset, get_entry_name(dataset)) if name in self.datasets)
        return next(indices, len(self.datasets))

    def includes_dataset(self, dataset: str) -> bool:
        return not self.datasets or self.get_dataset_position(dataset) < len(self.datasets)

    def includes_method(self, method: str) -> bool:
        return not self.methods or method in self.methods

    def filter_runs(
        self, runs: list[ReportedRun], problems: list[RunProblem]
    ) -> tuple[list[ReportedRun], list[RunProblem]]:
        """Return the selected runs and problems. A setting that matches nothing raises InputError."""
        entries: list[ReportedRun | RunProblem] = [*runs, *(problem for problem in problems if problem.dataset)]
        all_datasets = {entry.dataset for entry in entries}
        self._check_names("datasets", self.datasets, all_datasets | set(map(get_entry_name, all_datasets)))
        datasets = set(filter(self.includes_dataset, all_datasets))
        builtin_methods = load_builtin_methods()
        methods = {entry.method for entry in entries if entry.dataset in datasets}
        methods |= {name for name in builtin_methods for dataset in datasets if published.find_result(dataset, name)}
        self._check_names("methods", self.methods, methods)
        self._check_names("names", self.names, {*builtin_methods, *all_datasets, *(entry.method for entry in entries)})

        def is_selected(entry: ReportedRun | RunProblem) -> bool:
            return not entry.dataset or (entry.dataset in datasets and self.includes_method(entry.method))

        runs = [run for run in runs if is_selected(run)]
        problems = [problem for problem in problems if is_selected(problem)]
        if self.methods and not runs and not problems:
            raise InputError(f"None of report.methods has a run on the selected data sets.{self._reference_hint}")
        self._check_scoring(runs)
        return runs, problems

    def format_command(self, results_dir: Path) -> str:
        """Return the shell command that builds this report, with a relative path if possible."""
        absolute = results_dir.resolve()
        path = absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else results_dir
        arguments = [f"results_dir={_quote_for_hydra(path.as_posix())}"]
        if self.scoring:
            arguments.append(f"scoring={self.scoring}")
        if self.reference:
            arguments.append("report.reference=true")
        for key, names in (("methods", self.methods), ("datasets", self.datasets)):
            if names:
                arguments.append(f"report.{key}=[{','.join(map(_quote_for_hydra, names))}]")
        if self.names:
            pairs = (f"{name}:{_quote_for_hydra(label)}" for name, label in self.names.items())
            arguments.append(f"report.names={{{','.join(pairs)}}}")
        return shlex.join(["milbench", "task=report", *arguments])

    @property
    def _reference_hint(self) -> str:
        return "" if self.reference else " report.reference=true adds the reference results."

    def _check_names(self, key: str, names: Iterable[str], valid_names: set[str]) -> None:
        if unknown := [name for name in names if name not in valid_names]:
            raise InputError(
                f"Unknown name {unknown[0]!r} in report.{key}: there are no results for it. "
                f"Valid names: {', '.join(sorted(valid_names))}.{self._reference_hint}"
            )

    def _check_scoring(self, runs: list[ReportedRun]) -> None:
        """Require `scoring` in some run, and then in all runs with the same kind of target."""
        if self.scoring is None or not runs:
            return
        main_metrics = {run.main_metric for run in runs if self.scoring in run.mean}
        if not main_metrics:
            metrics = dict.fromkeys(metric for run in runs for metric in run.mean if METRICS[metric].is_bag_level)
            raise InputError(f"No run has the metric scoring={self.scoring}. Valid values: {', '.join(metrics)}.")
        for run in runs:
            if run.main_metric in main_metrics and self.scoring not in run.mean:
                raise InputError(
                    f"{run.method} on {run.dataset} has no value for scoring={self.scoring}. "
                    "Exclude it with report.methods or report.datasets."
                )


def _quote_for_hydra(text: str) -> str:
    return text if re.fullmatch(r"[\w./-]+", text, re.ASCII) else '"' + text.replace('"', '\\"') + '"'


def _is_name(value: Any) -> bool:
    return isinstance(value, str | int | float) and bool(str(value).strip())


def _parse_names(key: str, value: Any) -> list[str]:
    if value is None:
        return []
    values = [value] if _is_name(value) else value
    if not (isinstance(values, Sequence) and values and all(map(_is_name, values))):
        raise InputError(f"report.{key} must list at least one name, as in 'report.{key}=[a,b]'; got {value!r}.")
    return list(dict.fromkeys(map(str, values)))
