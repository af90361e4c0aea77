"""Rendering of a section as GitHub-flavoured Markdown."""

import re

from mil.report.rendering.elements import Cell, Section, collapse_whitespace


def render_markdown(section: Section) -> str:
    blocks = [f"# {escape_markdown(section.title)}"]
    for table in section.tables:
        lines = [["<br>".join(map(escape_markdown, header)) for header in table.header]]
        lines.append(["---" if column < table.label_count else "---:" for column in range(len(table.header))])
        for index, row in enumerate(table.rows):
            if table.rule_label and index in table.rules:
                lines.append([_render_cell(Cell(table.rule_label, is_placeholder=True)), *["—"] * (len(row) - 1)])
            lines.append([_render_cell(cell) for cell in row])
        blocks += [escape_markdown(table.caption), "\n".join(f"| {' | '.join(line)} |" for line in lines)]
        blocks += map(escape_markdown, table.notes)
    return "\n\n".join([*blocks, *map(escape_markdown, section.notes + section.page_notes)]) + "\n"


def escape_markdown(text: str) -> str:
    """Escape markup, automatic links and cell separators."""
    return re.sub(r"[\\`*_\[\]<>|&~$#@]|:(?=//)|(?<=www)\.", r"\\\g<0>", collapse_whitespace(text))


def _render_cell(cell: Cell) -> str:
    emphasis = "**" if cell.bold else "*" if cell.is_placeholder else ""
    return emphasis + escape_markdown(cell.text) + emphasis
