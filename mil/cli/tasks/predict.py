"""`task=predict`: apply a saved model, and write its predictions, curves and heat maps."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from mil.api.job import Job
from mil.api.unseen_bags import get_unseen_indices
from mil.cli.diagnostics import print_diagnostics
from mil.cli.tasks._outputs import check_output
from mil.cli.tasks._prediction_data import load_prediction_data
from mil.cli.tasks._witness_outputs import WitnessOptions
from mil.cli.terminal import out, print_warnings, warn
from mil.data import Dataset
from mil.evaluation.components import import_object
from mil.evaluation.diagnostics.schema import Diagnostics
from mil.evaluation.metrics.definitions import METRICS
from mil.evaluation.record import Columns
from mil.exceptions import InputError
from mil.persistence.external import UntrustedError
from mil.persistence.file import load_model
from mil.persistence.model import Model
from mil.persistence.prediction import Prediction
from mil.utils.files import iterate_rows, write_csv
from mil.utils.output_files import remove_own_outputs, write_output


def run(job: Job) -> None:
    model_path = job.get_path("model", "model.mil")
    output = job.get_path("output", "predictions.csv")
    check_output(job, "output", output)
    if output.suffix.lower() in (".xlsx", ".xls", ".parquet", ".npz", ".tsv", ".json", ".mil"):
        raise InputError(f"Predictions are written as CSV. Use output={output.with_suffix('.csv')}.")
    instances = output.with_name(f"{output.stem}_instances.csv")
    curves = output.with_name(f"{output.stem}_curves.png")
    model = _load_trusted_model(job, model_path)
    if hasattr(model, "instance_scores"):
        check_output(job, "output", instances)
    threshold = _get_threshold(job, model)
    witness_options = WitnessOptions.from_job(job)
    data = _load_data(job, model)

    prediction = model.apply(data, label=witness_options.label)
    rule = ""
    if threshold is not None:
        prediction = prediction.at_threshold(threshold)
        rule = f": those with a score above {threshold:g}"
    out.print(f"{model.name} {model.target.describe_predictions(prediction.outputs)}{rule}.")
    diagnostics = _compute_diagnostics(model, prediction)
    draw = diagnostics and print_diagnostics(diagnostics, f"{model.name} on {data.name}")
    witness_outputs = witness_options.render(model, prediction, output)
    for path in [*([curves] if draw else []), *witness_outputs.files]:
        check_output(job, "output", path)

    remove_own_outputs([instances, curves])  # outputs of an earlier run must not be mistaken for this run's
    _write_table(output, prediction.bag_table(), job.overwrite)
    out.print(f"Bags: {output}")
    if prediction.has_instances:
        _write_table(instances, prediction.instance_table(), job.overwrite)
        out.print(f"Instances: {instances}")
    else:
        out.print(f"{model.name} scores whole bags only, so there is no instance file and no heat map.")
    if draw:
        with write_output(curves, job.overwrite) as temporary_path:
            temporary_path.write_bytes(draw())
        out.print(f"Curves: {curves}")
    witness_outputs.write(job.overwrite)


def _load_trusted_model(job: Job, path: Path) -> Model:
    """Load the model, trusting the classes of the method that the command line names."""
    trusted_names = job.config.get("trusted") or []
    external = {
        target: import_object(target) for target in job.build_method().targets() if not target.startswith("mil.")
    }
    trusted = [item if isinstance(item, type) else target for target, item in external.items()]
    try:
        model = load_model(path, [*trusted, *(trusted_names if isinstance(trusted_names, list) else [trusted_names])])
    except UntrustedError as error:
        raise InputError(
            f"{path} needs {', '.join(error.names)}, which would be imported and run. If you trust that "
            "code, pass the same `--config-dir DIRECTORY method=NAME` as for task=fit. For what the method's "
            f"YAML file does not name, add '+trusted=[{','.join(error.names)}]'."
        ) from error
    if "method" in job.overrides and not external and model.method and job.build_method().name != model.name:
        raise InputError(f"{job.overrides['method']} has no effect: {path} holds a model of {model.name}. Remove it.")
    return model


def _get_threshold(job: Job, model: Model) -> float | None:
    threshold = job.config.get("threshold")
    if threshold is None:
        return None
    if isinstance(threshold, bool) or not isinstance(threshold, int | float) or not math.isfinite(threshold):
        raise InputError(f"threshold must be a number: the score above which a bag is positive; got {threshold!r}.")
    if model.positive_label is None:
        raise InputError("threshold is for two classes, which this model does not have.")
    return threshold


def _load_data(job: Job, model: Model) -> Dataset:
    """Load the new bags. Missing values are imputed only with the model's statistics."""
    impute = job.config["dataset"].get("impute")
    if model.imputer and impute not in (None, model.imputer.method):
        raise InputError(f"dataset.impute={impute} has no effect: the model imputes the {model.imputer.method}.")
    if model.imputer and job.config["dataset"]["name"] == "file":
        job = replace(job, config=job.config | {"dataset": job.config["dataset"] | {"impute": model.imputer.method}})
    return load_prediction_data(model, job)


def _compute_diagnostics(model: Model, prediction: Prediction) -> Diagnostics | None:
    """Evaluate the predictions on the labelled bags that the model has not seen."""
    data = prediction.data
    if data.labels is None:
        return None
    with print_warnings():
        indices = get_unseen_indices(model, data, out.print)
    if not len(indices):
        return None
    try:
        truth = model.target.encode_new_data(data.take(indices), model.labels)
    except InputError as error:
        warn(f"No {METRICS[model.target.default_scoring].label}: {error}")
        return None
    diagnostics = truth.diagnose_predictions(
        {name: prediction.outputs[name][indices] for name in ("score", "predicted")}
    )
    if diagnostics.confusion:
        correct = round(np.trace(diagnostics.confusion))
        out.print(
            f"Accuracy against the given labels: {100 * correct / len(indices):.1f} % ({correct} of {len(indices)})."
        )
    return diagnostics


def _write_table(path: Path, table: Columns, overwrite: bool) -> None:
    with write_output(path, overwrite) as temporary_path:
        write_csv(temporary_path, list(table), iterate_rows(table.values()))
