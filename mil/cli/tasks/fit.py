"""`task=fit`: select parameters, fit on all bags except a predefined test part, and save the model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mil.api.fitting import check_fittable, fit_model
from mil.api.job import Job
from mil.cli.tasks._outputs import check_output
from mil.cli.terminal import load_and_log_notes, out, print_grid, print_warnings
from mil.data import Dataset
from mil.evaluation.metrics.definitions import METRICS
from mil.persistence.file import save_model
from mil.persistence.model import Model

_STORED_OPTION_SUFFIXES = ("_column", "_columns", "variable", "transpose", "group_pattern", "keep_padding")


def run(job: Job) -> None:
    path = job.get_path("model", "model.mil")
    method = job.build_method()
    protocol = job.build_protocol()
    check_fittable(method, protocol)
    check_output(job, "model", path)
    data = load_and_log_notes(job, on_open=job.check_memory)
    print_grid(method, protocol)
    with print_warnings():
        model = fit_model(data, method, protocol, job.get_resources()["memory_gb"], out.print)
    save_model(replace(model, reading=_get_stored_options(job, data)), path, overwrite=job.overwrite)
    _print_selection(model, scaling_was_searched=len(protocol.scalings) > 1)
    _print_quality(model)
    out.print(f"Model: {path}")


def _get_stored_options(job: Job, data: Dataset) -> dict[str, Any]:
    """Return the reader options that also apply to new data: column roles, but not format, sheet or encoding."""
    options = job.config["dataset"]
    reading = {
        key: value for key, value in options.items() if key.endswith(_STORED_OPTION_SUFFIXES) and value is not None
    }
    if data.outcome is not None:  # such a model has no positive label of its own
        reading["positive_label"] = options.get("positive_label")
    is_directory = options.get("path") is not None and not Path(str(options["path"])).expanduser().is_file()
    return reading | {"one_bag": True} if is_directory else reading


def _print_selection(model: Model, scaling_was_searched: bool) -> None:
    assert model.scaler is not None and model.training is not None
    scaling = f"scaling={model.scaler.method}"
    chosen = [scaling] if scaling_was_searched else []
    chosen += [f"{name.replace('__', '.')}={value}" for name, value in model.parameters.items()]
    if chosen:
        out.print(f"Chosen: {', '.join(chosen)}.")
    else:
        out.print("Every parameter has one value, so there is nothing to choose.")
    estimator_count = len(model.estimators)
    each = f", once for each of {estimator_count} classes against the rest" if estimator_count > 1 else ""
    out.print(f"Fitted {model.name} on {len(model.training.bags):,} bags, with {scaling}{each}.")
    if model.imputer:
        out.print(f"The model fills a missing value with its feature's {model.imputer.method} in these bags.")


def _print_quality(model: Model) -> None:
    for metric, value in model.held_out.items():
        out.print(
            f"Held-out {METRICS[metric].label}: {value:.3f}. These bags also guided parameter selection, so it is "
            "slightly optimistic. task=evaluate gives an unbiased estimate."
        )
    headings = [f"For {name!r}: " for name in model.classes_.tolist()] if len(model.estimators) > 1 else [""]
    for heading, estimator in zip(headings, model.estimators, strict=True):
        for message in (_format_witness_rate(estimator), _format_member_weights(estimator)):
            if message:
                out.print(heading + message)


def _format_witness_rate(estimator: Any) -> str | None:
    from mil.methods.base.baselines import is_rate_determined  # imports scikit-learn

    rate = getattr(estimator, "witness_rate_", None)
    interval = getattr(estimator, "witness_rate_interval_", None)
    if interval is None:
        return None if rate is None else f"{_format_rate_estimate(rate)}."
    limits = "{:.1f} to {:.1f} %".format(*(100 * limit for limit in interval))
    if rate is None or not is_rate_determined(*interval):
        return f"These bags do not determine the witness rate. Its 95 % interval is {limits}."
    return f"{_format_rate_estimate(rate)} (the witness rate's 95 % interval: {limits})."


def _format_rate_estimate(rate: float) -> str:
    return f"By its estimate, {100 * rate:.1f} % of the instances in positive bags are witnesses"


def _format_member_weights(estimator: Any) -> str | None:
    weights = getattr(estimator, "weights_", None)
    if not isinstance(weights, dict) or not all(isinstance(weight, float) for weight in weights.values()):
        return None  # a network's weights_ are arrays
    members = sorted(weights, key=lambda member: -weights[member])
    return f"The members' weights: {', '.join(f'{member} {weights[member]:.2f}' for member in members)}."
