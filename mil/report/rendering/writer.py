"""Writing of output files, including a report and its HTML page, without replacing a user's files."""

import base64
import csv
import io
import math
import re
from collections.abc import Mapping
from pathlib import Path

import jinja2

from mil.evaluation.metrics.definitions import METRICS
from mil.exceptions import InputError
from mil.migrations.reports import list_legacy_report_files
from mil.report.rendering import style
from mil.report.rendering.elements import Record, Section
from mil.report.rendering.latex import render_latex
from mil.report.rendering.markdown import render_markdown
from mil.utils.files import escape_csv_formula
from mil.utils.output_files import check_replaceable, remove_own_outputs, write_output

PAGE_NAME = "report.html"


def write_report(sections: list[Section], directory: Path, overwrite: bool, **page_fields: object) -> None:
    """Write each section's files and the page, and delete the previous report's files that no longer apply."""
    contents = {
        f"{section.name}.{suffix}": content for section in sections for suffix, content in _render(section).items()
    }
    contents[PAGE_NAME] = _render_page(sections, contents, page_fields).encode()
    files = {directory / name: content for name, content in contents.items()}
    legacy_files = list_legacy_report_files(directory)
    stale_files = _list_previous_files(directory) - files.keys()
    check_replaceable((path for path in files if path not in legacy_files), overwrite)
    write_outputs(files, overwrite=True)
    remove_own_outputs(stale_files)
    for path in legacy_files - files.keys():
        path.unlink()


def render_csv(records: list[Record]) -> str:
    """Render records as CSV, with floats rounded so that the text is the same on every platform."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(escape_csv_formula, records[0]))
    writer.writerows([_format_csv_cell(record, column) for column in record] for record in records)
    return stream.getvalue()


def _format_csv_cell(record: Record, column: str) -> object:
    value = record[column]
    if not isinstance(value, float):
        return escape_csv_formula(value)
    metric = METRICS.get(str(record.get("metric", re.sub(r"_(mean|std)$", "", column))))
    has_target_unit = metric is not None and metric.high == math.inf
    return float(f"{value:.6g}") if has_target_unit and abs(value) < 0.01 else round(value, 6) + 0.0


def _render(section: Section) -> dict[str, bytes]:
    texts: dict[str, str] = {}
    if section.tables:
        texts |= {"md": render_markdown(section), "tex": render_latex(section)}
    if section.records:
        texts["csv"] = render_csv(section.records)
    if section.bibtex is not None:
        texts["bib"] = section.bibtex
    images = style.render_images(section.draw, ("png", "pdf")) if section.draw else {}
    return {suffix: text.encode() for suffix, text in texts.items()} | images


def _render_page(sections: list[Section], contents: dict[str, bytes], fields: dict[str, object]) -> str:
    source = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    figures = [section for section in sections if section.draw]
    lead = next((section for section in sections if section.tables), None)
    page = environment.from_string(source).render(
        sections=[section for section in sections if section.tables or section.draw or section.notes],
        lead=lead,
        lead_figure=lead if lead and lead.draw else next(iter(figures), None),
        images={section.name: base64.b64encode(contents[f"{section.name}.png"]).decode() for section in figures},
        file_names=sorted(contents),
        **fields,
    )
    return page + "\n"


def _list_previous_files(directory: Path) -> set[Path]:
    """Return the files that the existing page lists. The directory may also hold the outputs of other tasks."""
    page = directory / PAGE_NAME
    text = page.read_text(encoding="utf-8", errors="replace") if page.is_file() else ""
    match = re.search(r'<meta name="milbench-files" content="([\w. ]*)">', text)
    return {directory / name for name in match[1].split()} if match else set()


def write_outputs(files: Mapping[Path, bytes], overwrite: bool = False, manifest_in_parent: bool = False) -> None:
    """Write `files` and create their directories. If any path is a user file, raise InputError and write nothing."""
    check_replaceable(files, overwrite)
    for path, content in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_output(path, overwrite=True, manifest_in_parent=manifest_in_parent) as temporary_path:
                temporary_path.write_bytes(content)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Choose a writable output path.") from error
