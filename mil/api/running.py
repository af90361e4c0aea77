"""Evaluation with a stored record of failures, and formatting of fold warnings."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mil.evaluation import Result, Run, evaluate
from mil.evaluation.results import store
from mil.exceptions import InputError

_MAX_WARNINGS = 5


def evaluate_and_record_failure(
    run: Run, results_dir: Path, progress: Callable[[int, int], None], **resources: Any
) -> Result:
    """Call `evaluate`, and store a failure for the report unless the error preceded the first fold."""
    started = False

    def report_progress(done: int, total: int) -> None:
        nonlocal started
        started = True
        progress(done, total)

    try:
        return evaluate(run, results_dir, progress=report_progress, **resources)
    except Exception as error:
        if started:
            _record_failure(run, results_dir, error)
        raise


def format_fold_warnings(summary: Mapping[str, Any]) -> list[str]:
    """Return the most frequent warnings of a run's folds, with their counts."""
    counts = Counter(summary["warnings"])
    fold_count = summary["repeats"] * summary["folds"]
    messages = [f"in {count} of {fold_count} folds: {message}" for message, count in counts.most_common(_MAX_WARNINGS)]
    if len(counts) > _MAX_WARNINGS:
        messages.append(f"summary.json lists {len(counts) - _MAX_WARNINGS} more.")
    return messages


def _record_failure(run: Run, results_dir: Path, error: Exception) -> None:
    failure = {
        "dataset": run.data.name,
        "method": run.method.name,
        "selection": run.protocol.selection,
        "config": run.config(),
        "data_checksum": run.data_checksum,  # distinguishes a benchmark from a user file of the same name
        "error": str(error),
        "command": run.command,
        "experiment": run.experiment,
    }
    try:
        store.write_failure(run.folder(results_dir), failure)
    except (OSError, InputError) as write_error:  # such as a full disk; must not mask the original error
        warnings.warn(f"The failure could not be stored for the report: {write_error}", stacklevel=2)
