"""The result of `mil.compare`."""

import html
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mil.api.tables import read_table
from mil.evaluation import Result, Run, predefined_splits
from mil.evaluation.metrics.definitions import METRICS
from mil.exceptions import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from mil.report.rendering.elements import Section


@dataclass(frozen=True)
class ComparisonEntry:
    """A finished run, with the display name of its method."""

    method: str
    run: Run
    result: Result

    @property
    def dataset(self) -> str:
        return self.run.data.name


@dataclass(frozen=True)
class ComparisonFailure:
    """A run that raised an error."""

    dataset: str
    method: str
    error: Exception

    def __str__(self) -> str:
        return f"{self.method} failed on {self.dataset}: {type(self.error).__name__}: {self.error}"


@dataclass(eq=False, repr=False)
class Comparison:
    """The runs of `mil.compare`. A notebook shows it as a table.

    Parameters
    ----------
    entries : list
        One for each finished run, with its `dataset`, its `method` and its stored `result`.
    results_dir : Path
        The directory that holds the runs.
    reference : bool, default=False
        Whether to include milbench's reference results.
    failures : list, optional
        One for each run that failed, with its `dataset`, `method` and `error`.
    scoring : str, optional
        The metric by which the report ranks and tests the methods.
    """

    entries: list[ComparisonEntry]
    results_dir: Path
    reference: bool = False
    failures: list[ComparisonFailure] = field(default_factory=list)
    scoring: str | None = None

    def frame(self, reference: bool | None = None) -> "pd.DataFrame":
        """Return the metrics as a table.

        Parameters
        ----------
        reference : bool, optional
            Whether to add the shipped results on the same folds; by default, the value passed to `mil.compare`.

        Returns
        -------
        pandas.DataFrame
            One row per data set and method, with the applicable columns of `mil.reference_results`:
            `dataset`, `method`,
            and each metric's `_mean` and `_std` over the repeats, such as `auc_mean`. With reference results,
            `collection` names their source.
        """
        from mil.report.results.frames import load_run_frame

        reference = self.reference if reference is None else reference
        table = load_run_frame(self._get_run_directories(), reference)
        table.loc[: len(self.entries) - 1, "method"] = [entry.method for entry in self.entries]
        measured = table[: len(self.entries)]
        unused = [metric for metric in METRICS if measured[f"{metric}_mean"].isna().all()]
        table = table.drop(columns=[f"{metric}_{figure}" for metric in unused for figure in ("mean", "std")])
        return table if reference else table.drop(columns="collection")

    def predictions(self) -> "pd.DataFrame":
        """Return the out-of-fold bag predictions.

        Returns
        -------
        pandas.DataFrame
            `dataset` and `method`, and then the columns of a run's `predictions.csv`: `repeat`, `fold`, `bag`,
            `label`, `score`, `predicted` and any `probability`. Of two classes, the positive one is 1.
        """
        return self._concatenate_tables("predictions.csv")

    def instances(self) -> "pd.DataFrame":
        """Return the out-of-fold instance scores of the methods that have them.

        Returns
        -------
        pandas.DataFrame
            `dataset` and `method`, and then the columns of a run's `instances.csv`: `repeat`, `fold`, `bag`,
            `instance`, `score`, any `predicted` (1 for a witness), and the source's non-feature columns.
        """
        if not any("instances.csv" in entry.result.summary["files"] for entry in self.entries):
            raise InputError(
                "These runs have no instance scores. They are kept for a method that has any, such as auto: on your "
                "own data, and on a benchmark that labels its instances. On another, use mil.fit(...).instances."
            )
        return self._concatenate_tables("instances.csv")

    def figures(self) -> dict[str, "Figure"]:
        """Draw the report's figures.

        Returns
        -------
        dict of matplotlib.figure.Figure
            By the names of their files in the report.
        """
        from mil.report.rendering.style import make_figure

        return {item.name: make_figure(item.draw) for item in self._items() if item.draw}

    def plot(self, name: str | None = None) -> "Figure":
        """Draw one of the report's figures.

        Parameters
        ----------
        name : str, optional
            A key of `figures`; by default the first.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from mil.report.rendering.style import make_figure

        drawings = {item.name: item.draw for item in self._items() if item.draw}
        name = name or next(iter(drawings), "")
        if name not in drawings:
            raise InputError(f"This comparison has no figure {name!r}. It has: {', '.join(drawings) or 'none'}.")
        return make_figure(drawings[name])

    def report(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write the report: an HTML page, and each table and figure as a file.

        Parameters
        ----------
        folder : str or Path
            The output directory. Open `report.html` there.
        overwrite : bool, default=False
            Whether to replace files that milbench did not write. By default they cause an error before any output.

        Returns
        -------
        Path
            The output directory.
        """
        from mil.report.build import build_report

        output = Path(folder).expanduser()
        return build_report(
            self.results_dir,
            output,
            runs=self._get_run_directories(),
            overwrite=overwrite,
            **self._get_report_settings(),
        )

    def __repr__(self) -> str:
        return "\n".join([self._format_overview().to_string(index=False), *self._format_notes()])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._format_notes())
        return self._format_overview().to_html(index=False, border=0) + notes

    def _get_run_directories(self) -> list[Path]:
        return [entry.result.folder for entry in self.entries]

    def _get_report_settings(self) -> dict[str, Any]:
        names = {entry.run.method.name: entry.method for entry in self.entries if entry.method != entry.run.method.name}
        return {"methods": None, "datasets": None, "names": names, "reference": self.reference, "scoring": self.scoring}

    def _items(self) -> list[Section]:
        from mil.report.build import build_sections
        from mil.report.results.options import ReportOptions

        return build_sections(
            self.results_dir, ReportOptions.from_settings(**self._get_report_settings()), self._get_run_directories()
        )[0]

    def _concatenate_tables(self, file: str) -> "pd.DataFrame":
        import pandas as pd

        tables = []
        for entry in self.entries:
            if file in entry.result.summary["files"]:
                table = read_table(entry.result.folder / file, entry.run.data)
                table.insert(0, "dataset", entry.dataset)
                table.insert(1, "method", entry.method)
                tables.append(table)
        return pd.concat(tables, ignore_index=True)

    def _format_overview(self) -> "pd.DataFrame":
        """Return the bag-level metrics, formatted as text."""
        figures = self.frame()
        table = figures[[name for name in ("dataset", "method", "collection") if name in figures]].fillna("")
        table["method"] += figures["oracle"].map({True: " (oracle)", False: ""})
        for name, metric in METRICS.items():
            if metric.is_bag_level and f"{name}_mean" in figures:
                pairs = figures[[f"{name}_mean", f"{name}_std"]].astype(float)
                cells = [" ± ".join(map(metric.format, pair.dropna())) for _, pair in pairs.iterrows()]
                table[f"{metric.label}{', %' if metric.percent else ''}"] = cells
        table["CPU seconds"] = figures["cpu_seconds"].round(1)
        return table

    def _format_notes(self) -> list[str]:
        from mil.report.metadata.methods import get_selection_label

        summaries = [entry.result.summary for entry in self.entries]
        designs = [
            f"{predefined_splits.describe_design(summary)}, {get_selection_label(summary['selection'])}"
            for summary in summaries
        ]
        notes = [f"Protocol: {'; '.join(dict.fromkeys(designs))}."]
        if any(summary["repeats"] > 1 for summary in summaries):
            notes.append("± is the standard deviation over the repeats, not a confidence interval.")
        return notes + list(map(str, self.failures))
