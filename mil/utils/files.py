"""Package resources, and atomic writing of text and CSV files."""

import csv
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROW_BLOCK_SIZE = 50_000  # bounds memory: a Python object is several times larger than an array element


def get_resource_path(name: str) -> Path:
    """Locate `conf` or `datasets`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds. An OSError from writing names `path`."""
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield temporary_path
        os.replace(temporary_path, path)
    except OSError as error:
        if error.errno and str(error.filename or temporary_path) == str(temporary_path):  # ENOSPC has no file name
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def escape_csv_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula. Numbers are unchanged."""
    if not isinstance(cell, str) or not (cell.lstrip().startswith(tuple("=+-@")) or cell[:1] in ("\t", "\r")):
        return cell
    try:
        float(cell)
    except ValueError:
        return "'" + cell
    return cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file atomically, escaping formulas. None becomes an empty cell."""
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(map(escape_csv_formula, header))
        writer.writerows([escape_csv_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def iterate_rows(columns: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of a table that is given as one NumPy array per column."""
    columns = list(columns)
    for start in range(0, max(map(len, columns)), ROW_BLOCK_SIZE):
        cells = [column[start : start + ROW_BLOCK_SIZE].tolist() for column in columns]
        yield from zip(*cells, strict=True)
