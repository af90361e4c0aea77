"""Stored runs as a DataFrame."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mil.evaluation.metrics.definitions import METRICS
from mil.evaluation.results.loading import describe_error, load_tables
from mil.evaluation.results.schema import PARSE_ERRORS, DirectoryTables
from mil.evaluation.results.store import read_summary
from mil.exceptions import InputError
from mil.report.metadata.methods import format_method_label
from mil.report.results.reference import find_runs_on_same_folds, load_reference_runs
from mil.report.results.reported_run import ReportedRun


def reference_results() -> pd.DataFrame:
    """Return the reference results that ship with milbench. Nothing is fitted or downloaded.

    Returns
    -------
    pandas.DataFrame
        One row per run. `collection` is its directory in the project's `results/`. It is followed by `dataset`,
        `method`, `label`, `selection`, `repeats` and `folds`; each metric's `_mean` and `_std` over the repeats, as
        fractions; `cpu_seconds`, `converged`, and the `command` that reproduces the run. If `optimistic` or `oracle`
        is true, the test folds influenced the result. `scoring` is the metric of parameter selection.

    Examples
    --------
    >>> import mil
    >>> table = mil.reference_results().query("collection == 'paper' and selection == 'nested'")
    >>> accuracy = table.pivot(index="method", columns="dataset", values="accuracy_mean")
    >>> bool(accuracy.loc["svrsvm", "musk1"] > 0.5)
    True
    """
    return _make_frame(load_reference_runs())


def load_run_frame(directories: Iterable[Path], reference: bool = False) -> pd.DataFrame:
    """Return one row per run directory, with the columns of `mil.reference_results` and an empty `collection`.

    With `reference`, the reference runs on the same data and folds follow.
    """
    runs = []
    for directory in map(Path, directories):
        path = directory / "summary.json"
        try:
            runs.append(load_tables(ReportedRun.parse(read_summary(path), directory, "", DirectoryTables(directory))))
        except PARSE_ERRORS as error:
            raise InputError(f"{path}: {describe_error(path, error)}") from error
    return _make_frame(runs + find_runs_on_same_folds(runs) if reference else runs)


def _make_frame(runs: Sequence[ReportedRun]) -> pd.DataFrame:
    rows = []
    for run in runs:
        row: dict[str, Any] = {
            "collection": run.reference,
            "dataset": run.summary["dataset"],
            "method": run.summary["method"],
            "label": format_method_label(run.about, run.departure, run.oracle, run.imported, run.scoring),
            "selection": run.selection,
            "repeats": run.repeats,
            "folds": run.folds_per_repeat,
        }
        for metric in METRICS:
            row[f"{metric}_mean"] = run.mean.get(metric, math.nan)
            row[f"{metric}_std"] = run.std.get(metric, math.nan)
        row |= {
            "cpu_seconds": run.cpu_seconds,
            "converged": run.converged,
            "optimistic": run.selection == "best_of_grid",
            "oracle": run.oracle,
            "command": run.command,
            "scoring": run.scoring or run.main_metric,
        }
        rows.append(row)
    return pd.DataFrame(rows)
