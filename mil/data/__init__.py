"""Benchmark data sets and file readers."""

from typing import TYPE_CHECKING, Any

from mil.data import synthetic
from mil.data.benchmarks import load
from mil.data.catalogue import members, names
from mil.data.dataset import Dataset

if TYPE_CHECKING:
    from mil.data.reading import from_frame, read

__all__ = ["Dataset", "from_frame", "load", "members", "names", "read", "synthetic"]


def __getattr__(name: str) -> Any:
    # Imported lazily: the readers import pandas, which a benchmark run does not need.
    if name in ("read", "from_frame"):
        from mil.data import reading

        return getattr(reading, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
