"""Parse the part names, fold numbers and indicator columns of a predefined split."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mil.data.dataset import UNLISTED
from mil.data.dataset_builder import BagColumn
from mil.data.tables.cells import is_missing
from mil.data.tables.names import normalize_name
from mil.utils.labels import get_polarity, normalize_label

NO_FOLD = -1
SPLIT_NAME_PATTERN = re.compile(r"(k|cv)?(split|fold|set|subset|partition)(id|number)?\d*")
_SYNONYMS = {
    "train": ("train", "training", "tr", "trn"),
    "validation": ("validation", "validate", "valid", "val", "dev", "development"),
    "test": ("test", "testing", "te", "tst", "holdout", "heldout"),
}
_PARTS = {word + end: part for part, words in _SYNONYMS.items() for word in words for end in ("", "set", "data")}
_FOLD_PATTERN = re.compile(r"(?:fold[\W_]*)?([0-9]{1,9})")
_HEADER_AFFIXES = re.compile(r"^is|(slide|case|patient|bag|file|sample)?(id|name|path)?s?$")
_HEADER_NUMBER = re.compile(r"(?:split|fold|cv)?(\d+)")


def parse_part(text: str) -> str | None:
    """Return `train`, `validation` or `test` if `text` is a synonym of it."""
    return _PARTS.get(normalize_name(normalize_label(text)))


def parse_part_header(name: str) -> str | None:
    """Return the part of a column such as `train`, `val_ids` or `is_test`; None for `test_label`."""
    return _PARTS.get(_HEADER_AFFIXES.sub("", normalize_name(name)))


def parse_numbered_header(name: str) -> tuple[str, str | None]:
    """Return the split number and the part of a column such as `test_2`. The number may be empty."""
    number = _HEADER_NUMBER.search(normalize_name(name))
    return number[1] if number else "", parse_part_header(_HEADER_NUMBER.sub("", normalize_name(name)))


def parse_fold(text: str) -> int | None:
    match = _FOLD_PATTERN.fullmatch(normalize_label(text))
    return int(match[1]) if match else None


def convert_indicator_columns(names: Sequence[str], columns: Sequence[np.ndarray]) -> dict[int, np.ndarray]:
    """Convert boolean columns to part names. Return the texts of each split by the index of its first column.

    Columns named after parts, such as `train` and `test`, form one split. One-hot columns such as `fold_0` and
    `fold_1` form one split each, and their less frequent value marks the test part. Other columns are unchanged.
    """
    headers = [parse_numbered_header(name) for name in names]
    values = np.stack(columns)
    is_true, is_false = (np.isin(values, [t for t in set(values.flat) if get_polarity(t) is b]) for b in (True, False))
    is_boolean = (is_true | is_false | is_missing(values.ravel()).reshape(values.shape)).all(axis=1)
    splits = dict(enumerate(columns))
    default_part = "train" if is_true.sum() > (is_false.sum() or values.size / 2) else "test"
    indicators: dict[str | int, dict[str, int]] = defaultdict(dict)
    for index, (number, part) in enumerate(headers):
        # A single column such as `fold` or `split` with the values 0 and 1 holds two fold numbers.
        is_one_hot = len(columns) > 1 or re.fullmatch(r"fold\d+", normalize_name(names[index]))
        if is_boolean[index] and (part or is_one_hot):
            indicators[number if part else index][part or default_part] = index
            del splits[index]
    for indices in indicators.values():
        if {"validation", "test"} <= indices.keys() and (
            is_true[indices["validation"]] == is_true[indices["test"]]
        ).all():
            del indices["validation"]
        (first_part, first), *others = indices.items()
        marked = ([part for part, index in indices.items() if row[index]] for row in is_true.T)
        splits[first] = np.array([" and ".join(parts) for parts in marked], dtype=object)
        if not others:
            splits[first][is_false[first]] = "test" if first_part == "train" else "train"
    return dict(sorted(splits.items()))


def parse_split(column: BagColumn) -> np.ndarray:
    """Convert the texts to part names, or else to fold numbers. A missing value is `UNLISTED` or `NO_FOLD`."""
    codes, distinct = pd.factorize(column.texts)
    filled = distinct[~is_missing(distinct)].tolist()
    has_folds = bool(filled) and parse_fold(filled[0]) is not None
    parsed = {text: parse_fold(text) if has_folds else parse_part(text) for text in filled}
    for text, value in parsed.items():
        if value is None:
            raise column.make_error(
                f"the split is {text!r}. Write train, validation or test for every bag, or a fold number from 0 up "
                "for every bag. A blank cell excludes its bag.",
                int(np.argmax(column.texts == text)),
            )
    return np.array([parsed.get(text, NO_FOLD if has_folds else UNLISTED) for text in distinct])[codes]
