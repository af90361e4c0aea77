"""Collections: many runs in three compressed tables, as `results/` and the wheel store them.

`runs.jsonl.gz` has one line per run. `folds.csv.gz` and `predictions.csv.gz` have the rows of all runs, with a first
column `run`. Each run's rows are one gzip member: other programs read one table, milbench seeks to a single run, and
Git stores unchanged runs only once.
"""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from mil.evaluation.results import store
from mil.evaluation.results.schema import PARSE_ERRORS, StoredRun, parse_rows
from mil.exceptions import InputError
from mil.utils.checksums import hash_text
from mil.utils.files import write_atomically
from mil.utils.output_files import check_replaceable

INDEX = "runs.jsonl.gz"
TABLE_NAMES = ("folds.csv", "predictions.csv")  # instances.csv would take hundreds of megabytes


@dataclass(frozen=True)
class CollectionTables:
    """One run's tables in a collection. `members` has each table's `columns`, and its `start` and `size` in bytes."""

    collection: Path
    members: dict[str, dict[str, Any]]

    def __contains__(self, name: str) -> bool:
        return name in self.members

    def read_text(self, name: str) -> str:
        """Reconstruct the CSV file as the run wrote it."""
        member = self.members[name]
        path = self.collection / f"{name}.gz"
        try:
            with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
                header = next(csv.reader(file))
            with path.open("rb") as file:
                file.seek(member["start"])
                content = gzip.decompress(file.read(member["size"]))
        except (EOFError, StopIteration, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{path.name} is truncated or modified.") from error
        indices = [header.index(column) for column in member["columns"]]
        rows = csv.reader(io.StringIO(content.decode(), newline=""))
        return _format_csv([member["columns"], *([row[index] for index in indices] for row in rows)])

    def verify_checksums(self, summary: dict[str, Any]) -> dict[str, str]:
        errors = {}
        for name, checksum in summary["files"].items():
            try:
                if hash_text(self.read_text(name)) != checksum:
                    errors[name] = store.MODIFIED_TABLE
            except (*PARSE_ERRORS, IndexError):
                errors[name] = f"Its rows cannot be read from {name}.gz, which is missing, truncated or modified."
        return errors


@dataclass(frozen=True)
class CollectionEntry:
    """A line of the index. `relative_path` is the run's original directory, such as `fox/svrsvm-nested-52920102`."""

    relative_path: str
    summary: dict[str, Any]
    tables: CollectionTables


def read_entries(collection: Path) -> list[CollectionEntry]:
    """Read a collection's index without validating the runs. A directory without an index has no entries."""
    path = collection / INDEX
    if not path.exists():
        return []
    try:
        entries = [
            CollectionEntry(line["run"], line["summary"], CollectionTables(collection, line["tables"]))
            for line in map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
        ]
    except (*PARSE_ERRORS, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    for entry in entries:
        store.check_format_version(entry.summary, path)
    return entries


def write_collection(collection: Path, runs: Iterable[StoredRun]) -> None:
    """Replace the collection's content with `runs`, in the current format, each with the tables in its `files`.

    The runs must be verified, as their summaries get new checksums. They may come from the collection itself.
    """
    if not read_entries(collection):
        check_replaceable(collection / f"{name}.gz" for name in TABLE_NAMES)
    runs = sorted(runs, key=attrgetter("relative_path"))
    excluded = set(store.TABLE_NAMES) - set(TABLE_NAMES)
    lines: list[dict[str, Any]] = [
        {
            "run": run.relative_path,
            "summary": store.add_checksum(store.drop_tables(run.summary, excluded)),
            "tables": {},
        }
        for run in runs
    ]
    files = {}
    for name in TABLE_NAMES:
        tables = [
            (line, parse_rows(run.tables.read_text(name)))
            for run, line in zip(runs, lines, strict=True)
            if name in line["summary"]["files"]
        ]
        columns = list(dict.fromkeys(column for _, table in tables for column in table.fieldnames or ()))
        content = bytearray(_compress(_format_csv([["run", *columns]])))
        for line, table in tables:
            member = _compress(_format_csv([line["run"], *map(row.get, columns)] for row in table))
            line["tables"][name] = {"columns": table.fieldnames, "start": len(content), "size": len(member)}
            content += member
        files[f"{name}.gz"] = bytes(content)
    files[INDEX] = _compress("".join(json.dumps(line) + "\n" for line in lines))
    store.create_writable_directory(collection)
    with ExitStack() as renames:  # no file is replaced before all are written
        for name, data in files.items():
            renames.enter_context(write_atomically(collection / name)).write_bytes(data)


def _format_csv(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _compress(text: str) -> bytes:
    return gzip.compress(text.encode(), compresslevel=6, mtime=0)  # no timestamp, so equal rows give equal bytes
