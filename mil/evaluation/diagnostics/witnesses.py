"""The highest-scoring out-of-fold instances of a run."""

from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from mil.data.dataset import Dataset
from mil.evaluation.metrics.definitions import check_rate
from mil.evaluation.record import FoldRecord

_MAX_WITNESSES_PER_CLASS = 10


class TopWitness(NamedTuple):
    """A bag's highest-scoring instance. `witness` is None if the method does not label instances.

    `probability` is the bag's, for the predicted class. `columns` holds the instance's non-feature values.
    """

    bag: str
    label: str
    predicted: str
    instance: str
    x: float | None
    y: float | None
    score: float
    witness: bool | None
    probability: float | None = None
    columns: Mapping[str, str] = {}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> TopWitness:
        return cls(
            bag=str(stored["bag"]),
            label=str(stored["label"]),
            predicted=str(stored["predicted"]),
            instance=str(stored["instance"]),
            x=float(stored["x"]) if "x" in stored else None,
            y=float(stored["y"]) if "y" in stored else None,
            score=float(stored["score"]),
            witness=None if stored["witness"] is None else bool(stored["witness"]),
            probability=check_rate(stored["probability"]) if "probability" in stored else None,
            columns={str(name): str(cell) for name, cell in dict(stored.get("columns", {})).items()},
        )


def find_top_witnesses(records: Sequence[FoldRecord], data: Dataset, codes: Sequence[int]) -> list[dict[str, Any]]:
    """For each class, rank the top instances of the bags predicted as that class. Returns `TopWitness` dicts."""
    scored = [record for record in records if "instance_score" in record.outputs]
    top_witnesses = []
    for column, code in enumerate(codes):
        witnesses = [witness for record in scored for witness in _iterate_top_instances(record, data, code, column)]
        witnesses.sort(key=itemgetter("score"), reverse=True)
        top_witnesses += witnesses[:_MAX_WITNESSES_PER_CLASS]
    return top_witnesses


def _iterate_top_instances(record: FoldRecord, data: Dataset, code: int, column: int) -> Iterator[dict[str, Any]]:
    import pandas as pd  # slow to import, and not needed to display a stored run

    outputs = {key: rows[0] for key, rows in record.outputs.items()}
    offsets = np.cumsum([0, *record.truth["size"]])
    predicted = str(data.classes[code])
    for row in np.flatnonzero(outputs["predicted"] == code):
        bag = record.truth["index"][row]
        position = int(outputs["instance_score"][offsets[row] : offsets[row + 1]].argmax())
        instance = offsets[row] + position
        witness: dict[str, Any] = {"predicted": predicted, "bag": str(data.bag_ids[bag])}
        witness["label"] = str(np.asarray(data.labels)[bag])
        witness["instance"] = str(position + 1 if data.instance_ids is None else data.instance_ids[bag][position])
        if data.coords is not None:
            witness["x"], witness["y"] = data.coords[bag][position].tolist()
        if cells := {name: values[bag][position] for name, values in data.instance_columns.items()}:
            witness["columns"] = {name: "" if pd.isna(cell) else str(cell) for name, cell in cells.items()}
        witness["score"] = float(f"{outputs['instance_score'][instance]:.7g}")
        witness["witness"] = bool(outputs["instance_predicted"][instance]) if "instance_predicted" in outputs else None
        if "probability" in outputs:
            witness["probability"] = round(float(np.ravel(outputs["probability"][row])[column]), 6)
        yield witness
