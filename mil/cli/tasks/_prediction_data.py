"""Reading data for a saved model, with the training file's column roles and feature order."""

from functools import partial
from typing import Any

from mil.api.job import Job
from mil.api.memory import check_prediction_memory
from mil.cli.terminal import load_and_log_notes, load_with_progress, log_notes, warn
from mil.data import Dataset
from mil.data.options import as_list
from mil.data.source import InapplicableOptionError
from mil.data.tables.labels import infer_label_options
from mil.exceptions import DataError
from mil.persistence.model import Model

# An option of task=predict replaces these options of task=fit, if the first of them was set.
_ALTERNATIVES = {
    "event_column": ("censored_column", "positive_label"),
    "censored_column": ("event_column", "positive_label"),
    "group_column": ("group_pattern",),
    "group_pattern": ("group_column",),
    "split_file": ("split_column",),
}


def load_prediction_data(model: Model, job: Job) -> Dataset:
    """Load the job's data, align it with `model`, and print the reader's notes."""
    options = job.config["dataset"]
    if options["name"] != "file":
        data = load_and_log_notes(job)
        _check_memory(model, job, data)
        return model.aligned(data)
    stored_options = model.target.read_options | infer_label_options(model.positive_label, model.labels) | model.reading
    replaced = {key for key, value in options.items() if value is not None}
    for option, alternatives in _ALTERNATIVES.items():
        if options.get(option) is not None and stored_options.get(alternatives[0]) is not None:
            replaced.update(alternatives)
    stored_options = {key: value for key, value in stored_options.items() if key not in replaced}
    if ignored := [*as_list(options.get("ignore_columns")), *as_list(model.reading.get("ignore_columns"))]:
        stored_options["ignore_columns"] = ignored
    try:
        return _read_aligned(model, job, stored_options)
    except DataError as error:
        # The stored options may not apply: column numbers shift without the labels, and the format may differ.
        try:
            return _read_aligned(model, job, model.target.read_options)
        except DataError:
            raise error from None


def _read_aligned(model: Model, job: Job, stored_options: dict[str, Any]) -> Dataset:
    """Read the data. Notes are printed only if it matches the model."""
    hints = {"feature_names": model.feature_names, "n_features": model.n_features_in_}
    on_open = partial(_check_memory, model, job)
    try:
        data = log_notes(
            lambda: model.aligned(load_with_progress(job, on_open, require_labels=False, **hints, **stored_options))
        )
    except InapplicableOptionError as error:
        # Label, group and ignored columns are optional in new data.
        columns = as_list(stored_options.get(error.option))
        if error.value not in columns:
            raise
        remaining = [] if error.option == "coordinate_columns" else [c for c in columns if c != error.value]
        return _read_aligned(model, job, stored_options | {error.option: remaining or None})
    _warn_of_unmerged_files(model, stored_options.get("bag_column") or job.config["dataset"].get("bag_column"))
    return data


def _warn_of_unmerged_files(model: Model, bag_column: Any) -> None:
    """A model fitted on whole patients may not transfer to single slides."""
    fitted_with = model.reading.get("bag_column")
    if bag_column is None and fitted_with is not None and model.reading.get("one_bag"):
        warn(
            f"The model's bags were made with dataset.bag_column={fitted_with}, and these are not. If several files "
            "should be one bag, give a table of them as dataset.labels, and set dataset.bag_column."
        )


def _check_memory(model: Model, job: Job, data: Dataset) -> None:
    check_prediction_memory(model, data, job.get_resources()["memory_gb"])
