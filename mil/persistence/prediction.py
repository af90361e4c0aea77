"""A model's outputs on a data set, as tables."""

from dataclasses import dataclass, replace

import numpy as np

from mil.bags import compute_offsets, get_bag_sizes
from mil.data.dataset import Dataset
from mil.evaluation.outputs import Outputs
from mil.evaluation.results.tables import Columns, describe_instances, number_instances, repeat_bag_values
from mil.evaluation.targets import Target


@dataclass(frozen=True)
class Prediction:
    """`outputs` uses the keys of an evaluation, with classes as integer codes."""

    data: Dataset
    target: Target
    outputs: Outputs

    @property
    def has_instances(self) -> bool:
        return "instance_score" in self.outputs

    def at_threshold(self, threshold: float) -> Prediction:
        """Return the same scores, with a bag predicted positive if its score exceeds `threshold`."""
        predicted = (self.outputs["score"] > threshold).astype(np.int64)
        return replace(self, outputs=self.outputs | {"predicted": predicted})

    def bag_table(self) -> Columns:
        """Return one row per bag, with its true label if available."""
        table = {"bag": np.asarray(self.data.bag_ids)} | self.target.get_prediction_columns(self.outputs)
        return table if self.data.labels is None else table | self.target.get_label_columns(self.data)

    def instance_table(self) -> Columns:
        """Return one row per instance, in data order, with the source's non-feature columns."""
        sizes = get_bag_sizes(self.data.bags)
        scores = self.outputs["instance_score"]
        blank = np.full(len(scores), None)
        described = describe_instances(self.data, range(len(sizes)))
        table = {
            "bag": repeat_bag_values(self.data.bag_ids, sizes),
            "instance": described.pop("instance_id", number_instances(sizes)),
            "source_row": described.pop("source_row", blank),
            "score": scores,
            "rank": _rank_within_bags(scores, sizes),
            "witness": self.outputs.get("instance_predicted", blank),
        }
        return table | described | self.target.get_extra_instance_columns(self.outputs)


def _rank_within_bags(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each instance's rank in its bag, from 1 for the highest score. Ties keep their order."""
    by_bag = np.split(scores, compute_offsets(sizes)[1:-1])
    return np.concatenate([np.argsort(-part, kind="stable").argsort() + 1 for part in by_bag])
