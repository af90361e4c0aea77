"""Read the tables of `dataset.split_file`: files, the sheets of a workbook, or the lists of a JSON file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from mil.data.layouts.discovery import expand_path
from mil.data.layouts.ids import IdIndex
from mil.data.layouts.label_table import LabelTable, read_table
from mil.data.readers.detection import detect_binary_format
from mil.data.readers.excel import read_sheet_texts
from mil.data.source import Source
from mil.utils.formatting import format_values


def read_split_tables(indexes: list[IdIndex], source: Source) -> Iterator[LabelTable]:
    """A sheet or a JSON entry is named as if it were a file in a directory."""
    entries: list[Any] = []
    for entry in source.options.split_file:
        files = expand_path(entry) if isinstance(entry, str | Path) else [entry]
        if not files:
            raise source.make_error(f"no file matches dataset.split_file={entry}.")
        # CLAM writes class counts beside each split.
        entries += [path for path in files if len(files) == 1 or not path.stem.endswith("_descriptor")]
    names = [entry.name if isinstance(entry, Path) else "a DataFrame" for entry in entries]
    source.notes.append(f"The split is from {format_values(names, 3)}.")
    for entry in entries:
        is_file = isinstance(entry, Path) and entry.is_file()
        if is_file and entry.suffix.lower() == ".json":
            yield from _read_json(entry, source)
        elif is_file and detect_binary_format(entry, Source(str(entry))) == "excel":
            yield from _read_workbook(entry, indexes, source)
        else:
            yield read_table(entry, "split_file", source)


def _read_workbook(path: Path, indexes: list[IdIndex], source: Source) -> Iterator[LabelTable]:
    """Read every sheet that names bags."""
    texts = read_sheet_texts(path, source.create_child(path))
    sheets: list[Any] = [sheet for sheet, cells in texts.items() if any(index.match(cells) for index in indexes)]
    for sheet in sheets or [None]:
        table = read_table(path, "split_file", source, sheet=sheet)
        if len(sheets) > 1:
            table.source.name = f"{path}/{sheet}"
        yield table


def _read_json(path: Path, source: Source) -> Iterator[LabelTable]:
    child = source.create_child(path)
    try:
        frames = dict(_extract_frames(json.loads(path.read_bytes()), path))
    except (ValueError, RecursionError) as error:
        raise child.make_error(f"is not valid JSON ({error}).") from error
    if not frames:
        raise child.make_error('has no list of ids. Write them as {"train": ["s1", "s2"], "test": ["s3"]}.')
    for location, frame in frames.items():
        table = read_table(frame, "split_file", source)
        table.source.name = str(location)
        yield table


def _extract_frames(content: Any, location: Path) -> Iterator[tuple[Path, pd.DataFrame]]:
    """Convert each list of ids, object of such lists, or object of ids and parts to a frame."""
    if _is_id_list(content):
        yield location, pd.DataFrame({"id": content}, dtype=object)
    if not isinstance(content, dict | list):
        return
    entries = content if isinstance(content, dict) else {f"fold_{index}": entry for index, entry in enumerate(content)}
    lists = {name: pd.Series(entry, dtype=object) for name, entry in entries.items() if _is_id_list(entry)}
    if lists and isinstance(content, dict):
        yield location, pd.DataFrame(lists)
    elif isinstance(content, dict) and _is_id_list(list(content.values())):
        yield location, pd.DataFrame(list(content.items()), columns=["id", "split"], dtype=object)
    for name, entry in entries.items():
        if name not in lists:
            yield from _extract_frames(entry, location / name)


def _is_id_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(entry, str | int) for entry in value)
