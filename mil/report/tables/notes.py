"""The notes under a table: the meaning of its marks, and irregularities of its runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from mil.report.results.matrix import RunMatrix, Series, find_differing_settings
from mil.report.statistics.blocks import CompleteBlock


def list_matrix_notes(matrix: RunMatrix) -> list[str]:
    inconsistent = ", ".join(map(matrix.get_dataset_label, matrix.inconsistent_datasets))
    notes = [f"Not comparable, because the runs differ in their bags, labels, groups or split: {inconsistent}."]
    return notes * bool(inconsistent) + list_series_notes(matrix, matrix.series) + list_setting_notes(matrix)


def list_series_notes(matrix: RunMatrix, all_series: Sequence[Series]) -> list[str]:
    runs = matrix.get_runs(all_series)
    notes = []
    if any(run.oracle for run in runs):
        notes.append("An oracle uses the test labels, and is never bold.")
    if any(find_irregular_repeats(matrix, series) for series in all_series):
        notes.append("(n=...) is a cell's number of repeats, if it differs from the caption's.")
    if not all(run.converged for run in runs):
        notes.append("† At least one fit did not converge.")
    if any(run.imported for run in runs):
        notes.append("Imported predictions come from another program, whose parameter selection is unknown.")
    notes += dict.fromkeys(note for run in runs for note in run.notes)
    if any(series.departure for series in all_series):
        notes.append(
            "A method marked untuned or other settings ran with parameters that differ from its built-in config. "
            "Published and reference results do not apply to that run."
        )
    notes += list_fold_notes(matrix, all_series)
    reference_labels = [series.label for series in all_series if any(r.reference for r in matrix.get_runs([series]))]
    return notes + format_list_note("From milbench's reference results", reference_labels)


def list_fold_notes(matrix: RunMatrix, all_series: Iterable[Series]) -> list[str]:
    labels = []
    for series in all_series:
        datasets = [run.dataset for run in matrix.get_runs([series])]
        excluded = [matrix.get_dataset_label(name) for name in datasets if not matrix.is_comparable(name, series)]
        if excluded:
            labels.append(series.label + ("" if len(excluded) == len(datasets) else f" on {', '.join(excluded)}"))
    return format_list_note("Not ranked, because the folds differ from those of the other runs", labels)


def list_setting_notes(matrix: RunMatrix) -> list[str]:
    labels = defaultdict(list)
    for series in matrix.series:
        # Data set options are expected to differ, and the caption states the repeats.
        keys = find_differing_settings(matrix.get_runs([series]))
        if keys := {key for key in keys if not key.startswith(("dataset.", "cv.repeats"))}:
            labels[f"Settings that differ between data sets ({', '.join(sorted(keys))})"].append(series.label)
    return [note for heading, entries in labels.items() for note in format_list_note(heading, entries)]


def list_exclusion_notes(block: CompleteBlock, get_dataset_label: Callable[[str], str]) -> list[str]:
    labels = [*(series.label for series in block.excluded_series), *map(get_dataset_label, block.excluded_datasets)]
    return format_list_note("Excluded because the comparison requires a complete table", labels)


def list_block_notes(block: CompleteBlock) -> list[str]:
    notes = list_fold_notes(block.matrix, block.candidates)
    if any(run is not block.matrix.runs[cell] for cell, run in block.runs.items()):
        notes.append("If runs differ in their number of repeats, only the repeats that all have are used.")
    return notes


def format_list_note(heading: str, labels: Iterable[str]) -> list[str]:
    """Return one note that lists the distinct labels, or no note if there are none."""
    text = "; ".join(dict.fromkeys(labels))
    return [f"{heading}: {text}."] if text else []


def find_irregular_repeats(matrix: RunMatrix, series: Series) -> list[str]:
    """Return the data sets on which a series' repeats differ from those of both its row and its column."""
    runs = matrix.get_runs([series])
    if len({run.repeats for run in runs}) < 2:
        return []
    all_runs = matrix.get_runs()
    [(common_repeats, _)] = Counter(run.repeats for run in all_runs).most_common(1)
    return [
        run.dataset
        for run in runs
        if run.repeats != common_repeats
        and any(other.repeats != run.repeats for other in all_runs if other.dataset == run.dataset)
    ]
