"""Size and nesting limits, checked before anything large is allocated."""

from pathlib import Path

from mil.data.source import Source
from mil.exceptions import DataError

MAX_VALUES = 500_000_000
MAX_BYTES = 16 * MAX_VALUES  # the size of MAX_VALUES numbers written as text
MAX_SHEET_CELLS = 100_000_000
MAX_SPARSE_FEATURES = 20_000_000
MAX_DEPTH = 32


def check_value_count(path: str | Path, value_count: int) -> None:
    if value_count > MAX_VALUES:
        raise DataError(
            f"{path} declares {value_count:,} values, and the limit is {MAX_VALUES:,}. Use fewer instances or features."
        )


def check_byte_count(path: str | Path, byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise DataError(
            f"{path} takes {byte_count / 1e9:,.1f} GB when unpacked, and the limit is {MAX_BYTES / 1e9:.0f} GB. "
            "Use fewer instances or features."
        )


def check_size(source: Source, value_count: int, byte_count: int, copy_count: int = 1) -> None:
    """Check both size limits, and that `copy_count` times `byte_count` bytes fit in memory."""
    check_value_count(source.name, value_count)
    check_byte_count(source.name, byte_count)
    source.check_memory(copy_count * byte_count)


def check_depth(path: str | Path, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise DataError(f"{path} is nested more than {MAX_DEPTH} deep, which is the limit. Save it with fewer levels.")
