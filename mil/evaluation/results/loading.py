"""Loading of one stored run of any format, with all checks that its files allow."""

from collections.abc import Iterable
from pathlib import Path

from mil.evaluation.results import store
from mil.evaluation.results.schema import PARSE_ERRORS, DirectoryTables, StoredRun
from mil.exceptions import InputError
from mil.migrations.results import recover_checksums


def read_run(directory: Path) -> StoredRun:
    summary = store.read_summary(directory / "summary.json")
    return load_tables(StoredRun.parse(summary, directory, "", DirectoryTables(directory)))


def load_tables[RunType: StoredRun](run: RunType) -> RunType:
    """Fill the run's `folds` and `table_errors`, and return it."""
    run.table_errors = run.tables.verify_checksums(run.summary)
    if "folds.csv" in run.table_errors:
        return run
    texts = ((name, run.tables.read_text(name)) for name in store.TABLE_NAMES if name in run.tables)
    try:
        run.folds = run.read_folds()
        recovered = recover_checksums(run.summary, texts, sum(fold.n_test for fold in run.folds.values()))
    except PARSE_ERRORS as error:
        name = "predictions.csv" if run.folds else "folds.csv"
        run.table_errors[name] = describe_error(run.directory / name, error).rstrip(".") + "."
    else:
        run.summary = run.summary | recovered
        run.fold_checksums = recovered.get("fold_checksums", run.fold_checksums)
    return run


def prune_tables(directory: Path, names: Iterable[str]) -> None:
    """Delete tables of an intact run together with their checksums, so that they do not count as missing."""
    try:
        run = read_run(directory)
    except PARSE_ERRORS as error:
        raise InputError(f"{directory}: {describe_error(directory / 'summary.json', error)}") from error
    for name, message in run.table_errors.items():
        raise InputError(f"{directory / name}: {message} Repeat the run's command to rebuild it.")
    removable = set(names) & set(store.TABLE_NAMES) & run.summary["files"].keys()
    if removable:
        store.write_summary(directory, store.drop_tables(run.summary, removable))
    for name in removable:
        (directory / name).unlink()


def describe_error(path: Path, error: Exception) -> str:
    """Describe an error in reading `path`, independently of the location of the results."""
    if isinstance(error, OSError):
        return error.strerror or "It cannot be opened."
    if isinstance(error, KeyError):
        return f"It lacks {error}."
    return str(error).replace(str(path), path.name).replace(str(path.parent), "its directory")
