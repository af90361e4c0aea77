"""The CSV tables of a run, from fold records that have one candidate each."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mil.data.dataset import Dataset
from mil.evaluation.metrics.definitions import METRICS
from mil.evaluation.record import INSTANCE_OUTPUTS, Columns, FoldRecord, concatenate_outputs
from mil.evaluation.results.store import CsvContent
from mil.utils.files import ROW_BLOCK_SIZE

if TYPE_CHECKING:
    from mil.evaluation.targets import Target

_ROUNDED_PREFIXES = ("score", "probability")
# A user column with one of these names gets the prefix `source_`.
_RESERVED_COLUMNS = {"dataset", "method", "repeat", "fold", "bag", "instance", "instance_id", "source_row", "x", "y"}
_RESERVED_COLUMNS |= {"label", "score", "predicted", "rank", "witness"}


def build_tables(
    records: Sequence[FoldRecord], target: Target, datasets: Sequence[Dataset] = ()
) -> dict[str, CsvContent]:
    """Return the header and rows by file name. `datasets`, one or one per repeat, supply instance metadata."""
    tables = {"predictions.csv": _build_table(records, partial(_get_bag_columns, target=target))}
    if with_instances := [record for record in records if record.outputs.keys() & INSTANCE_OUTPUTS]:
        get_columns = partial(_get_instance_columns, target=target, datasets=datasets)
        tables["instances.csv"] = _build_table(with_instances, get_columns)
    rows = [_build_fold_row(record, target) for record in records]
    header = list(dict.fromkeys(name for row in rows for name in row))
    return tables | {"folds.csv": (header, [list(map(row.get, header)) for row in rows])}


def number_instances(sizes: np.ndarray) -> np.ndarray:
    """Return each instance's 1-based position in its bag."""
    return np.concatenate([np.arange(1, size + 1) for size in sizes])


def repeat_bag_values(values: Any, sizes: np.ndarray) -> np.ndarray:
    """Repeat one value per bag for each instance. Strings become objects, which share their memory."""
    values = np.asarray(values)
    return np.repeat(values.astype(object) if values.dtype.kind == "U" else values, sizes)


def describe_instances(data: Dataset, bags: Sequence[int] | np.ndarray) -> Columns:
    """Return the ids, source rows, coordinates and non-feature columns of the instances of `bags`."""
    columns = {"instance_id": data.instance_ids, "source_row": data.source_rows}
    if data.coords is not None:
        columns["x"] = [coords[:, 0] for coords in data.coords]
        columns["y"] = [coords[:, 1] for coords in data.coords]
    for name, parts in data.instance_columns.items():
        columns[f"source_{name}" if name in _RESERVED_COLUMNS else name] = parts
    return {name: np.concatenate([parts[bag] for bag in bags]) for name, parts in columns.items() if parts is not None}


def _get_bag_columns(record: FoldRecord, target: Target) -> Columns:
    outputs = concatenate_outputs([record], record.outputs.keys() - INSTANCE_OUTPUTS)
    return {"bag": record.truth["bag"]} | target.get_result_columns(record.truth["label"], outputs)


def _get_instance_columns(record: FoldRecord, target: Target, datasets: Sequence[Dataset]) -> Columns:
    sizes = record.truth["size"]
    metadata = describe_instances(datasets[record.repeat % len(datasets)], record.truth["index"]) if datasets else {}
    columns = {
        "bag": repeat_bag_values(record.truth["bag"], sizes),
        "instance": metadata.get("instance_id", number_instances(sizes)),
    }
    if "instance_label" in record.truth:
        columns["label"] = record.truth["instance_label"]
    outputs = {key: record.outputs[key][0] for key in INSTANCE_OUTPUTS if key in record.outputs}
    for name in ("score", "predicted"):
        if f"instance_{name}" in outputs:
            columns[name] = outputs[f"instance_{name}"]
    return columns | metadata | target.get_extra_instance_columns(outputs)


def _build_table(records: Sequence[FoldRecord], get_columns: Callable[[FoldRecord], Columns]) -> CsvContent:
    def iterate_rows() -> Iterator[tuple[Any, ...]]:
        for record in records:
            table = get_columns(record)
            for start in range(0, len(table["bag"]), ROW_BLOCK_SIZE):
                cells = [_convert_cells(name, values[start : start + ROW_BLOCK_SIZE]) for name, values in table.items()]
                yield from ((record.repeat, record.fold, *row) for row in zip(*cells, strict=True))

    return ["repeat", "fold", *get_columns(records[0])], iterate_rows()


def _convert_cells(name: str, values: np.ndarray) -> list[Any]:
    if name.startswith(_ROUNDED_PREFIXES) and values.dtype.kind == "f":
        return [float(f"{value:.7g}") for value in values.tolist()]
    return values.tolist()


def _build_fold_row(record: FoldRecord, target: Target) -> dict[str, Any]:
    metadata = record.candidates[0]
    metric = target.default_scoring
    score = target.compute_metric(metric, record.truth["label"], concatenate_outputs([record]))
    row = {
        "repeat": record.repeat,
        "fold": record.fold,
        "n_train": record.n_train,
        "n_test": len(record.truth["label"]),
        metric: None if np.isnan(score) else METRICS[metric].round(score, 6),
        "witness_rate": None if metadata["witness_rate"] is None else round(metadata["witness_rate"], 6),
        "converged": metadata["converged"],
        "seconds": round(record.seconds, 3),
        "parameters": json.dumps(metadata["parameters"]),
    }
    if interval := metadata.get("witness_rate_interval"):
        row["witness_rate_low"], row["witness_rate_high"] = (round(limit, 6) for limit in interval)
        row["true_witness_rate"] = record.true_witness_rate and round(record.true_witness_rate, 6)
    if "thresholds" in metadata:
        row["thresholds"] = json.dumps(metadata["thresholds"])
    return row
