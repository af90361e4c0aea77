"""The bibliography of a report, from `datasets/references.bib`."""

import re
from collections.abc import Iterable
from functools import cache

from mil.report.rendering.elements import Section
from mil.utils.files import get_resource_path


@cache
def load_bibliography() -> dict[str, str]:
    """Return each entry's BibTeX text by key."""
    text = (get_resource_path("datasets") / "references.bib").read_text(encoding="utf-8")
    return {entry[1]: entry[0] for entry in re.finditer(r"^@\w+\{(\w+),$.*?^\}$", text, re.MULTILINE | re.DOTALL)}


def make_reference_section(sections: Iterable[Section]) -> Section:
    subjects: dict[str, dict[str, None]] = {}
    for section in sections:
        for citation in [*section.citations, *(citation for table in section.tables for citation in table.citations)]:
            for key in citation.keys:
                subjects.setdefault(key, {})[citation.subject] = None
    entries = load_bibliography()
    notes = ["references.bib has the papers of the methods, data sets and statistical tests in this report."]
    for key in sorted(subjects):
        notes.append(f"{key}{'' if key in entries else ' (not in the file)'}: {'; '.join(subjects[key])}.")
    bibtex = "\n".join(entries[key] + "\n" for key in sorted(subjects) if key in entries)
    return Section("references", "References", bibtex=bibtex, notes=notes)
