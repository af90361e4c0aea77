"""Building of the report: all tables, tests and figures for the stored results, and an HTML page."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mil.evaluation.results.schema import PARSE_ERRORS
from mil.exceptions import DataWarning
from mil.report.contents import make_sections
from mil.report.paper.illustrations import Illustrations
from mil.report.rendering.elements import Section
from mil.report.rendering.writer import write_report
from mil.report.results.loading import RunProblem, describe_unreadable, load_runs
from mil.report.results.options import ReportOptions
from mil.report.results.reference import add_reference_runs
from mil.report.results.reported_run import ReportedRun


def build_report(
    results_dir: Path,
    output: Path | None = None,
    *,
    methods: Sequence[str] | None = None,
    datasets: Sequence[str] | None = None,
    names: Mapping[str, str] | None = None,
    reference: bool = False,
    runs: Iterable[Path] | None = None,
    scoring: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the report on the runs under a directory. Nothing is fitted.

    Parameters
    ----------
    results_dir : Path
        A directory that contains runs, at any depth.
    output : Path, optional
        The output directory. Defaults to `results_dir / "report"`.
    methods : list of str, optional
        The config names of the methods to show, in order. It also applies to published rows.
    datasets : list of str, optional
        The data sets to show, in order. A catalogue entry such as `newsgroups` selects all its members.
    names : dict, optional
        Display names of methods and data sets, such as `{"mynet": "My net"}`.
    reference : bool, default=False
        Whether to add milbench's reference results as baselines.
    runs : list of Path, optional
        The directories of the runs to show. Defaults to all under `results_dir`.
    scoring : str, optional
        The metric of the leading table, the ranks and the tests. Defaults to each target's main metric.
    overwrite : bool, default=False
        Whether to replace files that milbench did not write, or that were modified since.

    Returns
    -------
    Path
        The output directory.

    Raises
    ------
    mil.InputError
        If there are no results, a name is unknown, a user's file would be replaced, or `output` is not writable.

    Warns
    -----
    mil.DataWarning
        If some runs failed or cannot be read.
    """
    results_dir = Path(results_dir)
    options = ReportOptions.from_settings(methods, datasets, names, reference, scoring)
    directory = results_dir / "report" if output is None else Path(output)
    sections, run_count, problem_count = build_sections(results_dir, options, runs)
    command = options.format_command(results_dir)
    write_report(sections, directory, overwrite, command=command, run_count=run_count, problem_count=problem_count)
    if problem_count:
        message = f"Failed, unfinished or unreadable: {problem_count}. {directory / 'problems.md'} lists them."
        warnings.warn(message, DataWarning, stacklevel=2)
    return directory


def build_sections(
    results_dir: Path, options: ReportOptions | None = None, run_directories: Iterable[Path] | None = None
) -> tuple[list[Section], int, int]:
    """Return the report's sections, the number of finished runs, and the number of problems. Nothing is written."""
    options = options or ReportOptions()
    runs: list[ReportedRun] = []
    problems: list[RunProblem] = []
    if options.reference and not results_dir.exists():
        warnings.warn(f"There is no directory {results_dir}, so only the reference results are shown.", DataWarning, 2)
    else:
        runs, problems = load_runs(results_dir, required=not options.reference, only=run_directories)
    runs, problems = options.filter_runs(add_reference_runs(runs, options) if options.reference else runs, problems)
    runs = [run.copy_with(about=options.get_method_info(run.method, run.about)) for run in runs]
    example = None
    example_path = results_dir / "illustrations.json"
    if example_path.exists() and not options.is_custom:
        try:
            example = Illustrations(example_path)
        except PARSE_ERRORS as error:
            problems.append(describe_unreadable(example_path, results_dir, error))
    sections = make_sections(runs, problems, options, example, results_dir)
    return sections, len(runs), len(problems)
