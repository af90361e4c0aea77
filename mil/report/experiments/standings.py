"""The standings of a leaderboard. A family of data sets counts once, in the ranks and in every mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import fmean

from mil.report.metadata.datasets import group_by_family, is_development_dataset
from mil.report.rendering.elements import Cell, Record, ReportTable, Section, format_p_value
from mil.report.results.matrix import RunMatrix, Series
from mil.report.results.reported_run import ReportedRun
from mil.report.sections.ranks import DIAGRAM_NOTE, RANK_CITATIONS, draw_rank_diagram
from mil.report.statistics.blocks import CompleteBlock, make_block
from mil.report.statistics.significance import compute_critical_difference, compute_friedman_test
from mil.report.tables.notes import list_block_notes, list_exclusion_notes
from mil.report.tables.quantities import (
    AUC,
    AUC_WITHIN_FOLDS,
    BRIER,
    CPU_SECONDS,
    INSTANCE_AP,
    RATE_COVERAGE,
    RATE_ERROR,
    Quantity,
    filter_available,
    get_quantity,
    list_bag_quantities,
)
from mil.report.tables.scores import make_value_cells

_CSV_ONLY_METRICS = ("accuracy", "auc")  # Tables show the balanced accuracy and the AUC within folds.


@dataclass(frozen=True)
class Standings:
    """The series of a complete block on a subset of its tasks."""

    block: CompleteBlock
    tasks: list[str]

    @cached_property
    def runs(self) -> list[ReportedRun]:
        return [self.block.runs[task, series] for series in self.block.series for task in self.tasks]

    @cached_property
    def quantities(self) -> list[Quantity]:
        """The table's columns. The first determines the ranks."""
        return list_table_quantities(self.block.matrix, list(self.block.runs.values()), self.runs)

    @cached_property
    def friedman_test(self) -> tuple[dict[Series, float], float]:
        """Each series' mean rank over the families, best first, and the p-value."""
        quantity = self.quantities[0]
        scores = [
            [quantity.sign * self._compute_family_mean(series, quantity, members) for series in self.block.series]
            for members in group_by_family(self.tasks).values()
        ]
        mean_ranks, _, p_value = compute_friedman_test(scores)
        return dict(sorted(zip(self.block.series, mean_ranks, strict=True), key=lambda item: item[1])), p_value

    @property
    def scope(self) -> str:
        family_count = len(group_by_family(self.tasks))
        families = f"{family_count} families" if family_count > 1 else "one family"
        return f"{len(self.tasks)} tasks of {families}" if len(self.tasks) > 1 else "one task"

    def find_tasks_with(self, quantity: Quantity) -> list[str]:
        all_series = self.block.series
        return [task for task in self.tasks if quantity.is_available(self.block.runs[task, s] for s in all_series)]

    def compute_mean(self, series: Series, quantity: Quantity) -> float | None:
        """Return the mean of the family means, or None if the series lacks the quantity where another has it."""
        tasks = self.find_tasks_with(quantity)
        if not tasks or any(quantity.get_value(self.block.runs[task, series]) is None for task in tasks):
            return None
        return fmean(self._compute_family_mean(series, quantity, family) for family in group_by_family(tasks).values())

    def _compute_family_mean(self, series: Series, quantity: Quantity, members: list[str]) -> float:
        values = (quantity.get_value(self.block.runs[task, series]) for task in members)
        return fmean(value for value in values if value is not None)


def list_table_quantities(
    matrix: RunMatrix, ranked_runs: Sequence[ReportedRun], runs: Sequence[ReportedRun]
) -> list[Quantity]:
    """Return the quantity that ranks `ranked_runs`, followed by the other quantities to show for `runs`.

    The default is the AUC within folds, which is independent of the score scale of each fold's model.
    """
    preferences = [] if matrix.has_user_metric else [AUC_WITHIN_FOLDS, AUC]
    complete = (quantity for quantity in preferences if None not in map(quantity.get_value, ranked_runs))
    leading = next(complete, get_quantity(matrix.metric))
    others = [q for q in list_bag_quantities(runs) if q.metric not in (*_CSV_ONLY_METRICS, leading.metric)]
    return [leading, *others, *filter_available([BRIER, INSTANCE_AP, RATE_ERROR, RATE_COVERAGE, CPU_SECONDS], runs)]


def make_standings_section(overall: Standings, name: str, title: str) -> Section:
    """Make the overall standings and their diagram, and the standings on subsets of tasks and series."""
    block = overall.block
    section = Section(name, title, citations=list(RANK_CITATIONS), page_notes=[DIAGRAM_NOTE])
    for key, (heading, standings) in _list_subsets(overall).items():
        section.tables.append(_tabulate(standings, heading, key))
        section.records += _make_records(standings, key)
        section.runs += standings.runs
    families = group_by_family(block.datasets)
    note = (
        "A family of data sets counts once: methods are ranked by their mean on each family, and the other columns "
        f"are means of the family means. Families: {', '.join(families)}."
    )
    if development_families := group_by_family(filter(is_development_dataset, block.datasets)):
        note += f" milbench's own methods were developed on {', '.join(development_families)}."
    section.notes = [note, *list_block_notes(block)]
    ranks, p_value = overall.friedman_test
    critical_difference = compute_critical_difference(len(ranks), len(families))
    section.tables[0].notes += [
        *list_exclusion_notes(block, block.matrix.get_task_label),
        f"Friedman's test: p {format_p_value(p_value)}. "
        f"Nemenyi's critical difference: {critical_difference:.2f} ranks.",
    ]
    heading = f"{overall.quantities[0].title} on {len(families)} families of data sets"
    section.draw = partial(draw_rank_diagram, heading=heading, ranks=ranks, critical_difference=critical_difference)
    return section


def _list_subsets(overall: Standings) -> dict[str, tuple[str, Standings]]:
    """Return each table's heading and standings, by table key."""
    block = overall.block
    matrix = block.matrix
    subsets = {"all": ("On the tasks that these methods share" if block.excluded_datasets else "Standings", overall)}
    seen = [task for task in overall.tasks if is_development_dataset(task)]
    unseen = [task for task in overall.tasks if task not in seen]
    if seen and unseen:
        subsets["unseen"] = "Without the tasks that milbench's own methods were developed on", Standings(block, unseen)
        subsets["seen"] = "The tasks that milbench's own methods were developed on", Standings(block, seen)
    full_block = make_block(matrix, block.candidates, matrix.datasets)
    if block.excluded_datasets and len(full_block.series) > 1:
        subsets["every_task"] = "The methods that ran on every task", Standings(full_block, matrix.datasets)
    labels_by_tasks: dict[tuple[str, ...], list[str]] = {}
    for series in block.excluded_series:
        if tasks := tuple(task for task in overall.tasks if matrix.is_comparable(task, series)):
            labels_by_tasks.setdefault(tasks, []).append(series.label)
    for number, tasks in enumerate(sorted(labels_by_tasks, key=len, reverse=True), 1):
        task_labels = ", ".join(map(matrix.get_task_label, tasks))
        heading = f"With {', '.join(labels_by_tasks[tasks])}, on fewer tasks ({task_labels})"
        subsets[f"fewer_{number}"] = heading, Standings(make_block(matrix, block.candidates, [*tasks]), [*tasks])
    return subsets


def _tabulate(standings: Standings, heading: str, key: str) -> ReportTable:
    ranks, _ = standings.friedman_test
    quantities = standings.quantities
    columns = [
        make_value_cells([standings.compute_mean(series, quantity) for series in ranks], quantity)
        for quantity in quantities
    ]
    rows = [
        [Cell(series.label), Cell(f"{ranks[series]:.2f}"), *(Cell("—") if c.is_placeholder else c for c in cells)]
        for series, *cells in zip(ranks, *columns, strict=True)
    ]
    header = [("Method",), ("Mean rank",), *((quantity.header,) for quantity in quantities)]
    caption = f"{heading}: ranks by {quantities[0].label} on {standings.scope}."
    table = ReportTable(caption, header, rows, key=key, runs=standings.runs)
    table.citations = [citation for quantity in quantities for citation in quantity.citations]
    labels_by_scope: dict[str, list[str]] = {}
    for quantity in quantities:
        if (tasks := standings.find_tasks_with(quantity)) != standings.tasks:
            labels_by_scope.setdefault(", ".join(group_by_family(tasks)), []).append(quantity.label)
    table.notes = [f"On {scope} only: {', '.join(labels)}." for scope, labels in labels_by_scope.items()]
    if any(cell.is_placeholder for column in columns for cell in column):
        table.notes.append("A dash marks a method without probabilities, instance scores or a witness rate.")
    if RATE_COVERAGE in quantities:
        table.notes.append(
            "Coverage is the fraction of fits whose 95 % interval contains the witness rate of their training bags, "
            "for the methods that give an interval. A wide interval covers easily."
        )
    return table


def _make_records(standings: Standings, key: str) -> list[Record]:
    quantities = list_bag_quantities(standings.block.matrix.runs.values())
    quantities += [AUC_WITHIN_FOLDS, CPU_SECONDS, BRIER, INSTANCE_AP, RATE_ERROR]
    quantities += filter_available([RATE_COVERAGE], standings.runs)
    return [
        {"tasks": key, "method": series.method, "mean_rank": rank}
        | {quantity.column: standings.compute_mean(series, quantity) for quantity in quantities}
        | {"n_tasks": len(standings.tasks), "settings": series.variant}
        for series, rank in standings.friedman_test[0].items()
    ]
