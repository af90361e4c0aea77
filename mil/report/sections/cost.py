"""Each method's mean score against its CPU time."""

from functools import partial
from statistics import fmean

from matplotlib.figure import Figure

from mil.report.rendering import style
from mil.report.rendering.elements import Section, make_text_table
from mil.report.results.matrix import RunMatrix, Series
from mil.report.sections.ranks import format_heading
from mil.report.statistics.blocks import find_largest_block, group_by_tuning
from mil.report.tables.notes import format_list_note, list_block_notes, list_exclusion_notes
from mil.report.tables.quantities import CPU_SECONDS, Quantity, get_quantity

TIME_NOTE = "A fold's time includes the parameter search."
FRONT_NOTE = "In the figure, the line is the Pareto front."


def make_cost_section(key: str, title: str, matrix: RunMatrix) -> Section | None:
    """Compare the nested runs, or else the best-of-grid runs, on the data sets that most of them share."""
    candidates = next(iter(group_by_tuning(matrix)), [])
    timed = [series for series in candidates if all(run.cpu_seconds for run in matrix.get_runs([series]))]
    block = find_largest_block(matrix, timed, min_datasets=1)
    if not block.series:
        return None
    quantity = get_quantity(matrix.metric)
    points = {}
    for series in block.series:
        seconds = fmean(block.runs[dataset, series].seconds_per_fold for dataset in block.datasets)
        points[series] = seconds, fmean(block.get_means(series))
    points = dict(sorted(points.items(), key=lambda item: item[1][0]))

    heading = format_heading(title, candidates[0])
    section = Section(f"cost_{key}", f"{quantity.title} against CPU time: {heading}", page_notes=[FRONT_NOTE])
    section.runs = list(block.runs.values())
    rows = [[series.label, f"{seconds:.3f}", quantity.format(score)] for series, (seconds, score) in points.items()]
    dataset_count = len(block.datasets)
    scope = "" if dataset_count == 1 else f", as means over {dataset_count} data sets"
    caption = f"{title}: CPU time and {quantity.label}{quantity.unit_phrase}{scope}."
    section.tables.append(make_text_table(caption, ["Method", CPU_SECONDS.header, quantity.title], rows, 1))
    section.records = [
        {"method": series.method, "selection": series.tuning, "sets": dataset_count}
        | {CPU_SECONDS.column: seconds, quantity.column: score, "settings": series.variant}
        for series, (seconds, score) in points.items()
    ]
    section.notes.append(TIME_NOTE)
    if len({bool(run.reference) for run in section.runs}) > 1:
        section.notes.append("The reference results were timed on a different machine.")
    section.notes += list_block_notes(block) + list_exclusion_notes(block, matrix.get_dataset_label)
    section.notes += format_list_note("Excluded for lack of CPU times", (s.label for s in candidates if s not in timed))
    section.draw = partial(draw_cost_plot, heading=heading, points=points, quantity=quantity)
    return section


def draw_cost_plot(figure: Figure, heading: str, points: dict[Series, tuple[float, float]], quantity: Quantity) -> None:
    """Plot each series' (seconds, score), and the Pareto front."""
    figure.set_size_inches(7.5, max(4.2, 0.21 * len(points) + 0.5))
    axes = figure.subplots()
    front: list[tuple[float, float]] = []
    for series, (seconds, score) in sorted(points.items(), key=lambda item: item[1][0]):
        y = quantity.scale * score
        axes.plot(seconds, y, markersize=7, label=style.escape_label(series.label), **style.get_point_style(series))
        if not front or quantity.sign * (y - front[-1][1]) > 0:
            front.append((seconds, y))
    axes.step(*zip(*front, strict=True), where="post", color="0.8", linewidth=1, zorder=0)
    axes.set(xscale="log", xlabel=CPU_SECONDS.header, ylabel=quantity.header, title=style.escape_label(heading))
    figure.legend(loc="outside right upper", title="From fast to slow", alignment="left")
