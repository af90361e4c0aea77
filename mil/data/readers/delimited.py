"""CSV, TSV and space-separated text, including the layouts of LAMDA and C4.5."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import mode

from mil.data.options import ReadOptions
from mil.data.readers.archives import get_unpacked_path
from mil.data.readers.decoding import iter_lines, read_utf8
from mil.data.readers.records import parse_rows, parse_text, split_rows
from mil.data.source import Source
from mil.data.tables.cells import FORMULA_ERROR, is_number
from mil.data.tables.header import HEAD_ROW_COUNT, Header, HeaderFinder, Row, find_header, is_total_row, iter_data_rows
from mil.data.tables.headerless import LAMDA_LAYOUT, is_instance_id_column
from mil.data.tables.names import contains_bag_name
from mil.data.tables.table import Table

SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
_BLANK_OR_COMMENT = re.compile(r"[\s,;|]*$|[#%](?!\d)")
_QUOTED_FIELD = re.compile(r'(?<![^\s,;|])(?:"[^"]*")+')
_WINDOW_SIZE = 10
_SPARSE_ROW = re.compile(r"([^\s:]+\s+)?\d+:[-+.\deE]+(\s+\d+:[-+.\deE]+)*\s*")


def read_delimited(text: bytes, source: Source, find: HeaderFinder = find_header) -> Table:
    """Read a table with or without a header."""
    separator = source.options.separator
    if declaration := re.fullmatch(r'"?sep=(.)"?\W*', next(iter_lines(text), ""), re.IGNORECASE):
        separator = separator or declaration[1]
        text = b"\n" + text.partition(b"\n")[2]
    data_lines = (line for line in iter_lines(text) if not _BLANK_OR_COMMENT.match(line))
    sample = list(islice(data_lines, HEAD_ROW_COUNT))
    if find is find_header:
        _reject_sparse_rows(sample, source)
    separator = _resolve_separator(separator or sniff_separator(sample), source)
    if separator == " ":
        text = text.replace("\xa0".encode(), b" ")
    if text.endswith(b"\n\n"):
        text = text.rstrip(b"\n")
    width = mode(len(_split_line(line, separator)) for line in sample[len(sample) // 2 :][:_WINDOW_SIZE] or [""])

    def iter_rows() -> Iterator[Row]:
        lines = (_strip_comment(line, separator, width, source.options) for line in iter_lines(text))
        return split_rows(lines, separator, source)

    header = find(iter_rows(), source)
    table = _parse_regular(text, header, separator, source) if separator.isascii() else None
    return table or parse_rows(iter_data_rows(iter_rows(), header, source), header, source)


def read_lamda(text: bytes, source: Source) -> Table:
    """Read `%` comments followed by rows of bag, bag label, instance, instance label and features."""
    table = read_delimited(text, source)
    table.roles = dict(LAMDA_LAYOUT)
    return table


def read_c45(path: Path, text: bytes, source: Source) -> Table:
    """Read rows of bag, instance name, features and label, with the column names of the adjacent `.names` file."""
    options = source.options
    lines = (line.partition("|")[0].rstrip().removesuffix(".") for line in iter_lines(text))
    table = read_delimited("\n".join(lines).encode(), source)
    width = table.width
    if table.frame.empty or width < 2:
        raise source.make_error("has no rows of bag, features and label.")
    if table.names:
        return table
    names_path = get_unpacked_path(path).with_suffix(".names")
    attributes = _read_attributes(names_path, source)
    if len(attributes) in (width - 1, width):
        table.names = [*(name for name, _ in attributes), "class"][:width]
        table.excluded_columns = [column for column, (_, kind) in enumerate(attributes) if kind.startswith("ignore")]
        has_instance_ids = len(attributes) > 1 and not attributes[1][1].startswith("continuous")
        has_labels = len(attributes) < width or options.require_labels
        source.notes.append(f"Column names: {names_path.name}.")
    else:
        if attributes:
            source.warn(f"The .names file lists {len(attributes)} attributes for {width} columns, so it is not used.")
        has_instance_ids = is_instance_id_column(table, 1, table.get_texts(0))
        has_labels = options.n_features != width - 1 - has_instance_ids
    table.roles = {"bag": 0}
    if has_instance_ids:
        table.roles["instance_id"] = 1
    if has_labels:
        table.roles["label"] = width - 1
    return table


def _read_attributes(path: Path, source: Source) -> list[tuple[str, str]]:
    """Return the name and type of each attribute. The line of classes has no colon, and does not match."""
    if not path.is_file() or not path.stat().st_size:
        return []
    matches = (re.match(r"([^:|]+):([^|]*)", line) for line in iter_lines(read_utf8(path, source.create_child(path))))
    return [(match[1].strip(), match[2].strip().lower()) for match in matches if match]


def sniff_separator(lines: list[str]) -> str:
    """Return the separator of `lines`, or a space if most of the later lines contain no other candidate."""
    # Given any quotes, the sniffer returns the character next to them without checking it.
    lines = re.sub("[\"']", "", _QUOTED_FIELD.sub("_", "\n".join(lines))).split("\n")
    body = lines[len(lines) // 2 :]
    # In order of priority: a file with tabs or semicolons may also have decimal commas.
    candidates = [mark for mark in "\t;|," if 2 * sum(mark in line for line in body) >= len(body)]
    sniffer = csv.Sniffer()
    sniffer.preferred = candidates
    # The sniffer needs consistent lines, so the window moves past titles and ragged rows.
    for start in range(len(lines) // 2 if len(candidates) > 1 else 0):
        with suppress(csv.Error):
            return sniffer.sniff("\n".join(lines[start : start + _WINDOW_SIZE]), "".join(candidates)).delimiter
    return [*candidates, " "][0]


def _resolve_separator(option: str, source: Source) -> str:
    separator = "\t" if option == "\\t" else SEPARATORS.get(option, option)
    if len(separator) != 1 or separator in '"\r\n':
        raise source.make_error(f"dataset.separator must be one character or one of {', '.join(SEPARATORS)}.")
    name = next((name for name, mark in SEPARATORS.items() if mark == separator), repr(separator))
    source.notes.append(f"Separator: {name}.")
    return separator


def _reject_sparse_rows(lines: list[str], source: Source) -> None:
    if lines and all(map(_SPARSE_ROW.fullmatch, lines)) and any(line.count(":") > 1 for line in lines):
        raise source.make_error(
            "has sparse rows of index:value pairs, as in the LIBSVM format, without bag ids. Start each line with "
            "instance:bag:label, as in '1:M0:1 3:1 5:2'. If the bag ids are in another file, one per line, run: "
            """paste -d ' ' IDS ROWS | awk '{$1 = NR ":" $1 ":?"; print}' > bags.svm, and read bags.svm with """
            "dataset.labels set to a table of bag ids and labels."
        )


def _strip_comment(line: str, separator: str, width: int, options: ReadOptions) -> str:
    """Return "" for a comment. NumPy's `# bag,label` header and a row whose id starts with `#` are kept."""
    if not line.startswith(("#", "%")) or FORMULA_ERROR.match(line):
        return line
    content = line.removeprefix("# ")
    cells = _split_line(content, separator)
    is_row = line[1:2].strip() and len(cells) > 1 and 2 * sum(map(is_number, cells)) >= len(cells) - 2
    is_header = not line.startswith("% ") and contains_bag_name(cells, options)
    # A row of the wrong width is kept so that it is reported, unless it may be a sentence split at spaces.
    is_ragged_row = is_row and separator != " " and any(map(is_number, cells[1:]))
    return content if is_ragged_row or (len(cells) == width and (is_row or is_header)) else ""


def _split_line(line: str, separator: str) -> list[str]:
    line = _QUOTED_FIELD.sub(lambda field: field[0].strip('"').replace(separator, "_"), line)
    return line.split(None if separator == " " else separator)


def _parse_regular(text: bytes, header: Header, separator: str, source: Source) -> Table | None:
    """Parse the text in place, without a pass over its rows. Return None unless each line is a complete data row."""
    offset = sum(map(len, islice(io.BytesIO(text), header.first_data_row - 1)))
    try:
        table = parse_text(text, offset, header, separator, source)
    except ValueError:  # The row-wise pass reports the cause.
        return None
    frame = table.frame
    has_quotes = text.find(b'"', offset) >= 0
    if table.width != header.width or (has_quotes and text.count(b"\n", offset, -1) >= len(frame)):
        return None  # A quoted line break shifts the line numbers.
    last_cells = frame.iloc[:, -1].notna() if table.numeric_mask[-1] else table.get_texts(table.width - 1) != ""
    has_short_rows = not last_cells.all() and (
        has_quotes or separator == " " or text.count(separator.encode(), offset) != frame.size - len(frame)
    )
    has_other_lines = any(cell[:1] in ("", "#", "%") or cell == table.get_name(0) for cell in set(table.get_texts(0)))
    has_total = len(frame) > 1 and is_total_row(frame.iloc[-1].tolist(), frame.iloc[-2].tolist())
    return None if has_short_rows or has_other_lines or has_total else table
