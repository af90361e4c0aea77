"""`reproduce.py --check`: recompute a sample of stored folds with the current code and configs, and compare."""

import json
import random
import shlex
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from illustrations import synthetic_fit
from omegaconf import OmegaConf

from mil.api.configs import compose_config
from mil.api.job import Job
from mil.cli.arguments import normalize_arguments
from mil.data import Dataset, catalogue
from mil.evaluation import Run
from mil.evaluation.execution.fold import run_fold
from mil.evaluation.execution.plan import plan_folds
from mil.evaluation.protocol import list_candidates
from mil.evaluation.results.schema import StoredRun, flatten_settings
from mil.evaluation.results.tables import build_tables
from mil.exceptions import InputError
from mil.utils.files import get_resource_path

# Solvers stop at a tolerance, and another processor rounds differently on the way. Labels must agree all the same.
TOLERANCE = 0.01
QUICK_METHODS = 5
QUICK_SECONDS = 1.0
# Another processor can change their labels.
PROCESSOR_DEPENDENT = ("mil.BagMISVM", "mil.CHFD", "mil.AttentionMIL", "mil.MINet", "mil.NeuralMIL")
ROUNDING = 1e-7  # a score that is nearer to 0, but is not 0, may owe its sign to the processor


def select_quick_sample(runs: list[StoredRun]) -> list[StoredRun]:
    """Select one run each of a few inexpensive methods, deterministically."""
    reproducible = [
        run for run in runs if run.settings["method._target_"] not in PROCESSOR_DEPENDENT and not _is_embedded(run)
    ]
    reproducible = reproducible or runs
    cheap = [run for run in reproducible if run.seconds_per_fold < QUICK_SECONDS and not _has_boundary_score(run)]
    by_method = {run.method: run for run in random.Random(0).sample(cheap, len(cheap))}
    return list(by_method.values())[:QUICK_METHODS] or [min(reproducible, key=lambda run: run.cpu_seconds or 0)]


def compare_run(stored_run: StoredRun) -> str | None:
    """Recompute one fold, selected by the run's directory name, and describe any difference."""
    try:
        run = _build_run(stored_run.command)
    except InputError as error:
        return f"its command fails: {error}"
    current_settings = flatten_settings(run.config())
    stored_settings = stored_run.settings
    changed = sorted(
        key
        for key in current_settings | stored_settings
        if current_settings.get(key, ...) != stored_settings.get(key, ...)
    )
    if changed:
        return f"its command gives other settings than it did, under {', '.join(changed)}"

    fold_rows = stored_run.read_rows("folds.csv")
    number = random.Random(stored_run.directory.name).randrange(len(fold_rows))
    stored = fold_rows[number]
    record = run_fold(fold := plan_folds(run.samples(), run.method, run.protocol)[number])
    chosen = record.selected
    if chosen is None:  # best-of-grid chose by all folds, so its choice is taken as stored
        chosen = list_candidates(run.method, run.protocol).index(json.loads(stored["parameters"]))
    record.outputs = {key: rows for key, rows in record.outputs.items() if key in ("score", "predicted")}
    recomputed = {}
    for name, (header, rows) in build_tables([record.select_candidate(chosen)], fold.data.target).items():
        recomputed[name] = [dict(zip(header, row, strict=True)) for row in rows]

    difference = _compare_fold(stored, recomputed["folds.csv"][0], stored_run.main_metric)
    predictions = stored_run.read_rows("predictions.csv")
    if predictions:
        bags = [row for row in predictions if (row["repeat"], row["fold"]) == (stored["repeat"], stored["fold"])]
        difference = _compare_bags(bags, recomputed["predictions.csv"]) or difference
    return difference and f"repeat {stored['repeat']}, fold {stored['fold']}: {difference}"


def compare_figure1(path: Path) -> str | None:
    """Refit the model of Figure 1, and describe any difference from the stored one."""
    stored = json.loads(path.read_text(encoding="utf-8"))
    for part, arrays in synthetic_fit().items():
        for name in arrays.keys() - {"is_top"}:  # a bag's top instances can tie
            if not _is_close(stored[part][name], arrays[name]):
                return f"{part}.{name} differs"
    return None


def _is_embedded(run: StoredRun) -> bool:
    """Embeddings take minutes to compute, and their last digits depend on the processor."""
    return "embedding" in catalogue.get_entry(run.settings["dataset.name"])


def _has_boundary_score(run: StoredRun) -> bool:
    return any(0 < abs(score) < ROUNDING for score in _get_scores(run.read_rows("predictions.csv")))


def _get_score_columns(row: dict[str, Any]) -> list[str]:
    """For regression, the prediction is the score."""
    return [name for name in row if name.startswith("score")] or ["predicted"]


def _get_scores(rows: list[dict[str, Any]]) -> list[float]:
    return [float(row[name]) for row in rows for name in _get_score_columns(row)]


def _get_cells(row: dict[str, Any], names: list[str]) -> list[str]:
    return ["" if row[name] is None else str(row[name]) for name in names]


def _build_run(command: str) -> Run:
    settings = [word for word in shlex.split(command) if "=" in word]
    if any(word.startswith("-") for word in settings):
        raise InputError("only runs of the built-in configs can be checked.")
    overrides = normalize_arguments(settings, [get_resource_path("conf")])
    config: Any = OmegaConf.to_container(compose_config(overrides), resolve=True)
    return Job(config, command).build_run(_load_data(json.dumps(config["dataset"])))


@cache
def _load_data(dataset: str) -> Dataset:
    return Job({"dataset": json.loads(dataset)}, "").load_data()


def _compare_fold(stored: dict[str, str], recomputed: dict[str, Any], metric: str) -> str | None:
    same = {key: float(stored[key]) == recomputed[key] for key in ("n_train", "n_test")}
    tolerance = 0 if metric == "accuracy" else TOLERANCE  # the others move with the scores' last digits
    same[metric] = abs(float(stored[metric] or 0) - (recomputed[metric] or 0)) <= tolerance
    same["parameters"] = json.loads(stored["parameters"]) == json.loads(recomputed["parameters"])
    same["witness_rate"] = abs(float(stored["witness_rate"] or 0) - (recomputed["witness_rate"] or 0)) <= TOLERANCE
    return "; ".join(f"{key} was {stored[key]}, and is {recomputed[key]}" for key in same if not same[key]) or None


def _compare_bags(stored: list[dict[str, str]], recomputed: list[dict[str, Any]]) -> str | None:
    truth = [name for name in recomputed[0] if name.startswith(("bag", "label", "time", "event"))]
    labels = [
        name for name in recomputed[0] if name.startswith("predicted") and name not in _get_score_columns(recomputed[0])
    ]
    if [_get_cells(row, truth) for row in stored] != [_get_cells(row, truth) for row in recomputed]:
        return "it has other test bags or labels"
    flipped = sum(
        _get_cells(old, labels) != _get_cells(new, labels) for old, new in zip(stored, recomputed, strict=True)
    )
    if flipped:
        return f"{flipped} of {len(stored)} predictions differ"
    if not _is_close(_get_scores(stored), _get_scores(recomputed)):
        return f"scores differ by more than {TOLERANCE:.0%} of the largest"
    return None


def _is_close(stored: Any, recomputed: Any) -> bool:
    old, new = np.asarray(stored, dtype=float), np.asarray(recomputed, dtype=float)
    return old.shape == new.shape and np.allclose(old, new, rtol=0, atol=TOLERANCE * np.abs(old).max())
