"""The data model of a report. All text is unescaped; each renderer escapes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mil.report.results.reported_run import ReportedRun

type Record = dict[str, object]


class Citation(NamedTuple):
    """The BibTeX keys of one subject. `category`, such as "Methods", groups the citations under a table."""

    category: str
    subject: str
    keys: tuple[str, ...]


@dataclass(frozen=True)
class Cell:
    """A table cell. A placeholder is a word in the position of a number, such as "failed"."""

    text: str
    bold: bool = False
    is_placeholder: bool = False


@dataclass
class ReportTable:
    """A table whose first `label_count` columns are text. Each column header is a tuple of lines.

    Attributes
    ----------
    rules, rule_label
        The indices of the rows under a horizontal rule, and the text that replaces a rule in Markdown.
    key
        The suffix of the LaTeX label. Defaults to the table's number in its section.
    has_column_groups
        Whether adjacent columns share their first header line. Such a table is never split.
    runs
        The runs that the table shows. None means all runs of its section.
    protocol
        Replaces the protocol that the caption would derive from `runs`.
    """

    caption: str
    header: Sequence[tuple[str, ...]]
    rows: list[list[Cell]]
    label_count: int = 1
    rules: frozenset[int] = frozenset()
    rule_label: str = ""
    notes: list[str] = field(default_factory=list)
    key: str = ""
    has_column_groups: bool = False
    runs: Sequence[ReportedRun] | None = field(default=None, compare=False, repr=False)
    protocol: str = ""
    citations: list[Citation] = field(default_factory=list)


@dataclass
class Section:
    """One section of the page, and the files `<name>.md`, `.tex`, `.csv`, `.bib`, `.png` and `.pdf`.

    Attributes
    ----------
    records
        The rows of the CSV file. A section that has only records is not on the page.
    runs
        The source of its commands, and of its tables' protocol and citations.
    notes, page_notes
        LaTeX prints `notes` under each table, and omits `page_notes`, which refer to a figure or a file.
    is_alert
        Whether the section calls the results into question, in which case the top of the page links to it.
    """

    name: str
    title: str
    tables: list[ReportTable] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    draw: Callable[[Figure], None] | None = None
    notes: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    bibtex: str | None = None
    runs: list[ReportedRun] = field(default_factory=list, compare=False, repr=False)
    citations: list[Citation] = field(default_factory=list)
    page_notes: list[str] = field(default_factory=list)
    is_alert: bool = False


def make_text_table(
    caption: str, header: Sequence[str], rows: Sequence[Sequence[object]], label_count: int, **fields: Any
) -> ReportTable:
    """Make a table with one-line headers and unformatted cells."""
    cells = [[Cell(str(value)) for value in row] for row in rows]
    return ReportTable(caption, [(name,) for name in header], cells, label_count, **fields)


def find_group_starts(keys: Sequence[object]) -> frozenset[int]:
    return frozenset(index for index in range(1, len(keys)) if keys[index] != keys[index - 1])


def format_percent(fraction: float, sign: str = "") -> str:
    """Format a fraction as a percentage with one decimal. `sign="+"` also shows a positive sign."""
    return format(round(100 * fraction, 1) + 0.0, f"{sign}.1f")


def format_p_value(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def collapse_whitespace(text: str) -> str:
    """Replace each sequence of whitespace and control characters with one space."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())
