"""Mean ranks across data sets, with Friedman's test, the Wilcoxon-Holm test and the critical difference diagram."""

from functools import partial
from itertools import combinations
from statistics import fmean

from matplotlib.figure import Figure

from mil.report.metadata.methods import SELECTION_LABELS
from mil.report.rendering import style
from mil.report.rendering.elements import Citation, Section, format_p_value, make_text_table
from mil.report.results.matrix import RunMatrix, Series
from mil.report.statistics import significance
from mil.report.statistics.blocks import CompleteBlock, find_largest_block, group_by_tuning
from mil.report.tables.notes import list_block_notes, list_exclusion_notes
from mil.report.tables.quantities import get_quantity

RANK_CITATIONS = (
    Citation("Statistics", "Friedman's test", ("friedman1937", "demsar2006")),
    Citation("Statistics", "Nemenyi's test", ("nemenyi1963",)),
)
DIAGRAM_NOTE = "In the figure, a bar joins methods whose mean ranks are within Nemenyi's critical difference."
_WILCOXON_CITATION = Citation("Statistics", "Wilcoxon's test with Holm's correction", ("wilcoxon1945", "holm1979"))


def make_rank_sections(key: str, title: str, matrix: RunMatrix) -> list[Section]:
    """Make a section for each tuning in which at least two series share two data sets and their folds."""
    groups = [group for group in group_by_tuning(matrix) if group[0].selection in SELECTION_LABELS]
    blocks = [find_largest_block(matrix, group) for group in groups]
    return [_make_section(f"ranks_{key}_{block.series[0].tuning}", title, block) for block in blocks if block.series]


def format_heading(title: str, series: Series) -> str:
    """Append a series' tuning to a title, unless it is the default."""
    return title if series.tuning == "nested" else f"{title}, {series.tuning_label}"


def draw_rank_diagram(figure: Figure, heading: str, ranks: dict[Series, float], critical_difference: float) -> None:
    """Draw sorted mean ranks with one row per series. Demsar's two-sided layout does not fit many long labels."""
    count = len(ranks)
    values = list(ranks.values())
    cliques = significance.find_cliques(values, critical_difference)
    figure.set_size_inches(8, 1.5 + 0.22 * (count + 1) + 0.12 * len(cliques))
    axes = figure.subplots()
    top = -0.8 - 0.55 * len(cliques)
    padding = count / 200  # Gives the bar over tied methods a visible length.
    for row, (series, rank) in enumerate(ranks.items()):
        axes.plot([0.5, rank, rank], [row, row, top], color="0.8", linewidth=0.6, zorder=1)
        axes.plot(rank, row, linestyle="", markersize=7, **style.get_method_style(series.method))
        axes.annotate(f"{rank:.2f}", (rank, row), (7, 0), textcoords="offset points", va="center", fontsize=8)
    for level, (first, last) in enumerate(cliques, 1):
        y = top + 0.55 * level
        axes.plot([values[first] - padding, values[last] + padding], [y, y], color="black", linewidth=3)
    half_width = critical_difference / 2
    axes.errorbar(1 + half_width, count, xerr=half_width, color="black", capsize=3, linewidth=1)
    labels = [style.escape_label(series.label) for series in ranks]
    axes.set_yticks(range(count + 1), [*labels, f"Critical difference, {critical_difference:.2f}"])
    axes.set(xlim=(0.5, max(count, 1 + critical_difference) + 0.5), ylim=(count + 0.7, top), xticks=range(1, count + 1))
    axes.xaxis.tick_top()
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.tick_params(axis="y", length=0)
    axes.set_title("Mean rank (1 is best)\n" + style.escape_label(heading))


def _make_section(name: str, title: str, block: CompleteBlock) -> Section:
    heading = format_heading(title, block.series[0])
    dataset_count = len(block.datasets)
    quantity = get_quantity(block.matrix.metric)
    means = {series: block.get_means(series) for series in block.series}
    scores = [[quantity.sign * value for value in row] for row in zip(*means.values(), strict=True)]
    mean_ranks, chi_squared, p_friedman = significance.compute_friedman_test(scores)
    ranks = dict(sorted(zip(block.series, mean_ranks, strict=True), key=lambda item: item[1]))
    p_wilcoxon = {
        (first, second): significance.compute_wilcoxon_test(
            significance.compute_differences(means[first], means[second])
        )
        for first, second in combinations(ranks, 2)
    }
    p_holm = dict(zip(p_wilcoxon, significance.adjust_holm(list(p_wilcoxon.values())), strict=True))
    critical_difference = significance.compute_critical_difference(len(ranks), dataset_count)

    section = Section(name, f"Ranks: {heading}", runs=list(block.runs.values()), page_notes=[DIAGRAM_NOTE])
    section.citations = [*RANK_CITATIONS, _WILCOXON_CITATION]
    best = next(iter(ranks))
    rows = []
    for series, rank in ranks.items():
        p_text = "" if series is best else format_p_value(p_holm[best, series])
        rows.append([series.label, f"{rank:.2f}", quantity.format(fmean(means[series])), p_text])
    mean_header = f"Mean {quantity.label}" + (f" ({quantity.unit})" if quantity.unit else "")
    header = ["Method", "Mean rank", mean_header, "Wilcoxon-Holm p against the first"]
    caption = f"{title}: ranks by {quantity.label} on {dataset_count} data sets."
    section.tables.append(make_text_table(caption, header, rows, 1))
    section.records = [
        {
            "selection": first.tuning,
            "method": first.method,
            "against": second.method,
            "mean_rank": ranks[first],
            "against_mean_rank": ranks[second],
            "p_wilcoxon": p_value,
            "p_holm": p_holm[first, second],
            "settings": first.variant,
            "against_settings": second.variant,
        }
        for (first, second), p_value in p_wilcoxon.items()
    ]
    significant_count = sum(p_value < significance.ALPHA for p_value in p_holm.values())
    section.notes = [
        f"Friedman's test: chi-squared {chi_squared:.2f}, degrees of freedom {len(ranks) - 1}, "
        f"p {format_p_value(p_friedman)}. Wilcoxon's test with Holm's correction over all pairs separates "
        f"{significant_count} of {len(p_holm)} at 5 %.",
        f"Nemenyi's critical difference: {critical_difference:.2f} ranks.",
    ]
    if len(p_holm) * 2.0 ** (1 - dataset_count) >= significance.ALPHA:
        section.notes.append("With this number of data sets, no result can reach 5 % in the Wilcoxon-Holm test.")
    section.notes += list_block_notes(block) + list_exclusion_notes(block, block.matrix.get_dataset_label)
    section.draw = partial(draw_rank_diagram, heading=heading, ranks=ranks, critical_difference=critical_difference)
    return section
