import pytest

from mil.report.rendering.elements import Cell, ReportTable, Section, make_text_table
from mil.report.rendering.latex import escape_latex, render_latex
from mil.report.rendering.markdown import escape_markdown, render_markdown


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("a_b & 5% #1 $x$", r"a\_b \& 5\% \#1 \$x\$"),
        (r"\bf{x}", r"\textbackslash{}bf\{x\}"),
        ("R² — 2 × 5", r"R$^2$ \textemdash{} 2 $\times$ 5"),
        ("[1]*--", "{[}1{]}{*}-{}-"),
        ("é\n\n中", "é {[}U+4E2D{]}"),
    ],
)
def test_escape_latex(text, escaped):
    assert escape_latex(text) == escaped


def test_escape_markdown():
    assert escape_markdown("a|b\n<i> [x](y) *z*") == r"a\|b \<i\> \[x\](y) \*z\*"


def test_render_bold_and_placeholder_cells():
    table = ReportTable(
        "Scores",
        [("Set",), ("A", "nested"), ("B",)],
        [[Cell("x"), Cell("1 ± 2", bold=True), Cell("failed", is_placeholder=True)]],
    )
    section = Section("t", "T", [table])
    assert "| x | **1 ± 2** | *failed* |" in render_markdown(section)
    assert r"x & \textbf{1 $\pm$ 2} & \textit{failed} \\" in render_latex(section)


def test_render_latex_splits_wide_table_and_keeps_all_columns():
    cells = [f"value {i:02} of row" for i in range(20)]
    latex = render_latex(Section("t", "T", [make_text_table("Wide.", ["Set", *"x" * 20], [["label", *cells]], 1)]))
    assert latex.count("label &") == latex.count(r"\toprule") > 1
    assert all(latex.count(cell) == 1 for cell in cells)
