"""Formatting of values for messages."""

from collections.abc import Iterable
from typing import Any


def format_values(values: Iterable[Any], limit: int = 8, width: int = 40) -> str:
    """Join the first `limit` values, each truncated to `width` characters, and count the rest."""
    texts = [str(value)[:width] for value in values]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")
