"""A stored run as validated values, in the form that the report, the reference results and the scripts read."""

import csv
import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

from mil.evaluation.components import is_named_steps
from mil.evaluation.metrics.definitions import METRICS
from mil.evaluation.results.store import MODIFIED_SUMMARY, is_modified, verify_tables
from mil.migrations.results import migrate_summary

# Raised while parsing a malformed file. InputError is a ValueError.
PARSE_ERRORS = (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError, csv.Error)
_SPLIT_INDEPENDENT_KEYS = {"cv.repeats", "cv.inner_folds", "cv.one_pass"}


class TableSource(Protocol):
    """A run's CSV files, in its directory or in a collection."""

    def __contains__(self, name: str) -> bool: ...

    def read_text(self, name: str) -> str: ...

    def verify_checksums(self, summary: dict[str, Any]) -> dict[str, str]:
        """Return an error message, by file name, for each table that does not match its checksum in `summary`."""


@dataclass(frozen=True)
class DirectoryTables:
    directory: Path

    def __contains__(self, name: str) -> bool:
        return (self.directory / name).exists()

    def read_text(self, name: str) -> str:
        return (self.directory / name).read_bytes().decode()

    def verify_checksums(self, summary: dict[str, Any]) -> dict[str, str]:
        return verify_tables(self.directory, summary)


@dataclass(frozen=True)
class StoredFold:
    """A row of `folds.csv`. `score` is the main metric, or None if that is undefined on the fold."""

    score: float | None
    n_train: int
    n_test: int


@dataclass(eq=False)
class StoredRun:
    """A finished run. docs/results.md describes the fields that come from `summary.json`.

    Attributes
    ----------
    directory, relative_path
        The run's directory, which need not exist for a run in a collection; and its path within the results.
    summary : dict
        The content of `summary.json`, migrated to the current format.
    main_metric : str
        The first metric of its target.
    scoring : str
        The selection metric; empty if it is the main metric.
    settings : dict
        The config, with dotted keys.
    table_errors : dict
        An error message for each table that must not be read.
    folds : dict
        By (repeat, fold). Filled by `loading.load_tables`.
    """

    summary: dict[str, Any]
    directory: Path
    relative_path: str
    tables: TableSource

    def __post_init__(self) -> None:
        summary = self.summary
        self.mean = {name: METRICS[name].check_value(value) for name, value in _get_statistics(summary, "mean")}
        self.std = {name: _check_non_negative(value, "deviation") for name, value in _get_statistics(summary, "std")}
        self.main_metric: str = next(iter(summary["per_repeat"]), "")
        if self.main_metric not in self.mean:
            raise ValueError("It contains no result.")
        self.settings = flatten_settings(summary["config"])
        scoring = str(self.settings.get("scoring") or "")
        self.scoring = "" if scoring == self.main_metric else scoring
        self.dataset = _get_text(summary, "dataset")
        self.method = _get_text(summary, "method")
        self.selection = _get_text(summary, "selection")
        self.experiment = str(summary["experiment"] or "")
        self.oracle = bool(summary["oracle"])
        self.imported = bool(summary.get("imported"))
        self.protocol = _get_text(summary, "protocol")
        self.repeats = _get_count(summary, "repeats")
        self.folds_per_repeat = _get_count(summary, "folds")
        self.per_repeat = {
            name: list(map(METRICS[name].check_value, values))
            for name, values in summary["per_repeat"].items()
            if name in METRICS and values and None not in values  # an incomplete list cannot be paired by repeat
        }
        fold_auc = summary.get("auc_within_folds")
        self.auc_within_folds = None if fold_auc is None else METRICS["auc"].check_value(fold_auc)
        self.notes = list(map(str, summary.get("notes", ())))
        self.data_notes = list(map(str, summary.get("data_notes", ())))
        self.converged = summary.get("converged") is not False  # None for an imported run
        self.warnings = {str(message): int(count) for message, count in summary.get("warnings", {}).items()}
        seconds = summary.get("cpu_seconds")
        self.cpu_seconds = None if seconds is None else _check_non_negative(seconds, "CPU time")
        self.command = str(summary["command"])
        self.data_checksum = str(summary["data_checksum"])
        self.source_checksum = str(summary.get("source_checksum", ""))
        self.fold_checksums = list(map(str, summary.get("fold_checksums", ())))
        self.table_errors: dict[str, str] = {}
        self.folds: dict[tuple[int, int], StoredFold] = {}

    @classmethod
    def parse(cls, summary: dict[str, Any], *fields: Any) -> Self:
        """Migrate and validate a stored summary. Raises one of `PARSE_ERRORS` if it is malformed or edited."""
        if is_modified(summary):
            raise ValueError(f"{MODIFIED_SUMMARY} Repeat the run's command to rebuild it.")
        return cls(migrate_summary(summary), *fields)

    def read_rows(self, name: str) -> list[dict[str, str]]:
        """Read one table. A pruned or corrupt table has no rows."""
        if name in self.table_errors or name not in self.tables:
            return []
        return list(parse_rows(self.tables.read_text(name)))

    def read_folds(self) -> dict[tuple[int, int], StoredFold]:
        """Read `folds.csv`. Raises ValueError if it is incomplete."""
        folds = {}
        for row in parse_rows(self.tables.read_text("folds.csv")):
            cell = row[self.main_metric]
            score = None if cell in ("", "nan") else METRICS[self.main_metric].check_value(cell)
            folds[int(row["repeat"]), int(row["fold"])] = StoredFold(score, int(row["n_train"]), int(row["n_test"]))
        if len(folds) != self.n_folds:
            raise ValueError(f"It lists {len(folds)} folds, but the run has {self.n_folds}.")
        return folds

    @property
    def n_folds(self) -> int:
        return self.repeats * self.folds_per_repeat

    @property
    def seconds_per_fold(self) -> float:
        return (self.cpu_seconds or 0) / self.n_folds

    @property
    def has_search_grid(self) -> bool:
        choices = (v for k, v in self.settings.items() if k.startswith("method.") or k == "dataset.scaling")
        return any(isinstance(values, list) and len(values) > 1 for values in choices)

    def find_shared_repeats(self, other: StoredRun) -> list[int]:
        """List the repeats in which both runs have the same test folds: by checksum, or else by settings."""
        if self.fold_checksums and other.fold_checksums and self.data_checksum == other.data_checksum:
            pairs = zip(self.fold_checksums, other.fold_checksums, strict=False)
            return [repeat for repeat, (first, second) in enumerate(pairs) if first == second]
        keys = {key for key in self.settings | other.settings if key.partition(".")[0] in ("seed", "cv")}
        differing = {key for key in keys if self.settings.get(key, ...) != other.settings.get(key, ...)}
        has_same_splits = self.data_checksum == other.data_checksum and differing <= _SPLIT_INDEPENDENT_KEYS
        return list(range(min(self.repeats, other.repeats))) if has_same_splits else []

    def has_same_folds(self, other: StoredRun) -> bool:
        """Return whether the runs share all repeats of the shorter one."""
        return len(self.find_shared_repeats(other)) == min(self.repeats, other.repeats)

    def get_paired_values(self, other: StoredRun, metric: str) -> tuple[list[float], list[float]]:
        first = self.per_repeat.get(metric, [])
        second = other.per_repeat.get(metric, [])
        shared = [repeat for repeat in self.find_shared_repeats(other) if repeat < min(len(first), len(second))]
        return [first[repeat] for repeat in shared], [second[repeat] for repeat in shared]


def parse_rows(text: str) -> csv.DictReader[str]:
    return csv.DictReader(io.StringIO(text, newline=""))


def flatten_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten a run's config without `dataset.gamma`, which takes effect only through `method.gamma`."""
    return {key: value for key, value in flatten_config(config).items() if key != "dataset.gamma"}


def flatten_config(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in config.items():
        if isinstance(value, dict) or is_named_steps(value):
            flat.update(flatten_config(dict(value), f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def _get_statistics(summary: dict[str, Any], suffix: str) -> list[tuple[str, Any]]:
    return [(name, value) for name in METRICS if (value := summary.get(f"{name}_{suffix}")) is not None]


def _get_text(summary: dict[str, Any], key: str) -> str:
    if not isinstance(summary[key], str):
        raise ValueError(f"Its {key} must be a string.")
    return summary[key]


def _get_count(summary: dict[str, Any], key: str) -> int:
    if int(summary[key]) < 1:
        raise ValueError(f"Its {key} must be at least 1.")
    return int(summary[key])


def _check_non_negative(value: Any, description: str) -> float:
    if not 0 <= value < math.inf:
        raise ValueError(f"{value!r} is not a valid {description}.")
    return value
