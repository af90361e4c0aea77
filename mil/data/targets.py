"""Reading stage for targets that are not classes: a number, several labels, or a time to an event."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mil.data.dataset_builder import BagColumn, DatasetBuilder
from mil.data.labels import report_missing_target
from mil.data.options import as_list
from mil.data.source import Source
from mil.data.tables.cells import is_number
from mil.data.tables.labels import is_missing_label
from mil.data.tables.numeric import parse_numbers
from mil.exceptions import DataError
from mil.utils.formatting import format_values
from mil.utils.labels import get_polarity, infer_positive_label, normalize_label

_EVENT_WORDS = r"(dead|deaths?|deceased|died|expired|mortality|events?|uncensored|(recur|relaps|progress|fail)\w*)\b"
_CENSORED_WORDS = r"(alive|living|surviv(ed|ing|or)|lost|cnsr|censor\w*)\b"


def set_outcome(builder: DatasetBuilder, source: Source) -> None:
    """Set the labels of the target type that the options request."""
    options = source.options
    if builder.instance_label_texts is not None or builder.instance_labels is not None:
        source.notes.append("The instance labels are not used: they apply only to classes.")
        builder.instance_labels = None
    roles = options.outcome_roles or ["label"]
    if len(roles) < (1 if options.outcome == "continuous" else 2) or not set(roles) <= set(builder.role_columns):
        report_missing_target(builder, source)
        return
    columns = {role: builder.role_columns[role] for role in roles}
    try:
        if options.outcome == "continuous":
            builder.labels = _parse_continuous(columns["label"], source)
        elif options.outcome == "survival":
            builder.labels = _parse_survival(columns, source)
        else:
            builder.labels = _parse_multilabel(list(columns.values()), source)
            builder.label_names = [column.name for column in columns.values()]
    except DataError as error:
        if options.require_labels:
            raise
        source.warn(f"The labels are not used. {error}")


def _parse_continuous(column: BagColumn, source: Source) -> np.ndarray:
    values = _parse_numbers(column, "label", source)
    if source.options.require_labels and not np.ptp(values):
        raise source.make_error(f"every label is {values[0]:g}, so nothing can be learned. Check dataset.label_column.")
    source.notes.append(f"The target is a number, from {values.min():g} to {values.max():g}.")
    return values


def _parse_multilabel(columns: list[BagColumn], source: Source) -> np.ndarray:
    flags = np.column_stack([_parse_flags(column, "a bag with the label", source) for column in columns])
    for column, values in zip(columns, flags.T, strict=True):
        if source.options.require_labels and not (0 in values and 1 in values):
            problem = "no bag is known to lack" if 1 in values else "no bag has"
            message = f"{problem} this label, so it cannot be learned. Remove it from dataset.label_column."
            raise column.source.make_error(message, column=column.title)

    def format_counts(mask: np.ndarray) -> str:
        pairs = zip(columns, mask.sum(axis=0), strict=True)
        return format_values((f"{column.name} ({count:,})" for column, count in pairs if count), 20, 60)

    source.notes.append(f"{len(columns)} labels for {len(flags):,} bags. Positive bags: {format_counts(flags == 1)}.")
    if np.isnan(flags).any():
        source.notes.append(
            f"Missing labels: {format_counts(np.isnan(flags))}. Such a bag counts for its other labels."
        )
    return flags


def _parse_survival(columns: dict[str, BagColumn], source: Source) -> np.ndarray:
    times = _parse_numbers(columns["time"], "time", source)
    for bag in np.flatnonzero(times < 0).tolist():
        raise columns["time"].make_error(f"the time is negative ({times[bag]:g}). Correct it, or remove the bag.", bag)
    role, other_role = ("event", "censored") if "event" in columns else ("censored", "event")
    column = columns[role]
    states = {text: _infer_event_state(text) for text in set(column.texts)}
    if None not in states.values() and source.options.positive_label is None:
        is_event = np.array([states[text] for text in column.texts])
    else:
        flags = _parse_flags(column, "an event" if role == "event" else "a censored bag", source)
        is_event = flags == (role == "event")
        _check_event_meaning(column, is_event, other_role, source)
    advice = f"If it is the reverse, name the column dataset.{other_role}_column."
    if source.options.require_labels and not is_event.any():
        raise column.source.make_error(f"no bag has an event: all are censored. {advice}", column=column.title)
    event_values, censored_values = (format_values(np.unique(column.texts[mask])) for mask in (is_event, ~is_event))
    source.notes.append(
        f"{is_event.sum():,} events ({column.name} is {event_values or 'none'}) and {np.sum(~is_event):,} censored "
        f"bags ({censored_values or 'none'}). {advice}"
    )
    return np.column_stack((times, is_event))


def _infer_event_state(text: str) -> bool | None:
    """Return True if a value or column name denotes an event, False if it denotes censoring, and otherwise None."""
    words = re.sub(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    words = re.sub(r"^(is|has|os|right)(?=dead|death|died|event|alive|censor)", "", words)
    words = re.sub(r"\w+ ?free (survival|interval|status)", "", words)  # the name of an endpoint
    words = re.sub(rf"\w* ?free\b|\b(no|not|non|without) {_EVENT_WORDS}", " alive", words)
    words = re.sub(rf"\b(no|not|non) {_CENSORED_WORDS}", "dead", words)
    is_event, is_censored = (bool(re.search(rf"\b{pattern}", words)) for pattern in (_EVENT_WORDS, _CENSORED_WORDS))
    return None if is_event == is_censored else is_event


def _check_event_meaning(column: BagColumn, is_event: np.ndarray, other_role: str, source: Source) -> None:
    """Raise an error if the options reverse the meaning of the column's values or name."""
    name_state = _infer_event_state(column.name)
    # Some sources call their event indicator `censor`.
    may_be_misnamed = "censor" in column.name.casefold()
    is_boolean = None not in map(get_polarity, set(column.texts))
    if not is_boolean or (may_be_misnamed and source.options.positive_label is not None):
        name_state = None
    for text, has_event in dict(zip(column.texts, is_event.tolist(), strict=True)).items():
        state = _infer_event_state(text)
        if state is None and get_polarity(text):
            state = name_state
        if state not in (None, has_event):
            override = f", or confirm this reading with dataset.positive_label={text}" if may_be_misnamed else ""
            raise column.source.make_error(
                f"{column.name} = {text} would be read as {'an event' if has_event else 'censored'}, but seems to mean "
                f"the opposite. Name the column with dataset.{other_role}_column instead{override}.",
                column=column.title,
            )


def _parse_numbers(column: BagColumn, description: str, source: Source) -> np.ndarray:
    for index, text in enumerate(column.texts):
        if not is_number(text):
            message = f"the {description} is {text[:40]!r}, which is not a number. Correct it, or remove the bag."
            raise column.make_error(message, index)
    column_source = replace(source, name=column.source.name, unit=column.source.unit)
    return parse_numbers(column.texts, column.rows, column.title, column_source)


def _parse_flags(column: BagColumn, description: str, source: Source) -> np.ndarray:
    """Return 1, 0, or NaN for a missing value. `description` says what 1 denotes."""
    is_missing = is_missing_label(column.texts, source.options)
    words = pd.Series([normalize_label(text) for text in column.texts]).mask(is_missing)
    flags = words.map(_map_words_to_flags(words.value_counts().index.tolist(), source.options.positive_label))
    unknown = np.flatnonzero(~is_missing & flags.isna().to_numpy())
    if len(unknown):
        raise column.make_error(
            f"cannot tell what {column.texts[unknown[0]][:40]!r} means. The column holds "
            f"{format_values(np.unique(column.texts[~is_missing]))}. Write 1 for {description} and 0 otherwise, or "
            "name the value that denotes 1 with dataset.positive_label. Leave an unknown value blank.",
            int(unknown[0]),
        )
    return flags.to_numpy(dtype=float)


def _map_words_to_flags(words: list[str], positive_label: Any) -> dict[str, float]:
    """Map the `words`, most frequent first, that mean 1 or 0. At most one unrecognised word is mapped to 0."""
    positives = [word for word in words if word in map(normalize_label, as_list(positive_label))]
    if positives:
        others = [word for word in words if word not in positives]
        return dict.fromkeys(positives, 1.0) | dict.fromkeys(others[:1], 0.0)
    flags = {word: float(bool(get_polarity(word))) for word in words if get_polarity(word) is not None}
    if {"0", "-1"} <= flags.keys():  # -1 may mean negative or missing
        del flags["-1"]
    positive = infer_positive_label(words[:2])
    if not flags and positive is not None:
        return {word: float(word == positive) for word in words[:2]}
    return flags
