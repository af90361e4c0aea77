"""Access to `datasets/catalogue.toml`, which describes the benchmarks and their files."""

import gzip
import hashlib
import tomllib
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from mil.exceptions import InputError
from mil.utils.files import get_resource_path


@dataclass(frozen=True)
class DataFile:
    """One data file. `name` is its relative path in the cache and in a mirror. A bundled file has no `url`."""

    name: str
    size: int
    sha256: str
    url: str | None = None

    def list_paths(self, path: Path) -> list[Path]:
        return [path]

    def matches(self, path: Path) -> bool:
        """Whether `path` is an exact copy."""
        return path.is_file() and hashlib.sha256(self._read_content(path)).hexdigest() == self.sha256

    def _read_content(self, path: Path) -> bytes:
        return path.read_bytes() if path.stat().st_size == self.size else b""


class GzippedDataFile(DataFile):
    """A file whose copies differ in compression. `size` and `sha256` refer to the decompressed content."""

    def _read_content(self, path: Path) -> bytes:
        try:
            with gzip.open(path) as stream:
                return stream.read(self.size + 1)
        except gzip.BadGzipFile, EOFError, zlib.error:
            return b""


@dataclass(frozen=True)
class FileSet(DataFile):
    """Many small files with one checksum. `name` and `url` refer to their directory, which may contain other files.

    `size` is their total size, and `sha256` is computed over their SHA-256 digests, sorted by relative path.
    `url` may also refer to a zip archive whose only top-level directory contains the files.
    """

    files: tuple[str, ...] = ()

    def list_paths(self, path: Path) -> list[Path]:
        return [path / name for name in sorted(self.files)]

    def matches(self, path: Path) -> bool:
        paths = self.list_paths(path)
        digests = (hashlib.sha256(file.read_bytes()).digest() for file in paths)
        return all(map(Path.is_file, paths)) and hashlib.sha256(b"".join(digests)).hexdigest() == self.sha256


@dataclass(frozen=True)
class Suite:
    """Data sets that the report shows together. The header of the catalogue documents the fields."""

    title: str
    datasets: list[str] = field(default_factory=list)
    published: list[dict[str, str]] = field(default_factory=list)
    draws: bool = False
    metric: str = "accuracy"
    heading: str = ""


@cache
def load_catalogue() -> dict[str, Any]:
    return tomllib.loads((get_resource_path("datasets") / "catalogue.toml").read_text(encoding="utf-8"))


def names() -> list[str]:
    """Return the names of the data sets that `load` accepts."""
    return list(load_catalogue()["datasets"])


@cache
def get_suites() -> dict[str, Suite]:
    """Return the suites by name, in report order."""
    return {name: Suite(**fields) for name, fields in load_catalogue()["suites"].items()}


def get_entry(name: str) -> dict[str, Any]:
    """Return the citation, sizes, known faults and files of a data set."""
    if name not in names():
        raise InputError(f"Unknown data set {name!r}. Choose from: {', '.join(names())}.")
    return load_catalogue()["datasets"][name]


def members(name: str) -> tuple[str, list[str]] | None:
    """Return the option that selects a member of a family of data sets, and its values. None if there is no family.

    Parameters
    ----------
    name : str
        One of `mil.data.names()`, such as "newsgroups".
    """
    entry = get_entry(name)
    return (entry["option"], list(entry["members"])) if "members" in entry else None


def is_changed(name: str, checksum: str) -> bool:
    """Whether `checksum` differs from the one recorded for a benchmark name such as `newsgroups/sci.med`."""
    return not checksum.startswith(load_catalogue()["checksums"].get(name, ""))


def get_data_file(name: str) -> DataFile:
    record = load_catalogue()["files"][name]
    if "content_sha256" in record:
        return GzippedDataFile(name, record["content_bytes"], record["content_sha256"], record["url"])
    return DataFile(name, record["bytes"], record["sha256"], record.get("url"))


def get_file_set(name: str, files: Iterable[str]) -> FileSet:
    """The loader supplies `files`, because there are too many to list in the catalogue."""
    record = load_catalogue()["file_sets"][name]
    return FileSet(record["directory"], record["bytes"], record["sha256"], record["url"], tuple(files))
