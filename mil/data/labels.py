"""Reading stages for class labels: select the labelled bags, then set the bag and instance labels."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mil.bags import get_bag_sizes
from mil.data.dataset_builder import BagColumn, DatasetBuilder
from mil.data.options import TARGET_ROLES, get_role_kind
from mil.data.source import Source
from mil.data.tables.cells import format_cells, is_number
from mil.data.tables.labels import (
    apply_threshold,
    choose_positive_label,
    encode_instance_labels,
    get_requested_positive_labels,
    is_missing_label,
    match_labels,
    merge_labels,
    unify_spellings,
)
from mil.data.tables.table import format_ids
from mil.utils.formatting import format_values
from mil.utils.labels import get_polarity, normalize_label

_SEVERITY_PATTERN = re.compile(r"mild|moderate|severe|low|medium|high|minor|major|partial|complete|weak|strong|\+")


def select_labelled_bags(builder: DatasetBuilder, source: Source) -> DatasetBuilder:
    """Exclude the bags whose label is not in `keep_labels`, or whose target is missing."""
    if source.options.keep_labels:
        is_selected = _match_keep_labels(builder, source)
    else:
        is_selected = find_labelled_bags(builder.id_texts, builder.role_columns, source.notes.append, source)
    builder.excluded_ids += builder.id_texts[~is_selected].tolist()
    return builder.take(is_selected)


def find_labelled_bags(
    ids: np.ndarray, role_columns: dict[str, BagColumn], report_unused: Callable[[str], None], source: Source
) -> np.ndarray:
    """Return a mask of the bags to keep. If unlabelled bags are kept, the target is removed from `role_columns`."""
    options = source.options
    roles = [role for role in role_columns if get_role_kind(role) in TARGET_ROLES]
    masks = np.array([is_missing_label(role_columns[role].texts, options) for role in roles]).reshape(-1, len(ids))
    is_missing = masks.all(axis=0) if roles and options.outcome == "multilabel" else masks.any(axis=0)
    if not is_missing.any():
        return ~is_missing
    worst = masks.sum(axis=1).argmax()
    column = role_columns[roles[worst]]
    message = f"Bags without a label ({is_missing.sum():,} of {len(ids):,}): {format_ids(ids[is_missing])}."
    skip = options.require_labels if options.skip_unlabelled is None else options.skip_unlabelled
    if not skip and not options.require_labels:
        report_unused(f"{message} So no label is used. To exclude those bags, set dataset.skip_unlabelled=true.")
        for role in roles:
            del role_columns[role]
        return np.ones(len(ids), dtype=bool)
    spellings = format_values(map(repr, sorted(set(column.texts[masks[worst]]) - {""})))
    hint = f" Their {column.title} is {spellings}." if spellings else ""
    if spellings and options.outcome is None:
        labels = format_values(sorted(set(column.texts) - {""}), 20)
        hint += f" If that is a class, set 'dataset.keep_labels=[{labels}]'."
    if not skip or is_missing.all():
        raise column.make_error(f"the label is missing. {message} Add their labels.{hint}", masks[worst].argmax())
    report = source.notes.append if options.skip_unlabelled or options.keep_labels else source.warn
    report(f"{message} They are left out.{hint}")
    return ~is_missing


def _match_keep_labels(builder: DatasetBuilder, source: Source) -> np.ndarray:
    requested = source.options.keep_labels
    if "label" not in builder.role_columns:
        raise source.make_option_error("keep_labels", requested[0], "has no bag labels for dataset.keep_labels.")
    spellings = builder.role_columns["label"].texts
    labels = np.array([normalize_label(text) for text in spellings], dtype=object)
    classes = sorted(dict(zip(labels, spellings, strict=True)).values())
    matches = match_labels(requested[0] if len(requested) == 1 else requested, classes, "keep_labels", source)
    is_selected = np.isin(labels, [normalize_label(label) for label in matches])
    if not is_selected.any():
        raise source.make_error(f"no bag has a label of dataset.keep_labels. The labels are {format_values(classes)}.")
    if not is_selected.all():
        counts = _format_counts(spellings[~is_selected])
        source.notes.append(f"Left out for their label: {(~is_selected).sum():,} bags, {counts}.")
    return is_selected


def set_labels(builder: DatasetBuilder, source: Source) -> None:
    """Set the bag labels, the positive label and the instance labels."""
    options = source.options
    if "label" in builder.role_columns:
        builder.labels = _convert_bag_labels(builder.role_columns["label"], source)
    instance_texts = np.concatenate(builder.instance_label_texts or [np.empty(0, dtype=object)])
    is_labelled = ~is_missing_label(instance_texts, options)
    instance_labels = unify_spellings(instance_texts[is_labelled], source) if is_labelled.any() else None
    labels = instance_labels if builder.labels is None else builder.labels
    if labels is None:
        report_missing_target(builder, source)
        return
    requested = get_requested_positive_labels(labels, source)
    classes = set(map(normalize_label, np.unique(labels).tolist()))
    has_format_label = len(classes) == 2 and normalize_label(builder.format_positive_label) in classes
    positive = requested[0] if requested else builder.format_positive_label if has_format_label else None
    if len(requested) > 1:
        labels, positive = merge_labels(labels, requested)
        if options.require_labels and (labels == positive).all():
            raise source.make_error("dataset.positive_label names every label, and learning needs two classes.")
        # Binary instance labels beside the bag grades 0, 1 and 2 are witness flags, not grades.
        if instance_labels is not None and (
            builder.labels is None or not set(format_cells(instance_labels)) <= {"0", "1"}
        ):
            instance_labels = merge_labels(instance_labels, requested)[0]
        if builder.labels is not None:
            builder.labels = labels
    builder.positive_label = choose_positive_label(labels, source.with_options(positive_label=positive))
    if instance_labels is not None:
        _set_instance_labels(builder, instance_labels, is_labelled, source)
    _report_classes(builder.labels, builder.positive_label, source)


def report_missing_target(builder: DatasetBuilder, source: Source) -> None:
    if source.options.require_labels:
        advice = "Name their column with dataset.label_column, or a table of bag ids and labels with dataset.labels."
        one_bag_message = "is one bag, and has no labels. Give a directory of such files."
        raise source.make_error(f"{one_bag_message if len(builder.bags) == 1 else 'has no labels.'} {advice}")
    source.notes.append("No labels.")


def _convert_bag_labels(column: BagColumn, source: Source) -> np.ndarray | None:
    options = source.options
    if options.require_labels and not options.keep_labels:
        _reject_ambiguous_labels(column, source)
    column_source = replace(source, name=column.source.name, unit=column.source.unit)
    labels = apply_threshold(column.texts, column.rows, column.title, column_source)
    return unify_spellings(labels, source) if all(labels) else None


def _reject_ambiguous_labels(column: BagColumn, source: Source) -> None:
    """Raise an error for a list of labels in one cell, and for a label that may be either a class or missing."""
    distinct = Counter(column.texts)
    has_positive = source.options.positive_label is not None
    words = {normalize_label(text) for text in distinct}
    has_polar_pair = {get_polarity(word) for word in words} >= {True, False}
    are_graded = len(words) <= 2 or any(map(_SEVERITY_PATTERN.match, words)) or all(map(is_number, words))
    requested = {normalize_label(label) for label in get_requested_positive_labels(column.texts, source)}
    for text in distinct:
        word = normalize_label(text)
        parts = re.split(r"\s*[;|,]\s*", text)
        if not has_positive and len(parts) > 1 and set(parts) <= set(distinct) and not is_number(text):
            raise column.make_error(
                f"{text!r} gives a bag several labels. To learn them all, give each a column of 0 and 1, and list "
                "those in dataset.label_column. Or name the positive values with dataset.positive_label, or the "
                "classes with dataset.keep_labels.",
                list(column.texts).index(text),
            )
        is_ungraded_none = word in ("none", "-", "n.d.", "-999") and not are_graded
        is_neither = (
            get_polarity(word.rstrip(".,;")) is None and not is_number(text) and word not in ("neutral", "mixed")
        )
        is_rare = len(words) <= 4 and 5 * distinct[text] < len(column.texts)
        if word not in requested and (
            is_ungraded_none or (is_neither and has_polar_pair and (has_positive or is_rare))
        ):
            others = format_values(sorted(distinct.keys() - {text}), 20)
            raise column.make_error(
                f"{text!r} may be a class or a missing label. To leave its bags out, set "
                f"'dataset.keep_labels=[{others}]'. To use them, set 'dataset.keep_labels=[{others}, {text}]'.",
                list(column.texts).index(text),
            )


def _set_instance_labels(builder: DatasetBuilder, labels: np.ndarray, is_labelled: np.ndarray, source: Source) -> None:
    """Encode the `labels` of the labelled instances as 0 and 1, and derive the bag labels if there are none."""
    positive = builder.positive_label
    sizes = get_bag_sizes(builder.bags)
    classes = format_values(np.unique(labels))
    flags: np.ndarray | None
    if builder.labels is not None and positive is not None:
        flags = encode_instance_labels(labels, builder.labels, positive)
        if flags is None:
            raise source.make_error(
                f"cannot infer which of the instance labels {classes} is positive. "
                "Write them as 0 and 1, or leave them out with dataset.ignore_columns=[NAME]."
            )
    elif positive is not None:
        flags = (labels == positive).astype(np.int64)
        bag_indices = np.repeat(np.arange(len(sizes)), sizes)[is_labelled]
        labelled_bags, first_instances = np.unique(bag_indices, return_index=True)
        if len(labelled_bags) == len(sizes):
            builder.labels = labels[first_instances]
            builder.labels[bag_indices[flags == 1]] = labels[flags == 1]
            source.notes.append("A bag is positive if any of its instances is.")
        elif source.options.require_labels:
            bag_ids = format_values(np.delete(builder.bag_ids, labelled_bags))
            raise source.make_error(f"every instance label is missing in the bags {bag_ids}. Label or remove them.")
    elif builder.labels is None and source.options.require_labels:
        raise source.make_error(
            f"its instances have several classes: {classes}. Bag labels can be derived only from a positive class. "
            "Name it with dataset.positive_label=LABEL; all others are then negative."
        )
    elif builder.labels is not None and len(np.unique(builder.labels)) > 2:
        flags = encode_instance_labels(labels, np.empty(0), None) if len(np.unique(labels)) <= 2 else None
        if flags is None:
            source.warn("The instance labels are not used: with several classes, they must be 1 for a witness and 0.")
    else:
        return
    if flags is not None:
        encoded = np.full(len(is_labelled), -1)
        encoded[is_labelled] = flags
        builder.instance_labels = np.split(encoded, np.cumsum(sizes)[:-1])


def _report_classes(labels: np.ndarray | None, positive: Any, source: Source) -> None:
    classes = [] if labels is None else np.unique(labels).tolist()
    if labels is None or (positive is None and len(classes) <= 2):
        source.notes.append("No label is marked as the positive one.")
    elif positive is None:
        advice = " To predict them as a number, set dataset.outcome=continuous." if all(map(is_number, classes)) else ""
        source.notes.append(
            f"{len(classes)} classes: {_format_counts(labels)}. "
            f"For two classes, name the positive labels with dataset.positive_label.{advice}"
        )
    else:
        negatives = labels[labels != positive]
        source.notes.append(f"Positive label: {positive!r} ({len(labels) - len(negatives)} of {len(labels)} bags).")
        if len(np.unique(negatives)) > 1:
            counts = _format_counts(negatives)
            source.notes.append(
                f"These labels count as negative: {counts}. To leave some out, set dataset.keep_labels."
            )


def _format_counts(labels: np.ndarray) -> str:
    counts = Counter(labels.tolist())
    return format_values((f"{label} ({counts[label]:,})" for label in sorted(counts)), 20, width=60)
