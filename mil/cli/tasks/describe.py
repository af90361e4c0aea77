"""`task=describe`: summary statistics and a plot of a data set."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from mil.api.job import Job
from mil.cli.diagnostics import print_shortcuts, suppress_shortcut_warnings
from mil.cli.tasks._outputs import check_output
from mil.cli.terminal import load_and_log_notes, load_with_progress, log_notes, out, warn
from mil.data import Dataset
from mil.exceptions import DataError
from mil.report.description.facts import describe


def run(job: Job) -> None:
    data = _load_data(job)
    path = _get_plot_path(job, data)
    with suppress_shortcut_warnings():
        description = describe(data, plot=path, overwrite=job.overwrite)
    out.print(f"\n{description.headline}", style="bold")
    out.print("\n".join(description.format_facts()))
    print_shortcuts(description.shortcuts)
    out.print(f"Plot: {path}")


def _load_data(job: Job) -> Dataset:
    """Load the data, even if missing labels or values make it unusable for training."""
    try:
        return load_and_log_notes(job)
    except DataError as error:
        if job.config["dataset"]["name"] != "file":
            raise
        # Prefer an attempt that keeps the stricter label checks.
        attempts = (True, False) if "dataset.impute" in str(error) else (False,)
        for require_labels in attempts:
            with suppress(DataError):
                data = log_notes(partial(_load_with_missing_values, job, require_labels))
                warn(f"Not ready for training: {error}")
                return data
        raise


def _load_with_missing_values(job: Job, require_labels: bool) -> Dataset:
    data = load_with_progress(job, require_labels=require_labels, impute=job.config["dataset"].get("impute") or "mean")
    data.notes = [note for note in data.notes if "to be filled" not in note]  # the description counts them
    return data


def _get_plot_path(job: Job, data: Dataset) -> Path:
    if job.config["output"] is None:
        key = "results_dir"
        path = job.results_dir / "describe"
    else:
        key = "output"
        path = job.get_path("output", "plot.png")
    if path.is_dir() or not path.suffix:
        path /= re.sub(r"[^\w.-]+", "_", data.name) + ".png"
    check_output(job, key, path)
    return path
