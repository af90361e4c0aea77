"""Assign a predefined split from columns or files."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from mil.data.dataset import PARTS, UNLISTED
from mil.data.dataset_builder import NO_ROW, BagColumn, DatasetBuilder
from mil.data.layouts.ids import IdIndex, IdMatches, report_inexact_matches
from mil.data.layouts.split_formats import parse_split_table
from mil.data.layouts.split_tables import read_split_tables
from mil.data.options import get_role_kind
from mil.data.source import Source
from mil.data.tables.splits import NO_FOLD, convert_indicator_columns, parse_part, parse_split
from mil.data.tables.table import format_ids
from mil.utils.formatting import format_values


def assign_split(builder: DatasetBuilder, source: Source) -> DatasetBuilder:
    """Bags that no split lists are excluded if `require_labels` is set."""
    options = source.options
    columns = [builder.role_columns.pop(role) for role in list(builder.role_columns) if get_role_kind(role) == "split"]
    if options.split_file:
        columns = _read_split_files(builder, source)
    elif columns:
        converted = convert_indicator_columns([column.name for column in columns], [column.texts for column in columns])
        columns = [replace(columns[index], texts=texts) for index, texts in converted.items()]
    else:
        return builder
    splits = np.stack([_parse_and_complete(column, len(columns), source) for column in columns], axis=1)
    has_folds = splits.dtype.kind != "U"
    unlisted = (splits == (NO_FOLD if has_folds else UNLISTED)).all(axis=1)
    if unlisted.all() and options.require_labels:
        raise columns[0].source.make_error("gives no bag a part or a fold.", column=columns[0].title)
    if not has_folds:
        _report_sizes(splits, source)
        if (is_partial := (splits == UNLISTED).any(axis=1) & ~unlisted).any():
            source.notes.append(f"Left out of the splits that omit them: {format_ids(builder.id_texts[is_partial])}.")
    builder.split = splits if len(columns) > 1 else splits[:, 0]
    if not unlisted.any():
        return builder
    ids = format_ids(builder.id_texts[unlisted])
    message = f"Bags that the split does not list ({unlisted.sum():,} of {len(unlisted):,}): {ids}."
    add_note = source.notes.append if options.split_file else source.warn  # A blank cell may be unintended.
    if options.require_labels:
        add_note(f"{message} They are left out.")
        return builder.take(~unlisted)
    add_note(f"{message} {'So the folds are not used.' if has_folds else 'They belong to no part.'}")
    return replace(builder, split=None) if has_folds else builder


def _parse_and_complete(column: BagColumn, split_count: int, source: Source) -> np.ndarray:
    """In a split that lists only held-out bags, the other bags are the training part."""
    split = parse_split(column)
    if split.dtype.kind != "U" and split_count > 1:
        raise column.source.make_error(
            "holds fold numbers, but each of several splits must hold train, validation and test, or be a one-hot "
            "column of 0 and 1. Replace the numbers by those words; or, if they are folds, give one such column.",
            column=column.title,
        )
    parts = set(split.tolist())
    if "train" not in parts and UNLISTED in parts and len(parts) > 1:
        source.add_unique_note("The split lists no training bag, so all bags that it does not list are training bags.")
        split = np.where(split == UNLISTED, "train", split)
    if "validation" in parts and "test" not in parts and source.options.require_labels:
        source.add_unique_note("Without a test part, validation is tested, and parameters are selected within train.")
    return split


def _report_sizes(splits: np.ndarray, source: Source) -> None:
    counts = {part: (splits == part).sum(axis=0) for part in PARTS if part in splits}
    sizes = [" to ".join(f"{n:,}" for n in sorted({c.min(), c.max()})) + f" {part}" for part, c in counts.items()]
    source.notes.append(f"{'Split' if splits.shape[1] == 1 else f'{splits.shape[1]} splits'}: {', '.join(sizes)}.")


def _read_split_files(builder: DatasetBuilder, source: Source) -> list[BagColumn]:
    """Return one column per distinct split. The files may list bags or their patients."""
    patient_columns = filter(None, map(builder.role_columns.get, ("parent", "group")))
    keys = [builder.id_texts, *(column.texts for column in patient_columns)]
    indexes = [IdIndex(values) for values in keys]
    frames = defaultdict(list)
    for table in read_split_tables(indexes, source):
        for split_key, entries in parse_split_table(table, indexes, source):
            if len(entries):
                frames[split_key].append(entries)
        table.source.notes = table.source.warnings
        source.merge_notes(table.source)
    if not frames:
        raise source.make_error("dataset.split_file gives no bag a part or a fold.")

    columns: dict[tuple[str, ...], BagColumn] = {}
    all_matches: IdMatches = {}
    unmatched: dict[str, None] = {}
    for entries in map(pd.concat, frames.values()):
        candidates = [(index.match(entries["id"]), values) for index, values in zip(indexes, keys, strict=True)]
        matches, values = max(candidates, key=lambda candidate: len(candidate[0]))
        if not matches:
            listed, bags = (format_values(ids, 4, 120) for ids in (entries["id"], keys[0]))
            message = f"none of its ids names a bag. It lists {listed}; the bags are {bags}."
            raise entries["source"].iloc[0].make_error(message)
        all_matches |= matches
        unmatched |= dict.fromkeys(text for text in entries["id"] if text not in matches)
        column = _build_column(entries.assign(key=entries["id"].map(matches)).explode("key").dropna(), values, source)
        columns.setdefault(tuple(column.texts), column)
    if len(columns) < len(frames):
        source.notes.append(f"Splits that repeat another are left out ({len(frames) - len(columns)}).")
    report_inexact_matches(all_matches, source)
    excluded = IdIndex([*builder.excluded_ids, *builder.unreadable]).match(unmatched)
    if unknown := [text for text in unmatched if text not in excluded]:
        source.warn(f"In the split, but without a bag ({len(unknown):,}): {format_ids(unknown)}.")
    return list(columns.values())


def _build_column(entries: pd.DataFrame, keys: np.ndarray, source: Source) -> BagColumn:
    """Look up the part of each of `keys` in the `key` column of one split's entries."""
    entries = entries.assign(part=[parse_part(text) or text for text in entries["part"]])
    is_validation = entries["part"] == "validation"
    if is_validation.any() and set(entries["key"][is_validation]) == set(entries["key"][entries["part"] == "test"]):
        source.add_unique_note("The test part repeats the validation part, so those bags are used only for testing.")
        entries = entries[~is_validation]
    firsts = entries.drop_duplicates("key").set_index("key")
    for _, entry in entries[entries["part"] != entries["key"].map(firsts["part"])].iterrows():
        first = firsts.loc[entry["key"]]
        location = f"{first['source'].name}, {first['source'].unit} {first['row']}"
        message = f"{entry['id']!r} is in {entry['part']} here and in {first['part']} in {location}. Remove one."
        raise entry["source"].make_error(message, entry["row"])
    parts = firsts["part"].reindex(keys, fill_value="").to_numpy(dtype=object)
    rows = firsts["row"].reindex(keys, fill_value=NO_ROW).to_numpy()
    return BagColumn(parts, rows, "split", "the split", entries["source"].iloc[0])
