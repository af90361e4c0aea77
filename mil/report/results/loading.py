"""Discovery and loading of stored runs. A run that cannot be used is returned as a RunProblem."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mil.evaluation.results import collection, store
from mil.evaluation.results.loading import describe_error, load_tables
from mil.evaluation.results.schema import PARSE_ERRORS, DirectoryTables, TableSource
from mil.exceptions import InputError
from mil.migrations.results import migrate_summary
from mil.report.metadata.datasets import resolve_dataset_name
from mil.report.metadata.methods import SELECTION_LABELS, resolve_method_name
from mil.report.results.reported_run import ReportedRun

_RUN_DIRECTORY = re.compile(rf".+-({'|'.join(SELECTION_LABELS)})-[0-9a-f]{{8}}")


@dataclass(frozen=True)
class RunProblem:
    """A run with the status "failed" or "unfinished", or an "unreadable" file. Unknown fields are empty."""

    relative_path: str
    status: str
    message: str
    dataset: str = ""
    method: str = ""
    selection: str = ""
    command: str = ""
    experiment: str = ""


def load_runs(
    results_dir: Path, required: bool = True, only: Iterable[Path] | None = None
) -> tuple[list[ReportedRun], list[RunProblem]]:
    """Load the run directories and collections under `results_dir`, or under the directories in `only`.

    If `required`, finding no results raises InputError.
    """
    if not results_dir.is_dir():
        raise InputError(f"{results_dir} is not a directory. Set results_dir to the directory of the stored runs.")
    loader = _RunLoader(results_dir)
    for directory, file_names in sorted(loader.walk([results_dir] if only is None else list(map(Path, only)))):
        loader.add_directory(directory, file_names)
    if required and not loader.runs and not loader.problems and not (results_dir / "illustrations.json").exists():
        raise InputError(
            f"There are no results under {results_dir}. Run an experiment first, "
            "such as `milbench dataset=musk1 method=svrsvm`, or set results_dir."
        )
    return sorted(loader.runs, key=lambda run: run.directory), loader.problems


def describe_unreadable(path: Path, results_dir: Path, error: Exception) -> RunProblem:
    return RunProblem(_get_relative_path(path, results_dir), "unreadable", describe_error(path, error))


@dataclass
class _RunLoader:
    results_dir: Path
    runs: list[ReportedRun] = field(default_factory=list)
    problems: list[RunProblem] = field(default_factory=list)

    def walk(self, roots: list[Path]) -> Iterator[tuple[Path, set[str]]]:
        """Yield each non-hidden directory once. Symbolic links are appended to `roots`, so direct paths come first."""
        visited = set()
        for root in roots:
            for directory, subdirectories, names in root.walk(
                on_error=lambda error: self._add_problem(Path(error.filename), "unreadable", error.strerror or "")
            ):
                if directory.resolve() in visited:
                    subdirectories.clear()
                    continue
                visited.add(directory.resolve())
                subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
                paths = sorted(directory / name for name in names if not name.startswith("."))
                roots += filter(Path.is_dir, paths)
                for path in paths:
                    if not path.exists():
                        self._add_problem(path, "unreadable", "The symbolic link cannot be followed.")
                yield directory, {path.name for path in paths if path.is_file()}

    def add_directory(self, directory: Path, file_names: set[str]) -> None:
        if collection.INDEX in file_names:
            with self._catch_unreadable(directory / collection.INDEX):
                for entry in collection.read_entries(directory):
                    if not (directory / entry.relative_path / "summary.json").exists():  # A rerun supersedes the entry.
                        self._add_run(entry.summary, directory / entry.relative_path, entry.tables)
        if "summary.json" in file_names:
            with self._catch_unreadable(directory / "summary.json"):
                self._add_run(store.read_summary(directory / "summary.json"), directory, DirectoryTables(directory))
        elif "failure.json" not in file_names and _is_run_directory(directory, file_names):
            self._add_problem(directory, "unfinished", "summary.json is missing. Rerun the command.")
        # A successful run deletes failure.json, so a failure next to a summary is the later attempt.
        if "failure.json" in file_names:
            with self._catch_unreadable(directory / "failure.json"):
                record = store.read_summary(directory / "failure.json")
                self._add_problem(directory, "failed", str(record["error"]), **_extract_identifiers(record))

    def _add_run(self, summary: dict[str, Any], directory: Path, tables: TableSource) -> None:
        with self._catch_unreadable(directory / "summary.json", summary):
            relative_path = _get_relative_path(directory, self.results_dir)
            run = load_tables(ReportedRun.parse(summary, directory, relative_path, tables))
            self.runs.append(run)
            for name, cause in run.table_errors.items():
                message = f"{cause} The run's command rebuilds it."
                self._add_problem(directory / name, "unreadable", message, command=run.command)

    def _add_problem(self, path: Path, status: str, message: str, **identifiers: str) -> None:
        self.problems.append(RunProblem(_get_relative_path(path, self.results_dir), status, message, **identifiers))

    @contextmanager
    def _catch_unreadable(self, path: Path, record: dict[str, Any] | None = None) -> Iterator[None]:
        """Record a corrupt file. If it still identifies its run, that table cell shows "unreadable"."""
        try:
            yield
        except PARSE_ERRORS as error:
            identifiers = {}
            with suppress(*PARSE_ERRORS):
                identifiers = _extract_identifiers(record or json.loads(path.read_text(encoding="utf-8")))
            self._add_problem(path, "unreadable", describe_error(path, error), **identifiers)


def _get_relative_path(path: Path, results_dir: Path) -> str:
    return (path.relative_to(results_dir) if path.is_relative_to(results_dir) else path).as_posix()


def _is_run_directory(directory: Path, file_names: set[str]) -> bool:
    if _RUN_DIRECTORY.fullmatch(directory.name):
        return True
    try:
        return "folds.csv" in file_names and (directory / "folds.csv").read_bytes().startswith(b"repeat,fold,n_train,")
    except OSError:
        return True


def _extract_identifiers(record: Mapping[str, Any]) -> dict[str, str]:
    return {
        "dataset": resolve_dataset_name(record),
        "method": resolve_method_name(record),
        "selection": str(record["selection"]),
        "command": str(record.get("command", "")),
        "experiment": str(migrate_summary(dict(record)).get("experiment") or ""),
    }
