"""Completion of tables with their protocol and citations, so that each can be read without the page."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from mil.data import catalogue
from mil.report.metadata.datasets import get_entry_label, get_family, get_task_label
from mil.report.metadata.methods import get_metric_label, get_selection_label
from mil.report.rendering.elements import Cell, Citation, ReportTable, Section
from mil.report.results.reported_run import ReportedRun

_KIND_HEADER = ("Result",)
_MAX_NAMES = 4
# Ways to name a subset of runs, from general to specific.
_SUBJECTS: list[tuple[str, Callable[[ReportedRun], str]]] = [
    ("on", lambda run: get_family(run.dataset)),
    ("on", lambda run: get_task_label(run.dataset)),
    ("for", lambda run: run.about.label),
    ("for", lambda run: f"{run.about.label} on {get_family(run.dataset)}"),
    ("for", lambda run: f"{run.about.label} on {get_task_label(run.dataset)}"),
]


def complete_section(section: Section) -> Section:
    """Return a section with the commands, citations and table captions that follow from its runs."""
    return replace(
        section,
        tables=[_complete_table(table, section) for table in section.tables],
        commands=[*section.commands, *(run.command for run in section.runs)],
        citations=[*_list_citations(section.runs), *section.citations],
    )


def _complete_table(table: ReportTable, section: Section) -> ReportTable:
    runs = section.runs if table.runs is None else table.runs
    table = replace(table, citations=[*_list_citations(runs), *table.citations, *section.citations])
    if not runs:
        return table
    selections = {run.selection for run in runs}
    default_kind = get_selection_label("nested" if "nested" in selections else min(selections))
    table = _move_constant_labels_to_caption(_remove_default_kind(table, default_kind))
    cells = [cell for row in table.rows for cell in row[table.label_count :]]
    sentences = [table.caption, f"Protocol: {table.protocol or _describe_protocol(runs)}.", _describe_selection(runs)]
    if "±" not in table.caption and any(" ± " in cell.text for cell in cells):
        sentences.append("± is the standard deviation over the repeats.")
    if any(cell.bold for cell in cells):
        sentences.append(f"Bold marks the best {'nested' if len(selections) > 1 else 'measured'} value.")
    return replace(table, caption=" ".join(filter(None, sentences)))


def _list_citations(runs: Sequence[ReportedRun]) -> list[Citation]:
    citations = [Citation("Methods", run.about.label, tuple(run.about.cite)) for run in runs]
    entries = [name for run in runs if (name := run.settings.get("dataset.name")) in catalogue.names()]
    citations += [
        Citation("Data", get_entry_label(name), tuple(catalogue.get_entry(name).get("cite", ()))) for name in entries
    ]
    return [citation for citation in dict.fromkeys(citations) if citation.keys]


def _describe_splits(run: ReportedRun) -> str:
    match run.protocol:
        case "cv":
            repeats = f"{run.repeats} × " if run.repeats > 1 else ""
            group = run.settings.get("dataset.group_column") or run.settings.get("dataset.split")
            return f"{repeats}{run.folds_per_repeat}-fold cross-validation" + (f" grouped by {group}" if group else "")
        case "draws":
            return f"{run.repeats} random train/test draw" + "s" * (run.repeats > 1)
        case "given_folds":
            return f"the {run.n_folds} given folds"
    return "the given train/test split" if run.n_folds == 1 else f"the {run.n_folds} given train/test splits"


def _describe_protocol(runs: Sequence[ReportedRun]) -> str:
    """Describe the most common splits, followed by the exceptions."""
    common, *exceptions = (splits for splits, _ in Counter(map(_describe_splits, runs)).most_common())
    families = {get_family(run.dataset) for run in runs if _describe_splits(run) == common}
    other_families = {get_family(run.dataset) for run in runs if _describe_splits(run) != common}
    if exceptions and len(families) == 1 and families.isdisjoint(other_families):
        common += f" on {families.pop()}"
    return "; ".join([common, *(f"{splits} {_describe_scope(splits, runs)}" for splits in exceptions)])


def _describe_scope(splits: str, runs: Sequence[ReportedRun]) -> str:
    """Name the families, data sets or methods whose runs are exactly those with these splits."""
    matches = [run for run in runs if _describe_splits(run) == splits]
    for preposition, get_subject in _SUBJECTS:
        subjects = dict.fromkeys(map(get_subject, matches))
        if len(subjects) <= _MAX_NAMES and sum(get_subject(run) in subjects for run in runs) == len(matches):
            return f"{preposition} {', '.join(subjects)}"
    return f"in {len(matches)} of the {len(runs)} runs"


def _describe_selection(runs: Sequence[ReportedRun]) -> str:
    runs = [run for run in runs if not run.imported]
    selections = {run.selection for run in runs}
    metrics = dict.fromkeys(get_metric_label(run.scoring or run.main_metric) for run in runs)
    prefix = f"Parameters were selected by {' or '.join(metrics)}"
    if selections == {"best_of_grid"}:
        return f"{prefix} on the test folds (best-of-grid), which is optimistic."
    if "best_of_grid" in selections:
        return f"{prefix} within the training bags (nested), or where marked on the test folds (best-of-grid)."
    return f"{prefix} within the training bags (nested)." if runs else ""


def _remove_default_kind(table: ReportTable, default_kind: str) -> ReportTable:
    """Remove the kind of result that the caption states, and append other kinds to the preceding label."""
    header = [(lines[0], *(line for line in lines[1:] if line != default_kind)) for lines in table.header]
    table = replace(table, header=header)
    if _KIND_HEADER not in header[1 : table.label_count]:
        return table
    column = header.index(_KIND_HEADER, 1)
    rows = [list(row) for row in table.rows]
    for row in rows:
        if row[column].text != default_kind:
            row[column - 1] = Cell(f"{row[column - 1].text}, {row[column].text}")
    return _remove_label_column(replace(table, rows=rows), column)


def _move_constant_labels_to_caption(table: ReportTable) -> ReportTable:
    """Move label columns with a single value to the caption, except the method and the last remaining label."""
    for column in reversed(range(table.label_count)):
        name = table.header[column][0]
        texts = {row[column].text for row in table.rows}
        if len(texts) == 1 and len(table.rows) > 1 and table.label_count > 1 and name != "Method":
            caption = f"{table.caption} {name}: {texts.pop().rstrip('.')}."
            table = _remove_label_column(replace(table, caption=caption), column)
    return table


def _remove_label_column(table: ReportTable, column: int) -> ReportTable:
    header = [lines for index, lines in enumerate(table.header) if index != column]
    rows = [row[:column] + row[column + 1 :] for row in table.rows]
    return replace(table, header=header, rows=rows, label_count=table.label_count - 1)
