"""Run directories. docs/results.md specifies the format.

All files of a run are written under temporary names before any is renamed, and `summary.json` is renamed last. An
interruption therefore leaves the previous result or the new one, and concurrent runs need no lock.
"""

import json
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from mil.exceptions import DataWarning, InputError
from mil.migrations.results import predates_summary_checksum
from mil.utils.checksums import hash_json, hash_text_file
from mil.utils.files import write_atomically, write_csv, write_text
from mil.utils.output_files import remove_own_outputs

FORMAT_VERSION = 4
TABLE_NAMES = ("predictions.csv", "instances.csv", "folds.csv")
PLOT_NAME = "curves.png"  # written by the command line, through `write_output`
MODIFIED_TABLE = "It is truncated or modified: its checksum differs from that in summary.json."
MODIFIED_SUMMARY = "It was edited: its content does not match its checksum."
_TABLE_HEADER_PREFIX = b"repeat,fold,"

CsvContent = tuple[Sequence[str], Iterable[Sequence[Any]]]  # header and rows


class UnsupportedFormatError(InputError):
    """A file is valid JSON, but not a result that this version reads. It must not be replaced."""


def sanitize_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:60] or "unnamed"


def create_writable_directory(directory: Path) -> None:
    """Create `directory` and verify that it is writable, before any work is done."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to the results directory {directory}: {error.strerror}. Set another with results_dir=PATH."
        ) from error


def read_summary(path: Path) -> dict[str, Any]:
    """Read a `summary.json` or `failure.json` of any supported format, without migrating it."""
    try:
        summary = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    check_format_version(summary, path)
    return summary


def check_format_version(summary: Any, path: Path) -> None:
    version = summary.get("format_version") if isinstance(summary, dict) else None
    if not isinstance(version, int):
        raise UnsupportedFormatError(f"{path} is not a milbench result: it has no format_version.")
    if version > FORMAT_VERSION:
        raise UnsupportedFormatError(f"{path} has format_version {version}, which needs a newer milbench.")


def add_checksum(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Return the summary as JSON values, with the current `format_version` and a `checksum` of its content."""
    content = json.loads(json.dumps({"format_version": None, **summary} | {"format_version": FORMAT_VERSION}))
    return content | {"checksum": _hash_summary(content)}


def is_modified(summary: Mapping[str, Any]) -> bool:
    return not predates_summary_checksum(summary) and summary.get("checksum") != _hash_summary(summary)


def write_summary(directory: Path, summary: Mapping[str, Any]) -> dict[str, Any]:
    stored = add_checksum(summary)
    _write_json(directory / "summary.json", stored)
    return stored


def verify_tables(directory: Path, summary: Mapping[str, Any]) -> dict[str, str]:
    """Return an error message, by file name, for each table that does not match its checksum in `summary`."""
    checksums = summary.get("files", {})
    errors = {}
    for name in TABLE_NAMES:
        try:
            if name in checksums and hash_text_file(directory / name) != checksums[name]:
                errors[name] = MODIFIED_TABLE
        except FileNotFoundError:
            errors[name] = "It is missing."
        except OSError as error:
            errors[name] = f"It cannot be opened: {error.strerror}."
    return errors


def find_intact_summary(directory: Path) -> dict[str, Any] | None:
    """Return the stored summary if the run is complete and passes all checksums. Warn about each corrupt file."""
    path = directory / "summary.json"
    if not path.exists():
        return None
    try:
        summary = read_summary(path)
    except UnsupportedFormatError:
        raise
    except InputError as error:
        warnings.warn(f"{error} It is rebuilt.", DataWarning, stacklevel=2)
        return None
    errors = {path.name: MODIFIED_SUMMARY} if is_modified(summary) else verify_tables(directory, summary)
    for name, message in errors.items():
        warnings.warn(f"{directory / name}: {message} It is rebuilt.", DataWarning, stacklevel=2)
    return None if errors else summary


def write_run(directory: Path, summary: Mapping[str, Any], tables: Mapping[str, CsvContent]) -> dict[str, Any]:
    """Replace the run in `directory`, and return the stored summary. A modified file is kept as `<name>.bak`."""
    create_writable_directory(directory)
    unmodified = _find_unmodified_files(directory)
    conflicts = [name for name in ("summary.json", *tables) if (directory / name).exists() and name not in unmodified]
    for name in conflicts:
        _check_own_file(directory / name)
    with ExitStack() as renames:  # renames in reverse order on exit
        summary_path = renames.enter_context(write_atomically(directory / "summary.json"))
        checksums = {}
        for name, (header, rows) in tables.items():
            path = renames.enter_context(write_atomically(directory / name))
            write_csv(path, header, rows)
            checksums[name] = hash_text_file(path)
        stored = add_checksum({**summary, "files": checksums})
        _write_json(summary_path, stored)
        for path in (directory / name for name in conflicts):
            shutil.copyfile(path, path.with_name(f"{path.name}.{hash_text_file(path)[:8]}.bak"))
    _remove_files(directory, unmodified - {"summary.json", *tables})
    return stored


def remove_run(directory: Path) -> None:
    """Delete a run's unmodified files, and its directory if that leaves it empty."""
    _remove_files(directory, _find_unmodified_files(directory))
    with suppress(OSError):
        directory.rmdir()


def drop_tables(summary: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return the summary with the tables `names` moved from `files` to `pruned`."""
    dropped = set(names) & summary["files"].keys()
    if not dropped:
        return summary
    files = {name: checksum for name, checksum in summary["files"].items() if name not in dropped}
    return summary | {"files": files, "pruned": sorted(dropped.union(summary.get("pruned", ())))}


def write_failure(directory: Path, failure: Mapping[str, Any]) -> None:
    """Record a failure for the report. It does not prevent another attempt."""
    create_writable_directory(directory)
    path = directory / "failure.json"
    if path.exists():
        read_summary(path)  # raises InputError for a user file
    _write_json(path, {"format_version": FORMAT_VERSION, **failure})


def _find_unmodified_files(directory: Path) -> set[str]:
    """Return the names of the files that the store wrote and nobody has changed."""
    names = set()
    with suppress(InputError):
        read_summary(directory / "failure.json")
        names.add("failure.json")
    with suppress(InputError):
        summary = read_summary(directory / "summary.json")
        if not is_modified(summary):
            tables = summary.get("files") or [name for name in TABLE_NAMES if _has_table_header(directory / name)]
            names |= {"summary.json", *(set(TABLE_NAMES) & set(tables))} - verify_tables(directory, summary).keys()
    return names


def _check_own_file(path: Path) -> None:
    """Raise InputError unless `path` is a file of a run, however corrupt."""
    summary: dict[str, Any] = {}
    try:
        summary = read_summary(path.with_name("summary.json"))
    except UnsupportedFormatError:
        raise
    except InputError:
        pass
    if path.name in TABLE_NAMES and path.name not in summary.get("files", ()) and not _has_table_header(path):
        raise InputError(f"Refusing to replace {path}, which milbench did not write. Move it, and repeat the command.")


def _has_table_header(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(_TABLE_HEADER_PREFIX)) == _TABLE_HEADER_PREFIX
    return False


def _remove_files(directory: Path, names: Iterable[str]) -> None:
    remove_own_outputs([directory / PLOT_NAME])
    for name in names:
        (directory / name).unlink(missing_ok=True)


def _hash_summary(summary: Mapping[str, Any]) -> str:
    return hash_json({key: summary[key] for key in sorted(summary) if key != "checksum"})


def _write_json(path: Path, content: Mapping[str, Any]) -> None:
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items()]
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")
