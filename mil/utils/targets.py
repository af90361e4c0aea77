"""Validation of the per-bag arguments of `fit`: targets, weights and groups."""

import warnings
from typing import Any

import numpy as np

from mil.exceptions import DataWarning, InputError
from mil.utils.labels import infer_positive_label

# The name of each target type in messages.
TARGET_DESCRIPTIONS = {
    "binary": "two classes",
    "multiclass": "several classes",
    "continuous": "a number",
    "multilabel": "several labels a bag",
    "survival": "a time to an event",
}


def check_classes(y: Any, bag_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted labels, of which there must be at least two, and each bag's index into them."""
    requirement = f"y needs one label for each of the {bag_count} bags"
    nested = (
        f"{requirement}; got a sequence of labels for a bag. Reduce instance labels to one per bag, such as by max."
    )
    try:
        y = np.asarray(y)
    except ValueError as error:
        raise InputError(nested) from error
    if y.shape not in ((bag_count,), (bag_count, 1)):
        raise InputError(f"{requirement}; got shape {y.shape}.")
    y = y.ravel()
    for index, label in enumerate(y.tolist() if y.dtype.kind in "Of" else ()):
        if isinstance(label, list | tuple | np.ndarray):
            raise InputError(nested)
        if not isinstance(equal := label == label, bool | np.bool_) or not equal or label is None:  # NA, NaN, None
            raise InputError(f"The label of bag {index} is missing ({label}).")
    try:
        classes, codes = np.unique(y, return_inverse=True)
    except TypeError as error:
        raise InputError(f"The labels must all be of one type: {error}") from error
    if len(classes) == 1:
        raise InputError(f"All bags are of one class ({classes[0]}); both classes are needed.")
    return classes, codes


def check_labels(y: Any, bag_count: int, pos_label: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the negative and the positive label, and the mask of positive bags. `pos_label=None` is inferred."""
    classes, codes = check_classes(y, bag_count)
    if len(classes) > 2:
        raise InputError(
            f"y has {len(classes)} classes, and this estimator takes two. "
            "Mark one as positive, or wrap the estimator in mil.OneVsRest."
        )
    if classes[1] == _resolve_positive_label(classes.tolist(), pos_label):
        return classes, codes == 1
    return classes[::-1], codes == 0


def _resolve_positive_label(labels: list[Any], pos_label: Any) -> Any:
    if pos_label is not None:
        if np.ndim(pos_label) or pos_label not in labels:
            raise InputError(f"pos_label={pos_label!r} is not one of the labels, {labels}.")
        return pos_label
    if (inferred := infer_positive_label(labels)) is not None:
        return inferred
    if isinstance(labels[1], str | bytes):  # for numbers, the larger is positive by scikit-learn's convention
        message = f"Of the labels {labels}, {labels[1]!r} is used as positive because it sorts last. Set pos_label."
        warnings.warn(message, DataWarning, stacklevel=2)
    return labels[1]


def check_numbers(y: Any, bag_count: int) -> np.ndarray:
    """Return one finite float per bag."""
    values = _to_floats(y, "y must hold one number per bag")
    if values.shape not in ((bag_count,), (bag_count, 1)):
        raise InputError(f"y needs one number for each of the {bag_count} bags; got shape {values.shape}.")
    values = values.ravel()
    _raise_if_invalid(~np.isfinite(values), values, "value", "Every bag needs a finite number.")
    return values


def check_survival(y: Any, bag_count: int) -> np.ndarray:
    """Return one row (time, event) per bag. Also accepts scikit-survival's structured array."""
    if isinstance(y, np.ndarray) and len(y.dtype.names or ()) == 2:
        fields = sorted(y.dtype.names or (), key=lambda name: y.dtype[name].kind == "b")
        y = np.column_stack([y[name] for name in fields])
    values = _to_floats(y, "y must hold a time and an event per bag")
    if values.shape != (bag_count, 2):
        raise InputError(f"y needs a row (time, event) for each of the {bag_count} bags; got shape {values.shape}.")
    time, event = values.T
    requirement = "The second column is 1 for an event, and 0 for a censored bag."
    _raise_if_invalid(~np.isin(event, (0, 1)), event, "event", requirement)
    _raise_if_invalid(~np.isfinite(time) | (time < 0), time, "time", "A time is a finite number of at least 0.")
    return values


def check_label_matrix(y: Any, bag_count: int) -> np.ndarray:
    """Return a matrix of shape (bags, labels) that holds 1, 0, or NaN for a missing label."""
    values = _to_floats(y.toarray() if hasattr(y, "toarray") else y, "y must hold 0, 1 or NaN for each bag and label")
    if values.ndim != 2 or len(values) != bag_count or values.shape[1] < 2:
        raise InputError(f"y needs a row for each of the {bag_count} bags, and a column per label; got {values.shape}.")
    for index, column in enumerate(values.T):
        is_valid = np.isin(column, (0, 1)) | np.isnan(column)
        _raise_if_invalid(~is_valid, column, f"label {index}", "A label is 1, 0, or NaN if it is missing.")
    return values


OUTCOME_CHECKS = {"continuous": check_numbers, "multilabel": check_label_matrix, "survival": check_survival}


def check_sample_weight(sample_weight: Any, bag_count: int) -> np.ndarray:
    """Return one non-negative weight per bag."""
    if sample_weight is None:
        return np.ones(bag_count)
    weights = _to_floats(sample_weight, "sample_weight must hold numbers")
    if weights.shape != (bag_count,):
        raise InputError(f"sample_weight needs one weight per bag ({bag_count}); got shape {weights.shape}.")
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError("sample_weight must be finite, not negative, and not all 0.")
    return weights


def check_weights(sample_weight: Any, class_weight: Any, classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return each bag's sample weight times its class weight. `codes` index into `classes`."""
    codes = codes.astype(np.int64)
    weights = check_sample_weight(sample_weight, len(codes))
    labels = classes.tolist()
    if class_weight == "balanced":
        weights = weights * len(codes) / (len(labels) * np.bincount(codes)[codes])
    elif isinstance(class_weight, dict):
        if unknown := [label for label in class_weight if label not in labels]:
            raise InputError(f"class_weight names {unknown}, but the labels are {labels}.")
        weights = weights * np.array([class_weight.get(label, 1.0) for label in labels])[codes]
    elif class_weight is not None:
        raise InputError(f"class_weight must be None, 'balanced' or a dict by label; got {class_weight!r}.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("class_weight must be finite and not negative.")
    for code, label in enumerate(labels):
        if not weights[codes == code].any():
            result = "only one class" if len(labels) == 2 else "a class out"
            raise InputError(f"The weights leave {result}: every bag of {label!r} has weight 0.")
    return weights


def check_per_bag(name: str, values: Any, bag_count: int) -> np.ndarray | None:
    """Return an optional argument with one value per bag, such as `groups`, as an array."""
    if values is not None and np.shape(values) != (bag_count,):
        raise InputError(f"{name} needs one value per bag ({bag_count}); got shape {np.shape(values)}.")
    return None if values is None else np.asarray(values)


def _to_floats(values: Any, requirement: str) -> np.ndarray:
    try:
        if hasattr(values, "to_numpy"):  # NumPy cannot convert pandas.NA
            return values.astype(float).to_numpy(copy=True)
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{requirement}: {error}") from error


def _raise_if_invalid(is_invalid: np.ndarray, values: np.ndarray, name: str, requirement: str) -> None:
    if is_invalid.any():
        index = int(is_invalid.argmax())
        raise InputError(f"The {name} of bag {index} is {values[index]:g}. {requirement}")
