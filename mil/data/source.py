"""The input that is being read: its options, its error locations and its notes."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mil.data.options import ReadOptions
from mil.exceptions import DataError, DataWarning
from mil.utils.memory import check_available_memory


class InapplicableOptionError(DataError):
    """The `value` of the read option `option` does not apply to the input."""

    option: str
    value: Any


@dataclass
class Source:
    """A file, directory or DataFrame while it is read.

    Attributes
    ----------
    name, unit
        The names of the input and of its rows in error messages.
    notes, warnings
        The messages for `Dataset.notes`, and the subset that are warnings.
    quiet
        Whether warnings are only collected, for `merge_notes` of the parent source.
    format, formats
        The format of this input once it is opened, and the formats of all inputs of the same `read` call.
    """

    name: str
    unit: str = "line"
    notes: list[str] = field(default_factory=list)
    quiet: bool = False
    warnings: list[str] = field(default_factory=list)
    options: ReadOptions = field(default_factory=ReadOptions)
    format: str | None = None
    formats: set[str] = field(default_factory=set)

    def with_options(self, **options: Any) -> Source:
        """Return a copy with some options replaced. It shares the list of notes."""
        return replace(self, options=replace(self.options, **options))

    def create_child(self, name: object, unit: str = "line") -> Source:
        """Return a quiet source for another file of the same `read` call."""
        return Source(str(name), unit, quiet=True, options=self.options, formats=self.formats)

    def make_error(self, message: str, row: int | None = None, column: str | None = None) -> DataError:
        """Return an error whose message starts with the file, the row and the column."""
        location = self.name
        if row is not None:
            location += f", {self.unit} {row}"
        if column is not None:
            location += f", {column}"
        return DataError(f"{location}: {message}")

    def make_option_error(self, option: str, value: Any, message: str) -> InapplicableOptionError:
        error = InapplicableOptionError(f"{self.name}: {message}")
        error.option = option
        error.value = value
        return error

    def add_unique_note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

    def warn(self, message: str) -> None:
        """Issue a `DataWarning` and add it to the notes."""
        self.notes.append(message)
        self.warnings.append(message)
        if not self.quiet:
            warnings.warn(f"{self.name}: {message}", DataWarning, stacklevel=2)

    def merge_notes(self, child: Source) -> None:
        """Add the notes and warnings of a child source, prefixed with its file name."""
        for note in child.notes:
            add_note = self.warn if note in child.warnings else self.notes.append
            add_note(f"{Path(child.name).name}: {note}")

    def check_memory(self, n_bytes: float) -> None:
        """Raise an error unless `n_bytes` of memory are available."""
        advice = "save the bags as one .npy or uncompressed .h5 file each, which stay on disk, or allow more memory"
        check_available_memory(n_bytes, f"Reading {self.name}", advice, self.options.memory_gb)

    @contextmanager
    def translate_os_errors(self) -> Iterator[None]:
        """Convert an `OSError` to a `DataError` that names the file."""
        try:
            yield
        except OSError as error:
            raise self.make_error(f"cannot be read ({error.strerror or error}).") from error
