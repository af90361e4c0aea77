"""Inference of column roles from the contents of a table without a header."""

import numpy as np
import pandas as pd

from mil.data.options import ReadOptions
from mil.data.source import Source
from mil.data.tables.cells import is_discrete, is_number
from mil.data.tables.table import Table
from mil.utils.labels import get_polarity, normalize_label

# A layout maps roles to positions among the non-empty columns.
LAMDA_LAYOUT = {"bag": 0, "label": 1, "instance_id": 2, "instance_label": 3}
_LABEL_FIRST_LAYOUT = {"label": 0, "bag": 1}
_INSTANCE_FIRST_LAYOUTS = [{"instance_id": 0, "bag": 1, "label": 2}, {"instance_id": 0, "label": 1, "bag": 2}]
_LAYOUTS = [
    LAMDA_LAYOUT,
    _LABEL_FIRST_LAYOUT,
    {"bag": 0, "label": 1},
    {"bag": 0, "label": -1},
    {"bag": 0, "instance_id": 1, "label": -1},
    {"bag": 0},
    {"bag": 0, "instance_id": 1},
    *_INSTANCE_FIRST_LAYOUTS,
]


def infer_layout(table: Table, free_columns: list[int], roles: dict[str, int], source: Source) -> set[int]:
    """Add the roles of the best matching layout to `roles`, and return the row index column, if there is one."""
    if "bag" in roles and ("label" in roles or "instance_label" in roles):
        return set()
    columns = sorted({*free_columns, *(roles[role] for role in ("bag", "label") if role in roles)})
    for end in (-1, 0):
        while columns and not any(table.get_texts(columns[end])):
            columns.pop(end)
    index_columns = set()
    if len(columns) > 3 and len(table.frame) > 2:
        counter, labels, bags = map(table.get_texts, columns[:3])
        if all(text == str(row) for row, text in enumerate(counter)) and _is_binary(labels) and is_discrete(bags):
            index_columns.add(columns.pop(0))
    if len(columns) < 2:
        return index_columns
    texts = {position: table.get_texts(columns[position]) for position in (0, 1, 2, 3, -1) if position < len(columns)}
    second_is_id = is_instance_id_column(table, columns[1], texts[0])
    scored: list[tuple[float, dict[str, int]]] = []
    for layout in _LAYOUTS:
        if len(layout) >= len(columns) or any(columns[layout[role]] != roles[role] for role in layout.keys() & roles):
            continue
        bonus = 10 if len(columns) - len(layout) == source.options.n_features else 0
        if layout in _INSTANCE_FIRST_LAYOUTS:
            if not index_columns and _fits_instance_first(layout, table, columns[0], texts):
                scored.append((5.5 + bonus, layout))
            continue
        expects_id = "instance_id" in layout
        # A feature may be consecutive by chance, so a match with n_features overrides `second_is_id`.
        if layout.get("label") not in (0, 1) and expects_id != second_is_id and (expects_id or not bonus):
            continue
        if score := _score_layout(layout, texts, source.options, "instance_label" in roles):
            scored.append((score + bonus, layout))
    if not scored:
        return index_columns
    best = [layout for score, layout in scored if score == max(score for score, _ in scored)]
    if best[0] is _LABEL_FIRST_LAYOUT:
        del best[1:]
    if len(best) > 1 and len(set(texts[1])) > 1:
        raise source.make_error(
            "has no header, and both the second and the last column could be the label. "
            "Set dataset.label_column=NUMBER, counting from 1."
        )
    for role, position in best[-1].items():
        roles.setdefault(role, columns[position])
    source.notes.append("No column names: the columns' roles are inferred from their contents.")
    return index_columns


def is_instance_id_column(table: Table, column: int, bags: np.ndarray) -> bool:
    """Return whether a column contains names, or consecutive integers within each bag."""
    texts = table.get_texts(column)
    if not table.contains_numbers(column) or (not any(map(is_number, texts)) and len(set(texts)) == len(texts)):
        return True
    if len(texts) < 3 or not all(text.isdecimal() and len(text) < 18 for text in texts):
        return False
    increments = pd.Series(texts.astype(np.int64)).groupby(bags).diff().dropna()
    return len(increments) > 1 and bool((increments == 1).all())


def is_constant_per_bag(values: np.ndarray, bags: np.ndarray) -> bool:
    return len(set(zip(bags, values, strict=True))) == len(set(bags))


def _fits_instance_first(layout: dict[str, int], table: Table, column: int, texts: dict[int, np.ndarray]) -> bool:
    bags = texts[layout["bag"]]
    labels = texts[layout["label"]]
    has_unique_ids = len(set(texts[0])) == len(bags) and is_instance_id_column(table, column, bags)
    has_bags = has_unique_ids and 2 < len(set(bags)) < len(bags) and is_discrete(bags)
    return has_bags and is_constant_per_bag(labels, bags) and _is_binary(labels)


def _score_layout(
    layout: dict[str, int], texts: dict[int, np.ndarray], options: ReadOptions, has_instance_labels: bool
) -> float:
    """Return how well a layout matches the columns, or 0 if it is impossible."""
    bags = texts[layout["bag"]]
    if not all(is_discrete(texts[position]) for role, position in layout.items() if role in ("bag", "label")):
        return 0
    if "label" not in layout:
        return 2 if has_instance_labels or not options.require_labels else 0
    codes, uniques = pd.factorize(texts[layout["label"]])
    labels = np.array(list(map(normalize_label, uniques)), dtype=object)[codes]
    bag_count = len(set(bags))
    class_count = len(set(labels))
    is_consistent = is_constant_per_bag(labels, bags)
    if layout is LAMDA_LAYOUT:
        if not (is_consistent and _is_binary(labels) and _is_binary(texts[3]) and is_discrete(texts[2])):
            return 0
        with_witness = {bag for bag, text in set(zip(bags, texts[3], strict=True)) if get_polarity(text)}
        positive = {bag for bag, text in set(zip(bags, labels, strict=True)) if get_polarity(text)}
        has_unique_ids = len(set(zip(bags, texts[2], strict=True))) == len(bags)
        return 7 if has_unique_ids and positive and with_witness == positive else 0
    if layout["label"] == 0 and _is_binary(labels) and (is_consistent or options.require_labels) and bag_count > 1:
        # The most common layout. An inconsistent or missing label is reported later.
        return 6 if class_count > 1 else 4.5
    if not is_consistent:
        return 0
    if class_count <= 2:
        return 5 if class_count == 2 else 1
    return 4 if class_count < bag_count < len(bags) else 0


def _is_binary(texts: np.ndarray) -> bool:
    """Return whether the texts are at most one positive and one negative label."""
    polarities = [get_polarity(label) for label in {normalize_label(text) for text in set(texts) if text}]
    return bool(polarities) and None not in polarities and len(set(polarities)) == len(polarities)
