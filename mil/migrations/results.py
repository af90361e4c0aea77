"""Conversion of stored results of formats 1 to 3 to the current format.

Format 2 added table and fold checksums, and made a run's directory independent of the order of its settings.
Format 3 added the summary checksum, and `findings` for targets other than classes.
Format 4 stores `diagnostics` in one schema for all targets, adds `data_notes`, and renames the estimator of `pooled`.
"""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mil.utils.checksums import hash_folds, hash_text

_MACRO_AUC_NOTE = "With more than two classes, the AUC is the mean of each class's against the rest."
_BOOTSTRAP_NOTE = (
    "An earlier milbench stored these bootstrap intervals. They are too narrow for few bags or groups, or near 100 %. "
    "Repeat the run's command to replace them."
)
_POOLED_ESTIMATOR = "mil.methods.bag_level.row_models.PenalizedLogisticRegression"
_LIST_FIELDS = ("classes", "by_class", "confusion", "withheld", "tables", "plots", "notes")


def migrate_summary(summary: dict[str, Any]) -> dict[str, Any]:
    """Return a summary or failure record with the current fields. `format_version` and `checksum` are unchanged."""
    if summary["format_version"] >= 4:
        return summary
    overrides = dict(word.partition("=")[::2] for word in str(summary.get("command", "")).split())
    defaults = {"experiment": overrides.get("experiment", ""), "notes": [_MACRO_AUC_NOTE] * ("classes" in summary)}
    migrated = summary | {key: value for key, value in defaults.items() if key not in summary}
    if "config" in summary:
        migrated["config"] = _migrate_config(summary["config"])
    if "diagnostics" in summary or "findings" in summary:
        migrated["diagnostics"] = _migrate_diagnostics(summary)
        migrated.pop("findings", None)
    return migrated


def predates_summary_checksum(summary: Mapping[str, Any]) -> bool:
    return summary["format_version"] < 3 and "checksum" not in summary


def recover_checksums(summary: Mapping[str, Any], texts: Iterable[tuple[str, str]], bag_count: int) -> dict[str, Any]:
    """Compute the `files` and `fold_checksums` that format 1 lacks. `texts` yields each table's name and CSV text.

    Raises ValueError if predictions.csv does not have `bag_count` complete rows.
    """
    if "files" in summary:
        return {}
    tables = dict(texts)
    recovered: dict[str, Any] = {"files": {name: hash_text(text) for name, text in tables.items()}}
    if "predictions.csv" not in tables:
        return recovered
    if not tables["predictions.csv"].endswith("\n"):
        raise ValueError("It is truncated.")
    rows = list(csv.DictReader(io.StringIO(tables["predictions.csv"], newline="")))
    if len(rows) != bag_count:
        raise ValueError(f"It has {len(rows)} rows, but the folds have {bag_count} test bags.")
    if any(row["bag"].startswith("'") for row in rows):  # ambiguous: part of the id, or a formula escape
        return recovered
    repeats: dict[int, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        repeats[int(row["repeat"])][int(row["fold"])].append(row["bag"])
    return recovered | {"fold_checksums": [hash_folds(folds.values()) for folds in repeats.values()]}


def iterate_superseded_directories(
    directory: Path, get_directory: Callable[[dict[str, Any], bool], Path]
) -> Iterator[Path]:
    """Yield the directories in which earlier formats stored the run that belongs in `directory`.

    `get_directory(config, sort_keys)` returns the directory of a config on the run's data.
    """
    for path in directory.parent.glob(f"{directory.name.rpartition('-')[0]}-*/summary.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):  # the report lists unreadable summaries
            summary = json.loads(path.read_bytes())
            has_same_data = path.parent in (get_directory(summary["config"], sort) for sort in (False, True))
            has_same_config = get_directory(migrate_summary(summary)["config"], True) == directory
            if has_same_data and has_same_config and path.parent != directory:
                yield path.parent


def _migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    match config:
        case {
            "method": {"name": "pooled", "estimator": {"_target_": "sklearn.linear_model.LogisticRegression"} as old}
        }:
            if old.keys() <= {"_target_", "C", "max_iter"}:
                return config | {"method": config["method"] | {"estimator": old | {"_target_": _POOLED_ESTIMATOR}}}
    return config


def _migrate_diagnostics(summary: Mapping[str, Any]) -> dict[str, Any]:
    diagnostics: dict[str, Any] = {name: [] for name in _LIST_FIELDS}
    if "diagnostics" in summary:
        if "intervals" not in summary["diagnostics"]:
            diagnostics |= {"intervals": "bootstrap", "notes": [_BOOTSTRAP_NOTE]}
        return diagnostics | summary["diagnostics"]
    diagnostics |= summary["findings"] | {"intervals": "jackknife"}
    if plot := diagnostics.pop("plot"):
        labels = {"caption": plot["caption"], "x_label": plot["x"], "y_label": plot["y"]}
        diagnostics["plots"] = [labels | {"lines": plot["lines"]}]
    return diagnostics
