"""The reference results that ship with milbench, as baselines in a report and as a check on a new run."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from mil.evaluation.results import collection
from mil.evaluation.results.schema import DirectoryTables, StoredRun
from mil.exceptions import InputError
from mil.report.metadata.datasets import USER_SUITE, get_suite, resolve_dataset_name
from mil.report.metadata.methods import SELECTION_LABELS, load_builtin_methods, resolve_method_name
from mil.report.results.options import ReportOptions
from mil.report.results.reported_run import ReportedRun
from mil.utils.files import get_resource_path

_COLLECTION_PRIORITY = ("paper", "later", "leaderboard", "witnesses")


def load_reference_runs(datasets: Collection[str] | None = None) -> list[ReportedRun]:
    """Load the reference runs on `datasets`, or all of them, without their folds."""
    directories = _list_collections()
    if not directories:
        raise InputError("This installation of milbench has no reference results. Install it from a full checkout.")
    runs = []
    for directory in directories:
        for entry in collection.read_entries(directory):
            if datasets is None or entry.summary["dataset"] in datasets:
                path = entry.relative_path
                runs.append(ReportedRun.parse(entry.summary, directory / path, path, entry.tables, directory.name))
    return runs


def find_runs_on_same_folds(user_runs: Sequence[ReportedRun]) -> list[ReportedRun]:
    """Return the reference runs that share data, folds and selection mode with a user run, without duplicates."""
    matches: list[ReportedRun] = []
    for candidate in load_reference_runs({run.dataset for run in user_runs}):
        is_comparable = any(run.selection == candidate.selection and run.has_same_folds(candidate) for run in user_runs)
        is_duplicate = any(_has_same_config(run, candidate) for run in [*user_runs, *matches])
        if is_comparable and not is_duplicate and not candidate.about.ablation_of:
            matches.append(candidate)
    return matches


def add_reference_runs(user_runs: list[ReportedRun], options: ReportOptions) -> list[ReportedRun]:
    """Return the user's runs and the reference runs with the same data sets and selection modes."""
    user_runs_by_dataset = defaultdict(list)
    for run in user_runs:
        user_runs_by_dataset[run.dataset].append(run)
    selections = {run.selection for run in user_runs} or set(SELECTION_LABELS)
    candidates = defaultdict(list)
    for run in load_reference_runs(None if options.datasets or not user_runs else user_runs_by_dataset):
        is_hidden_ablation = run.about.ablation_of and run.method not in options.methods
        if options.includes_dataset(run.dataset) and run.selection in selections and not is_hidden_ablation:
            candidates[run.dataset].append(run)
    if user_runs and not candidates and not options.datasets:
        raise InputError(
            f"report.reference=true: milbench has no results on {', '.join(sorted(user_runs_by_dataset))}. "
            "Run the baselines on your data, and remove report.reference."
        )
    runs = list(user_runs)
    for dataset, dataset_candidates in candidates.items():
        for baseline in _select_baselines(dataset_candidates, user_runs_by_dataset[dataset], options):
            # Of two runs with the same config, the one with more repeats is shown.
            duplicates = [run for run in user_runs_by_dataset[dataset] if _has_same_config(run, baseline)]
            if all(run.repeats < baseline.repeats for run in duplicates):
                runs = [run for run in runs if run not in duplicates]
                runs.append(baseline.copy_with(folds=baseline.read_folds()))
    return runs


def describe_agreement(summary: dict[str, Any], directory: Path) -> str | None:
    """Return a sentence on whether a stored run reproduces its reference result, or None if it has none."""
    is_builtin = resolve_method_name(summary) in load_builtin_methods()
    if not is_builtin or get_suite(resolve_dataset_name(summary)) == USER_SUITE or not _list_collections():
        return None
    run = StoredRun.parse(summary, directory, "", DirectoryTables(directory))
    for reference in load_reference_runs([run.dataset]):
        # Best-of-grid selects over all repeats, so its predictions depend on their number.
        if not _has_same_config(run, reference) or (run.selection != "nested" and run.repeats != reference.repeats):
            continue
        if expected := _read_predicted_labels(reference):
            subject, actual = "predicted labels", _read_predicted_labels(run)
        else:
            subject, actual, expected = "fold scores", run.read_folds(), reference.read_folds()
        keys = actual.keys() & expected.keys()
        if mismatch_count := sum(actual[key] != expected[key] for key in keys):
            return f"Reference result: {mismatch_count} of {len(keys)} {subject} differ from the shipped results."
        if keys:
            return f"Reference result: all {len(keys)} {subject} agree with the shipped results."
    return None


def _list_collections() -> list[Path]:
    indices = sorted(get_resource_path("results").glob(f"*/{collection.INDEX}"))
    directories = {index.parent.name: index.parent for index in indices}
    return [directories[name] for name in dict.fromkeys([*_COLLECTION_PRIORITY, *directories]) if name in directories]


def _select_baselines(
    candidates: list[ReportedRun], user_runs: list[ReportedRun], options: ReportOptions
) -> list[ReportedRun]:
    """Select the collection that has the user's folds. Other collections supply only the methods in `options`."""
    paired = [run for run in candidates if any(run.find_shared_repeats(other) for other in user_runs)]
    preferred_collection = (paired or candidates)[0].reference
    baselines: dict[tuple[str, str], ReportedRun] = {}
    for run in [*paired, *candidates]:
        if run.reference == preferred_collection or run.method in options.methods:
            baselines.setdefault((run.method, run.selection), run)
    return list(baselines.values())


def _has_same_config(first: StoredRun, second: StoredRun) -> bool:
    """Return whether two runs differ at most in their number of repeats."""
    first_key, second_key = (
        (run.method, run.selection, run.data_checksum, run.imported, run.settings | {"cv.repeats": 0})
        for run in (first, second)
    )
    return first_key == second_key


def _read_predicted_labels(run: StoredRun) -> dict[Any, Any]:
    return {
        (row["repeat"], row["bag"]): row["predicted"] for row in run.read_rows("predictions.csv") if "predicted" in row
    }
