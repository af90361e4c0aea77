"""Selection and order of a report's sections. The first section with a table leads the page."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mil.data import catalogue
from mil.evaluation.metrics.definitions import METRICS
from mil.report.experiments.later import make_later_section
from mil.report.experiments.leaderboard import make_leaderboard_sections
from mil.report.experiments.targets import make_target_section
from mil.report.experiments.tcga import make_tcga_section
from mil.report.experiments.witnesses import make_assumption_section, make_witness_section
from mil.report.metadata.datasets import USER_SUITE, get_suite
from mil.report.metadata.methods import get_method_info
from mil.report.paper.ablation import make_ablation_section
from mil.report.paper.illustrations import Illustrations, make_figure1_section, make_solver_section
from mil.report.paper.sival import make_sival_section
from mil.report.paper.synthetic import make_annealing_section, make_figure2_section, make_synthetic_section
from mil.report.paper.table1 import make_table1_section
from mil.report.paper.table2 import make_table2_section, make_wins_section
from mil.report.rendering.elements import Section
from mil.report.results.loading import RunProblem
from mil.report.results.matrix import RunMatrix
from mil.report.results.options import ReportOptions
from mil.report.results.reported_run import ReportedRun
from mil.report.sections.cost import make_cost_section
from mil.report.sections.diagnostics import build_dataset_sections
from mil.report.sections.paired_tests import make_paired_test_section
from mil.report.sections.problems import make_problem_section, make_warning_section
from mil.report.sections.published import has_published_protocol, make_published_section
from mil.report.sections.ranks import make_rank_sections
from mil.report.sections.references import make_reference_section
from mil.report.sections.reliability import make_reliability_section
from mil.report.sections.scores import make_score_section
from mil.report.sections.sweeps import make_sweep_sections
from mil.report.tables.captions import complete_section
from mil.report.tables.scores import make_score_records

_LEADERBOARD_TITLES = {  # By experiment.
    "leaderboard": "Leaderboard",
    "embeddings": "Leaderboard on embeddings",
    "detection": "Leaderboard on bags with labelled instances",
}
_PAPER_TABLES = {"table1": make_table1_section, "newsgroups": make_table2_section}  # By suite.
_SUITES_WITH_OWN_SECTION = ("synthetic", "sival", "raff_holt")
_MAX_DATASETS_IN_TITLE = 5


@dataclass(frozen=True)
class _SuitePart:
    """The runs of a suite that share a main metric. `key` is the suffix of its file names."""

    suite: str
    key: str
    title: str
    matrix: RunMatrix

    @property
    def score_file_stem(self) -> str:
        return "table2" if self.key == "newsgroups" else self.key


def make_sections(
    runs: list[ReportedRun],
    problems: list[RunProblem],
    options: ReportOptions,
    example: Illustrations | None,
    results_dir: Path,
) -> list[Section]:
    """Make all sections in page order. Files that prove unreadable are appended to `problems`."""
    all_runs = RunMatrix(runs, [problem for problem in problems if problem.dataset], options)
    main_runs = all_runs.filter(
        lambda run: run.method in options.methods or not get_method_info(run.method).ablation_of
    )
    leaderboards: dict[str, RunMatrix] = {}
    leaderboard_sections = []
    for experiment, title in _LEADERBOARD_TITLES.items():
        if (matrix := _select_rankable(main_runs, experiment)).runs:
            file_stem = f"leaderboard_{experiment}" if leaderboards else "leaderboard"
            leaderboard_sections += make_leaderboard_sections(matrix, file_stem, title)
            leaderboards[title] = matrix
    benchmark_sections = [
        make_tcga_section(_select_rankable(main_runs, "embeddings", "tcga_authors", "tcga_sites")),
        make_witness_section(_select_rankable(main_runs, "witnesses")),
    ]
    # The benchmark sections have fixed metrics, so with `scoring` their runs also get score tables, which lead.
    reported_sections = [*leaderboard_sections, *([] if options.scoring else filter(None, benchmark_sections))]
    remaining_runs = _exclude_reported_runs(main_runs, reported_sections)
    parts = _split_by_suite(remaining_runs)
    matrices = {part.key: part.matrix for part in parts}
    tested_parts = [part for part in parts if not catalogue.get_suites()[part.suite].draws]
    tested_matrices = leaderboards | {part.title: part.matrix for part in tested_parts}
    parts_with_ablations = _split_by_suite(all_runs)

    experiment_sections = [
        *benchmark_sections,
        make_target_section(_select_experiments(main_runs, "targets")),
        make_assumption_section(matrices["raff_holt"]),
        make_later_section(_select_rankable(main_runs, "later")),
    ]
    parts.sort(key=lambda part: (not part.matrix.has_user_metric, part.suite != USER_SUITE))
    score_sections = [
        section for part in parts for section in _make_score_sections(part) + build_dataset_sections(part.matrix)
    ]
    candidates = [
        *leaderboard_sections,
        *([*score_sections, *experiment_sections] if options.scoring else [*experiment_sections, *score_sections]),
        *_make_paper_sections(matrices, example, options),
        *(section for part in tested_parts for section in make_rank_sections(part.key, part.title, part.matrix)),
        *(make_cost_section(part.key, part.title, part.matrix) for part in tested_parts),
        *make_sweep_sections(remaining_runs.get_runs(), options),
        make_paired_test_section(tested_matrices),
        make_reliability_section(tested_matrices, results_dir, problems),
        make_ablation_section({part.key: part.matrix for part in parts_with_ablations}),
        make_warning_section((part.title, part.matrix) for part in parts_with_ablations),
        make_problem_section(problems),
    ]
    sections: dict[str, Section] = {}
    for section in map(complete_section, filter(None, candidates)):
        while section.name in sections:  # One data set can have several targets.
            section.name += "_"
        sections[section.name] = section
    # A suite's CSV file has all its runs, in whichever section the page shows them.
    for part in _split_by_suite(main_runs):
        if part.matrix.runs and part.key not in _SUITES_WITH_OWN_SECTION:
            section = sections.setdefault(part.score_file_stem, Section(part.score_file_stem, part.title))
            section.records = make_score_records(part.matrix)
    return [*sections.values(), *([make_reference_section(sections.values())] if runs else [])]


def _select_experiments(matrix: RunMatrix, *experiments: str) -> RunMatrix:
    """Select the runs of these experiments. Reference runs alone do not add an experiment to a user's report."""
    runs = matrix.get_runs()
    present = {run.experiment for run in [run for run in runs if not run.reference] or runs}
    return matrix.filter(lambda run: run.experiment in present and run.experiment in experiments)


def _select_rankable(matrix: RunMatrix, *experiments: str) -> RunMatrix:
    """Select the runs of these experiments that have the most common main metric."""
    matrix = _select_experiments(matrix, *experiments)
    metric_counts = Counter(run.main_metric for run in matrix.get_runs())
    metric = max(metric_counts, key=metric_counts.__getitem__, default="")
    return matrix.filter(lambda run: isinstance(run, RunProblem) or run.main_metric == metric)


def _exclude_reported_runs(matrix: RunMatrix, sections: list[Section]) -> RunMatrix:
    """Exclude the benchmark runs that `sections` show. Runs on a user's data remain, for their diagnostics."""
    runs = [run for section in sections for run in section.runs]
    directories = {run.directory for run in runs if get_suite(run.dataset) != USER_SUITE}
    experiments = {run.experiment for run in runs}
    return matrix.filter(
        lambda run: (
            run.directory not in directories if isinstance(run, ReportedRun) else run.experiment not in experiments
        )
    )


def _make_score_sections(part: _SuitePart) -> list[Section]:
    """Make the paper's tables for accuracies under the paper's protocol, and generic tables otherwise."""
    matrix = part.matrix
    if part.key in _SUITES_WITH_OWN_SECTION:
        return [make_score_section(matrix, f"{part.key}_scores", part.title)] if matrix.has_user_metric else []
    if not matrix.datasets:
        return []
    paper_runs = matrix.filter(has_published_protocol)
    if part.key not in _PAPER_TABLES or not paper_runs.runs or matrix.metric != "accuracy":
        return [make_score_section(matrix, part.score_file_stem, part.title)]
    sections = [_PAPER_TABLES[part.key](paper_runs)]
    other_runs = matrix.filter(lambda run: not has_published_protocol(run))
    if other_runs.runs:
        name = f"{part.score_file_stem}_other_protocols"
        sections.append(make_score_section(other_runs, name, f"{part.title}: other protocols"))
    return sections


def _make_paper_sections(
    matrices: dict[str, RunMatrix], example: Illustrations | None, options: ReportOptions
) -> list[Section | None]:
    suites = [key for key, suite in catalogue.get_suites().items() if suite.published]
    comparable = {suite: matrices[suite].filter(has_published_protocol) for suite in suites}
    synthetic = matrices["synthetic"]
    return [
        make_published_section({_format_title(suite, matrix): matrix for suite, matrix in comparable.items()}),
        make_wins_section(comparable["newsgroups"]),
        make_figure1_section(example) if not options.is_custom and (example or synthetic.runs) else None,
        make_figure2_section(synthetic, example),
        make_synthetic_section(synthetic),
        make_annealing_section(synthetic),
        make_sival_section(matrices["sival"]),
        make_solver_section(example),
    ]


def _split_by_suite(matrix: RunMatrix) -> list[_SuitePart]:
    """Return a part for each suite, even an empty one, and for each further main metric within a suite."""
    parts = []
    for suite in catalogue.get_suites():
        members = matrix.filter(partial(_is_in_suite, suite))
        metrics = {run.dataset: run.main_metric for run in members.get_runs()}
        first, *others = sorted(set(metrics.values()), key=list(METRICS).index) or [""]
        for metric in [first, *others]:
            datasets = {dataset for dataset in members.datasets if metrics.get(dataset, first) == metric}
            part = members.filter(partial(_has_main_metric, metric, datasets))
            title = _format_title(suite, part)
            if metric == first:
                parts.append(_SuitePart(suite, suite, title, part))
            else:
                parts.append(_SuitePart(suite, f"{suite}_{metric}", f"{title}, by {METRICS[part.metric].label}", part))
    return parts


def _is_in_suite(suite: str, run: ReportedRun | RunProblem) -> bool:
    return get_suite(run.dataset) == suite


def _has_main_metric(metric: str, datasets: set[str], run: ReportedRun | RunProblem) -> bool:
    """A failed run has no metric, so it is assigned by its data set."""
    return run.main_metric == metric if isinstance(run, ReportedRun) else run.dataset in datasets


def _format_title(key: str, matrix: RunMatrix) -> str:
    """Return the suite's title, or the data set labels if there are few and the user chose them."""
    suite = catalogue.get_suites()[key]
    is_user_selection = (key == USER_SUITE or matrix.options.is_custom) and len(suite.datasets) != 1
    if 0 < len(matrix.datasets) <= (_MAX_DATASETS_IN_TITLE if is_user_selection else 1):
        return ", ".join(map(matrix.get_task_label, matrix.datasets))
    return suite.heading or suite.title
