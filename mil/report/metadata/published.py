"""The published results in `datasets/published`, as fractions. This module imports no numerical library."""

import csv
from dataclasses import dataclass
from functools import cache

from mil.data import catalogue
from mil.report.metadata.methods import get_method_info
from mil.utils.files import get_resource_path


@dataclass(frozen=True)
class PublishedResult:
    """One cell of a published table. `column` is the paper's name for the method."""

    accuracy: float
    std: float | None
    witness_rate: float | None
    source: str
    column: str


@dataclass(frozen=True)
class LaterMethod:
    """A method in `later.csv`.

    `config` is the name of the corresponding built-in method, if any. `differs` describes the published model if it
    is not the one that its name suggests.
    """

    method: str
    config: str
    source: str
    differs: str


def load_later_results(metric: str) -> dict[LaterMethod, dict[str, float]]:
    """Return the values of `metric` that were published after 2010, by method and data set."""
    results: dict[LaterMethod, dict[str, float]] = {}
    for row in _read_rows("later.csv"):
        if row["metric"] == metric:
            method = LaterMethod(row["method"], row["config"], row["source"], row["differs"])
            results.setdefault(method, {})[row["dataset"]] = _parse_percent(row["value_percent"])
    return results


def list_results(dataset: str, method: str) -> list[PublishedResult]:
    """Return the published results of a method, by config name, on a data set such as `newsgroups/sci.space`."""
    results = load_results().get(dataset, {})
    return [results[column] for column in get_method_info(method).published if column in results]


def find_result(dataset: str, method: str) -> PublishedResult | None:
    return next(iter(list_results(dataset, method)), None)


def load_gehler_curve(method: str, level: str) -> dict[float, float]:
    """Return the "bag" or "instance" error by witness rate in Gehler & Chapelle's Figure 1, if the method is in it."""
    return {
        float(row["witness_rate"]): float(row["error_percent"]) / 100
        for row in _read_rows("gehler-figure1.csv")
        if row["method"] in get_method_info(method).published and row["level"] == level
    }


@cache
def load_results() -> dict[str, dict[str, PublishedResult]]:
    """Return the published tables, by data set and by the paper's name for the method."""
    results: dict[str, dict[str, PublishedResult]] = {}
    for table in (table for suite in catalogue.get_suites().values() for table in suite.published):
        for row in _read_rows(table["file"]):
            std, witness_rate = row.get("std_percent"), row.get("witness_rate_percent")
            results.setdefault(table.get("prefix", "") + row["dataset"], {})[row["method"]] = PublishedResult(
                accuracy=_parse_percent(row["accuracy_percent"]),
                std=_parse_percent(std) if std else None,
                witness_rate=_parse_percent(witness_rate) if witness_rate else None,
                source=table["source"],
                column=row["method"],
            )
    return results


@cache
def _read_rows(name: str) -> list[dict[str, str]]:
    with (get_resource_path("datasets") / "published" / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _parse_percent(text: str) -> float:
    return round(float(text) / 100, 6)
