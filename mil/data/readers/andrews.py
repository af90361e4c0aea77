"""Andrews' text format: `instance:bag:label index:value ...`, with one line per instance.

The sparse files of the MILL toolkit use commas instead: `instance,bag,label,index:value,...`.
"""

import math
import re
from array import array

import numpy as np
import pandas as pd
from scipy import sparse

from mil.data.readers.decoding import iter_lines
from mil.data.source import Source
from mil.data.tables.limits import MAX_SPARSE_FEATURES, check_value_count
from mil.data.tables.table import Table

MILL_ROW = re.compile(r"([^\s,:]+)[,\s]+([^\s,:]+)[,\s]+([^\s,:]+)((?:[,\s]+\d+:[^\s,:]+)*)[,\s]*$")
_MAX_DENSE_VALUES = 10_000_000


def read_andrews(text: bytes, source: Source) -> Table:
    """Read the features as a dense matrix, or as CSR if the matrix is large and mostly zero."""
    options = source.options
    role_cells = {}  # by line number
    offsets = [0]
    indices = array("q")
    values = array("d")
    for number, line in enumerate(iter_lines(text), 1):
        line = line.partition("#")[0].strip()
        if match := MILL_ROW.match(line):
            line = ":".join(match.groups()[:3]) + match[4].replace(",", " ")
        if not line:
            continue
        prefix, *tokens = line.split()
        if prefix.count(":") != 2:
            raise source.make_error(f"expected instance:bag:label, found {prefix[:40]!r}.", number)
        pairs = dict(_parse_pair(token, number, source) for token in tokens)
        if len(pairs) < len(tokens):
            raise source.make_error("a feature index occurs twice.", number)
        indices.extend(pairs)
        values.extend(pairs.values())
        check_value_count(source.name, len(values))
        role_cells[number] = prefix.split(":")
        offsets.append(len(values))
    if not values:
        raise source.make_error("has no feature values.")
    columns = np.array(indices) - min(1, min(indices))
    width = int(columns.max()) + 1
    counts = np.diff(offsets)
    last_line = text.count(b"\n") + 1
    if last_line in role_cells and len(counts) > 2 and counts[-1] < counts[:-1].min() == width:
        raise source.make_error(f"has only {counts[-1]} of {width} values and no line end. It is truncated.", last_line)
    # A prediction file omits trailing features that are zero in all rows.
    has_instance_labels = options.columns.get("instance_label") == "label"
    if options.n_features:
        has_label_feature = "instance_label" in options.columns and not has_instance_labels
        width = max(width, options.n_features + len(set(options.ignore_columns)) + has_label_feature)
    matrix = sparse.csr_matrix((np.array(values), columns, offsets), shape=(len(counts), width))
    matrix.sort_indices()
    if len(counts) * width <= max(_MAX_DENSE_VALUES, 2 * len(values)):
        source.check_memory(8 * len(counts) * width)
        matrix = matrix.toarray()
    source.notes.append(f"{width} features, kept {'sparse' if sparse.issparse(matrix) else 'dense'}.")
    frame = pd.DataFrame(role_cells.values(), index=list(role_cells))
    roles = {"instance_id": 0, "bag": 1, "instance_label" if has_instance_labels else "label": 2}
    return Table(frame, ["instance", "bag", "label"], roles, match_names=False, matrix=matrix)


def _parse_pair(token: str, number: int, source: Source) -> tuple[int, float]:
    index_text, _, value_text = token.partition(":")
    try:
        index = int(index_text)
        value = float(value_text)
    except ValueError as error:
        raise source.make_error(f"expected index:value, found {token[:40]!r}.", number) from error
    if not 0 <= index <= MAX_SPARSE_FEATURES:
        raise source.make_error(f"feature index {index} is outside the limit of 0 to {MAX_SPARSE_FEATURES:,}.", number)
    if not math.isfinite(value):
        raise source.make_error(f"{value_text!r} is not a finite number.", number, f"feature {index}")
    return index, value
