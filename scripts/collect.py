"""Put finished runs into a collection, replacing earlier runs of the same cell, and rebuild its report.

    python scripts/collect.py results/runs/paper results/paper

A cell is an experiment, data set, method and selection. The source runs are not deleted.
Git cannot merge two changes to a collection: take the other side's tables, and collect your runs again.
"""

import argparse
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from mil.evaluation.results import collection, store
from mil.evaluation.results.schema import StoredRun
from mil.exceptions import InputError
from mil.report.results.loading import load_runs

# Predictions that would take hundreds of megabytes to commit, and that the report does not need.
WITHOUT_PREDICTIONS = ("synthetic-*/*", "sival-*/*", "*/svrsvm_plus_no_*")


def get_excluded_tables(directory: Path) -> list[str]:
    """The tables of the run in this folder that are not to be committed."""
    is_large = any(directory.match(pattern) for pattern in WITHOUT_PREDICTIONS)
    return ["instances.csv", "predictions.csv"] if is_large else ["instances.csv"]


def collect(source: Path, target: Path) -> str:
    """Update the collection and return a summary. On any error, nothing is changed."""
    new_runs = [_prepare_run(run) for run in _load_valid_runs(source)]
    old_runs = _load_valid_runs(target) if (target / collection.INDEX).exists() else []
    longest = {_get_cell_key(run): run.n_folds for run in sorted(new_runs, key=lambda run: run.n_folds)}
    for run in old_runs:
        if longest.get(_get_cell_key(run), run.n_folds) < run.n_folds:
            raise InputError(
                f"{run.relative_path} has {run.n_folds} folds, and the run that would replace it has "
                f"{longest[_get_cell_key(run)]}. "
                "Leave out the runs of --quick. To shorten a whole experiment, delete the collection's tables first."
            )
    relative_paths = {run.relative_path for run in new_runs}
    retained = [
        run for run in old_runs if _get_cell_key(run) not in longest and run.relative_path not in relative_paths
    ]
    collection.write_collection(target, [*retained, *new_runs])
    illustrations = "illustrations.json"
    if (source / illustrations).exists() and not (target / illustrations).exists():
        shutil.copy(source / illustrations, target)
    return (
        f"{target} has {len(new_runs)} new runs, replacing {len(old_runs) - len(retained)}, and {len(retained)} others."
    )


def _load_valid_runs(directory: Path) -> list[StoredRun]:
    runs, problems = load_runs(directory)
    if problems:
        listed = "".join(f"\n  {directory / problem.relative_path}: {problem.message}" for problem in problems)
        raise InputError(f"Nothing was collected. First repair or delete these:{listed}")
    return list(runs)


def _prepare_run(run: StoredRun) -> StoredRun:
    summary = store.drop_tables(run.summary, get_excluded_tables(run.directory))
    return replace(run, summary=summary, relative_path="/".join(run.directory.resolve().parts[-2:]))


def _get_cell_key(run: StoredRun) -> tuple[str, ...]:
    return run.experiment, run.dataset, run.method, run.selection, run.scoring


def main() -> None:
    from mil.report.build import build_report

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, help="a directory of finished runs")
    parser.add_argument("collection", type=Path, help="such as results/paper; it is made if it is new")
    parser.add_argument("--no-report", action="store_true", help="leave the report as it is")
    args = parser.parse_args()
    try:
        print(collect(args.runs, args.collection), flush=True)
        if not args.no_report:
            print(f"Its report is in {build_report(args.collection)}.")
    except InputError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
