"""`task=folds`: export the test bags of each fold, and optionally the bags, for another program."""

from pathlib import Path

import numpy as np
from scipy import sparse

from mil.api.job import Job
from mil.cli.tasks._outputs import check_output
from mil.cli.terminal import load_and_log_notes, out, warn
from mil.data import Dataset
from mil.evaluation.importing import list_outer_folds
from mil.exceptions import InputError
from mil.utils.files import write_csv
from mil.utils.memory import check_available_memory
from mil.utils.output_files import write_output


def run(job: Job) -> None:
    output = job.get_path("output", "folds.csv")
    npz = None if job.config.get("bags") is None else job.get_path("bags", "bags.npz")
    if npz is not None and npz.suffix != ".npz":
        raise InputError(f"bags must name a file that ends in .npz, not {npz}.")
    if output.suffix == ".npz":
        raise InputError(f"output is the table of folds, such as folds.csv. For the bags, add bags={output}.")
    check_output(job, "output", output)
    planned = job.build_run(load_and_log_notes(job))
    samples = planned.samples()
    folds = list_outer_folds(samples, planned.protocol)

    bag_files = {}
    if npz is not None:  # generated data sets are redrawn for each repeat
        bag_files = {npz.with_stem(f"{npz.stem}_{k}") if len(samples) > 1 else npz: s for k, s in enumerate(samples)}
    for path in bag_files:
        check_output(job, "bags", path)
    for path, data in bag_files.items():
        _write_bags(path, data, job.overwrite)
    with write_output(output, job.overwrite) as temporary_path:
        write_csv(
            temporary_path, ["repeat", "fold", "bag"], ((f.repeat, f.number, bag) for f in folds for bag in f.bags)
        )

    out.print(f"Wrote the test bags of {len(folds)} folds to {output}. Each fold trains on all other bags.")
    if planned.data.multiclass:
        warn("task=import takes only two classes. For one against the rest, set dataset.positive_label=LABEL.")
    if unused := max(len(f.data.bags) - f.n_train - len(f.bags) for f in folds):
        warn(f"milbench's own runs train on up to {unused} bags fewer than that, as these splits set some aside.")
    if bag_files:
        last_file = f" to {[*bag_files][-1]}, one file per repeat" if len(bag_files) > 1 else ""
        missing_values = " and with NaN for a missing value" if planned.data.impute else ""
        out.print(f"Wrote the bags, unscaled{missing_values}, to {next(iter(bag_files))}{last_file}.")


def _write_bags(path: Path, data: Dataset, overwrite: bool) -> None:
    """Write the bags without instance labels, which only metrics may use."""
    sizes = [bag.shape[0] for bag in data.bags]
    check_available_memory(16 * sum(sizes) * data.bags[0].shape[1], f"Writing {path}", "leave out bags=")
    arrays = {
        "X": np.vstack([bag.toarray() if sparse.issparse(bag) else bag for bag in data.bags]),
        "bag_sizes": np.array(sizes),
        "bag_ids": np.array([str(bag) for bag in data.bag_ids]),
        "labels": data.y,
    }
    named = {"groups": data.groups, "feature_names": data.feature_names, "split": data.split}
    for name, texts in (named | {"classes": data.classes if data.multiclass else data.label_names}).items():
        if texts is not None:
            arrays[name] = np.array([str(text) for text in texts])
    with write_output(path, overwrite) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
