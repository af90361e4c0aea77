"""Label spellings, thresholds, and the choice of the positive label."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mil.data.options import ReadOptions, as_list
from mil.data.source import Source
from mil.data.tables.cells import format_cells, is_discrete, is_number, parse_ids
from mil.data.tables.numeric import parse_numbers
from mil.utils.formatting import format_values
from mil.utils.labels import (
    INTEGER_PATTERN,
    find_missing_labels,
    get_polarity,
    infer_positive_label,
    is_baseline_label,
    normalize_label,
)

_MANY_CLASSES = 10
_MIN_TYPO_BAGS = 15
_MERGE_SEPARATOR = " or "
_PUNCTUATION_PATTERN = re.compile(r"(?<=[^\W\d_])([.,;]$|[-_ ]+(?=[^\W\d_]))")
_THRESHOLD_PATTERN = re.compile(r"(?:>=|<) (-?[0-9.]+(?:e[+-]?[0-9]+)?)")
# Usually the negative class, although not reliably enough for `infer_positive_label`.
_LIKELY_NEGATIVE = {"none", "wt", "ctrl", "low", "good", "ok", "pass", "ham", "alive", "living", "mss", "intact"}


def is_missing_label(values: np.ndarray, options: ReadOptions) -> np.ndarray:
    """Return a mask of the texts that denote a missing target. A label that an option names is never missing."""
    requested = [*options.keep_labels, *as_list(options.positive_label)]
    literal = {normalize_label(part.strip("[] '\"")) for label in requested for part in str(label).split(",")}
    missing = {text for text in find_missing_labels(values) if normalize_label(text.strip("[]")) not in literal}
    if options.outcome in ("continuous", "survival") or options.label_threshold is not None:
        missing = {text for text in missing if not text.isdecimal()}  # 99 is a code only among classes
    return np.array([text in missing for text in values], dtype=bool)


def unify_spellings(values: np.ndarray, source: Source) -> np.ndarray:
    """Spell each class as it first occurs. `1.0` is `1`, `Y` is `yes`, and `non_tumor.` is `non-tumor`."""
    codes, spellings = pd.factorize(values)
    keys = [_PUNCTUATION_PATTERN.sub("", normalize_label(text)) for text in spellings]
    # Single letters, such as N, P and T, may be three classes. So may -1, 0 and 1.
    if None not in map(get_polarity, keys) and max(map(len, keys), default=0) > 2 and not {"0", "-1"} <= set(keys):
        keys = [str(int(bool(get_polarity(key)))) for key in keys]
    requested = set(map(normalize_label, as_list(source.options.positive_label)))
    ranks = [(normalize_label(text) not in requested, text.endswith(tuple(".,;"))) for text in spellings]
    first: dict[str, str] = {}
    for index in sorted(range(len(keys)), key=ranks.__getitem__):
        text = spellings[index]
        is_integer = INTEGER_PATTERN.fullmatch(text.lower()) and re.search("[.,eE]", text)
        first.setdefault(keys[index], normalize_label(text) if is_integer else text)
    if len(first) < len(spellings):
        source.notes.append(f"The labels {format_values(spellings)} are read as {format_values(first.values())}.")
    return parse_ids(np.array([first[key] for key in keys], dtype=object))[codes]


def _format_threshold_labels(threshold: float) -> tuple[str, str]:
    number = repr(float(threshold)).removesuffix(".0")
    return f"< {number}", f">= {number}"


def apply_threshold(values: np.ndarray, rows: np.ndarray, title: str, source: Source) -> np.ndarray:
    """Replace numeric texts by their side of `label_threshold`, if it is set. A missing label becomes blank."""
    options = source.options
    if options.label_threshold is None:
        return values
    names = _format_threshold_labels(options.label_threshold)
    is_present = ~is_missing_label(values, options)
    if set(values[is_present]) <= set(names):
        return values
    values = values[is_present]
    rows = rows[is_present]
    for row, text in zip(rows, values, strict=True):
        if not is_number(text):
            raise source.make_error(
                f"dataset.label_threshold needs a number, but the label is {text[:40]!r}.", row, title
            )
    numbers = parse_numbers(values, rows, title, source)
    is_above = numbers >= options.label_threshold
    has_one_class = is_above.all() == is_above.any()
    if has_one_class and options.require_labels:
        raise source.make_error(
            f"ranges from {numbers.min():g} to {numbers.max():g}, so dataset.label_threshold="
            f"{options.label_threshold:g} leaves only one class.",
            column=title,
        )
    labels = np.full(len(is_present), "", dtype=object)
    if has_one_class and set(numbers) <= {-1, 0, 1}:
        source.warn(f"The labels are not used: they seem to be classes already, so a cut at {names[1]} does not apply.")
    else:
        labels[is_present] = np.where(is_above, names[1], names[0])
    return labels


def get_requested_positive_labels(labels: np.ndarray, source: Source) -> list[Any]:
    """Return the values of `positive_label` as the file spells them."""
    options = source.options
    requested = options.positive_label
    if options.label_threshold is not None:
        below, above = _format_threshold_labels(options.label_threshold)
        if requested not in (None, "above", "below", above, below):
            raise source.make_error(f"with label_threshold, positive_label is above or below, not {requested!r}.")
        return [below if requested in ("below", below) else above]
    classes = list({normalize_label(label): label for label in np.unique(labels).tolist()}.values())
    return [] if requested is None else match_labels(requested, classes, "positive_label", source)


def match_labels(requested: Any, classes: list[Any], option: str, source: Source) -> list[Any]:
    """Return the label or labels that were given for `option`, as `classes` spells them."""
    if isinstance(requested, str) and re.search(r",|^\[.*\]$", requested) and _match_label(requested, classes) is None:
        requested = [part.strip(" '\"") for part in requested.strip("[]").split(",")]  # a list from the command line
    matches = set()
    for label in as_list(requested):
        match = _match_label(label, classes)
        if match is None and source.options.require_labels:
            raise source.make_error(
                f"no label is {label!r}. The labels are {format_values(classes, 20)}. Check dataset.{option}."
            )
        matches.add(label if match is None else match)
    return sorted(matches, key=normalize_label)


def merge_labels(labels: np.ndarray, positives: list[Any]) -> tuple[np.ndarray, str]:
    """Replace several positive labels by one, such as `mild or severe`. Return the labels and that name."""
    name = _MERGE_SEPARATOR.join(map(str, positives))
    merged = format_cells(labels)
    merged[np.isin(list(map(normalize_label, merged)), list(map(normalize_label, positives)))] = name
    return merged.astype(str), name


def infer_label_options(positive: Any, labels: Sequence[Any]) -> dict[str, Any]:
    """Return the options that produced a model's labels, from the name of its positive label."""
    if match := _THRESHOLD_PATTERN.fullmatch(str(positive)):
        return {"positive_label": positive, "label_threshold": float(match[1])}
    parts = str(positive).split(_MERGE_SEPARATOR)
    return {"positive_label": parts if len(parts) > 1 and not set(parts) & set(labels) else positive}


def choose_positive_label(labels: np.ndarray, source: Source) -> Any:
    """Return the label of the positive bags; None for multiclass labels, or if it is unknown and not required."""
    options = source.options
    classes = np.unique(labels).tolist()
    if options.require_labels and len(classes) < 2:
        raise source.make_error(
            f"every label is {classes[0]!r}, and learning needs two classes. "
            "Check dataset.label_column and dataset.keep_labels, and that the file is complete."
        )
    if options.positive_label is not None:
        positive = _match_label(options.positive_label, classes)
        return options.positive_label if positive is None else positive
    positive = infer_positive_label(classes)
    if positive is not None or not options.require_labels:
        return positive
    if len(classes) > 2:
        _check_classes(labels, source)
        return None
    is_last_negative = is_baseline_label(classes[1]) or normalize_label(classes[1]) in _LIKELY_NEGATIVE
    positive = classes[0] if is_last_negative else classes[1]
    source.warn(
        f"Of the labels {format_values(classes)}, {positive!r} is taken as positive, which is a guess. "
        "Name the positive one with dataset.positive_label=LABEL."
    )
    return positive


def _check_classes(labels: np.ndarray, source: Source) -> None:
    """Raise an error if multiclass labels look like measurements or identifiers."""
    classes, counts = np.unique(labels, return_counts=True)
    summary = f"has {len(classes)} different labels: {format_values(classes)}."
    are_many = len(classes) > _MANY_CLASSES
    are_sparse = counts.max() == 1 or (are_many and 2 * len(classes) > len(labels))
    if all(map(is_number, format_cells(classes))):
        are_codes = classes.dtype.kind in "iuf" and classes[0] in (0, 1) and (np.diff(classes) == 1).all()
        if not is_discrete(format_cells(classes)) or are_sparse or (are_many and not are_codes):
            raise source.make_error(
                f"{summary} They look like a measurement. To predict it, set dataset.outcome=continuous. "
                "Cut it into two classes with dataset.label_threshold=NUMBER, "
                "name the positive values with dataset.positive_label, or check dataset.label_column."
            )
    if are_sparse:
        raise source.make_error(
            f"{summary} Those are too many classes for {len(labels)} bags. Check dataset.label_column, or name the "
            "positive one with dataset.positive_label=LABEL."
        )
    if (counts == 1).any() and not source.options.keep_labels:
        message = (
            f"Only one bag has the label {format_values(classes[counts == 1])}. Correct it if it is a typo, "
            "or list the classes in dataset.keep_labels."
        )
        if (counts > 1).sum() == 2 and len(labels) >= _MIN_TYPO_BAGS:  # A typo would change the task to multiclass.
            raise source.make_error(message)
        source.warn(message)


def encode_instance_labels(values: np.ndarray, bag_labels: np.ndarray, positive: Any) -> np.ndarray | None:
    """Encode instance labels as 0/1, whether they reuse the bag labels or not. Return None if that is ambiguous."""
    classes = np.unique(values).tolist()
    witness = _match_label(positive, classes)
    bag_classes = set(map(normalize_label, np.unique(bag_labels).tolist()))
    polarities = [get_polarity(label) for label in classes]
    if len(bag_classes) > 1 and set(map(normalize_label, classes)) <= bag_classes:
        return (values == witness).astype(np.int64)
    if None not in polarities and len(set(polarities)) == len(polarities):
        return np.isin(values, [label for label in classes if get_polarity(label)]).astype(np.int64)
    witness = infer_positive_label(classes) if witness is None else witness
    return None if witness is None else (values == witness).astype(np.int64)


def _match_label(requested: Any, classes: list[Any]) -> Any:
    matches = [label for label in classes if normalize_label(label) == normalize_label(requested)]
    # The command line parses 01 as 1, and YAML parses yes as True.
    if not matches and isinstance(requested, bool):
        matches = [label for label in classes if get_polarity(label) is requested]
    elif not matches and isinstance(requested, int):
        matches = [label for label in classes if normalize_label(label).lstrip("0") == str(requested).lstrip("0")]
    return matches[0] if len(matches) == 1 else None
