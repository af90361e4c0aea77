"""Weka's ARFF (relational or flat, dense or sparse) and its KEEL dialect.

SciPy's reader rejects string attributes, non-ASCII text and the KEEL header, and its errors name no line.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from mil.data.readers.decoding import iter_lines
from mil.data.readers.records import parse_rows
from mil.data.source import Source
from mil.data.tables.header import Header, Row, trim_row
from mil.data.tables.names import GROUP_NAMES, ROLE_NAMES, contains_bag_name, normalize_name
from mil.data.tables.table import Table
from mil.utils.formatting import format_values
from mil.utils.labels import normalize_label

_QUOTED = r""""[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'"""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_VALUE = re.compile(rf"""\s*+({_QUOTED}|(?!["'])[^,%]*+)\s*+(,|%.*|$)""")
_TOKEN = re.compile(rf"""{_QUOTED}|%.*|["']|[^\s,%]+""")  # Weka splits at commas and at spaces.
_WEIGHT = re.compile(r"\s*([0-9.eE+-]+)\s*\}\s*(%.*)?")
_LABEL_NAMES = set().union(*ROLE_NAMES["label"][:2])
_ESCAPES = {"n": "\n", "r": "\n", "t": "\t"}


@dataclass
class _Attributes:
    """One nesting level: the names, the values that a sparse row may omit, and the row weights seen so far."""

    names: list[str] = field(default_factory=list)
    defaults: list[str] = field(default_factory=list)
    weights: set[str] = field(default_factory=set)


@dataclass
class _Schema:
    outer: _Attributes = field(default_factory=_Attributes)
    inner: _Attributes = field(default_factory=_Attributes)
    nominal: set[str] = field(default_factory=set)
    relational_index: int | None = None
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


def read_arff(text: bytes, source: Source) -> Table:
    """Return one row per instance. The outer values of a relational bag are repeated in each of its rows."""
    numbered_lines = enumerate(map(str.strip, iter_lines(text)), 1)
    lines = ((number, line) for number, line in numbered_lines if line and not line.startswith("%"))
    schema = _read_schema(lines, source)
    index = schema.relational_index
    names = schema.outer.names
    labels = []
    if index is not None:
        trailing = names[index + 1 :]
        names = [*(names[:index] or ["line"]), *schema.inner.names, *trailing]
        for column, name in enumerate(trailing, len(names) - len(trailing)):
            if column == len(names) - 1 or (name in schema.nominal and normalize_name(name) not in GROUP_NAMES):
                labels.append(column)
    elif _LABEL_NAMES.isdisjoint(map(normalize_name, names)) and names[-1] not in (source.options.feature_names or ()):
        labels = [len(names) - 1]
    labels = [names.index(name) for name in schema.outputs if name in names] or labels
    table = parse_rows(_iter_rows(lines, schema, source), Header(len(names), 1, names), source)
    if index is not None or not contains_bag_name(names, source.options):
        table.roles["bag"] = 0
    inputs = set(map(str.casefold, schema.inputs))
    table.excluded_columns = [column for column, name in enumerate(names) if inputs and name.casefold() not in inputs]
    if len(labels) == 1:
        table.roles["label"] = labels[0]
    elif labels:
        _select_label(table, labels, labels[0 if schema.outputs else -1], source)
    return table


def _select_label(table: Table, labels: list[int], default: int, source: Source) -> None:
    """Use one of several label attributes, and exclude the others from the features."""
    options = source.options
    names = table.names or []
    configured = set(map(normalize_name, (*options.columns.values(), *options.ignore_columns, *options.keep_columns)))
    table.other_labels = [column for column in labels if column not in table.excluded_columns]
    table.excluded_columns = [*table.excluded_columns, *labels]
    free = [column for column in labels if configured.isdisjoint((normalize_name(names[column]), str(column + 1)))]
    named = [column for column in free if normalize_name(names[column]) in _LABEL_NAMES]
    if "label" in options.columns or options.outcome_roles or not free:
        return
    if options.n_features is not None and default in free:  # The model was fitted without label_column.
        table.roles["label"] = (named or [default])[-1]
    elif len(named or free) == 1:
        table.roles["label"] = selected = (named or free)[0]
        if others := [names[column] for column in free if column != selected]:
            source.warn(
                f"{names[selected]} is used as the label. Not used, because they may be labels too: "
                f"{format_values(others)}. Choose with dataset.label_column, and list features in dataset.keep_columns."
            )
    elif options.require_labels:
        raise source.make_error(
            f"has several labels: {format_values(names[column] for column in free)}. Choose one with "
            "dataset.label_column=NAME, or several with 'dataset.label_column=[a,b]'. The others are excluded."
        )


def _read_schema(lines: Iterator[tuple[int, str]], source: Source) -> _Schema:
    """Consume `lines` up to and including `@data`."""
    schema = _Schema()
    level = schema.outer
    for number, line in lines:
        keyword, argument = [*line.split(maxsplit=1), ""][:2]
        keyword = keyword.lower()
        if attribute := _ATTRIBUTE.match(line):
            level.names.append(_unquote(attribute[1]))
            level.defaults.append(_get_sparse_default(attribute[2]))
            if attribute[2].startswith("{") and level is schema.outer:
                schema.nominal.add(level.names[-1])
            if attribute[2].lower().startswith("relational"):
                if schema.relational_index is not None:
                    raise source.make_error("a second relational attribute is not supported.", number)
                schema.relational_index = len(level.names) - 1
                level = schema.inner
        elif keyword == "@end":
            level = schema.outer
        elif keyword in ("@input", "@inputs"):
            schema.inputs = _split_values(argument, number, source)
        elif keyword in ("@output", "@outputs"):
            schema.outputs = _split_values(argument, number, source)
        elif keyword == "@data":
            if level is schema.inner or not level.names:
                raise source.make_error("@data comes before the attributes are complete. Check for @end.", number)
            return schema
        elif keyword != "@relation":
            raise source.make_error(f"expected @attribute or @data, found {line[:40]!r}.", number)
    raise source.make_error("has no @data line. The file may be truncated.")


def _get_sparse_default(attribute_type: str) -> str:
    """Return the value that a sparse row omits: 0, or the first value of a nominal attribute."""
    if attribute_type.startswith("{"):
        return (_tokenize(attribute_type[1:].rpartition("}")[0]) or ["?"])[0]
    return "0" if attribute_type.lower().startswith(("numeric", "real", "integer")) else "?"


def _iter_rows(lines: Iterator[tuple[int, str]], schema: _Schema, source: Source) -> Iterator[Row]:
    index = schema.relational_index
    inner_width = len(schema.inner.names)
    bag_lines: dict[str, int] = {}
    for number, line in lines:
        _, cells = trim_row((number, _parse_row(line, schema.outer, number, source)), len(schema.outer.names), source)
        if index is None:
            yield number, cells
            continue
        leading = cells[:index] or [str(number)]
        bag = leading[0]
        if bag_lines.setdefault(bag, number) != number:
            raise source.make_error(f"bag {bag!r} is also on line {bag_lines[bag]}. Rename one.", number)
        instances = list(filter(None, map(str.strip, cells[index].split("\n"))))
        if not instances:
            raise source.make_error(f"bag {bag!r} has no instances. Remove it.", number)
        for position, instance in enumerate(instances, 1):
            values = _parse_row(instance, schema.inner, number, source)
            if len(values) != inner_width:
                raise source.make_error(f"instance {position} has {len(values)} values, not {inner_width}.", number)
            yield number, [*leading, *values, *cells[index + 1 :]]
    levels = (schema.outer, schema.inner)
    if any(len({weight or "1" for weight in level.weights}) > 1 for level in levels):
        source.warn("The rows have weights, which are not used: all bags and instances have equal weight.")
    elif any(level.weights - {""} for level in levels):
        source.notes.append("The row weights are all equal, and are ignored.")


def _parse_row(line: str, attributes: _Attributes, number: int, source: Source) -> list[str]:
    """Return one value per attribute, and record the row's weight in `attributes`."""
    prefix, _, suffix = line.rpartition("{")
    weight = _WEIGHT.fullmatch(suffix) if prefix.endswith((",", " ", "\t", "}")) else None
    attributes.weights.add(normalize_label(weight[1]) if weight else "")
    line = prefix.rstrip(", \t") if weight else line
    if line.startswith("{"):
        return _parse_sparse_row(line, attributes.defaults, number, source)
    # Other writers do not quote values with spaces, so Weka's tokenization applies only if it gives a complete row.
    is_plain = line.count(",") == len(attributes.names) - 1 and not any(mark in line for mark in "\"'%")
    tokens = None if is_plain or ",," in line else _tokenize(line)
    return tokens if tokens and len(tokens) == len(attributes.names) else _split_values(line, number, source)


def _parse_sparse_row(line: str, defaults: list[str], number: int, source: Source) -> list[str]:
    content, closing_brace, suffix = line[1:].rpartition("}")
    tokens = _tokenize(content)
    if not closing_brace or suffix.strip(", \t")[:1] not in ("", "%") or tokens is None or len(tokens) % 2:
        raise source.make_error("a sparse row is {index value, index value}. The file may be truncated.", number)
    values = defaults.copy()
    previous = -1
    for index, value in zip(tokens[::2], tokens[1::2], strict=True):
        if not (index.isdecimal() and len(index) < 10 and previous < int(index) < len(values)):
            message = f"the indices must increase, from 0 to {len(values) - 1}; found {index[:40]!r}."
            raise source.make_error(message, number)
        previous = int(index)
        values[previous] = value
    return values


def _tokenize(line: str) -> list[str] | None:
    """Split at commas and spaces, and unquote the values. Return None if a quote is not closed."""
    tokens = [token for token in _TOKEN.findall(line) if not token.startswith("%")]
    return None if "'" in tokens or '"' in tokens else list(map(_unquote, tokens))


def _split_values(line: str, number: int, source: Source) -> list[str]:
    if not any(character in line for character in "\"'%"):
        return [value.strip() for value in line.split(",")]
    values = []
    position = 0
    while match := _VALUE.match(line, position):
        values.append(_unquote(match[1].strip()))
        if match[2] != ",":
            return values
        position = match.end()
    raise source.make_error("a quote is not closed. The file may be truncated.", number)


def _unquote(text: str) -> str:
    if not text.startswith(("'", '"')):
        return text
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text[1:-1])
