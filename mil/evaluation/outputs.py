"""Validated predictions of a fitted model, as `Outputs`."""

from typing import Any

import numpy as np

from mil.bags import Bags
from mil.evaluation.record import Outputs
from mil.exceptions import InputError
from mil.methods.base.threshold import find_best_threshold
from mil.model_selection.grid_search import score_bags, to_model_input


def predict_outputs(model: Any, bags: Bags, instances: bool, label_shape: tuple[int, ...] = ()) -> Outputs:
    """Collect every output that `model` provides. `label_shape` is the shape of one instance's score."""
    scores, predicted = score_bags(model, bags)
    outputs = {"score": scores, "predicted": predicted}
    if hasattr(model, "predict_proba"):
        outputs["probability"] = np.asarray(model.predict_proba(to_model_input(model, bags)))
    if instances and hasattr(model, "instance_scores"):
        outputs["instance_score"] = call_per_instance(model, "instance_scores", bags, label_shape)
        if hasattr(model, "predict_instances"):
            flags = call_per_instance(model, "predict_instances", bags, label_shape)
            outputs["instance_predicted"] = flags.astype(np.int8)
    return outputs


def call_per_instance(model: Any, method: str, bags: Bags, label_shape: tuple[int, ...] = ()) -> np.ndarray:
    """Call a method that returns one array per bag, validate their shapes, and concatenate them."""
    arrays = getattr(model, method)(to_model_input(model, bags))
    if [np.shape(array) for array in arrays] != [(size, *label_shape) for size in bags.sizes]:
        unit = "instance and label" if label_shape else "instance"
        raise InputError(f"{type(model).__name__}.{method} must return one array per bag, with one value per {unit}.")
    return np.concatenate(arrays)


def predict_oracle_outputs(
    model: Any, bags: Bags, instances: bool, truth: dict[str, np.ndarray], weights: np.ndarray | None = None
) -> Outputs:
    """Threshold a binary model's instance scores to minimize the weighted test error, which gives an upper bound."""
    scores = call_per_instance(model, "instance_scores", bags)
    bag_scores = bags.max(scores)
    threshold = find_best_threshold(bag_scores, truth["label"], weights, ties="lowest")
    outputs = {"score": bag_scores - threshold, "predicted": (bag_scores > threshold).astype(np.int64)}
    if instances:
        labels = truth.get("instance_label", np.full(len(scores), -1))
        if (is_labelled := labels >= 0).any():
            threshold = find_best_threshold(scores[is_labelled], labels[is_labelled], ties="lowest")
        outputs |= {"instance_score": scores, "instance_predicted": (scores > threshold).astype(np.int8)}
    return outputs
