"""Rendering of a section's tables as LaTeX floats."""

import math
import re
import textwrap
import unicodedata
from dataclasses import replace
from itertools import accumulate, groupby

from mil.report.rendering.elements import Cell, Citation, ReportTable, Section, collapse_whitespace

_ESCAPES = (
    {char: "\\" + char for char in "&%$#_{}"}
    | {char: "{" + char + "}" for char in "[]*"}  # After \\, these would be parsed as its options.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': "''",
        "±": r"$\pm$",
        "×": r"$\times$",
        "—": "\\textemdash{}",
        "²": r"$^2$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
    }
)
_BIBTEX_KEY = re.compile(r"[\w:./+-]+", re.ASCII)  # Keys can come from a user's config.
_MAX_WIDTH = 110  # Characters, excluding the label columns.
_SUPPORTED_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


def render_latex(section: Section) -> str:
    """Render each table as a float labelled `tab:<section>-<key or number>`, followed by the section's notes."""
    floats = []
    for number, table in enumerate(section.tables, 1):
        label = f"tab:{section.name}" + (f"-{table.key or number}" if table.key or number > 1 else "")
        for part_number, part in enumerate(_split_wide_table(table), 1):
            part_label = f"{label}-part{part_number}" if part_number > 1 else label
            floats.append(_render_table(part, part_label, part.notes + section.notes))
    return "% Needs \\usepackage{booktabs,graphicx}, and references.bib for the citations.\n" + "\n".join(floats)


def escape_latex(text: str) -> str:
    """Escape commands and ligatures. A character without a pdfLaTeX glyph is shown as its code point."""
    return re.sub(r"-(?=-)", "-{}", "".join(map(_escape_character, collapse_whitespace(text))))


def _escape_character(char: str) -> str:
    accent = unicodedata.normalize("NFD", char)[1:]
    is_accented = ord(char) < 0x180 and char.isalpha() and len(accent) == 1 and accent in _SUPPORTED_ACCENTS
    has_glyph = char.isascii() or is_accented or char in "ßæÆøØłŁ"
    return _ESCAPES.get(char, char if has_glyph else f"{{[}}U+{ord(char):04X}{{]}}")


def _split_wide_table(table: ReportTable) -> list[ReportTable]:
    """Wrap the headers, and split a table that exceeds `_MAX_WIDTH` into parts that repeat its label columns."""
    if table.has_column_groups:
        return [table]
    header = [
        tuple(piece for line in lines for piece in textwrap.wrap(line, 14, break_long_words=False))
        for lines in table.header
    ]
    value_columns = range(table.label_count, len(header))
    width = sum(2 + max(map(len, [*header[i], *(row[i].text for row in table.rows)])) for i in value_columns)
    part_count = min(math.ceil(width / _MAX_WIDTH), len(value_columns))
    if part_count <= 1 or len(value_columns) <= 6:
        return [replace(table, header=header)]
    parts = []
    for part in range(part_count):
        start, stop = (index * len(value_columns) // part_count for index in (part, part + 1))
        columns = [*range(table.label_count), *value_columns[start:stop]]
        caption = f"{table.caption} Part {part + 1} of {part_count}."
        rows = [[row[i] for i in columns] for row in table.rows]
        parts.append(replace(table, caption=caption, header=[header[i] for i in columns], rows=rows))
    return parts


def _render_table(table: ReportTable, label: str, notes: list[str]) -> str:
    # Long text, such as an error message, needs a paragraph column.
    alignments = "".join(
        "r" if i >= table.label_count else "p{9cm}" if any(len(row[i].text) > 80 for row in table.rows) else "l"
        for i in range(len(table.header))
    )
    lines = [
        r"\begin{table}[htbp]",
        r"\centering" + (r"\scriptsize" if len(table.rows) > 35 else r"\small"),
        rf"\caption{{{escape_latex(table.caption)}}}",
        rf"\label{{{label}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        r"\resizebox*{!}{\ifdim\totalheight>.8\textheight.8\textheight\else\totalheight\fi}{%",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        *_render_header(table),
    ]
    for index, row in enumerate(table.rows):
        if index == 0 or index in table.rules:
            lines.append(r"\midrule")
        lines.append(" & ".join(map(_render_cell, row)) + r" \\")
    lines += [r"\bottomrule", r"\end{tabular}}}"]
    if footnotes := [*map(escape_latex, notes), *_render_citations(table.citations)]:
        lines += [r"\par\smallskip\raggedright\scriptsize", *footnotes]
    return "\n".join([*lines, r"\end{table}", ""])


def _render_header(table: ReportTable) -> list[str]:
    depth = max(map(len, table.header))
    headers = [("",) * (depth - len(header)) + header for header in table.header]
    lines = [" & ".join(map(escape_latex, level)) + r" \\" for level in zip(*headers, strict=True)]
    if table.has_column_groups:
        groups = [(name, len(list(members))) for name, members in groupby(header[0] for header in headers)]
        ends = accumulate(width for _, width in groups)
        rules = [rf"\cmidrule(lr){{{end - n + 1}-{end}}}" for (name, n), end in zip(groups, ends, strict=True) if name]
        cells = [rf"\multicolumn{{{n}}}{{c}}{{{escape_latex(name)}}}" for name, n in groups]
        lines[0] = " & ".join(cells) + r" \\ " + "".join(rules)
    return lines


def _render_cell(cell: Cell) -> str:
    text = escape_latex(cell.text)
    return rf"\textbf{{{text}}}" if cell.bold else rf"\textit{{{text}}}" if cell.is_placeholder else text


def _render_citations(citations: list[Citation]) -> list[str]:
    """Return one sentence per category. Subjects with the same keys share a citation."""
    categories: dict[str, dict[str, list[str]]] = {}
    for category, subject, keys in dict.fromkeys(citations):
        if valid_keys := ",".join(filter(_BIBTEX_KEY.fullmatch, keys)):
            categories.setdefault(category, {}).setdefault(valid_keys, []).append(escape_latex(subject))
    sentences = []
    for category, subjects_by_keys in categories.items():
        entries = (rf"{', '.join(subjects)}~\cite{{{keys}}}" for keys, subjects in subjects_by_keys.items())
        sentences.append(f"{category}: {'; '.join(entries)}.")
    return sentences
