"""A model's outputs per bag, for the class whose witnesses are shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mil.bags import compute_offsets, get_bag_sizes
from mil.persistence.prediction import Prediction
from mil.utils.labels import normalize_label


@dataclass(frozen=True)
class ScoredBag:
    """The outputs for the bag at `index` and one class. `is_predicted` is whether the bag is assigned that class."""

    index: int
    class_name: str
    is_predicted: bool
    score: float
    caption: str
    instance_scores: np.ndarray
    witness_flags: np.ndarray | None


def split_prediction(prediction: Prediction, classes: Sequence[Any], label: Any = None) -> list[ScoredBag]:
    """Split a prediction by bag. `classes` are the model's, and `label` is the class that was scored, if any."""
    outputs = prediction.outputs
    class_names = list(map(str, classes))
    class_index = None if label is None else list(map(normalize_label, classes)).index(normalize_label(label))
    labels = prediction.data.labels
    offsets = compute_offsets(get_bag_sizes(prediction.data.bags))

    bags = []
    for index in range(len(offsets) - 1):
        bag_outputs: dict[str, Any] = {
            name: outputs[name][index] for name in ("score", "predicted", "probability") if name in outputs
        }
        true_label = np.asarray(labels)[index] if labels is not None and np.ndim(labels) == 1 else None
        if class_names:
            summary = _summarize_class(bag_outputs, class_names, class_index, true_label)
        else:
            score = float(bag_outputs["score"])
            caption = f"predicted {score:.4g}" + ("" if true_label is None else f"; true value {true_label}")
            summary = "witness", True, score, caption
        rows = slice(offsets[index], offsets[index + 1])
        witness_flags = outputs["instance_predicted"][rows] if "instance_predicted" in outputs else None
        bags.append(ScoredBag(index, *summary, outputs["instance_score"][rows], witness_flags))
    return bags


def format_prediction(
    class_name: str, predicted: str, true_label: Any, probability: float | None, score: float | None = None
) -> str:
    """Format the second title line of a heat map."""
    text = class_name
    if probability is not None:
        text += f", with probability {probability:.3f}"
    elif score is not None:
        text += f", with score {score:.3g}"
    if predicted != class_name:
        text += f"; predicted {predicted}"
    if true_label is not None:
        text += f"; true label {true_label}"
    return text


def _summarize_class(
    outputs: dict[str, Any], class_names: Sequence[str], class_index: int | None, true_label: Any
) -> tuple[str, bool, float, str]:
    scores = outputs["score"]
    probabilities = outputs.get("probability")
    if np.ndim(scores) == 0:  # A binary model outputs only the positive class.
        scores = np.array([-scores, scores])
        probabilities = None if probabilities is None else np.array([1 - probabilities, probabilities])
        default_index = 1
    else:
        default_index = int(np.argmax(scores))
    index = default_index if class_index is None else class_index
    class_name = class_names[index]

    if np.ndim(outputs["predicted"]) == 0:
        predicted = class_names[outputs["predicted"]]
    else:  # A multi-label model outputs one flag per label.
        predicted = class_name if outputs["predicted"][index] else f"not {class_name}"
    probability = None if probabilities is None else probabilities[index]
    caption = format_prediction(class_name, predicted, true_label, probability, scores[index])
    return class_name, predicted == class_name, float(scores[index]), caption
